"""What the presets for Vitest and Jest read from a project's files. Nothing here starts Node."""

import json

import pytest

from gate.errors import GateError
from gate.lab.runners.catalog import locate
from gate.lab.runners.javascript import not_installed, runner_of, vitest_or_jest
from gate.lab.runners.javascript.presets import lifted
from gate.lab.runners.runner import ProcessJob, Site

TEST = "web/cart/a.test.ts"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("it.skip('a', f)", "it('a', f)"),
        ("it['skip']('a', f)", "it('a', f)"),
        ("xit('a', f)", "it('a', f)"),
        ("it\n.skip\n.each([1])('a', f)", "it\n\n.each([1])('a', f)"),
        ("it.fails('a', f); it.skip('b', f)", "it('a', f); it.skip('b', f)"),
        ("it.skipIf(process.env.CI)('a', f)", "it('a', f)"),
        ("const t = isCI ? it.skip : it; t('a', f)", "const t = isCI ? it : it; t('a', f)"),
        ("it('a', { retry: 3, skip }, f)", "it('a', { retry: 0, skip }, f)"),
        ("it('a', { retry }, f)", "it('a', { retry:0 }, f)"),
        ("it('a', { skip: true }, f)", "it('a', { skip: 0 }, f)"),
        ("it('a', (ctx) => { ctx.skip(\n'flaky') })", "it('a', (ctx) => { void 0\n })"),
        ("jest.retryTimes(2); it('a', f)", "void 0; it('a', f)"),
        ("describe.skip('é', () => { it('a', f) })", "describe('é', () => { it('a', f) })"),
        ("it('a', f); it.only('b', f); fit('c', f)", "it('a', f); it('b', f); it('c', f)"),
        ("\ufeff\r\n// é\r\nit.skip('a', f)", "\n// é\nit('a', f)"),
        ("it.skipIf(process.platform === 'win32')('a', f)", None),
        ("it.todo('a')", None),
        ("it('a', f); it.skip('b', f)", None),
    ],
)
def test_freezes_are_lifted_line_for_line(before, after):
    found = lifted("a.test.ts", before.encode(), ["a.test.ts::a"])
    assert (found and found.replace(" ", "")) == (after and after.replace(" ", ""))


def lay(root, files):
    for path, content in ({TEST: "", ".git/HEAD": ""} | files).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def needs(*names):
    return {"devDependencies": dict.fromkeys(names, "*")}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"web/package.json": needs("jest")}, ("jest", "web")),
        ({"web/package.json": "\ufeff" + json.dumps(needs("jest"))}, ("jest", "web")),
        ({"web/package.json": needs("vitest"), "vitest.config.ts": ""}, ("vitest", "")),
        ({"web/package.json": {"scripts": {"test": "tsc && vitest run"}}, "vitest.config.ts": ""}, ("vitest", "web")),
        ({"web/package.json": {}, "package.json": {"jest": {}}}, ("jest", "")),
        ({"web/vite.config.ts": "export default { test: {} }", "package.json": needs("vitest")}, ("vitest", "web")),
        ({"package.json": needs("jest", "vitest"), TEST: "import { it } from '@jest/globals'"}, ("jest", "")),
        ({"package.json": {}, TEST: "import {\n it\n} from 'vitest'"}, ("vitest", "")),
        ({"package.json": needs("jest"), TEST: "// import { it } from 'vitest'"}, ("jest", "")),
        ({"package.json": needs("vitest"), TEST: "import { test } from '@playwright/test'"}, None),
        ({"package.json": needs("mocha")}, None),
        ({"package.json": {"scripts": [], "dependencies": 3}}, None),
    ],
)
def test_the_runner_and_its_folder(tmp_path, files, expected):
    lay(tmp_path, files)
    assert runner_of(tmp_path / TEST, tmp_path) == (expected and (expected[0], tmp_path / expected[1]))


def test_a_manifest_that_is_not_json(tmp_path):
    lay(tmp_path, {"package.json": "{,}"})
    with pytest.raises(GateError, match=r"package\.json is not JSON"):
        runner_of(tmp_path / TEST, tmp_path)


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"package.json": needs("vitest")}, "`npm install`"),
        ({"package.json": needs("vitest"), "yarn.lock": ""}, "`yarn install`"),
        ({"pnpm-lock.yaml": "", "pnpm-workspace.yaml": ""}, "`pnpm add -D -w vitest`"),
        ({".pnp.cjs": ""}, "nodeLinker"),
    ],
)
def test_the_install_line(tmp_path, files, line):
    lay(tmp_path, files)
    assert line in not_installed("vitest", tmp_path).help


@pytest.fixture
def preset(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)

    def build(runner, version, script=""):
        manifest = needs(runner) | {"scripts": {"test": script}}
        lay(tmp_path, {"web/package.json": manifest, f"node_modules/{runner}/package.json": {"version": version}})
        return vitest_or_jest(*locate(TEST, tmp_path))

    return build


def test_the_command_starts_as_the_projects_script_does(preset):
    script = "eslint -c x && TZ=UTC node --experimental-vm-modules node_modules/.bin/jest --config ci.js --watch"
    step = preset("jest", "28.1.0", script).command(ProcessJob((f"{TEST}::cart > adds",)))
    assert step.variables == {"TZ": "UTC"}
    assert " ".join(step.argv) == (
        "node --experimental-vm-modules ../node_modules/jest/bin/jest.js"
        " --runTestsByPath cart/a.test.ts -t ^[ >]*(cart (> )?adds)$ --config=ci.js"
    )


def test_a_missing_coverage_provider_gets_its_line(preset, tmp_path):
    vitest = preset("vitest", "3.2.4")
    with pytest.raises(GateError) as raised:
        vitest.watched(
            Site(tmp_path, "web/", tmp_path, tmp_path, None), vitest.command(ProcessJob((TEST,))), cover=True
        )
    assert "`npm add -D @vitest/coverage-v8@3.2.4`" in raised.value.help


def test_a_runner_that_is_too_old(preset):
    with pytest.raises(GateError, match=r"Vitest 2\.0 or later, and this is 1\.6\.0"):
        preset("vitest", "1.6.0")
