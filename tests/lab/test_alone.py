"""The causes that need no other test, and the flakes that look like them."""

import pytest

from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.orders import after_others
from gate.lab.diagnose.search import CELLS
from gate.lab.project import Project
from gate.lab.session import Session, Settings
from tests.lab.conftest import VICTIM, bystanders, named, verdict

NOTHING_TO_VARY = {"listing", "timing", "locale", "neighbour"}


def test_self_polluting(zoo):
    found = zoo.plant("def test_victim(): assert shop.STATE.setdefault('owner', mine := object()) is mine").matrix()
    assert verdict(found) == ("self-polluting",)
    assert (found["cells"]["solo"]["status"], found["cells"]["repeat"]["status"]) == ("pass", "fail")


def test_self_polluting_in_the_tree(zoo):
    found = zoo.plant("def test_victim(): os.mkdir('output')").search("self-polluting")
    assert (found.attribution, found.cells["solo"].status) == ("self-polluting", "pass")


def test_self_polluting_outside_the_tree(zoo):
    found = zoo.plant("def test_victim(): (shop.OUTSIDE / 'output').mkdir()").matrix()
    assert verdict(found) == ("self-polluting",)
    assert found["changes"] == [f"{zoo.outside / 'output'} is written or removed"]


def test_hash_seed(zoo):
    found = zoo.plant("def test_victim(): assert list({'a', 'b'}) == ['a', 'b']").matrix(runs=30)
    assert verdict(found) == ("hash-seed",)
    assert found["reproduce"].startswith("PYTHONHASHSEED=")


@pytest.mark.parametrize(
    "source",
    [
        "def test_victim(): assert random.random() < 0.5",
        "DRAWN = random.random()\ndef test_victim(): assert DRAWN < 0.2",
    ],
    ids=["in the test", "at import"],
)
def test_random(zoo, source):
    assert verdict(zoo.plant(source).matrix(runs=10)) == ("random",)


# On the one real day or in the one real zone where these fail alone, the verdict is the same.
@pytest.mark.parametrize(
    "source",
    [
        "def test_victim(): assert f'{datetime.date.today():%m-%d}' != '02-29'",
        "NOW = datetime.datetime.now().astimezone()\ndef test_victim(): assert NOW.utcoffset().total_seconds() < 50000",
    ],
    ids=["29 February", "at import"],
)
def test_clock(zoo, source):
    zoo.set(TZ="UTC")
    found = zoo.plant(source).matrix()
    assert verdict(found) == ("clock",)
    assert "--pin-clock=" in found["reproduce"]


def test_a_zone_is_tried_beside_a_subprocess(zoo):
    zoo.set(TZ="UTC")
    zoo.plant("def test_victim():\n subprocess.run('true')\n assert time.localtime().tm_gmtoff % 3600 == 0")
    assert zoo.search("clock").attribution == "clock"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("assert time.time() - int(subprocess.check_output(['date', '+%s'])) < 3600", "the program `date`"),
        ("open('f', 'w').close(); assert time.time() - os.path.getmtime('f') < 3600", "the times of files"),
    ],
)
def test_a_clock_that_cannot_be_frozen_is_untested_and_never_the_cause(zoo, body, reason):
    found = zoo.plant(f"def test_victim(): {body}").search("clock")
    assert (found.attribution, found.cells["clock"].status) == ("unreproduced", "untested")
    assert reason in found.cells["clock"].reason


def test_nondeterministic(zoo):
    found = zoo.plant("def test_victim(): assert shop.turn() % 3", test_a=bystanders(2)).matrix(runs=10)
    assert verdict(found) == ("nondeterministic",)


def test_chance_at_import_is_not_blamed_on_another_file(zoo):
    # Forks of one collection all agree, and those of the whole scope all disagree with them.
    source = """
        FAILS = shop.turn() % 3 == 2
        if not sys.argv[1:] and not (shop.OUTSIDE / "collected").exists():
            (shop.OUTSIDE / "collected").touch()
            FAILS = True
        def test_victim(): assert not FAILS
    """
    assert verdict(zoo.plant(source, test_a=bystanders(1)).matrix()) == ("nondeterministic",)


def test_broken(zoo):
    found = zoo.plant("def test_victim(): assert 1 == 2", test_a=bystanders(1)).matrix()
    assert verdict(found) == ("broken",)
    assert found["confirmed"] and "not a flake" in found["summary"]
    assert {name for name, cell in found["cells"].items() if cell["status"] == "n/a"} == NOTHING_TO_VARY - {"timing"}
    assert {cell["status"] for name, cell in found["cells"].items() if name not in {"clock", *NOTHING_TO_VARY}} == {
        "fail"
    }
    assert found["failure"] == "AssertionError: assert 1 == 2"


def test_a_sound_test_is_unreproduced_with_a_bound(zoo):
    # Each line would fail on a second run, or under a frozen clock, if the engine were careless.
    source = """
        import gc, weakref
        DATA = open(__file__)
        class Cycle: pass
        cycles = [Cycle()]
        cycles[0].me, FREED = cycles[0], weakref.ref(cycles[0])
        class TestIt:
            def test_victim(self, tmp_path, request):
                assert not hasattr(self, "seen") and not list(tmp_path.iterdir())
                self.seen = (tmp_path / "file").touch()
                if "text" not in shop.STATE:
                    shop.STATE["text"] = DATA.read()
                assert shop.STATE["text"]
                cycles.clear()
                gc.collect()
                assert FREED() is None
                start = time.time()
                time.sleep(0.02)
                assert time.time() != start
    """
    found = zoo.plant(source, test_a=bystanders(2)).matrix(test="test_m.py::TestIt::test_victim", runs=10)
    assert verdict(found) == ("unreproduced",)
    assert {cell["status"] for cell in found["cells"].values()} == {"pass", "n/a"}
    assert found["upper_bound"] == pytest.approx(0.2589, abs=1e-4)
    assert "up to 25.9%" in found["summary"]


def test_forks_differ_in_their_addresses(zoo):
    source = """
        class Plugin: pass
        def test_victim():
            with open(shop.OUTSIDE / "slots", "a") as file:
                print(id([Plugin() for _ in range(500)][-1]), file=file)
    """
    with Session(Project(zoo.plant(source).root), Settings(), [VICTIM]) as session:
        for _ in range(40):
            session.run(session.alone(VICTIM))
    assert len(set((zoo.outside / "slots").read_text().split())) > 5


def test_what_grows_old_after_import_is_not_state_outside_the_tree(zoo):
    source = """
        def now(): return (shop.OUTSIDE / "turns").stat().st_size
        IMPORTED = now()
        def test_victim(): assert now() == IMPORTED
    """
    found = zoo.plant(source, test_a="def test_slow(): shop.turn()" + bystanders(1)).search("order")
    assert named(found) == ("order", "test_a.py::test_slow")


def test_what_lies_beside_the_tree_can_be_read(zoo):
    zoo.plant("def test_victim(): assert os.path.exists('../outside/turns')")
    assert zoo.search("order").cells["solo"].status == "pass"


def test_a_suspect_that_changes_nothing_is_checked_against_new_processes(zoo):
    source = """
        IMPORT = shop.turn()
        def test_victim(request):
            after_other = any(item.name == "test_other" and item.funcargs is None for item in request.session.items)
            assert IMPORT % 2 == 0 if os.getpid() == PID else not after_other
        PID = os.getpid()
    """
    with Session(Project(zoo.plant(source, test_a="def test_other(): pass").root), Settings(), [VICTIM]) as session:
        experiment = Experiment(session, VICTIM, CELLS, 5)
        assert experiment.run(experiment.usual) is False
        assert after_others(experiment) is None
        assert not experiment.is_steady and not session.runner.forks
