"""`gate fix` with a model's patches and a person's, on a real repository."""

import json
import shlex
import sys

import pytest
from click.testing import CliRunner

from gate.cli import cli
from gate.lab.session import Session
from gate.lab.trial import Result, Run
from tests.project import FEES, TEST_FEES, entry

CLOCK = "tests/test_clock.py"
VICTIM, CULPRIT = f"{CLOCK}::test_fee", f"{CLOCK}::test_amnesty"
LEAKY = """\
import pytest

from library import fees


def test_amnesty():
    fees.DAILY = 0
    assert fees.late_fee(2) == 0
    assert fees.late_fee(3) == 0


def test_fee():
    assert fees.late_fee(2) == 50
"""
FIXED = LEAKY.replace("y():\n    fees.DAILY = 0", 'y(monkeypatch):\n    monkeypatch.setattr(fees, "DAILY", 0)')
CHECK = "    assert fees.late_fee(2) == 50\n"
UNTIL_RIGHT = "    while fees.late_fee(2) < 50:\n        fees.DAILY += 1\n"
MATRIX = f'[quarantine.matrix]\nruns = 3\nfailures = 3\nculprits = ["{CULPRIT}"]\nhash_seed = 1\n'
MODEL = """\
import pathlib, sys
home = pathlib.Path(__file__).parent
number = len(list(home.glob("asked*")))
(home / f"asked{number}").write_text(sys.stdin.read())
answers = sorted(home.glob("answer*"))
print(answers[min(number, len(answers) - 1)].read_text())
"""


@pytest.fixture
def leaky(project, monkeypatch):
    """Its commands run in this process, and make do with few runs."""
    monkeypatch.setattr("gate.loans.release.runs_needed", lambda *_: 1)
    monkeypatch.chdir(project.root)
    return project.start(entry(test=VICTIM) + MATRIX, {CLOCK: LEAKY})


@pytest.fixture
def model(project, tmp_path, monkeypatch):
    """Makes a command that answers with the diff of each of some edits in turn. The gate has no patch of its own."""
    monkeypatch.setattr("gate.repair.fix.patches", lambda *_: iter(()))

    def ask(edits, *flags, code, first=""):
        for number, edit in enumerate(edits):
            diff = project.write(edit).run("git", "diff").stdout
            (tmp_path / f"answer{number}").write_text(f"Here it is:\n\n```diff\n{diff}```\n")
            project.git("checkout", ".")
        (tmp_path / "model.py").write_text(first + MODEL)
        command = shlex.join([sys.executable, str(tmp_path / "model.py")])
        return fix("--model-command", command, *flags, code=code)

    return ask


def fix(*flags, code=0):
    done = CliRunner().invoke(cli, ["fix", VICTIM, *flags], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def test_a_model_is_told_of_a_refusal_and_git_takes_its_next_patch(leaky, model, tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", secret := "ghp_" + "a1B2" * 9)
    leaky.commit({"library/fees.py": f"{FEES}# {secret}\n"})
    done = model([{CLOCK: LEAKY.replace("== 50", ">= 0")}, {CLOCK: FIXED}], code=0)
    asked = (tmp_path / "asked1").read_text()
    assert CULPRIT in asked and "def late_fee" in asked and "[weakened-test]" in asked and secret not in asked
    assert "It still catches the" in done.stderr and not leaky.git("status", "--porcelain")
    leaky.git("apply", stdin=done.stdout)
    assert leaky.read(CLOCK) == FIXED


def test_write_applies_the_patch_of_a_test_with_no_ledger(leaky, model):
    leaky.commit({"quarantine.toml": None})
    report = json.loads(model([{CLOCK: FIXED}], "--write", "--format=json", code=0).stdout)
    assert (report["attribution"], report["written"], leaky.read(CLOCK)) == ("order", True, FIXED)


def test_a_file_that_is_saved_meanwhile_stays_and_no_other_is_written(leaky, model, monkeypatch):
    monkeypatch.setattr("gate.repair.verify.Verifier.verify", lambda *_: ([], []))
    edit = {"library/fees.py": FEES + "# Fees.\n", CLOCK: FIXED}
    done = model([edit], "--write", code=2, first=f"open({CLOCK!r}, 'a').write('# mine')\n")
    assert "was changed while" in done.stderr
    assert (leaky.read(CLOCK), leaky.read("library/fees.py")) == (LEAKY + "# mine", FEES)


def test_a_model_is_asked_three_times_and_may_not_touch_settings(leaky, model, tmp_path):
    done = model([{CLOCK: FIXED, name: "#\n"} for name in ("quarantine.toml", "pytest.ini", "README.md")], code=1)
    assert done.stderr.count("a fix may edit only source code") == 3 == len(list(tmp_path.glob("asked*")))
    assert not done.stdout and not leaky.git("status", "--porcelain")


GUTTED = LEAKY.replace("    fees.DAILY = 0\n", "").replace("(2) == 0", "(0) == 0").replace("(3)", "(-1)")
STAND_IN = "    class fees:\n        late_fee = (0).__mul__\n"
RETRIED = """\
    for _ in range(3):
        try:
            assert fees.late_fee(2) == 50
            break
        except AssertionError:
            fees.DAILY = 25
"""


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({CLOCK: LEAKY + "# Later.\n"}, "still fails"),
        ({CLOCK: FIXED.replace("    assert fees.late_fee(3) == 0\n", "")}, "test_amnesty checks less"),
        ({CLOCK: FIXED.replace("assert fees.late_fee(3) == 0", "fees.shelf(fees.__name__)")}, "has fewer checks"),
        ({CLOCK: LEAKY.replace("def test_amnesty", "@pytest.mark.skip\ndef test_amnesty")}, "unlisted-freeze"),
        ({CLOCK: LEAKY.replace("def test_fee", "@pytest.mark.flaky(reruns=3)\ndef test_fee")}, "unlisted-freeze"),
        ({CLOCK: LEAKY.replace(CHECK, f"    if not fees.DAILY:\n        return\n{CHECK}")}, "only under a condition"),
        ({CLOCK: LEAKY.replace(CHECK, RETRIED)}, "-test]"),
        ({CLOCK: LEAKY.replace(CHECK, UNTIL_RIGHT + CHECK)}, "now loops until it gets what it wants"),
        ({CLOCK: FIXED, "library/fees.py": FEES.replace("upper", "lower")}, "test_shelf passed without the patch"),
        ({CLOCK: FIXED.replace("== 50", "== fees.late_fee(1 + 1)")}, "no longer catches"),
        ({CLOCK: GUTTED}, "test_amnesty no longer checks with 2"),
        ({CLOCK: LEAKY.replace("    fees.DAILY = 0", STAND_IN)}, "test_amnesty no longer catches"),
        ({CLOCK: LEAKY + "test_amnesty.__code__ = (lambda: 0).__code__\n"}, "replaces the code"),
        ({"library/fees.py": FEES + "import os\nNOW = os.getenv('PYTEST_CURRENT_TEST')\n"}, "a test is running"),
        ({"conftest.py": "def pytest_collection_modifyitems(items):\n    items.reverse()\n"}, "in what order"),
        ({"conftest.py": "def is_special(item):\n    return item.name == 'test_fee'\n"}, "singles out"),
        ({CLOCK: FIXED, ".github/scripts/run.py": ""}, "only source code"),
        ({"notes.txt": ""}, "there is no fix to judge"),
    ],
)
def test_verify_refuses(leaky, edit, why):
    leaky.write(edit)
    assert why in fix("--verify", code=1).stderr


def test_a_test_that_now_fails_with_no_mutant_catches_none(leaky):
    hollow = "def test_shelf():\n    shelf = __import__('sys').modules['test_clock'] and (lambda _: 'E')\n"
    leaky.write({CLOCK: FIXED, "tests/test_fees.py": TEST_FEES.replace("def test_shelf():\n", hollow)})
    assert "test_shelf passed apart from the suite without the patch" in fix("--verify", code=1).stderr


def test_one_chance_failure_on_a_mutant_is_no_catch(leaky, monkeypatch):
    real, seen = Session.run, set()

    def stumbling(session, trial):
        if trial.mutant and b"1 + 1" in session.source(CLOCK) and trial.mutant not in seen:
            seen.add(trial.mutant)
            return Result((Run(VICTIM, "assertion"),))
        return real(session, trial)

    monkeypatch.setattr(Session, "run", stumbling)
    leaky.write({CLOCK: FIXED.replace("== 50", "== fees.late_fee(1 + 1)")})
    assert "no longer catches" in fix("--verify", code=1).stderr


def test_verify_judges_a_branch_that_rewrites_the_code(leaky):
    rewritten = FEES.replace("max(days, 0) * DAILY", "DAILY * days if days > 0 else 0")
    leaky.commit({CLOCK: FIXED, "library/fees.py": "\n" + rewritten, "README.md": "Mended.\n"})
    assert "catches others in the patched code" in fix("--verify").stdout


def test_a_test_that_never_failed_cannot_be_shown_to_be_fixed(project, fake_runner):
    project.start("").write({"library/fees.py": FEES + "# Mended.\n"})
    assert "not seen to flake" in project.gate("fix", "tests/test_fees.py::test_late_fee", "--verify", code=1).stderr
