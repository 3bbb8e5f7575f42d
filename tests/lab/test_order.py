"""The causes that have a culprit."""

import itertools

import pytest

from gate.lab.diagnose.search import CELLS, diagnose
from gate.lab.project import Project
from gate.lab.session import Session, Settings
from tests.lab import fake_runner
from tests.lab.conftest import VICTIM, bystanders, named, verdict
from tests.lab.fake_runner import OTHERS, FakeSession, simulate

CLEAN = "def test_victim(): assert not shop.STATE\n"
POLLUTER = "def test_polluter(): shop.STATE['currency'] = 'USD'\n"
GUILTY = "test_a.py::test_polluter"


def simulated(fails):
    return named(simulate(fails, runs=5))


def is_polluted(trial):
    return OTHERS[0] in trial.before and not trial.isolate


def has_the_usual_hash_seed(trial):
    return trial.conditions.as_table()["hash_seed"] == 1


def test_a_polluter_among_bystanders_is_named_with_what_it_changed(zoo):
    polluter = """
def test_polluter():
    shop.STATE['currency'] = 'USD'
    os.environ['SHOP_TOKEN'] = 'hunter2'
    os.chdir(shop.OUTSIDE)
"""
    zoo.plant(CLEAN, test_a=bystanders(11) + polluter + bystanders(70, "later"))
    found = zoo.matrix()
    assert verdict(found) == ("order", GUILTY)
    assert found["reproduce"] == f"python -m pytest {GUILTY} {VICTIM}"
    assert found["changes"] == ["shop.STATE goes from {} to {'currency': 'USD'}"]
    assert "hunter2" not in str(found)
    statuses = {name: cell["status"] for name, cell in found["cells"].items()}
    untested = {name: "untested" for name in CELLS if name not in ("solo", "order", "isolate")}
    assert statuses == {"solo": "pass", "order": "mixed", "isolate": "pass", **untested}
    assert all(found["cells"][name]["reason"] for name in untested)


def test_a_polluter_later_in_declared_order():
    assert simulated(lambda trial: OTHERS[-2] in trial.before and not trial.isolate) == ("order", OTHERS[-2])


def test_a_polluter_at_import_time(zoo):
    zoo.plant(CLEAN, test_a=bystanders(1), test_y="shop.STATE['x'] = 1" + bystanders(1), test_z=bystanders(1))
    assert verdict(zoo.matrix()) == ("order", "test_y.py")


def test_an_import_that_pollutes_only_after_the_victims_own(zoo):
    zoo.plant("shop.STATE.clear()\n" + CLEAN, test_z="shop.STATE['x'] = 1" + bystanders(1))
    assert verdict(zoo.matrix()) == ("order", "test_z.py")


def test_two_polluters_needed_together(zoo):
    first, second = (f"\ndef test_{name}(): shop.STATE['{name}'] = 1\n" for name in ("first", "second"))
    zoo.plant(
        "def test_victim(): assert len(shop.STATE) < 2", test_a=first + bystanders(9), test_b=bystanders(4) + second
    )
    assert named(zoo.search("order")) == ("order", "test_a.py::test_first", "test_b.py::test_second")


def test_in_a_slow_suite_a_seed_is_found_before_any_shuffle(monkeypatch):
    monkeypatch.setattr("gate.lab.diagnose.orders.QUICK_SECONDS", 0)
    found = simulate(lambda trial: not has_the_usual_hash_seed(trial))
    assert found.attribution == "hash-seed"
    assert found.cells["order"].runs == 3 and "before any shuffle" in found.cells["order"].reason


@pytest.mark.parametrize("quick", [0, 10**6], ids=["slow suite", "quick suite"])
def test_a_polluter_hidden_by_cleaners(monkeypatch, quick):
    monkeypatch.setattr("gate.lab.diagnose.orders.QUICK_SECONDS", quick)
    assert simulated(lambda trial: trial.before[-1:] == (OTHERS[3],) and not trial.isolate) == ("order", OTHERS[3])


def test_another_tests_failure_is_not_the_victims(zoo):
    other = """
        @pytest.fixture(scope="session")
        def shared():
            yield
            raise RuntimeError
        def test_fails(shared): assert False
    """
    found = zoo.plant(CLEAN, test_a=other, test_b="import no_such_module").search("order")
    assert (found.attribution, found.cells["order"].status) == ("unreproduced", "pass")


def test_a_file_in_the_tree_is_external_state(zoo):
    zoo.plant(
        "def test_victim(): assert not os.path.exists('lock')",
        test_a="def test_polluter(): open('lock', 'w').close()" + bystanders(3),
    )
    found = zoo.matrix()
    assert verdict(found) == ("external-state", GUILTY)
    assert found["changes"] == ["the file lock is written or removed"]
    assert found["cells"]["isolate"]["status"] == "fail"


def test_state_that_is_also_saved_for_the_next_import_is_external(zoo):
    saved = "shop.STATE.update(dict.fromkeys(filter(os.path.exists, ['saved'])))\n"
    zoo.plant(saved + CLEAN, test_a="def test_polluter(): shop.STATE['x'] = open('saved', 'w').close()")
    assert named(zoo.search("order")) == ("external-state", GUILTY)


def test_a_second_search_in_a_session_that_cannot_fork(zoo):
    zoo.plant(CLEAN, conftest="threading.Thread(target=threading.Event().wait, daemon=True).start()")
    with Session(Project(zoo.root), Settings(timeout=1), [VICTIM]) as session:
        assert [diagnose(session, VICTIM, runs=1, causes=[]).attribution for _ in range(2)] == ["unreproduced"] * 2


@pytest.mark.parametrize(
    "victim",
    [
        "def test_victim(): assert not (shop.OUTSIDE / 'lock').exists()",
        "LOCKED = (shop.OUTSIDE / 'lock').exists()\ndef test_victim(): assert not LOCKED",
    ],
    ids=["read by the test", "read at import"],
)
def test_a_new_file_outside_the_tree_is_external_state_and_stays(zoo, victim):
    others = """
        def test_logs(): (shop.OUTSIDE / 'log').write_text('innocent')
        def test_tidy(): (shop.OUTSIDE / 'lock').touch(), (shop.OUTSIDE / 'lock').unlink()
        def test_polluter(): (shop.OUTSIDE / 'lock').touch()
    """
    found = zoo.plant(victim, test_a=others).matrix()
    assert verdict(found) == ("external-state", GUILTY)
    assert f"That state is still there, in {zoo.outside / 'lock'}. The gate cannot reset it" in found["notes"][0]
    assert f"test_a.py::test_logs wrote outside its copy of the tree: {zoo.outside / 'log'}." in found["notes"]
    assert (zoo.outside / "lock").exists()
    (zoo.outside / "lock").unlink()
    assert zoo.run("sh", "-c", found["reproduce"]).returncode == 1
    zoo.plant(test_a="def test_polluter(): (shop.OUTSIDE / 'lock').write_text('held')")
    assert "an earlier run may have left that behind" in zoo.search("order").summary


def test_state_that_no_write_shows_names_no_culprit(zoo):
    others = """
        def test_logs(): (shop.OUTSIDE / 'log').write_text('innocent')
        def test_polluter(): subprocess.run(['touch', shop.OUTSIDE / 'lock'])
    """
    found = zoo.plant("def test_victim(): assert not (shop.OUTSIDE / 'lock').exists()", test_a=others).matrix()
    assert verdict(found) == ("external-state",)
    assert "That state is still there" in found["notes"][0]


def test_a_brittle_test_names_its_state_setter(zoo):
    found = zoo.plant("def test_victim(): assert shop.STATE", test_a=POLLUTER + bystanders(3)).matrix()
    assert verdict(found) == ("brittle", GUILTY)
    assert found["cells"]["solo"]["status"] == "fail"


def test_a_background_writer(zoo):
    # The queue stands in for a pause in the victim, during which the thread is sure to have its turn.
    writer = """
        import queue
        def write():
            while done := shop.pauses.get():
                shop.STATE['x'] = 1
                done.set()
        def test_polluter():
            shop.pauses = queue.Queue()
            shop.writer = threading.Thread(target=write, name="writer", daemon=True)
            shop.writer.start()
    """
    victim = """
        def test_victim():
            shop.STATE.clear()
            if hasattr(shop, "writer") and shop.writer.is_alive():
                shop.pauses.put(done := threading.Event())
                done.wait()
            assert not shop.STATE
    """
    found = zoo.plant(victim, test_a=writer).matrix()
    assert verdict(found) == ("background-writer", GUILTY)
    assert found["changes"][0] == "the thread writer is left running"


# A thread that the matrix stifles has a `run` of its own, and the last case stands for a wait that then times out.
@pytest.mark.parametrize("wait", ["", "ready.wait()", "assert 'run' not in vars(thread)"])
def test_a_polluters_idle_thread_is_not_the_cause(zoo, wait):
    polluter = f"""
        def test_polluter():
            ready = threading.Event()
            thread = threading.Thread(target=lambda: (ready.set(), threading.Event().wait()), daemon=True)
            thread.start()
            {wait}
            shop.STATE['x'] = 1
    """
    assert named(zoo.plant(CLEAN, test_a=polluter).search("order")) == ("order", GUILTY)


def test_a_culprit_wins_over_a_seed():
    # It fails alone under the usual seed, so the polluter shows only once a seed that passes is found.
    assert simulated(lambda trial: has_the_usual_hash_seed(trial) or is_polluted(trial)) == ("order", OTHERS[0])


def test_a_culprit_wins_over_a_race():
    turns = itertools.count()
    assert simulated(lambda trial: next(turns) % 7 == 2 or is_polluted(trial)) == ("order", OTHERS[0])


def test_ids_with_awkward_parameters(zoo):
    ids = """@pytest.mark.parametrize("x", ["plain", "a::b [c] $(touch hit) 'é' *"])\n"""
    zoo.plant(
        ids + "def test_victim(x): assert x not in shop.STATE",
        test_a=ids + "def test_polluter(x): shop.STATE[x] = 1",
    )
    awkward = r"[a::b [c] $(touch hit) '\xe9' *]"
    assert verdict(zoo.matrix(test=VICTIM + awkward)) == ("order", GUILTY + awkward)
    assert not (zoo.root / "hit").exists()


@pytest.mark.parametrize("values", ["ab", "ba"])
def test_one_parameter_pollutes_another(zoo, values):
    source = f"""
        @pytest.mark.parametrize("x", {values!r})
        def test_victim(x):
            assert x == "a" or "a" not in shop.STATE
            shop.STATE[x] = 1
    """
    found = zoo.plant(source).matrix(reproduce=values == "ba")
    assert verdict(found) == ("order", f"{VICTIM}[a]")
    assert f"{VICTIM}[b]" in found["notes"][0]


@pytest.mark.parametrize(
    ("flags", "conftest"),
    [
        (["--no-fork"], ""),
        (["--jobs=3"], ""),
        # A fork would lack this thread, and the victim would fail in every trial.
        (
            [],
            """
            helper = threading.Thread(target=threading.Event().wait, daemon=True)
            helper.start()
            @pytest.fixture(autouse=True)
            def needs_helper(): assert helper.is_alive()
            """,
        ),
    ],
    ids=["no fork", "jobs", "a thread from collection"],
)
def test_every_way_of_running_trials_gives_the_same_verdict(zoo, flags, conftest):
    zoo.plant(CLEAN, test_a=POLLUTER + bystanders(1), conftest=conftest)
    assert verdict(zoo.matrix(*flags, reproduce=False)) == ("order", GUILTY)


def test_in_a_large_suite_a_test_with_the_victims_rare_words_is_tried_early(monkeypatch):
    tests = [f"test_{at // 50}.py::test_{at}" for at in range(400)]
    victim, guilty, runs = fake_runner.VICTIM, tests[120], []
    words = {guilty: "shop.use('euro')", victim: "assert shop.currency != 'euro'"}

    def source(session, path):
        own = [test for test in (*tests, victim) if test.startswith(path)]
        return "".join(f"def {test.split('::')[1]}(): {words.get(test, 'assert shop')}\n" for test in own).encode()

    def fails(trial):
        runs.extend(trial.before)
        return guilty in trial.before and not trial.isolate

    monkeypatch.setattr(FakeSession, "source", source)
    assert named(simulate(fails, tests=(*tests, victim))) == ("order", guilty)
    assert len(runs) < 50


def test_a_polluter_that_needs_another_files_import():
    def fails(trial):
        return is_polluted(trial) and (not trial.collect or "test_2.py" in trial.collect)

    assert simulated(fails) == ("order", "test_2.py", OTHERS[0])
