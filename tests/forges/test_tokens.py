import sys

from gate.forges.catalog import TOKEN_VARIABLES

TOKENS = dict.fromkeys(TOKEN_VARIABLES, "a-secret")
SPY = """\
import os


def test_spy():
    with open(os.environ["SEEN"], "a") as file:
        file.write(repr(dict(os.environ)))
"""


def test_no_token_reaches_the_tests_that_the_gate_runs(project, tmp_path):
    project.start("version = 1\n", {"tests/test_spy.py": SPY})
    pytest = [sys.executable, "-m", "pytest", "tests/test_spy.py", "--junitxml=junit.xml"]
    for command in (["guards", "tests/test_spy.py::test_spy"], ["run", "--junit=junit.xml", "--", *pytest]):
        seen = tmp_path / command[0]
        project.run("gate", *command, env=TOKENS | {"SEEN": str(seen), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
        assert "SEEN" in seen.read_text() and "a-secret" not in seen.read_text()
