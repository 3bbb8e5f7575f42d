"""A trial is only ever in a state that a real run could be in."""

import pytest

from gate.lab.project import Project
from gate.lab.session import Session, Settings
from tests.lab.conftest import VICTIM, verdict
from tests.lab.test_order import CLEAN, GUILTY, POLLUTER

GENERATORS = pytest.mark.parametrize(
    ("imported", "first"),
    [("import random as r", 0.32383276483316237), ("from numpy import random as r", 0.07630828937395717)],
    ids=["random", "numpy"],
)


def outcomes(zoo, *changes):
    """Of the test alone, with each of some changes to the trial: in a fork, and in a new process."""
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        trials = [session.alone(VICTIM)._replace(collect=(), **change) for change in changes or [{}]]
        return [[session.run(trial._replace(fresh=fresh)).failed for fresh in (False, True)] for trial in trials]


@GENERATORS
def test_the_projects_own_seed_holds_and_can_be_used_up(zoo, imported, first):
    source = f"{imported}\nr.seed(7)\ndef test_draws(): r.random()\ndef test_victim(): assert r.random() == {first}"
    assert outcomes(zoo.plant(source), {}, {"before": ("test_m.py::test_draws",)}) == [[False] * 2, [True] * 2]


@GENERATORS
def test_a_generator_that_nobody_seeded_is_not_used_up(zoo, imported, first):
    source = f"""
        {imported}
        def test_draws(): r.random()
        def test_restores():
            get, put = (r.getstate, r.setstate) if r is random else (r.get_state, r.set_state)
            state = get()
            r.seed(7)
            put(state)
        def test_victim():
            with open(shop.OUTSIDE / "drawn", "a") as file:
                print(r.random(), file=file)
    """
    outcomes(zoo.plant(source), {}, {"before": ("test_m.py::test_draws", "test_m.py::test_restores")})
    assert len(set(drawn := (zoo.outside / "drawn").read_text().split())) == 1 and len(drawn) == 4


def test_no_two_draws_are_alike(zoo):
    source = """
        SEEN = {random.random()}
        def test_victim():
            assert (number := random.random()) not in SEEN
            SEEN.add(number)
        test_other = test_victim
    """
    assert outcomes(zoo.plant(source), {"before": ("test_m.py::test_other",), "times": 3}) == [[False, False]]


def test_a_seed_in_the_projects_settings_or_environment_stays(zoo):
    zoo.set(PYTEST_ADDOPTS="-p pytest_randomly --randomly-seed=7", PYTHONHASHSEED="0")
    check = "assert (pytestconfig.option.randomly_seed, sys.flags.hash_randomization) == (7, 0)"
    source = f"def test_victim(pytestconfig): {check}"
    found = zoo.plant(source).search("hash-seed")
    assert found.attribution == "unreproduced" and "PYTHONHASHSEED is set" in found.cells["seed"].reason


def test_no_trial_is_in_the_past_or_in_a_zone_that_the_project_rules_out(zoo):
    (zoo.outside / "built").touch()
    source = """
        def test_victim():
            assert time.localtime().tm_gmtoff == 0
            assert time.time() > os.stat(shop.OUTSIDE / "built")[8] - 60
    """
    found = zoo.plant(source, conftest="os.environ['TZ'] = 'UTC'\ntime.tzset()").search("clock")
    assert (found.attribution, found.cells["clock"].status) == ("unreproduced", "pass")


@pytest.mark.parametrize(
    ("plugin", "settings", "conftest"),
    [
        ("pytest_retry.retry_plugin", "retries = 2", ""),
        ("pytest_rerunfailures", "reruns = 2", ""),
        ("pytest_rerunfailures", "", "def pytest_configure(config): config.option.reruns = 2"),
        (
            "pytest_retry.retry_plugin",
            "",
            "def pytest_collection_modifyitems(items): [i.add_marker(pytest.mark.flaky(retries=2)) for i in items]",
        ),
        (
            "no:cacheprovider",
            "",
            """
            @pytest.hookimpl(wrapper=True)
            def pytest_runtest_call(item):
                try:
                    return (yield)
                except AssertionError:
                    item.runtest()
            """,
        ),
    ],
    ids=["pytest-retry", "pytest-rerunfailures", "option from a conftest", "mark from a conftest", "hook"],
)
def test_no_retry_hides_the_failure(zoo, plugin, settings, conftest):
    zoo.write({"pytest.ini": f"[pytest]\naddopts = -p {plugin}\n{settings}\n"})
    zoo.plant("def test_victim(): assert not shop.STATE.pop('currency', None)", test_a=POLLUTER, conftest=conftest)
    assert verdict(zoo.matrix()) == ("order", GUILTY)


def test_another_test_keeps_its_retries(zoo):
    zoo.set(PYTEST_ADDOPTS="-p pytest_rerunfailures --reruns=1")
    other = "def test_polluter():\n if not shop.STATE.pop('tried', None): shop.STATE['tried'] = 1; assert False"
    assert outcomes(zoo.plant(CLEAN, test_a=other), {"before": (GUILTY,)}) == [[False, False]]


def test_a_plugin_that_runs_a_test_in_its_own_process_still_does(zoo):
    conftest = """
        def pytest_runtest_protocol(item):
            if item.name == "test_polluter":
                os.waitpid(pid, 0) if (pid := os.fork()) else (item.obj(), os._exit(0))
                return True
    """
    assert outcomes(zoo.plant(CLEAN, test_a=POLLUTER, conftest=conftest), {"before": (GUILTY,)}) == [[False, False]]


def test_ids_that_change_between_processes(zoo):
    mark = "@pytest.mark.parametrize('key', [os.urandom(8).hex()])\n"
    zoo.plant(mark + CLEAN.replace("()", "(key)"), test_a=mark + POLLUTER.replace("()", "(key)"))
    assert verdict(zoo.matrix()) == ("order", GUILTY)


def test_a_server_in_the_test_and_a_librarys_import_are_no_other_program(zoo):
    (zoo.outside / "library.py").write_text("import subprocess\nsubprocess.run('true')")
    zoo.set(PYTHONPATH=str(zoo.outside))
    source = """
        import socket
        def test_victim():
            import library
            with socket.create_server(("127.0.0.1", 0)) as server:
                socket.create_connection(server.getsockname()).close()
    """
    assert zoo.plant(source).search("clock").cells["clock"].status == "pass"
