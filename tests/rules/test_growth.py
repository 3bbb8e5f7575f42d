"""The check's work grows in proportion to the change. Calls are counted, since times would flake."""

import cProfile
import pstats

import pytest

import gate
from benchmarks.growth import CHANGES, build
from tests.project import TODAY


@pytest.mark.parametrize("name", CHANGES)
def test_no_function_is_called_for_each_pair_of_records(tmp_path, name):
    before, after, status = CHANGES[name]
    calls = {}
    for size in (1, 20, 80):  # The first loads what is imported on use.
        root = build(tmp_path / str(size), size, before, after, status).cwd
        with cProfile.Profile() as profile:
            verdict = gate.check(root, base="HEAD~1", head="HEAD", today=TODAY)
        assert verdict.blocked == bool(status)
        rows = pstats.Stats(profile).stats.items()
        calls[size] = {where: row[1] for where, row in rows if where[0].startswith(gate.__path__[0])}
    assert {where: count for where, count in calls[80].items() if count > 80 + 6 * calls[20].get(where, 0)} == {}
