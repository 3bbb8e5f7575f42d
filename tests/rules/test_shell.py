"""What the gate says of a script's test run is what bash does when the tests fail."""

import shutil
import subprocess

import pytest

from gate.selection.commands import Shell, runs_in
from gate.selection.tasks import tasks_in

SCRIPTS = [
    "pytest",
    "pytest\necho done",
    "pytest || true",
    "pytest ||\n  true",
    "pytest --cov=a#b || true",
    "pytest # || true",
    "pytest || exit 1\necho done",
    "pytest || { echo failed; exit 1; }",
    "pytest 2>&1 | cat",
    "set -o pipefail\npytest | cat",
    "set +e\npytest\necho --fail-under",
    "set +e\npytest\nstatus=$?\necho done\nexit $status",
    "{ pytest; } || :",
    "(cd . && pytest) || true",
    "if ! pytest; then echo failed; fi",
    "if ! pytest; then exit 1; fi",
    "if true; then\n  pytest\nelse\n  echo no\nfi",
    "case a in\n  a) pytest;;\n  b) echo no;;\nesac",
    "for n in 1; do pytest; done | cat",
    "run() { pytest; }\nrun",
    "out=$(pytest)",
    "bash -c 'pytest || true'",
    "pytest && exit 0; exit 1",
    "pytest || echo 'some tests fail'",
    "pytest || true\nexit $?",
    "set -euo pipefail\nset +o pipefail\npytest | cat",
    "set -x -o errexit\npytest\necho done",
    "set -o pipefail\nbash -c 'pytest | cat'",
    "bash -o pipefail -c 'pytest | cat'",
    "pytest && echo passed",
    "pytest && echo passed\necho done",
    "cd . && pytest\necho done",
    "(pytest && echo passed)\necho done",
    "pytest && echo passed || exit 1\necho done",
    "trap 'exit 0' EXIT\npytest",
    "trap 'echo done' EXIT\npytest",
    "pytest || [ $? -eq 1 ]",
    "pytest || [ $? -eq 5 ]",
    "if false; then echo no; else pytest; fi",
    "false && echo no || pytest",
]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is the reference")
@pytest.mark.parametrize("errexit", [True, False])
@pytest.mark.parametrize("script", SCRIPTS)
def test_bash_agrees(script, errexit):
    failing = "pytest() { return 1; }\nexport -f pytest\n"
    ended = subprocess.run(["bash", "-ec" if errexit else "-c", failing + script], capture_output=True)
    (run,) = runs_in(script, Shell(errexit=errexit))
    assert bool(run.unheeded) == (ended.returncode == 0)


@pytest.mark.parametrize(
    "script",
    [
        "pytest > log -k a tests/b",
        "pytest \\\n  -k a \\\n  tests/b",
        "{envpython} -m pytest -k a tests/b",
        "pytest ${{ matrix.flags }} << parameters.flags >> $[[ inputs.flags ]] -k a tests/b",
        "pytest -k a tests/b\nif ($LASTEXITCODE) { throw 'PowerShell' }",
    ],
)
def test_arguments_survive_what_is_around_them(script):
    (run,) = runs_in(f"# a comment\n{script}", Shell())
    assert (run.line, run.filters, run.targets) == (2, {"-k a"}, {"tests/b"})


def test_a_tox_command_has_its_own_line():
    text = "[tox]\n[testenv]\ndeps = pytest\ncommands =\n  # first\n  ls\n  pytest \\\n    -k a\n"
    (run,) = tasks_in("tox.ini", text)["testenv"]
    assert (run.line, run.filters) == (7, {"-k a"})
