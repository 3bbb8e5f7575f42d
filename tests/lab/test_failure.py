"""Telling one failure from another in what pytest reports."""

import sys

import pytest

from gate.evidence.failure import Failure, Place
from gate.lab.diagnose.record import read_record
from gate.lab.project import Project

SOURCE = """\
import queue, pytest, app

def test_assertion():
    assert 1 == 2
def test_explained():
    assert 1 == 2, "it said\\nValueError: no"
def test_in_the_code():
    app.fail()
def test_plain_name():
    queue.Queue().get(block=False)
def test_chained():
    try: {}["key"]
    except KeyError:
        raise app.Late("by a day")
def test_did_not_raise():
    with pytest.raises(ValueError): pass
@pytest.fixture
def broken():
    app.fail()
def test_in_a_fixture(broken): pass
"""
APP = "class Late(Exception): pass\ndef fail():\n    raise TimeoutError('port 8123')\n"
EXPECTED = {
    "assertion": ("AssertionError", 4),
    "explained": ("AssertionError", 6),
    "in_the_code": ("TimeoutError", 8),
    "plain_name": ("Empty", 10),
    "chained": ("Late", 14),
    "did_not_raise": ("Failed", 16),
    "in_a_fixture": ("TimeoutError", 19),
}


@pytest.mark.parametrize("style", ["auto", "long", "short", "native", "line", "no"])
def test_a_real_report_in_each_style(zoo, style):
    zoo.write({"test_m.py": SOURCE, "app.py": APP})
    zoo.run(sys.executable, "-m", "pytest", f"--tb={style}", "--junitxml=ci.xml")
    found = {
        name: read_record(zoo.root / "ci.xml", f"test_m.py::test_{name}", Project(zoo.root)).failure
        for name in EXPECTED
    }
    wanted = {name: Failure(kind, Place("test_m.py", line)) for name, (kind, line) in EXPECTED.items()}
    if style in ("line", "no"):  # These may give no place, but never a wrong one.
        wanted = {name: each._replace(place=found[name].place and each.place) for name, each in wanted.items()}
    assert found == wanted


@pytest.mark.parametrize(
    ("kind", "line", "source", "alike"),
    [
        ("KeyError", 2, b"\ncheck()\n", True),
        ("KeyError", 3, b"\n\ncheck()\n", True),
        ("KeyError", 2, b"\nother()\ncheck()\n", False),
        ("KeyError", 9, b"\nrewritten()\n", True),
        ("OSError", 2, b"\ncheck()\n", False),
        ("", 2, b"\ncheck()\n", True),
    ],
)
def test_failures_differ_only_where_that_is_known(kind, line, source, alike):
    recorded = Failure("KeyError", Place("t.py", 2, "check()"))
    assert recorded.may_be(Failure(kind, Place("t.py", line)), lambda path: source) is alike
