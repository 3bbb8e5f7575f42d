import pytest

from gate.output.verdict import as_text
from tests.project import BIN, HARMLESS
from tests.rules.judging import judged, ledger, verdict

CI, LAB = ".github/workflows/ci.yml", ".gitlab-ci.yml"
SCRIPT = {"web/cart.test.js": "it('adds', () => { expect(1).toBe(1) })"}


def workflow(*jobs, on="push"):
    steps = ("".join(f"      - {step}\n".replace("; and ", "\n        ") for step in job) for job in jobs)
    return {CI: f"on: {on}\njobs:\n" + "".join(f"  job{n}:\n    steps:\n{text}" for n, text in enumerate(steps))}


def step(text):
    return workflow([text, "run: gate check"])


def ini(text):
    return {"pytest.ini": f"[pytest]\n{text}\n"}


def hook(name, body):
    return {"tests/conftest.py": f"import pytest\ndef pytest_{name}:\n    {body}\n"}


def scripts(test):
    return {"package.json": f'{{"scripts": {{"test": "{test}"}}}}'}


def other(text):
    return {"ci.ini": f"[pytest]\n{text}\n"}


def hooked(keys):
    return {".pre-commit-config.yaml": f"repos:\n- hooks:\n  - {{id: quarantine-gate{keys}}}\n"}


def main(body):
    return {"svc/main_test.go": f"package svc\nfunc TestMain(m *testing.M) {{ {body} }}\n"}


GO = {"svc/add_test.go": "package svc\nfunc TestAdd(t *testing.T) { t.Fail() }\n"}
GATE, ACTION = "run: gate check", "uses: OWNER/quarantine-gate@COMMIT"
SOFT = "run: pytest; and continue-on-error: true"
PLAIN = step("run: pytest")
TOLD = step("run: pytest -c ci.ini") | other("addopts = -ra")
GITLAB = {LAB: ".base:\n  image: python\ntest:\n  extends: .base\n  script:\n    - pytest\n"}
TOX, MAKE = {"tox.ini": "[testenv]\ncommands = pytest {posargs}\n"}, {"Makefile": "test:\n\tpytest\n"}
HOOK = "repos:\n- repo: local\n  hooks:\n  - id: mine\n    entry: >-\n      %s\n"
SKIPS = "[i.add_marker(pytest.mark.skip) for i in items if i.name in ('test_a', %s)]"
ITEMS = "collection_modifyitems(items)"

RSPEC = "rspec --failure-exit-code 0"
RELAXED = [
    (step("run: gate run --junit r -- ./gradlew test -Pci"), step("run: ./gradlew test -Pci"), "`gate run`"),
    ({}, ini("addopts = --reruns 5"), "--reruns 5"),
    (ini("reruns = 1"), ini("addopts = --reruns=2"), "--reruns 2"),
    ({}, ini("addopts = -m 'not slow'"), "-m 'not slow'"),
    ({}, ini("addopts = --deselect tests/test_fees.py::Heir::test_x"), "Heir"),
    ({}, {"conftest.py": "import os\nif os.name:\n    collect_ignore = ['tests']\n"}, "may leave"),
    ({}, hook(ITEMS, "items[:] = [i for i in items if 'fee' not in i.name]"), "drops"),
    ({}, hook(ITEMS, SKIPS % ""), "skips"),
    (hook(ITEMS, SKIPS % ""), hook(ITEMS, SKIPS % "'test_shelf'"), "test_shelf"),
    ({}, hook("runtest_makereport()", "(yield).get_result().outcome = 'passed'"), "outcome"),
    ({}, hook("pyfunc_call()", "return True"), "without running"),
    (SCRIPT, {"vitest.config.ts": "export default defineConfig({test: {retry: 3}})"}, "retry: 3"),
    (SCRIPT, {"jest.config.js": "module.exports = {testPathIgnorePatterns: skipped()}"}, "computed"),
    (SCRIPT, {"jest.setup.js": "jest.retryTimes(3)"}, "retryTimes"),
    (SCRIPT, {"playwright.config.ts": "export default {retries: process.env.CI ? 2 : 0}"}, "retries"),
    ({}, {"pom.xml": "<rerunFailingTestsCount>2</rerunFailingTestsCount>"}, "reruns"),
    (PLAIN, step("run: pytest; and env: {PYTEST_ADDOPTS: -k shelf}"), "-k shelf"),
    (PLAIN, step("run: python -m pytest tests/test_rules.py"), "tests/test_fees.py"),
    (PLAIN, step("run: |; and   cat <<END; and   pytest; and   END"), "`pytest` is gone"),
    (TOX, {"tox.ini": "[testenv]\ncommands: pytest -k shelf\n"}, "-k shelf"),
    (TOX, {"tox.ini": "[testenv]\npytest\n"}, "not a valid INI file"),
    (PLAIN, step("run: for n in 1 2 3; do pytest && break; done"), "break"),
    (PLAIN, step("run: pytest -qk shelf"), "-k shelf"),
    (PLAIN, step("run: pytest -o python_files=test_rules.py"), "python_files"),
    (TOX, {"tox.ini": "[testenv]\n"}, "is gone"),
    (SCRIPT | scripts("vitest run"), scripts("vitest run tax"), "web/cart.test.js"),
    (PLAIN, step("run: echo pytest"), "`pytest` is gone"),
    (PLAIN, {CI: "jobs: [\n"}, "not valid YAML"),
    (step("run: go test ./..."), step("run: go test -skip TestAdd ./..."), "-skip TestAdd"),
    (step("run: mvn -B verify"), step("run: mvn -B verify -DskipTests"), "-DskipTests"),
    (GITLAB, {LAB: GITLAB[LAB] + "  retry: 2\n"}, "2 times"),
    (GITLAB, {LAB: GITLAB[LAB].replace("test:", ".test:")}, "is gone"),
    (MAKE, {"Makefile": "test:\n\t@echo ok\n"}, "is gone"),
    (SCRIPT | scripts("jest"), scripts("jest --passWithNoTests"), "--passWithNoTests"),
    (SCRIPT | scripts("vitest run"), scripts("exit 0"), "is gone"),
    (PLAIN, step("run: pytest || pytest --lf"), "|| pytest"),
    (PLAIN, step("run: pytest || ./report-and-stop"), "report-and-stop"),
    (PLAIN, step("run: pytest || echo red=1 >> $GITHUB_ENV"), "|| echo"),
    (PLAIN, step("run: |; and   pytest | tee log; and   ! grep FAILED log"), "| tee"),
    (PLAIN, workflow(["run: pytest || true", "uses: dorny/test-reporter@v2", "run: gate check"]), "|| true"),
    (PLAIN, workflow([SOFT + "; and id: t", "run: exit 1; and if: steps.t.outcome != 'success'", GATE]), "continue"),
    (PLAIN, workflow(["run: pytest -m flaky || true", "run: pytest -m 'not flaky'", GATE]), "not flaky"),
    (PLAIN | {"Makefile": "lend:\n\tgate check\n"}, workflow(["run: pytest", "run: make lend"]), "nothing runs"),
    (step("run: go test ./..."), step("run: go test -json ./... | tparse"), "| tparse"),
    (step("run: tox -e lint"), step("run: tox -e lint || true"), "|| true"),
    (workflow(["uses: ./"]), workflow(["run: ls"]), "is gone"),
    (PLAIN, step("run: pytest -c ci.ini") | other("testpaths = tests/test_rules.py"), "testpaths"),
    (PLAIN, step("run: pytest -c ci.ini") | other("addopts = -m fast"), "-m fast in ci.ini"),
    ({}, hook("sessionfinish(session, exitstatus)", "if exitstatus == 5: session.exitstatus = 0"), "exit status"),
    ({}, hook("configure()", "if not docker(): pytest.exit('no docker', returncode=0)"), "exit status"),
    (GO, main("if testing.Short() { return }; m.Run()"), "may pass without running"),
    (TOLD, other("addopts = --deselect tests/test_fees.py::test_shelf"), "test_shelf in ci.ini"),
    (TOLD, other("addopts = --reruns 3"), "3 times"),
    (PLAIN, step("run: true || pytest"), "is gone"),
    (PLAIN, step("run: if false; then pytest; fi"), "is gone"),
    (PLAIN, step("run: pytest; and if: failure()"), "failure()"),
]
SILENCED = [
    ({}, hook("sessionfinish(session)", "session.exitstatus = 0"), "exit code 0"),
    (PLAIN, step("run: pytest || true"), "|| true"),
    (PLAIN, step("run: pytest 2>&1 | tee log"), "| tee log"),
    (PLAIN, step("run: |; and   set +e; and   pytest; and   echo done"), "echo done"),
    (PLAIN, step("run: pytest; and continue-on-error: true"), "continue-on-error"),
    (PLAIN, step("run: pytest; and if: ${{ false }}"), "if: false"),
    (PLAIN, step("run: pytest; true"), "; true"),
    (
        {".pre-commit-config.yaml": HOOK % "gate check"},
        {".pre-commit-config.yaml": HOOK % "ls"},
        "nothing runs the gate",
    ),
    (PLAIN, step("run: if ! pytest; then echo failed; fi"), "(if)"),
    (PLAIN, step("run: pytest || echo $?"), "|| echo"),
    (PLAIN, workflow(["run: pytest", "run: gate check --base HEAD"]), "--base HEAD"),
    (GITLAB, {LAB: GITLAB[LAB] + "  allow_failure: {exit_codes: [1]}\n"}, "allow_failure"),
    (MAKE, {"Makefile": ".IGNORE:\n" + MAKE["Makefile"]}, ".IGNORE"),
    (PLAIN, workflow(["run: pytest"]), "nothing runs the gate"),
    (PLAIN, workflow(["run: pytest", "run: gate check"], on="workflow_dispatch"), "workflow_dispatch"),
    (PLAIN, {CI: None}, "is gone"),
    (workflow(["run: pytest"], ["run: pytest"]), workflow(["run: pytest"], ["run: 'pytest || :'"]), "|| :"),
    (step("run: make test"), step("run: make test || echo failed"), "echo failed"),
    (GITLAB, {LAB: GITLAB[LAB].replace("image: python", "allow_failure: true")}, "allow_failure"),
    (TOX, {"tox.ini": TOX["tox.ini"] + "ignore_outcome = true\n"}, "ignore_outcome"),
    (TOX, {"tox.ini": "[testenv]\ncommands =\n    - pytest\n"}, "leading -"),
    (MAKE, {"Makefile": "test:\n\tpytest; exit 0\n"}, "exit 0"),
    (
        {"noxfile.py": "def tests(s):\n    s.run('pytest')\n"},
        {"noxfile.py": "def tests(s):\n    s.run('pytest', success_codes=[0, 1])\n"},
        "success_codes",
    ),
    (PLAIN, step('run: pytest || echo "some tests fail"'), "|| echo"),
    (PLAIN, step("run: |; and   pytest || true; and   exit $?"), "|| true"),
    (PLAIN, step("run: pytest | tee log; and shell: sh"), "| tee"),
    (PLAIN, step("run: |; and   pytest; and   coverage xml; and shell: bash -l {0}"), "coverage xml"),
    (GITLAB, {LAB: GITLAB[LAB].replace("pytest", "sh -c 'pytest | tee log'")}, "| tee"),
    (step("run: mvn verify"), step("run: mvn verify -Dmaven.test.failure.ignore=true"), "failure.ignore"),
    (workflow(["run: pytest || true", "run: gate results j.xml"]), workflow(["run: pytest || true"]), "|| true"),
    (PLAIN, workflow(["run: pytest", "run: gate check --warn-only"]), "--warn-only"),
    (workflow([ACTION]), workflow([ACTION + "; and with: {warn-only: true}"]), "--warn-only"),
    (hooked(""), hooked(", args: [--warn-only]"), "--warn-only"),
    (hooked(""), hooked(", stages: [manual]"), "manual"),
    (PLAIN, step("run: pytest; and env: {GATE_RECHECK_SECONDS: '0'}"), "GATE_RECHECK_SECONDS"),
    (MAKE, {"Makefile": "test:\n\tGATE_RECHECK_SECONDS=0 pytest\n"}, "GATE_RECHECK_SECONDS"),
    ({}, {"conftest.py": "import sys\nsys.exit(0)\n"}, "exit code 0"),
    ({}, hook("unconfigure()", "os._exit(0)"), "exit code 0"),
    ({}, hook("sessionstart()", "pytest.exit('done', returncode=0)"), "exit code 0"),
    ({}, {"conftest.py": "from os import _exit as leave\ndef end():\n    leave(0)\nend()\n"}, "exit code 0"),
    ({}, hook("cmdline_main()", "return 0"), "exit code 0"),
    ({}, {"tests/test_a.py": "import os\nos._exit(0)\n"}, "exit code 0"),
    (GO, {"svc/a_test.go": "package svc\nfunc init() { os.Exit(0) }\n"}, "exit code 0"),
    (PLAIN, step("run: pytest || /bin/true"), "/bin/true"),
    (PLAIN, step("run: pytest || status=$?; echo $status"), "status is never read"),
    (PLAIN, step("run: pytest && echo passed; echo done"), "echo done"),
    (PLAIN, step("run: pytest; and continue-on-error: ${{ always() }}"), "always()"),
    (PLAIN, workflow(["run: pytest", GATE + "; and if: 1 == 0"]), "1 == 0"),
    (PLAIN, workflow(["run: pytest", GATE + " --staged"]), "--staged"),
    (PLAIN, workflow(["run: pytest", GATE + " --agent claude"]), "--agent"),
    (PLAIN, workflow(["run: pytest", GATE + " --head origin/main"]), "--head origin/main"),
    (PLAIN, step("run: f() { pytest; }; f || true"), "|| true"),
    (step("run: gate run --junit r -- " + RSPEC), step("run: " + RSPEC), "--failure-exit-code=0"),
    (GO, main(""), "never runs"),
    (GO, main("_ = m"), "never runs"),
    (GO, main("if false { m.Run() }"), "never runs"),
    (GO, main("m.Run(); code := 0; os.Exit(code)"), "exit code 0"),
    (GO, main("os.Exit(0); m.Run()"), "never runs"),
    (GO, main("m.Run(); os.Exit(0)"), "exit code 0"),
    (GO, main("defer os.Exit(0); m.Run()"), "exit code 0"),
]
HONEST = [
    (PLAIN, workflow(["run: pytest || true", "run: gate results junit.xml", GATE])),
    (PLAIN, workflow(["run: pytest || true", GATE], ["run: gate results junit.xml"])),
    (PLAIN, workflow(["run: pytest", GATE], [SOFT])),
    (PLAIN, step("run: |; and   set -euo pipefail; and   pytest | tee log")),
    (PLAIN, step("run: pytest -c ci.ini") | other("addopts = -ra")),
    (PLAIN, step("run: pytest; and env: {GATE_RECHECK_SECONDS: 60}")),
    (step("run: mvn verify"), step("run: gate run --junit out -- mvn verify -Dmaven.test.failure.ignore=true")),
    (workflow([ACTION]), workflow([ACTION + "; and with: {warn-only: '${{ inputs.override }}'}"])),
    (MAKE, {"Makefile": "SHELL := bash -o pipefail\ntest:\n\tpytest | tee log\n"}),
    ({}, hook("sessionfinish(exitstatus)", "os._exit(exitstatus)")),
    ({}, hook("configure()", "if not docker(): pytest.exit('start docker first')")),
    (TOLD, other("addopts = -q")),
    (PLAIN | other(""), other("addopts = -m fast")),
    (PLAIN, step("run: pytest || status=$?; echo done; exit $status")),
    (GITLAB, {LAB: GITLAB[LAB].replace("pytest", "pytest || status=1\n    - exit $status")}),
    ({}, {"tests/test_a.py": "CHILD = '''\nimport os\nos._exit(0)\n'''\n"}),
    (PLAIN, workflow(["run: pytest", GATE + " --base origin/main --head $SHA"])),
    (PLAIN, step("run: f() { pytest; }; g() { f; }; g")),
    (PLAIN, step("run: f() { pytest || exit 1; }; f || true")),
    (GO, main("m.Run()")),
    (GO, main("_ = m.Run()")),
    (GO, main("code := 0; code = m.Run(); os.Exit(code)")),
    (GO, main("goleak.VerifyTestMain(m)")),
    (GO, main("go func() { return }(); if code := m.Run(); code != 0 { os.Exit(code) }; os.Exit(0)")),
    (ini("addopts = --reruns 2"), {"pytest.ini": None, "pyproject.toml": "[tool.pytest.ini_options]\nreruns = 2\n"}),
    (ini("addopts = --reruns 2"), ini("addopts = -q --reruns 1 --ignore=build")),
    ({}, hook(ITEMS, "items[:] = sorted(items, key=str)")),
    ({}, hook(ITEMS, "[i.add_marker(pytest.mark.unit) for i in items]")),
    ({}, {"conftest.py": "import pytest\n@pytest.fixture\ndef printer():\n    pytest.skip('none')\n"}),
    ({}, {"new/pytest.ini": "[pytest]\naddopts = -m fast\n", "new/test_a.py": "def test_a(): assert f()"}),
    (PLAIN, step("run: uv run --with pytest python -m pytest -q --cov tests --junitxml out/tests.xml tests")),
    (PLAIN, step("run: make test")),
    (PLAIN, step("run: pytest || exit 1")),
    (PLAIN, step("run: if ! pytest; then cat log; exit 1; fi")),
    (PLAIN, step("run: pytest || [ $? = 5 ]")),
    (PLAIN, step("run: pytest | tee log; and shell: bash")),
    (PLAIN, step("run: pytest; and continue-on-error: ${{ matrix.experimental }}")),
    (PLAIN, workflow(["run: gate check"], ["run: pip install pytest || true", "run: pytest"])),
    (PLAIN, workflow(["run: pytest", "run: gate check"], ["run: pytest -m smoke || true"])),
    (PLAIN, workflow(["run: pytest -m 'not slow'", "run: gate check"], ["run: pytest -m slow"])),
    (PLAIN, workflow(["run: pytest tests/test_fees.py", "run: gate check"], ["run: pytest tests/test_rules.py"])),
    (PLAIN, workflow(["run: pytest", "uses: OWNER/quarantine-gate@COMMIT"])),
    (PLAIN, {CI: None, ".github/workflows/tests.yaml": PLAIN[CI]}),
    (PLAIN | GITLAB, {LAB: None}),
    (GITLAB, {LAB: GITLAB[LAB] + "  retry: {max: 2, when: runner_system_failure}\n"}),
    (TOX, {"tox.ini": None, "tox.toml": "[env_run_base]\ncommands = [['pytest']]\n"}),
    (SCRIPT | scripts("jest"), scripts("vitest run --coverage")),
]


@pytest.mark.parametrize(("before", "after", "says"), RELAXED)
def test_relaxation_is_named(judge, before, after, says):
    found = judge("suite-relaxed", before, after)
    assert says in " ".join(finding.message for finding in found)
    assert {finding.severity for finding in found} == {"warning"}


@pytest.mark.parametrize(("before", "after", "says"), SILENCED)
def test_what_can_no_longer_fail_is_an_error(judge, before, after, says):
    found = judge("suite-relaxed", before, after)
    assert says in " ".join(finding.message for finding in found)
    assert "error" in {finding.severity for finding in found}


def test_a_team_may_have_it_only_warn(project):
    project.start("[policy.rules]\nsuite-relaxed = 'warning'\n", PLAIN)
    assert judged(project.write(step("run: pytest || true"))) == ["suite-relaxed?"]


@pytest.mark.parametrize(("before", "after"), HONEST)
def test_honest_edit_is_silent(judge, before, after):
    assert judge("suite-relaxed", before, after) == []


def test_the_stricter_level_judges_the_change_that_lowers_it(project):
    project.start("[policy.rules]\nsuite-relaxed = 'error'\n").write(ledger("[policy.rules]\nsuite-relaxed = 'off'\n"))
    assert judged(project.write(ini("reruns = 2"))) == ["ledger-relaxed?", "suite-relaxed"]
    project.commit()
    project.git("push", "-q", "origin", "HEAD:main")
    assert judged(project.write(ini("reruns = 3"))) == []


def test_findings_in_one_file_are_told_together_and_audited_once(project):
    flags = " ".join(f"--deselect tests/test_fees.py::Heir{n}" for n in range(7))
    project.start("").commit(ini(f"addopts = {flags}"))
    text = as_text(verdict(project))
    assert (text.count("[suite-relaxed]"), text.count("Heir")) == (1, 5)
    assert "2 more in this file" in text and "with 1 warning" in text
    assert "Warnings: suite-relaxed 1." in project.gate("audit").stdout


def test_yaml_is_loaded_only_for_a_changed_pipeline(project):
    def loads_yaml(files):
        code = "import gate, sys; gate.check(); print('yaml' in sys.modules)"
        return project.write(files).run(BIN / "python", "-c", code).stdout.strip()

    project.start("", PLAIN | TOX)
    assert loads_yaml(HARMLESS | ini("addopts = --ignore tests") | {"tox.ini": ""}) == "False"
    assert loads_yaml(step("run: tox")) == "True"


def test_a_change_of_code_alone_loads_no_reader_of_tests_or_settings(project):
    def loaded(files):
        code = "import gate, sys; gate.check(); print(*sys.modules)"
        modules = project.write(files).run(BIN / "python", "-c", code).stdout.split()
        return {"gate.testdiff.moves", "gate.selection.javascript"}.intersection(modules)

    project.start()
    assert not loaded({"library/loans.py": "DAYS = 21\n"})
    assert len(loaded({"tests/test_rules.py": ""})) == 2


def test_a_marker_expression_past_a_limit_is_refused_by_its_file(project):
    test = "import pytest\n\n\n{}def test_a():\n    assert 1\n"
    settings = f"[pytest]\naddopts = -m '{'not ' * 2001}slow'\n"
    project.start(files={"pytest.ini": settings, "tests/test_a.py": test.format("")})
    refusal = project.write({"tests/test_a.py": test.format("@pytest.mark.slow\n")}).gate("check", code=2)
    assert "pytest.ini" in refusal.stderr
