"""`gate add`: what it writes passes `gate check`, and what it refuses leaves nothing."""

import itertools
import os
import subprocess

import pytest
import tomli

from tests.loans import OBLIGATION, RULES, TERMS, asked, checking, flaking, lend
from tests.project import BIN, GUARDED, SUBSTITUTE, TEST, TEST_RULES, TODAY, day, entry

ADD = ("add", TEST, *TERMS, "--substitute", SUBSTITUTE)
GIVEN = ("--attribution", "order", "--guard", "library/fees.py", "--no-prove")
CULPRIT = "tests/test_a.py::test_first"
RIGHT = "assert late_fee(2) == 50\n"


def landed(project, ledger="quarantine.toml"):
    """The last entry, once the change has been committed and has passed the gate."""
    project.commit()
    assert project.check("--base", "main")["findings"] == []
    return tomli.loads(project.read(ledger))["quarantine"][-1]


def test_the_cause_the_guards_and_the_proof_are_written(project):
    lend(project, checking("fees.FREE = True", CULPRIT) | flaking(RIGHT + "assert not hasattr(fees, 'FREE')"))
    shown = project.gate(*ADD, "--runs=3", "--owner=@fees").stdout
    assert shown.startswith(f"order: It passes alone, and fails after {CULPRIT}")
    assert f"`gate fix {TEST}` may write that patch for you." in shown
    written = landed(project)
    assert written.pop("matrix")["culprits"] == [CULPRIT]
    assert written == {
        "test": TEST,
        "obligation": OBLIGATION,
        "attribution": "order",
        "substitute": SUBSTITUTE,
        "guards": ["library/fees.py::late_fee"],
        "expires": day(14),
        "opened": TODAY,
        "owner": "@fees",
        "proof": {"status": "proven", "date": TODAY, "tried": 6, "mutants": 5, "caught": 4},
    }
    assert project.write(GUARDED).check("--base", "main", code=1)["findings"][0]["rule"] == "guard-touched"


WRITER = """
    fees.GO, fees.LOG = threading.Event(), []
    fees.WRITER = threading.Thread(target=lambda: fees.LOG.append(fees.GO.wait()), daemon=True)
    fees.WRITER.start()
"""
CAUSES = {
    "background-writer": checking(WRITER, CULPRIT, above="import threading")
    | flaking(RIGHT + "if hasattr(fees, 'GO'):\n    fees.GO.set(), fees.WRITER.join()\n    assert not fees.LOG"),
    "brittle": checking("fees.READY = True", CULPRIT) | flaking("assert fees.READY\n" + RIGHT),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_guards_are_found_where_the_test_is_reliable(project, cause):
    lend(project, CAUSES[cause]).gate(*ADD, "--runs=4", "--no-prove")
    written = landed(project)
    assert (written["attribution"], written["guards"]) == (cause, ["library/fees.py::late_fee"])
    assert written["matrix"]["failures"] > 0 and written["matrix"]["culprits"] == [CULPRIT]


SHELF, TURNS = "tests/test_fees.py::test_shelf", itertools.count()
# For each cause, whether a trial fails, and a part of what the entry must then record.
FAKED = {
    "external-state": (lambda trial: SHELF in trial.before, {"culprits": [SHELF]}),
    "self-polluting": (lambda trial: trial.times > 1, {}),
    "clock": (lambda trial: "-02-29T" in trial.conditions.as_table().get("clock", ""), {"zone": "UTC"}),
    "hash-seed": (lambda trial: trial.conditions.as_table()["hash_seed"] == 1, {"hash_seed": 1}),
    "random": (lambda trial: trial.conditions.as_table()["random_seed"] == 1, {"random_seed": 1}),
    "nondeterministic": (lambda trial: next(TURNS) % 2, {}),
    "unreproduced": (lambda trial: False, {"failures": 0}),
}


@pytest.mark.parametrize("cause", FAKED)
def test_each_cause_is_recorded_with_its_conditions(project, fake_runner, cause):
    fails, conditions = FAKED[cause]
    fake_runner.fails = lambda trial: TEST in trial.subjects and fails(trial)
    lend(project).gate(*ADD, "--runs=4", "--no-prove", "--guard=library/fees.py")
    written = landed(project)
    matrix = written["matrix"]
    assert written["attribution"] == cause and conditions.items() <= matrix.items()
    if cause == "unreproduced":
        assert matrix["upper_bound"] == pytest.approx(1 - 0.05 ** (1 / matrix["runs"]), abs=0.0002)
    else:
        assert matrix["failures"] > 0 and matrix.get("culprits") == conditions.get("culprits")


def test_a_test_that_the_matrix_finds_broken_is_not_written(project, fake_runner):
    fake_runner.fails = lambda trial: TEST in trial.subjects
    assert "is broken" in lend(project).gate(*ADD, "--runs=2", code=1).stderr
    assert project.git("status", "--porcelain") == ""


def test_a_cause_that_no_plain_command_shows_is_recorded_as_a_suspicion(project):
    only_in_the_lab = "if 'gate.lab.runners.pytest.child.collection' in sys.modules: fees.FREE = True"
    files = checking(only_in_the_lab, CULPRIT, above="import sys") | flaking(RIGHT + "assert not hasattr(fees, 'FREE')")
    written = asked(lend(project, files), *ADD, "--runs=2", "--guard=library/fees.py", "--no-prove")["entry"]
    assert (written["attribution"], written["matrix"]["suspicion"]) == ("unconfirmed", "order")
    assert "culprits" not in written["matrix"] and landed(project)


@pytest.mark.parametrize(
    ("files", "flags", "reason"),
    [
        (flaking("assert late_fee(2) == 51"), ["--runs=2", "--attribution=a race"], "is broken"),
        (checking("assert late_fee(2) == late_fee(2)"), ["--attribution=order"], "cannot fail"),
        (checking("fees.DAILY = 0", CULPRIT), ["--runs=2"], "shares the cause of the flake (order)"),
    ],
    ids=["broken-with-a-cause", "tautology", "same-cause"],
)
def test_what_trials_refuse_is_not_written(project, files, flags, reason):
    assert reason in lend(project, files).gate(*ADD, *flags, code=1).stderr
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("files", "flags", "status"),
    [
        (CAUSES["brittle"], [], "proven"),
        (flaking("pytest.importorskip('card_reader')"), ["--guard=library/fees.py"], "unproven"),
        (flaking("assert late_fee(2) == 51"), ["--platform=freebsd14"], "unproven"),
        (flaking("assert late_fee(2) == 51"), ["--guard=library/fees.py", "--no-prove"], "unproven"),
        (checking("assert late_fee(2) != 0"), [], "partial"),
    ],
    ids=["brittle", "skipped-here", "for-another-platform", "not-run", "weak-substitute"],
)
def test_with_a_given_cause_these_get_a_loan(project, files, flags, status):
    lend(project, files).gate(*ADD, "--attribution=a race", "--runs=2", *flags)
    written = landed(project)
    assert (written["attribution"], written["proof"]["status"]) == ("a race", status)


@pytest.mark.parametrize(
    ("ledger", "flags", "reason"),
    [
        (entry(), [], "is already in quarantine.toml"),
        (entry(test="tests/test_fees.py::test_shelf", substitute=TEST), [], "(for tests/test_fees.py::test_shelf)"),
        ("[policy]\nmax_entries = 1\n" + entry(test="a.B::c"), [], "over-budget"),
        ("[policy]\nnever = ['tests/test_fees.py']\n", [], "protected-test"),
        ("[policy]\nrequire = ['owner']\n", [], "`owner` is missing"),
        ("[policy]\nrequire = ['proof']\n", ["--no-prove"], "`proof` is missing"),
        ("", ["--days=31"], "30 days at most"),
        ("", ["--attribution=flaky"], "names no cause"),
        ("", ["--guard=nowhere.py"], "stale-entry"),
        ("", ["--substitute=JIRA-12"], "is a ticket"),
    ],
    ids="listed stands-in budget never owner proof days cause guard ticket".split(),
)
def test_what_the_rules_refuse_is_refused_before_any_trial(project, ledger, flags, reason):
    lend(project, {"tests/conftest.py": "raise SystemExit('pytest was started')"}, ledger=ledger)
    assert reason in project.gate(*ADD, *flags, code=1).stderr
    assert project.read("quarantine.toml") == ledger


def test_a_test_of_another_runner_is_added_with_its_unproven_parts_marked(project):
    lend(project, {"src/Fees.java": "class Fees {}"})
    add = ("add", "app.FeesTest::late", *TERMS, "--substitute=app.FeesTest::grows", "--platform=win32")
    assert "give --attribution and --guard" in project.gate(*add, code=2).stderr
    project.gate(*add, "--attribution=a shared port", "--guard=src/")
    written = landed(project)
    assert (written["matrix"]["status"], written["proof"]["status"]) == ("unproven", "unproven")
    assert (written["guards"], written["platforms"]) == (["src/"], ["win32"])


def test_a_dry_run_shows_the_entry_and_writes_nothing(project):
    lend(project)
    assert f"+test = '{TEST}'\n" in project.gate(*ADD, *GIVEN, "--dry-run").stdout
    found = asked(project, *ADD, *GIVEN, "--dry-run")
    assert (found["written"], found["entry"]["expires"]) == (False, str(day(14)))
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_a_frozen_test_under_a_ledger_in_a_subfolder(project):
    ledger = "# ours\r\n[policy]\r\nmax_days = 10\r\n"
    lend(project, flaking(RIGHT, above="@pytest.mark.skip(reason='flaky')"), ledger=ledger, folder="app/")
    add = ("add", f"app/{TEST}", *TERMS, f"--substitute=app/{SUBSTITUTE}", "--attribution=order", "--files")
    assert "Remove " in project.gate(*add).stdout
    written = landed(project, "app/quarantine.toml")
    assert (written["test"], written["substitute"], written["guards"]) == (TEST, SUBSTITUTE, ["library/fees.py"])
    assert (written["expires"], written["proof"]["status"]) == (day(10), "proven")
    assert project.read("app/quarantine.toml").startswith(ledger)


def test_with_no_terminal_or_no_repository_it_says_what_is_missing(project):
    project.write({"pytest.ini": ""} | flaking(RIGHT) | checking(RIGHT))
    assert "Give --obligation" in project.gate("add", TEST, code=2).stderr
    assert "Give --substitute" in project.gate("add", TEST, *TERMS, "--no-prove", code=2).stderr
    assert "run `git init`" in project.gate(*ADD, *GIVEN, code=2).stderr


def on_a_terminal(project, *args, typed):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    argv, env = [BIN / "gate", *args, f"--today={TODAY}"], project.env | {"TERM": "xterm"}
    with subprocess.Popen(argv, cwd=project.root, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, "".join(f"{line}\n" for line in typed).encode() + b"\x04")  # One question more would abort.
        shown = b""
        with open(ours, "rb", buffering=0) as screen:
            try:
                while more := screen.read(4096):
                    shown += more
            except OSError:  # How Linux tells that the other end is closed.
                pass
    assert process.returncode == 0, shown.decode()
    return shown.decode()


def test_on_a_terminal_it_asks_offers_candidates_and_asks_again(project):
    files = {RULES: TEST_RULES + "\ndef test_calls():\n    late_fee(1)\n"}
    lend(project, files, ledger="[policy]\nrequire = ['owner']\n")
    shown = on_a_terminal(project, "add", TEST, "--attribution=order", typed=[OBLIGATION, "@fees", "7", "2", "1"])
    for part in ("Mutants caught", "7 is not a test id", "the substitute cannot fail", "checking that it is stable"):
        assert part in shown
    written = landed(project)
    assert (written["obligation"], written["owner"], written["substitute"]) == (OBLIGATION, "@fees", SUBSTITUTE)


def test_on_a_terminal_it_asks_what_it_cannot_find_for_another_runner(project):
    on_a_terminal(lend(project), "add", "a.B::c", typed=[OBLIGATION, "a race", "library/", "a.B::d"])
    written = landed(project)
    assert (written["attribution"], written["guards"], written["substitute"]) == ("a race", ["library/"], "a.B::d")


def test_commands_at_once_lose_no_entry_and_keep_to_the_budget(project):
    lend(project, ledger="[policy]\nmax_entries = 3\n")
    add = [BIN / "gate", "add", *TERMS, *GIVEN, "--substitute", SUBSTITUTE]
    running = [subprocess.Popen([*add, f"a.B::c{n}"], cwd=project.root, env=project.env) for n in range(4)]
    assert sorted(each.wait() for each in running) == [0, 0, 0, 1]
    assert project.read("quarantine.toml").count("[[quarantine]]") == 3
