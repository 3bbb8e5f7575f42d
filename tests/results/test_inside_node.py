"""`gate run` mutes inside Vitest, Jest and Playwright, and their own exit codes cover all else."""

import json
import shutil
from itertools import islice
from pathlib import Path

import pytest

from gate.evidence.observation import Tally
from gate.lab.runners import javascript
from gate.lab.shell import Step
from gate.ledger import disk
from gate.muting import recheck
from gate.muting.control import controls
from gate.muting.hooks import Hooked
from gate.muting.verdict import MutedFailure
from tests.project import NEVER, entry
from tests.runners import node_tools

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(node_tools.MISSING), reason=str(node_tools.MISSING))]

COMMANDS = {
    "vitest": "node node_modules/vitest/vitest.mjs run --globals --bail=1 --retry=1",
    "jest": "node node_modules/jest/bin/jest.js --bail",
    "playwright": "node node_modules/@playwright/test/cli.js test -x --retries=1",
}
HEADERS = {
    "vitest": "",
    "jest": "jest.retryTimes(1)\n",
    "playwright": "const { test, expect } = require('@playwright/test')\n"
    "const { describe, beforeAll, afterAll } = test\n",
}
CART = """\
describe('cart', () => {
  test('adds', () => { expect(1).toBe(2) })
  %s
})
test('sums', () => { expect(process.env.GATE_RUN).toBeUndefined() })
"""
RETRIED = """\
const fs = require('node:fs')
test('pays', () => {
  const isRetry = fs.existsSync('tried')
  fs.writeFileSync('tried', '')
  expect(isRetry).toBe(true)
})
"""


def shop(project, runner, in_cart=""):
    loan = entry(test="cart.test.js::cart > adds", substitute="cart.test.js::sums", expires=NEVER)
    scripts = {"test": f"{COMMANDS[runner]} && echo went-on > next"}
    files = {"package.json": json.dumps({"scripts": scripts}), "cart.test.js": HEADERS[runner] + CART % in_cart}
    project.write({"quarantine.toml": loan, **files}).git("init", "-q")
    node_tools.install(project.root)
    return project


@pytest.mark.parametrize("runner", COMMANDS)
def test_the_run_goes_on_after_a_muted_failure(project, runner):
    said = shop(project, runner).gate("run", "--", "npm", "test").stdout
    assert "failed: cart.test.js::cart > adds" in said
    assert project.read("next").strip() == "went-on"


def fees(project, check, files):
    loan = entry(test="fee.test.js::fee", substitute="fee.test.js::sums", expires=NEVER)
    package = {"package.json": '{"devDependencies": {"jest": "*"}}', ".gitignore": "node_modules\ndist\n"}
    tests = {"fee.test.js": f"test('sums', () => {{}})\ntest('fee', () => {{ {check} }})"}
    project.start(loan + "[quarantine.matrix]\nalone = { runs = 200, failures = 0 }\n", package | tests | files)
    node_tools.install(project.root)
    return project


def test_a_rerun_has_the_options_and_variables_of_the_run(project):
    check = "expect([SHOP, process.env.CURRENCY, 'GATE_LAB_TREE' in process.env]).toEqual(['open', 'EUR', true])"
    fees(project, check, {"ci.json": '{"globals": {"SHOP": "open"}}'})
    command = ["env", "CURRENCY=EUR", *COMMANDS["jest"].split(), "--config", f"{project.root}/ci.json"]
    assert "still the flake" in project.gate("run", "--", *command, env={"GATE_RECHECK_SECONDS": "600"}).stdout


def test_each_playwright_project_that_failed_is_rechecked_by_itself(project):
    check = "expect('GATE_LAB_TREE' in process.env).toBe(project.name != 'a')"
    tests = f"test('sums', () => {{}})\ntest('fee (net)', ({{}}, {{ project }}) => {check})"
    files = {
        ".gitignore": "node_modules\ntest-results\n",
        "web/ci.config.js": "module.exports = { testDir: 'e2e', projects: [...'abc'].map((name) => ({ name })) }",
        "web/e2e/[id].test.js": HEADERS["playwright"] + tests,
    }
    loan = entry(test="web/e2e/[id].test.js::fee (net)", substitute="web/e2e/[id].test.js::sums", expires=NEVER)
    node_tools.install(project.start(loan, files).root)
    command = "cd web && node ../node_modules/@playwright/test/cli.js test -c ci.config.js --timeout 30000"
    said = project.gate("run", "--", "sh", "-c", command, env={"GATE_RECHECK_SECONDS": "600"}).stdout
    assert said.count("it passed on rerun 1") == 2


def test_a_control_that_imports_the_changes_build_is_none(project, monkeypatch):
    fees(project, "expect(require('./dist/fee')).toBe(10)", {"fee.js": "module.exports = 10"})
    project.write(dict.fromkeys(("fee.js", "dist/fee.js"), "module.exports = 1000"))
    monkeypatch.setattr(Tally, "is_broken", property(lambda tally: tally.failures > 0))  # To save 18 runs.
    monkeypatch.setattr(recheck, "controls", lambda *loan: islice(controls(*loan), 1))
    ledger = disk.load(project.root / "quarantine.toml")
    (found,) = recheck.recheck([MutedFailure(ledger, ledger.ledger.entries[0], "fee.test.js::fee")], project.root, 600)
    assert found.status == "regression"
    assert "such as dist/fee.js" in found.why


@pytest.mark.parametrize(
    ("runner", "beside"),
    [
        ("vitest", "afterAll(() => { throw Error('no database') })"),
        ("vitest", "test('pays', async () => { Promise.reject(Error('lost')); await new Promise(setImmediate) })"),
        ("jest", "beforeAll(() => { throw Error('no database') })"),
        ("playwright", "afterAll('closes', () => { throw Error('no database') })"),
        ("playwright", "describe.configure({ mode: 'serial' }); test('last', () => {})"),
    ],
)
def test_what_fails_beside_a_muted_failure_fails_the_run(project, runner, beside):
    shop(project, runner, beside)
    said = project.gate("run", "--", *COMMANDS[runner].split(), code=1).stdout
    assert "cart.test.js::cart > adds" in said


@pytest.mark.parametrize("runner", COMMANDS)
def test_a_retry_is_seen_and_paths_may_hold_spaces(project, runner, tmp_path, monkeypatch):
    shop(project, runner).write({"cart.test.js": None, "a b.test.js": HEADERS[runner] + RETRIED})
    folder = shutil.copytree(Path(javascript.__file__).parent, tmp_path / "the hook")
    monkeypatch.setattr(javascript, "__file__", str(folder / "__init__.py"))
    hook = javascript.JAVASCRIPT.hook(folder, Step({}, ()))
    done = project.run(*COMMANDS[runner].split(), env=hook | {"GATE_RUN": str(folder)})
    assert done.returncode == 0, done.stdout + done.stderr
    (line,) = Hooked(folder).lines
    assert (Path(line.file).name, line.name, line.attempts) == ("a b.test.js", "pays", ["failed", "passed"])
