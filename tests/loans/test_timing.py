"""The loan of a timing flake, and the release of a loan that records no failure.

Python switches threads only at a call or a loop, so the race here strikes only under a pause.
"""

import json
import os
import shutil

import pytest
from click.testing import CliRunner

from gate.cli import cli
from gate.lab.causes import TIMING
from gate.ledger import disk
from gate.loans.history import Beginning, may_hold_a_fix
from gate.loans.study import OpenLedger, Options
from tests.loans import TERMS, lend
from tests.loans.flakes import CULPRIT, FILE, entries, recorded, replay, source
from tests.loans.test_release import refusal, reports
from tests.loans.test_wake import WAKE, verified
from tests.project import FEES, GUARDED, HARMLESS, SUBSTITUTE, TEST, TEST_FEES, entry

TILL = "library/till.py"
RACY = "TOTAL = 0\n\ndef ring_up():\n    global TOTAL\n    before = TOTAL\n    TOTAL = before + 1\n"
LOCKED = RACY.replace("def ring_up", "def _ring_up") + (
    "\nimport threading\nLOCK = threading.Lock()\n\ndef ring_up():\n    with LOCK: _ring_up()\n"
)
RACE = """\
import threading
from library import fees, till

def test_late_fee():
    till.TOTAL = 0; threads = [threading.Thread(target=till.ring_up) for _ in range(2)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    assert till.TOTAL == 2
    assert fees.late_fee(2) == 50
"""
FILES = {TILL: RACY, FILE: RACE}


def timing(delay=1.0, failure="AssertionError"):
    place, check = f"{TILL}:6: TOTAL = before + 1", f"{FILE}:8: assert till.TOTAL == 2"
    return recorded("timing", delay=delay, delay_at=[place], failure=failure, failure_at=check)


@pytest.fixture
def release(project, monkeypatch):
    """`gate release` in this process, where its searches can be made short. Gives the JSON, or the refusal."""

    def run(*args, code=0):
        monkeypatch.setattr("gate.loans.release.RUNS", 5)
        monkeypatch.setitem(vars(TIMING), "runs_to_release", 5)
        monkeypatch.chdir(project.root)
        env = dict.fromkeys(os.environ) | project.env
        done = CliRunner(env=env).invoke(cli, ["release", TEST, "--format=json", *args], catch_exceptions=False)
        assert (done.exit_code, len(entries(project))) == (code, code), done.output
        return done.output if code else json.loads(done.stdout)

    return run


def test_add_records_the_delay_and_the_failure(project):
    lend(project, FILES).gate("add", TEST, *TERMS, f"--substitute={SUBSTITUTE}", "--no-prove", "--runs=5")
    (loan,) = entries(project)
    assert loan["attribution"] == "timing" and 0 < loan["matrix"]["delay"] <= 0.5
    assert loan["matrix"]["delay_at"] == [f"{TILL}:6: TOTAL = before + 1"]
    assert (loan["matrix"]["failure"], loan["matrix"]["failure_at"]) == (
        "AssertionError",
        f"{FILE}:8: assert till.TOTAL == 2",
    )


def test_replay_reruns_the_delay_and_wake_does_not(project):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.start(WAKE + timing(), FILES)
    assert "still flakes  1 of 2" in replay(project, "--runs=2", "--dry-run").stdout
    assert verified(project.write(GUARDED))


def test_the_recorded_failure_refuses_though_its_lines_have_moved(project):
    lend(project, {TILL: "\n\n" + RACY, FILE: "\n\n\n" + RACE}, ledger=timing())
    assert "still fails: 1 of 1 run" in refusal(project)


def test_a_race_whose_line_was_rewritten_is_found_again(project, release):
    lend(project, FILES | {TILL: RACY.replace("before", "old")}, ledger=timing(0.5))
    said = release(code=1)
    assert "still fails (timing)" in said and f"{TILL}:6" in said


def test_a_race_that_has_moved_past_the_recorded_line_is_found_again(project, release):
    moved = RACY.replace("    before =", "    before = 0\n    if False:\n        TOTAL = before + 1\n    old =")
    lend(
        project,
        FILES | {TILL: moved.replace("TOTAL\n    TOTAL = before", "TOTAL\n    TOTAL = old")},
        ledger=timing(0.5),
    )
    assert f"still fails (timing). It fails if {TILL}:9" in release(code=1)


def test_a_fix_is_released(project, release):
    lend(project, FILES | {TILL: LOCKED}, ledger=timing(0.01))
    done = release("--max-delay=0.01")
    assert "A new search did not provoke" in done["summary"] and done["warnings"] == [] == entries(project)


def test_a_timeout_that_a_pause_overruns_is_a_warning(project, release):
    waits = RACE.replace("assert till.TOTAL == 2", "if till.TOTAL < 2: raise TimeoutError")
    lend(project, FILES | {FILE: waits}, ledger=timing(0.1))
    (warning,) = release("--max-delay=0.1")["warnings"]
    assert f"another failure, TimeoutError at {FILE}:8" in warning and entries(project) == []


@pytest.mark.parametrize("earlier", ["assert till.TOTAL > 1", "{2: 2}[till.TOTAL]"])
def test_a_race_that_now_trips_an_earlier_line(project, earlier):
    lend(
        project, FILES | {FILE: RACE.replace("    assert till", f"    {earlier}\n    assert till")}, ledger=timing(0.5)
    )
    assert "still fails: 1 of 1 run" in refusal(project)


@pytest.mark.parametrize("till", [RACY, RACY.replace("before", "old")], ids=["as it was", "rewritten"])
def test_a_pause_that_cannot_fire_in_an_installed_copy_is_no_evidence(project, tmp_path, till):
    lend(project, FILES | {"pytest.ini": "[pytest]\npythonpath = ../installed\n", TILL: till}, ledger=timing())
    shutil.copytree(project.root / "library", tmp_path / "installed/library")
    for name in ("release", "replay"):
        assert f"does not load {TILL} from this tree" in project.gate(name, TEST, code=2).stderr


@pytest.mark.parametrize(
    ("mark", "said"), [("", "still flakes  1 of 2"), ("pytestmark = pytest.mark.xdist_group('a')\n", "looks fixed")]
)
def test_neighbours_meet_unless_they_are_of_one_xdist_group(project, mark, said):
    use = "open('receipt', 'w').write('{0}')\n    assert open('receipt').read() == '{0}'"
    files = source(use.format("ours"), use.format("theirs"))
    files[FILE] += mark
    meeting = {"neighbour": CULPRIT, "shared": "receipt", "stops_at": 1, "stops_for": 10.0}
    lend(project, files, ledger=recorded("neighbour", culprits=[CULPRIT], **meeting))
    assert said in replay(project, "--runs=2", "--dry-run").stdout


@pytest.mark.parametrize(
    ("check", "condition"),
    [
        ("assert len({time.time_ns() for _ in range(50)}) > 25", {"clock_step": 3600.0}),
        ("assert int(time.time()) == int(time.time())", {"second_ends_after": 1}),
    ],
    ids=["coarse clock", "second's end"],
)
def test_replay_reruns_a_fine_clock_and_wake_does_not(project, check, condition):
    log = project.root.with_name("runs")
    files = source(f"import time; open({str(log)!r}, 'a').write('.'); {check}")
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.start(WAKE + recorded("clock", **condition), files)
    assert "still flakes  1 of 2" in replay(project, "--runs=2", "--dry-run").stdout
    assert verified(project.write(GUARDED), f"--share={log}")
    assert len(log.read_text()) < 20  # It did not go through every frozen moment first.


def test_the_failure_is_looked_for_where_the_loan_began(project, release):
    lend(project, source(other="fees.DAILY = 30"), ledger=entry())
    began = project.git("rev-parse", "--short=7", "HEAD")
    project.commit(source())
    said = release()["summary"]
    assert f"Its failure was found at {began}" in said and "under its recorded cause (order)" in said


def test_with_no_failure_and_no_change_nothing_shows_a_fix(project, release, fake_runner):
    lend(project, ledger=entry()).commit(HARMLESS)
    said = release(code=1)
    assert "nothing shows that" in said and "--unproven" in said
    assert "clean runs prove little" in release("--unproven")["summary"]


def test_with_no_failure_a_change_to_the_test_lets_clean_runs_release_it(project, release, fake_runner):
    lend(project, ledger=entry()).commit(source())
    assert "clean runs prove little" in release()["summary"]


def test_with_no_failure_and_no_change_the_counts_of_ci_release_it(project):
    lend(project, ledger=entry()).run("pytest", "--junitxml=junit.xml")
    project.gate("release", TEST, *reports(project, 20, project.read("junit.xml").encode()))
    assert entries(project) == []


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        (HARMLESS, False),
        ({"library/fees.py": f"# Looked at.\n{FEES}", FILE: f"# Looked at.\n{TEST_FEES}"}, False),
        ({"tests/test_more.py": ""}, False),
        ({"library/fees.py": FEES.replace("max(days, 0)", "max(0, days)")}, True),
        ({"tests/conftest.py": "import os\n"}, True),
        ({"conftest.py": "import os\n"}, True),
        (source(), True),
    ],
)
def test_what_may_hold_a_fix(project, files, changed):
    lend(project, ledger=entry()).commit(files)
    project.commit({"quarantine.toml": entry(owner="@fees")})
    ledger = OpenLedger(disk.load(project.root / "quarantine.toml"), Options())
    (loan,) = ledger.entries
    assert may_hold_a_fix(Beginning.of(ledger, loan).change, loan) is changed
