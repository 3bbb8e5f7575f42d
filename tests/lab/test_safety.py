"""One trial leaves nothing for the next, and ends without leaving a process behind."""

import fcntl

import pytest

from gate.lab.project import Project
from gate.lab.session import Session, Settings
from tests.lab.conftest import VICTIM, named
from tests.lab.test_order import CLEAN, GUILTY, POLLUTER

FILES = {"data/a": "a", "data/b": "b", "data/deep/c": "c", "data/gone": "gone", "old/d": "d", "notes": "mine"}
VANDAL = """
    import pathlib, shutil
    def test_victim():
        top = pathlib.Path.cwd()
        assert sorted(os.listdir(top / "data")) == ["a", "b", "deep", "gone", "link"]
        assert (top / "data/a").read_text() + (top / "data/link").read_text() + (top / "old/d").read_text() == "abd"
        (top / "data/a").write_text("z")
        (top / "data/link").write_text("through")
        (top / "data/link").unlink()
        (top / "data/link").mkdir()
        (top / "data/gone").unlink()
        (top / "notes").chmod(0o400)
        shutil.rmtree(top / "data/deep")
        (top / "old").rename(top / "new")
        (top / "made/deep").mkdir(parents=True)
        (top / "made/deep/file").touch()
        (top / "made/pointer").symlink_to(top / "data")
"""
# It holds a lock for as long as it lives, and so does any child that it hands the file to.
HOLDER = """
    import fcntl
    def hold():
        lock = open(shop.OUTSIDE / "turns")
        fcntl.flock(lock, fcntl.LOCK_SH)
        shop.STATE["lock"] = lock
        return lock
"""


@pytest.fixture
def quick_starts():
    """Strays are found by the variables that they started with, which only a true new process has."""


def wait_for_holders(zoo):
    """Returns once every process that held the lock is dead, and never if one was left alive."""
    with open(zoo.outside / "turns") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def bench_of(zoo, **settings):
    return Session(Project(zoo.root), Settings(**settings), [VICTIM])


@pytest.mark.parametrize("fork", [True, False], ids=["forked", "new"])
def test_the_copy_is_put_back_after_each_trial(zoo, fork):
    zoo.plant(VANDAL).write(FILES)
    (zoo.root / "data/link").symlink_to("b")
    before = zoo.snapshot()
    with bench_of(zoo, fork=fork) as session:
        assert [session.run(session.alone(VICTIM)).failure for _ in range(2)] == [None, None]
    assert zoo.snapshot() == before


def test_a_test_may_remove_its_whole_tree(zoo):
    zoo.plant("import shutil\ndef test_victim():\n open('notes').close()\n shutil.rmtree(os.getcwd())").write(FILES)
    with bench_of(zoo) as session:
        trials = [session.alone(VICTIM)._replace(fresh=fresh) for fresh in (False, False, True, True)]
        assert [session.run(trial).failed for trial in trials] == [False] * 4


def test_git_commands_stay_in_the_copy_and_in_their_trial(zoo):
    source = """
        def test_victim():
            assert subprocess.check_output(["git", "log", "--format=%s"]) == b"edit\\n"
            subprocess.run(["git", "commit", "-q", "--allow-empty", "-m", "by a test"], check=True)
    """
    zoo.git("init", "-q")
    before = zoo.plant(source).commit() and zoo.snapshot()
    zoo.set(GIT_DIR=str(zoo.root / ".git"))  # as in a hook
    with bench_of(zoo) as session:
        assert [session.run(session.alone(VICTIM)).failure for _ in range(2)] == [None, None]
    assert zoo.snapshot() == before


@pytest.mark.parametrize("fork", [True, False], ids=["forked", "new"])
def test_children_die_with_their_trial(zoo, fork):
    source = """
    def test_victim():
        lock = hold()
        for new_session in (False, sys.platform == "linux"):
            subprocess.Popen(["tail", "-f", os.devnull], stdin=lock, start_new_session=new_session)
        if not os.fork():
            threading.Event().wait()
        threading.Thread(target=threading.Event().wait).start()
    """
    zoo.plant(HOLDER + source)
    with bench_of(zoo, fork=fork) as session:
        assert session.run(session.alone(VICTIM)).failed is False
        wait_for_holders(zoo)


@pytest.mark.parametrize("fresh", [False, True], ids=["forked", "new"])
def test_a_crash_or_a_hang_is_an_outcome(zoo, fresh):
    bodies = {"exit": "os._exit(0)", "abort": "os.kill(os.getpid(), 9)", "stop": "pytest.exit('enough')"}
    zoo.plant("".join(f"def test_{name}(): {body}\n" for name, body in bodies.items()) + CLEAN)
    with bench_of(zoo) as session:
        trials = [session.alone(f"test_m.py::test_{name}")._replace(fresh=fresh) for name in (*bodies, "victim")]
        assert [session.run(trial).runs[0].outcome for trial in trials] == ["crash", "crash", "crash", "passed"]
    zoo.plant(HOLDER + "    def test_victim(): hold(), threading.Event().wait()")
    with bench_of(zoo, timeout=0.5) as session:
        (run,) = session.run(session.alone(VICTIM)._replace(fresh=fresh)).runs
        assert (run.outcome, run.message) == ("hang", "it did not finish in 0.5 s")
        wait_for_holders(zoo)


def test_a_bystander_that_crashes_is_left_out(zoo):
    found = zoo.plant(CLEAN, test_a="def test_crash(): os._exit(3)\n" + POLLUTER).search("order")
    assert named(found) == ("order", GUILTY)
    assert found.notes == ("Left out test_a.py::test_crash: the process died.",)


def test_a_test_that_always_hangs_is_refused(zoo):
    message = zoo.plant("def test_victim(): threading.Event().wait()").refusal(VICTIM, "--timeout=0.2")
    assert "hangs whenever it runs alone" in message


def test_a_shared_folder_is_linked(zoo):
    zoo.plant("def test_victim(): assert os.path.islink('data') and not os.path.islink('old')").write(FILES)
    with bench_of(zoo, share=(zoo.root / "data",)) as session:
        assert session.run(session.alone(VICTIM)).failed is False
    assert zoo.read("data/a") == "a"
