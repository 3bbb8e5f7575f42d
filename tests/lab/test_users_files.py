"""A user's files meet nothing that a plain pytest would not do to them."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from gate.lab.budget import Budget, OutOfTime
from gate.lab.project import Project
from gate.lab.session import Session, Settings
from tests.lab.conftest import VICTIM, named
from tests.project import BIN

BOTH_WAYS = pytest.mark.parametrize("fork", [True, False], ids=["forked", "new"])
PARKS = """
import shutil, signal
RC = shop.OUTSIDE / "rc"
@pytest.fixture
def parked(tmp_path):
    shutil.move(RC, tmp_path / "saved")
    yield
    shutil.move(tmp_path / "saved", RC)
"""


@pytest.fixture
def rc(zoo):
    (zoo.outside / "rc").write_text("precious")
    return zoo.outside / "rc"


def run(zoo, times=1, **settings):
    """The outcomes of the test alone, and the notes that the user gets."""
    notes = []
    with Session(Project(zoo.root), Settings(warn=notes.append, **settings), [VICTIM]) as session:
        return [session.run(session.alone(VICTIM)).runs[0].outcome for _ in range(times)], notes


def kept(notes):
    folder = Path(re.search(r"are kept in (.*)\.$", notes[-1])[1])
    return [file.read_text() for file in folder.rglob("saved")]


@BOTH_WAYS
def test_writes_outside_the_copy_are_named_and_never_undone(zoo, fork):
    source = """
        def test_victim():
            with open(shop.ORIGINAL / "log", "a") as log:
                log.write("!")
            open(os.devnull, "w").close()
            os.makedirs(shop.OUTSIDE, exist_ok=True)
            os.rename(".venv/pkg", ".venv/hidden")
            os.rename(".venv/hidden", ".venv/pkg")
    """
    zoo.plant(source).write({"log": "mine", ".venv/pyvenv.cfg": "", ".venv/pkg/mod.py": "precious"})
    paths = ", ".join(str(zoo.root / name) for name in ("log", ".venv/pkg", ".venv/hidden"))
    assert run(zoo, 2, fork=fork) == (["passed"] * 2, [f"{VICTIM} wrote outside its copy of the tree: {paths}."])
    assert (zoo.read("log"), zoo.read(".venv/pkg/mod.py")) == ("mine!!", "precious")


@pytest.mark.parametrize(("sql", "writes"), [("select * from sqlite_master", False), ("create table t (a)", True)])
def test_a_database_is_named_only_if_it_was_written(zoo, sql, writes):
    zoo.plant(f"import sqlite3\ndef test_victim(): sqlite3.connect(shop.ORIGINAL / 'dev.db').execute({sql!r})")
    _, notes = run(zoo.write({"dev.db": ""}))
    assert ("dev.db" in "".join(notes), (zoo.root / "dev.db").stat().st_size > 0) == (writes, writes)


def test_a_link_to_a_users_file_is_not_written_through(zoo, rc):
    source = """
        import shutil
        def test_victim():
            os.unlink("notes"), os.link(shop.OUTSIDE / "rc", "notes")
            shutil.rmtree("data"), os.symlink(shop.OUTSIDE, "data")
    """
    assert run(zoo.plant(source).write({"notes": "copy", "data/rc": "copy"}), 2)[0] == ["passed"] * 2
    assert rc.read_text() == "precious"


@BOTH_WAYS
@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_configure(): park()\ndef pytest_unconfigure(): unpark()",
        "park()\natexit.register(unpark)",
        "@pytest.fixture(autouse=True, scope='session')\ndef it(): park(); yield; unpark()",
        "@pytest.fixture(autouse=True)\ndef it(pytestconfig): park(); pytestconfig.add_cleanup(unpark)",
        "@pytest.fixture(autouse=True)\ndef it(): park()\ndef pytest_sessionfinish(): BAK.exists() and unpark()",
        "@pytest.fixture(autouse=True)\ndef it(): shop.file = RC.open('w'); shop.file.write('precious')",
    ],
    ids=["configure", "import", "session fixture", "cleanup", "sessionfinish", "never closed"],
)
def test_pytest_ends_properly_and_no_two_overlap(zoo, rc, conftest, fork):
    helpers = """
import atexit
RC, BAK = shop.OUTSIDE / "rc", shop.OUTSIDE / "rc.bak"
def park(): RC.replace(BAK), RC.write_text("for tests")
def unpark(): BAK.replace(RC)
"""
    zoo.plant("def test_victim(): pass", conftest=helpers + conftest)
    with Session(Project(zoo.root), Settings(fork=fork), [VICTIM]) as session:
        session.collection(())
        assert [session.run(session.alone(VICTIM)).failed for _ in range(2)] == [False, False]
    assert rc.read_text() == "precious"


@BOTH_WAYS
def test_a_timeout_lets_the_test_tear_down(zoo, rc, fork):
    outcomes, notes = run(zoo.plant(PARKS + "def test_victim(parked): threading.Event().wait()"), fork=fork, timeout=2)
    assert (outcomes, rc.read_text()) == (["hang"], "precious")
    assert "kept" not in "".join(notes)


@pytest.mark.parametrize("ending", ["", "assert False"], ids=["waits", "fails once interrupted"])
def test_the_budget_lets_the_test_tear_down_and_counts_nothing(zoo, rc, ending, monkeypatch):
    source = f"""
def test_victim(parked):
    try:
        (shop.OUTSIDE / "running").touch()
        threading.Event().wait()
    finally:
        {ending or "pass"}
"""

    class EndsOnceItRuns(Budget):
        @property
        def is_spent(self):
            return (zoo.outside / "running").exists()

    monkeypatch.setattr("gate.lab.runners.pytest.process.SECONDS_TO_FINISH", 0)
    zoo.plant(PARKS + source)
    with Session(Project(zoo.root), Settings(timeout=600), [VICTIM]) as session, pytest.raises(OutOfTime):
        session.within(EndsOnceItRuns()).run(session.alone(VICTIM))
    assert rc.read_text() == "precious"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("signal.signal(signal.SIGINT, signal.SIG_IGN), threading.Event().wait()", "hang"),
        ("os._exit(1)", "crash"),
    ],
    ids=["killed", "died"],
)
def test_a_trial_that_cannot_tear_down_keeps_its_folder(zoo, rc, body, outcome, monkeypatch):
    monkeypatch.setattr("gate.lab.runners.pytest.process.SECONDS_TO_TEAR_DOWN", 0)
    outcomes, notes = run(zoo.plant(f"{PARKS}def test_victim(parked): {body}"), timeout=2 if outcome == "hang" else 300)
    assert (outcomes, kept(notes)) == ([outcome], ["precious"])


def test_a_file_that_a_test_never_puts_back_is_kept(zoo, rc):
    outcomes, notes = run(zoo.plant(PARKS + "def test_victim(tmp_path): shutil.move(RC, tmp_path / 'saved')"), 2)
    assert (outcomes, kept(notes)) == (["passed", "error"], ["precious"])


@pytest.mark.parametrize(
    ("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGTERM, 1), (signal.SIGHUP, 2)]
)
def test_a_signal_lets_the_test_tear_down(zoo, rc, number, jobs):
    source = """
def test_victim(request):
    if shop.turn() == 1:
        request.getfixturevalue("parked")
        (shop.OUTSIDE / "ready").write_text("now")
        threading.Event().wait()
"""
    zoo.plant(PARKS + source)
    os.mkfifo(zoo.outside / "ready")
    with subprocess.Popen(
        [BIN / "gate", "matrix", VICTIM, f"--jobs={jobs}", "--timeout=10m", "--budget=100m"],
        cwd=zoo.root,
        env=zoo.env,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # A background job, or one under nohup, ignores it.
    ) as gate:
        assert (zoo.outside / "ready").read_text() == "now"
        gate.send_signal(number)
        assert b"Traceback" not in gate.stderr.read()
    assert (gate.returncode, rc.read_text(), os.listdir(zoo.temporary)) == (128 + number, "precious", [])


def test_the_matrix_leaves_a_file_that_a_fixture_moves_away_and_back(zoo, rc):
    victim = "def test_victim(): assert not (shop.OUTSIDE / 'leak').exists()"
    others = PARKS + "def test_config(parked): pass\ndef test_leaks(): (shop.OUTSIDE / 'leak').touch()"
    assert named(zoo.plant(victim, test_a=others).search("order")) == ("external-state", "test_a.py::test_leaks")
    assert rc.read_text() == "precious"
