"""The options, the layouts and settings of projects, and what is printed."""

import json
import os
import pty
import subprocess
import sys

import pytest

from gate.lab.diagnose.search import CELLS
from tests.lab.conftest import VICTIM, bystanders, verdict
from tests.lab.test_order import CLEAN, GUILTY, POLLUTER
from tests.project import BIN

TEXT = f"""\
order: It passes alone, and fails after {GUILTY}.
   first move  Make the culprit put back what it changes, with monkeypatch or a fixture that restores it.
   reproduce   python -m pytest {GUILTY} {VICTIM}
   test        {VICTIM}
   culprit     {GUILTY}
   changed     shop.STATE goes from {{}} to {{'currency': 'USD'}}
   failure     ValueError: \\x1b[2J

Cell     Status  Runs  Failures
solo     pass    15    0
order    mixed   6     5
isolate  pass    1     0
Untested: {", ".join(CELLS[3:])} (not needed for the verdict).
"""


def test_the_text_with_a_bar_on_a_terminal(zoo):
    zoo.plant("def test_victim():\n if shop.STATE: raise ValueError('\\x1b[2J')", test_a=POLLUTER)
    ours, theirs = pty.openpty()
    argv, env = [BIN / "gate", "matrix", VICTIM, "--budget=10m"], zoo.env | {"TERM": "xterm"}
    with subprocess.Popen(argv, cwd=zoo.root, env=env, stdout=subprocess.PIPE, stderr=theirs, text=True) as gate:
        os.close(theirs)
        drawn = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises((OSError, EOFError)):
            while True:
                drawn += terminal.read(4096) or _end()
        assert gate.stdout.read() == TEXT
    assert b"confirming" in drawn


def _end():
    raise EOFError


@pytest.mark.parametrize(
    "addopts",
    ["-n 2 -x --reruns 2 -p no:cacheprovider -W error", "-m 'not slow' -p no:randomly --ff", "-q --randomly-seed=7"],
)
def test_the_projects_own_options_hide_nothing(zoo, addopts):
    zoo.load_plugins()
    zoo.write({"pytest.ini": f"[pytest]\naddopts = {addopts}\nmarkers = slow\n"})
    victim = "@pytest.mark.slow\ndef test_victim(): assert not shop.STATE.pop('currency', None)"
    zoo.plant(victim, test_a="def test_fails(): assert False\n" + POLLUTER + bystanders(2))
    assert verdict(zoo.matrix()) == ("order", GUILTY)


@pytest.mark.parametrize("kind", ["path", "finder"])
def test_an_editable_install_is_imported_from_the_copy(zoo, kind):
    source = zoo.root / "src"
    finder = f"""
import importlib.machinery, sys
class Finder:
    def find_spec(name, path, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{str(source)!r}]) if name == "store" else None
sys.meta_path.append(Finder)
"""
    by_path = f"import sys; sys.path.append({str(source)!r})"
    (zoo.outside / "sitecustomize.py").write_text(by_path if kind == "path" else finder)
    zoo.set(PYTHONPATH=str(zoo.outside))
    zoo.write(
        {
            "src/store/__init__.py": "import pathlib\nCACHE = pathlib.Path(__file__).with_name('cache')\n",
            "tests/test_m.py": "import store\ndef test_victim(): assert not store.CACHE.exists()\n"
            "def test_polluter(): store.CACHE.touch()\n",
        }
    )
    found = zoo.matrix(test=f"tests/{VICTIM}")
    assert verdict(found) == ("external-state", "tests/test_m.py::test_polluter")
    assert found["changes"] == ["the file src/store/cache is written or removed"]


def test_a_project_in_a_subfolder_from_deeper_still(zoo):
    zoo.git("init", "-q")
    files = {"pytest.ini": "[pytest]\n", "shop.py": "STATE = {}\n"}
    files |= {"tests/test_m.py": "import shop\n" + CLEAN, "tests/test_a.py": "import shop\n" + POLLUTER}
    zoo.write({f"my api/{name}": text for name, text in files.items()})
    found = zoo.matrix(cwd="my api/tests")
    assert (found["test"], *verdict(found)) == (VICTIM, "order", GUILTY)
    assert found["reproduce"].startswith("cd .. && ")


def test_scope_limits_the_suspects(zoo):
    zoo.plant(CLEAN, test_a=POLLUTER, test_b=POLLUTER, test_c=POLLUTER)
    assert verdict(zoo.matrix("--scope=test_b.py", reproduce=False)) == ("order", "test_b.py::test_polluter")


def test_a_record_gives_the_order_and_the_seed(zoo):
    # No shuffle and no other seed would find this.
    steps = "@pytest.mark.parametrize('n', range(4))\ndef test_step(n): shop.STATE[n] = 1"
    victim = "def test_victim(): assert list(shop.STATE) != [2, 0, 3, 1] or os.environ['PYTHONHASHSEED'] != '4242'"
    zoo.plant(victim, test_a=steps)
    order = [f"test_a.py::test_step[{n}]" for n in (2, 0, 3, 1)]
    record = zoo.outside / "record.json"
    argv = "-m", "pytest", f"--quarantine-record={record}", *order, VICTIM
    assert zoo.run(sys.executable, *argv, env={"PYTHONHASHSEED": "4242"}).returncode == 1
    assert verdict(zoo.matrix(f"--from={record}", test=None)) == ("order", *order)


def recorded(*tests, **fields):
    failure = {"process": "main", "position": 0, "seeds": {}, "time": "2031-03-10T04:44:00+00:00", "zone": "UTC"}
    return json.dumps({"failures": [{"test": test, **failure, **fields} for test in tests], "orders": {"main": []}})


def test_a_record_gives_the_moment(zoo):
    zoo.plant("def test_victim(): assert time.tzname[0] != 'QQQ'").write({"record": recorded(VICTIM, zone="QQQ3")})
    found = zoo.matrix("--from=record")
    assert verdict(found) == ("clock",)
    assert "the moment of the recorded failure" in found["summary"]


def test_cells_that_the_budget_cuts_off_are_untested(zoo):
    found = zoo.plant(CLEAN, test_a=POLLUTER).matrix("--budget=0.001")
    assert verdict(found) == ("unreproduced",)
    assert {(cell["status"], cell["reason"]) for cell in found["cells"].values()} == {
        ("untested", "the budget ran out")
    }
    assert "The budget cut off" in found["summary"]


@pytest.mark.parametrize(
    ("args", "files", "message"),
    [
        ([], {}, "Name the test"),
        (["test_no.py::test_x"], {}, "unknown test test_no.py::test_x: there is no file"),
        (["test_m.py::test_victm"], {}, f"did you mean {VICTIM}?"),
        ([VICTIM], {"test_m.py": "def ("}, "cannot be collected"),
        ([VICTIM], {"conftest.py": "import no_such_module"}, "has no module named 'no_such_module'"),
        ([VICTIM, "--scope=.."], {}, "--scope is outside"),
        ([VICTIM, "--budget=nan"], {}, "is not a time"),
        ([VICTIM, "--budget=5ms"], {}, "is not a time"),
        ([VICTIM, "--max-delay=11"], {}, "at most half of --timeout"),
        (["--from=a.xml"], {"a.xml": "<testsuite/>"}, "name the test"),
        ([VICTIM, "--from=a.xml"], {"a.xml": "<testsuite><testcase name='a'/></testsuite>"}, f"no failure of {VICTIM}"),
        (["--from=record"], {"record": "[1"}, "is not a record of failures"),
        (["--from=record"], {"record": recorded(VICTIM, zone="\0")}, "is not a record of failures"),
        (["--from=record"], {"record": recorded()}, "no failure of any test"),
        (["--from=record"], {"record": recorded(VICTIM, GUILTY)}, "failures of several tests"),
        ([VICTIM, "--from=record"], {"record": recorded(GUILTY)}, f"no failure of {VICTIM}"),
    ],
)
def test_refusals(zoo, args, files, message):
    assert message in zoo.plant(CLEAN).write(files).refusal(*args)
