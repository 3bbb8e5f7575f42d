"""What the gate says that pytest's settings leave out is what pytest leaves out."""

import json
import subprocess
import sys

import pytest

from gate.errors import GateError
from gate.selection.settings import glob_matches
from gate.selection.suite import Suite

TESTS = {
    "tests/test_tax.py": "import pytest\ndef test_tax(): assert 1\ndef test_tax_free(): assert 2\n"
    "class TestRate:\n    def test_low(self): assert 3\n",
    "tests/slow/test_sum.py": "import unittest\nclass Sums(unittest.TestCase):\n    def test_sum(self): assert 4\n",
    "other/cart_test.py": "def test_cart(): assert 5\n",
}


class Files:
    def __init__(self, files):
        self.files = files

    def read(self, path):
        return self.files[path].encode()


def selected(files):
    suite = Suite(Files(files))
    tests = [(path, test) for path in files if suite.may_hold_tests(path) for test in suite.tests(path)]
    return {"::".join((path, *test.names)) for path, test in tests if not suite.exclusions(path, test)}


@pytest.mark.parametrize(
    "settings",
    [
        {"pytest.ini": "[pytest]\naddopts = --deselect tests/test_tax.py::test_tax --ignore other/\n"},
        {"tox.ini": "[pytest]\naddopts = -k 'not (FREE or slow) and not rate'\n"},
        {"setup.cfg": "[tool:pytest]\naddopts = --ignore-glob=*_sum.py\ntestpaths = tests\n"},
        {"pyproject.toml": "[tool.pytest.ini_options]\nnorecursedirs = ['sl*']\npython_files = 'test_*.py'\n"},
        {"pytest.toml": "[pytest]\npython_classes = ['Check']\npython_functions = ['*_free']\n"},
        {".pytest.ini": "[pytest]\naddopts = -q other\n", "tox.ini": "[pytest]\naddopts = -k nothing\n"},
        {"conftest.py": "collect_ignore = ['other', 'tests/slow']\n", "tests/conftest.py": "collect_ignore = ['x']\n"},
        {"tests/conftest.py": "import pathlib\ncollect_ignore = [str(pathlib.Path(__file__).parent / 'slow')]\n"},
        {"pytest.ini": "[pytest]\ntestpaths = gone\n", "conftest.py": "collect_ignore_glob = ['*/cart*']\n"},
    ],
)
def test_pytest_agrees(tmp_path, settings):
    for path, text in (TESTS | settings).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    command = [sys.executable, "-m", "pytest", "--collect-only", "--verbosity=-1", "--disable-plugin-autoload"]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert selected(TESTS | settings) == {line for line in listed if "::" in line} != selected(TESTS)


@pytest.mark.parametrize(
    "command",
    [
        {"Makefile": "slow:\n\tpytest tests/slow\n"},
        {"tox.ini": "[testenv]\ncommands =\n  slow: pytest -x {env:WHERE:tests/slow} {posargs}\n"},
        {"noxfile.py": "def slow(s):\n    s.run('pytest', 'tests/slow/')\n"},
        {".github/workflows/a.yml": "- run: pytest tests/${{ matrix.part }}"},
        {".gitlab-ci.yml": "- cd tests/slow && pytest"},
    ],
)
def test_a_folder_with_a_command_of_its_own_still_runs(command):
    settings = {"pytest.ini": "[pytest]\naddopts = --ignore tests/slow\n"}
    assert selected(TESTS | settings | command) == selected(TESTS)
    assert selected(TESTS | settings | {"Makefile": "all:\n\tpytest tests\n"}) < selected(TESTS)


SCRIPTS = {"web/cart.test.js": "it('adds', () => {}); it('drops', () => {})", "lib/tax.spec.js": "it('taxes', f)"}
SCRIPT_CASES = [
    ("vitest.config.js", "export default {test: {exclude: ['**/node_modules/**', '**/cart.*']}}", "taxes"),
    ("vitest.config.js", "const exclude = ['web', 'node_modules']; export default {test: {exclude}}", "taxes"),
    ("vite.config.js", "export default {test: {include: ['web/*.{test,spec}.?(c|m)[jt]s']}}", "adds drops"),
    ("vitest.config.js", "export default {test: {testNamePattern: /^(?!.*adds)/}}", "drops taxes"),
    ("vitest.config.js", "export default {test: {coverage: {exclude: ['web/**']}}}", "adds drops taxes"),
    ("vitest.config.js", "export default {test: {dir: './lib'}}", "taxes"),
    (
        "vitest.config.js",
        "export default {test: {projects: [{test: {include: ['web/**']}}, {test: {include: ['lib/**']}}]}}",
        "adds drops taxes",
    ),
    ("jest.config.js", "module.exports = {testPathIgnorePatterns: ['<rootDir>/web/']}", "taxes"),
    ("jest.config.json", '{"testMatch": ["**/*.(test|spec).js", "!**/lib/**"]}', "adds drops"),
    ("package.json", '{"jest": {"testRegex": "\\\\.spec\\\\.js$"}}', "taxes"),
    ("package.json", '{"jest": {"roots": ["<rootDir>/web"]}}', "adds drops"),
]


@pytest.mark.parametrize(("path", "text", "running"), SCRIPT_CASES)
def test_vitest_and_jest(path, text, running):
    assert sorted(test.rpartition("::")[2] for test in selected(SCRIPTS | {path: text})) == running.split()


EXCLUDES = "<configuration><excludes><exclude>**/Tax*.java</exclude></excludes></configuration>"
SUREFIRE = "<artifactId>maven-surefire-plugin</artifactId>"


def pom(*plugins, within="{}"):
    build = "<build><plugins>" + "".join(f"<plugin>{each}</plugin>" for each in plugins) + "</plugins></build>"
    project = f'<project xmlns="http://maven.apache.org/POM/4.0.0">{within.format(build)}</project>'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{project}'


@pytest.mark.parametrize(
    ("path", "text", "runs"),
    [
        ("pom.xml", pom(SUREFIRE + EXCLUDES), False),
        ("pom.xml", pom(EXCLUDES + SUREFIRE), False),
        ("pom.xml", pom(SUREFIRE, "<artifactId>maven-jar-plugin</artifactId>" + EXCLUDES), True),
        ("pom.xml", pom(f"{SUREFIRE}<!-- {EXCLUDES} -->"), True),
        ("pom.xml", pom(SUREFIRE + EXCLUDES, within="<profiles><profile>{}</profile></profiles>"), True),
        ("pom.xml", pom(SUREFIRE + EXCLUDES, "<include>**/Tax*.java</include>"), True),
        ("build.gradle", "test {\n  exclude '**/TaxTest.class'\n}", False),
        ("build.gradle", "jar {\n  exclude '**/TaxTest.class'\n}", True),
        ("build.gradle.kts", 'tasks.test {\n  filter { excludeTestsMatching("*TaxTest.adds") }\n}', False),
    ],
)
def test_maven_and_gradle(path, text, runs):
    files = {"src/test/java/shop/TaxTest.java": "class TaxTest { @Test void adds() {} }", path: text}
    assert bool(selected(files)) == runs


@pytest.mark.parametrize("glob", ["{a", "[z-a]", "!(", "\\"])
def test_a_malformed_glob_matches_nothing(glob):
    assert not glob_matches(glob, "a", "jest.config.js")


@pytest.mark.parametrize(
    ("path", "text", "limit"),
    [
        ("jest.config.json", json.dumps({"testMatch": ["@(" * 3000 + ")" * 3000]}), "nested too deeply"),
        ("jest.config.json", json.dumps({"testMatch": ["{a,b}" * 30]}), "over 1,000 alternatives"),
        ("jest.config.json", json.dumps({"testRegex": "(" * 3000 + ")" * 3000}), "nested too deeply"),
        ("jest.config.json", json.dumps({"testNamePattern": "(" * 3000 + ")" * 3000}), "nested too deeply"),
        ("pytest.ini", f"[pytest]\naddopts = -k '{'not ' * 2000}a'", "nested too deeply|memory"),
    ],
    ids=["deep glob", "wide glob", "deep regex", "deep title pattern", "deep keywords"],
)
def test_a_pattern_past_a_limit_is_refused_by_its_file(path, text, limit):
    with pytest.raises(GateError, match=limit) as refusal:
        selected(SCRIPTS | TESTS | {path: text})
    assert path in str(refusal.value)
