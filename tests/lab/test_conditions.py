import json
import shutil
import sys
from pathlib import Path

import pytest
import tomli

from gate.lab.causes import CONDITIONS, conditions_in
from gate.lab.conditions.clock import Clock, CoarseClock, SecondEnds, Zone
from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.delay import Delay
from gate.lab.conditions.interpreter import Garbage, ListingOrder
from gate.lab.conditions.neighbour import Neighbour
from gate.lab.conditions.startup import (
    HashSeed,
    Load,
    Locale,
    MapOrder,
    Processors,
    RaceDetector,
    RandomSeed,
    Repeats,
    Shuffle,
)
from gate.lab.project import Project
from gate.lab.session import Session, Settings
from gate.lab.shell import Step, spelled
from gate.ledger.editing import add_entry
from tests.lab.conftest import VICTIM

# Each condition, and an expression that is true only in a test that runs under it.
EXAMPLES = {
    HashSeed(0): "not sys.flags.hash_randomization",
    RandomSeed(7): "random.random() == random.Random(7).random()",
    Clock("2041-02-03T04:05:06+00:00"): "time.time() == time.time() == 2243477106",
    Clock("2041-02-03T04:05:06+05:30", ticking=True): "2243457306 <= time.time() < 2243467306",
    Zone("Asia/Kolkata"): "time.localtime(0).tm_gmtoff == 19800",
    CoarseClock(3600.0): "time.time() == (time.sleep(0.02) or time.time())",
    SecondEnds(1): "travels() and int(time.time()) < int(time.time())",
    Delay(0.01, ("test_m.py:1: def dawdle(): return 'a, b'", "call #2 at shop.py:1")): "slept(dawdle)",
    Garbage("never"): "not gc.isenabled()",
    ListingOrder(1): "listed('gaembjchkfldi') == list('mlkjihgfedcba')",
    Locale("C"): "os.environ['LC_ALL'] == 'C' and not sys.flags.utf8_mode",
    Neighbour("test_m.py::test_other", "sign", -1, 60.0): "os.path.exists('sign')",
}
HELPERS = """
import gc, tempfile
def dawdle(): return 'a, b'
def test_other(): open('sign', 'w').close()

def slept(function):
    calls = []
    if pauser := sys.modules.get('gate.lab.conditions.delay'):
        pauser.sleep = calls.append
    return function() and calls == [0.01]

def travels():
    import time_machine
    return time_machine.escape_hatch.is_travelling()

def listed(names):
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            os.mkdir(os.path.join(folder, name))
        return os.listdir(folder)
"""


OF_OTHER_RUNNERS = [Shuffle(7), Load(2), Processors(1), RaceDetector(True), Repeats(100), MapOrder(3)]


def test_every_kind_has_an_example():
    assert set(map(type, (*EXAMPLES, *OF_OTHER_RUNNERS))) == set(CONDITIONS)


@pytest.mark.parametrize("condition", [*EXAMPLES, *OF_OTHER_RUNNERS], ids=str)
def test_round_trip_through_the_ledger(condition):
    text = add_entry("version = 1\n", {"test": VICTIM, "matrix": {"runs": 1, **condition.as_table()}})
    assert conditions_in(tomli.loads(text)["quarantine"][0]["matrix"]) == Conditions([condition])


@pytest.mark.parametrize(("condition", "holds"), EXAMPLES.items(), ids=map(str, EXAMPLES))
def test_round_trip_through_a_command(zoo, condition, holds):
    zoo.plant(f"{HELPERS}\ndef test_victim(request): assert not ({holds})").set(LC_ALL="C.UTF-8")
    plain = [sys.executable, "-m", "pytest", "-p", "gate.lab.pin", VICTIM]
    command = spelled([Step(condition.variables, [*plain, *condition.as_flags()])], 1, None)
    assert (zoo.run(*plain).returncode, zoo.run("sh", "-c", command).returncode) == (0, 1)


@pytest.mark.parametrize(
    "table",
    [
        {"hash_seed": "1"},
        {"random_seed": True},
        {"clock": "noon"},
        {"clock": 3},
        {"zone": "a\0"},
        {"gc": "late"},
        {"load": 1000},
        {"repeats": 0},
        {"locale": "a\0"},
        {"delay": 0.1, "delay_at": ["nowhere"]},
        {"delay": -1.0, "delay_at": ["a.py:1"]},
        {"delay": 31.0, "delay_at": ["a.py:1", "a.py:2"]},
    ],
    ids=str,
)
def test_a_value_that_no_condition_can_have(table):
    with pytest.raises(ValueError):
        conditions_in(table)


def idle_under(zoo, *conditions):
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        return [" ".join(session.run(session.alone(VICTIM).under(each)).seen.idle) for each in conditions]


def test_a_zone_that_the_system_lacks_is_idle(zoo):
    zoo.plant("def test_victim(): pass")
    known, unknown = idle_under(zoo, Zone("Asia/Kolkata"), Zone("Asia/Atlantis"))
    assert not known and "does not know the zone Asia/Atlantis" in unknown


def test_what_acts_on_the_projects_lines_is_idle_for_an_installed_copy(zoo):
    conditions = Garbage("early"), CoarseClock(0.004), SecondEnds(1), ListingOrder(1)
    zoo.plant("import till\ndef test_victim(): pass").write({"src/till/__init__.py": ""}).set(PYTHONPATH="src")
    assert idle_under(zoo, *conditions) == [""] * 4
    shutil.copytree(zoo.root / "src", zoo.outside / "site-packages")
    zoo.set(PYTHONPATH=str(zoo.outside / "site-packages"))
    assert all("an installed copy of till" in why for why in idle_under(zoo, *conditions))


def test_a_neighbour_is_idle_unless_it_passes_or_uses_what_is_shared(zoo):
    bodies = {
        "skips": "pytest.importorskip('x')",
        "fails": "1 / 0",
        "clashes": "open('sign', 'w'); 1 / 0",
        "fixed": "pass",
    }
    zoo.plant("".join(f"def test_{name}(): {body}\n" for name, body in {"victim": "pass", **bodies}.items()))
    found = idle_under(zoo, *(Neighbour(f"test_m.py::test_{name}", "sign", -1, 60.0) for name in bodies))
    assert list(map(bool, found)) == [True, True, False, False]


def test_powershell_keeps_text_as_text():
    step = Step({"TZ": "UTC"}, ["python", "t.py::it['$x\u2019]"])
    assert spelled([step], 3, "a b", "win32") == (
        "Set-Location -LiteralPath 'a b'; $env:TZ = 'UTC'; "
        "foreach ($i in 1..3) { & 'python' 't.py::it[''$x\u2019\u2019]'; if ($LASTEXITCODE) { break } }"
    )


def test_debug_logs_each_trial_with_its_conditions_and_output(zoo):
    zoo.plant("def test_victim():\n print('the till is open')\n assert random.random() < 0.5").set(TOKEN="hunter2")
    done = zoo.gate("diagnose", VICTIM, "--runs=5", "--debug", "--format=json")
    (log,) = filter(Path.is_file, zoo.temporary.iterdir())
    text = log.read_text()
    assert str(log) in done.stderr and "hunter2" not in text
    assert text.count("\ntrial, ") >= sum(cell["runs"] for cell in json.loads(done.stdout)["cells"].values())
    for part in ("'random_seed': 1", f"passed: {VICTIM}", f"assertion: {VICTIM}", "| the till is open", "the command"):
        assert part in text


def test_an_account_that_cannot_make_links(zoo, monkeypatch):
    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    zoo.plant("def test_victim(): assert not os.path.exists('node_modules/a')").write({"node_modules/a/a.js": ""})
    monkeypatch.setattr("os.symlink", refuse)
    output = zoo.invoke(VICTIM, "--runs=1").output
    assert "unreproduced" in output and "copies lack node_modules/a" in output
