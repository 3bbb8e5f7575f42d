"""Flakes that come from the machine: its listings, locale, garbage collector, clock and other tests."""

import pytest

from tests.lab.conftest import verdict

LISTING = """
def test_victim(tmp_path):
    for name in "ab": (tmp_path / name).touch()
    assert [each.name for each in tmp_path.iterdir()] == ["a", "b"]
"""
LOCALE = """
def test_victim(tmp_path):
    (tmp_path / "menu").write_bytes("caf\\xe9".encode())
    assert len(open(tmp_path / "menu").read()) == 4
"""
GARBAGE = """
import gc, weakref
class Node: pass
def test_victim():
    gc.collect(); node = Node(); node.itself = node; seen = weakref.ref(node); del node
    assert seen()
"""
COARSE = """
def test_victim():
    stamps = [time.monotonic_ns() for _ in range(50)]
    assert len(set(stamps)) > 25
"""
SECOND_ENDS = """
def test_victim():
    assert int(time.time()) == int(time.time())
"""
SHARING = """
def test_{name}():
    with open("receipt", "w") as file: file.write("{name}")
    assert open("receipt").read() == "{name}"
"""


@pytest.mark.parametrize(
    ("source", "cause", "line"),
    [(LISTING, "listing-order", 7), (LOCALE, "locale", 7), (GARBAGE, "gc", 9), (COARSE, "clock", 6)],
    ids=["listing", "locale", "gc", "coarse clock"],
)
def test_the_cause_and_its_place(zoo, source, cause, line):
    zoo.set(LC_ALL="C.UTF-8", PYTHONUTF8="")
    found = zoo.plant(source).matrix("--max-delay=0.01")
    assert (verdict(found), found["places"][0]) == ((cause,), {"path": "test_m.py", "line": line})


def test_a_second_that_ends_between_two_readings(zoo):
    found = zoo.plant(SECOND_ENDS).matrix("--max-delay=0.01")
    assert (verdict(found), found["places"]) == (("clock",), [{"path": "test_m.py", "line": 6}])
    assert "a second ends" in found["summary"]


def test_a_neighbour_that_uses_the_same_path(zoo):
    """The limit is never reached: the test that has stopped goes on when the other ends."""
    victim, other = (f"\n{SHARING.format(name=name)}" for name in ("victim", "other"))
    found = zoo.plant(victim, test_a=other).matrix("--max-delay=10")
    assert verdict(found) == ("neighbour", "test_a.py::test_other")
    assert found["places"] == [{"path": "test_m.py", "line": 7}, {"path": "test_a.py", "line": 7}]
    assert "both use receipt" in found["summary"]
