"""`gate suggest`: existing tests by what they catch, and drafts from the user's own model command."""

import shlex
import sys

import pytest

from tests.loans import RULES, asked, flaking, lend
from tests.project import TEST, entry

OTHERS = """\
    import random, pytest
    from library.fees import late_fee, shelf

    def test_calls():
        late_fee(1)

    def test_positive():
        assert late_fee(1) > 0

    @pytest.mark.parametrize("days", [0, 2])
    def test_exact(days):
        assert late_fee(days) == 25 * days

    def test_unsteady():
        assert late_fee(2) == 50 and random.random() < 0.5

    def test_listed():
        assert late_fee(2) == 50

    def test_unrelated():
        assert shelf("a") == "A"
"""
MODEL = """\
import pathlib, sys
pathlib.Path(sys.argv[1]).write_text(sys.stdin.read())
print("A fee is never negative.\\n::error::loud\\x1b[2J\\nopen('ran', 'w')")
"""
FAILING = flaking("assert late_fee(2) == 51")


def test_stable_tests_are_ranked_by_the_mutants_that_they_catch(project):
    lend(project, {RULES: OTHERS}, ledger=entry(test=f"{RULES}::test_listed"))
    found = asked(project, "suggest", TEST)
    ranked = [(each["test"].partition("::")[2], each["caught"]) for each in found["candidates"]]
    assert ranked == [("test_exact", 5), ("test_positive", 3), ("test_calls", 0)]
    assert (found["mutants"], found["drafts"], found["uncaught"]) == (5, None, [])
    assert [note.split()[:3] for note in found["notes"]] == [["Not", "stable:", f"{RULES}::test_unsteady"]]


def test_the_model_is_sent_the_printed_prompt_and_its_drafts_are_only_printed(project, tmp_path):
    lend(project, FAILING | {RULES: None})
    (tmp_path / "model.py").write_text(MODEL)
    model = shlex.join([sys.executable, str(tmp_path / "model.py"), str(tmp_path / "sent")])
    prompt = project.gate("suggest", TEST, "--print-prompt", "--model-command", model).stdout
    assert not (tmp_path / "sent").exists()
    for part in ("candidate invariants", "Do not fix", "def test_late_fee", "assert 50 == 51", "max(days, 0) * DAILY"):
        assert part in prompt
    assert "def shelf" not in prompt

    shown = project.gate("suggest", TEST, "--model-command", model).stdout
    assert (tmp_path / "sent").read_text() + "\n" == prompt
    assert shown.startswith("No stable test catches a mutant")
    assert shown.endswith("written:\n| A fee is never negative.\n| ::error::loud\\x1b[2J\n| open('ran', 'w')\n")
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_the_prompt_holds_a_failure_that_needs_another_test(project):
    lend(project, {"tests/test_a.py": "from library import fees\ndef test_free(): fees.DAILY = 0"})
    prompt = asked(project, "suggest", TEST, "--print-prompt")["prompt"]
    assert "tests/test_a.py::test_free" in prompt
    assert "assert 0 == 50" in prompt


@pytest.mark.parametrize(
    ("model", "message"), [("echo no key >&2; exit 3", "exited with 3\n     | no key"), ("true", "printed nothing")]
)
def test_a_model_command_that_fails_is_an_error(project, model, message):
    done = lend(project, FAILING | {RULES: None}).gate("suggest", TEST, "--model-command", model, code=2)
    assert message in done.stderr
