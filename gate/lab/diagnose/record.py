"""A failure that `pytest --quarantine-record` saved."""

from __future__ import annotations

import datetime
import json
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.conditions.condition import Condition
from gate.lab.conditions.seeds import HashSeed, RandomSeed
from gate.testid import covers
from gate.text import some

_MAX_BYTES = 64 << 20
_REMEDY = "give a file that `pytest --quarantine-record FILE` wrote"


class Recorded(NamedTuple):
    test: str
    order: tuple[str, ...]
    seeds: tuple[Condition, ...]
    clock: str
    zone: str


def read_record(file: Path, test: str | None) -> Recorded:
    """The first failure of a test, or of the only test that failed."""
    if file.stat().st_size > _MAX_BYTES:
        raise GateError(f"{file} is past the limit of 64 MiB", _REMEDY)
    try:
        saved = json.loads(file.read_bytes())
        failed = list(dict.fromkeys(str(failure["test"]) for failure in saved["failures"]))
        wanted = [each for each in failed if test is None or covers(test, each)]
        if not wanted or (test is None and len(wanted) > 1):
            cause = "failures of several tests" if wanted else f"no failure of {test or 'any test'}"
            raise GateError(f"{file} holds {cause}", f"name one of {some(failed)}" if failed else _REMEDY)
        failure = next(each for each in saved["failures"] if each["test"] == wanted[0])
        order = tuple(map(str, saved["orders"][failure["process"]][: failure["position"]]))
        given = (HashSeed, failure["seeds"].get("hash")), (RandomSeed, failure["seeds"].get("random"))
        seeds = tuple(kind(int(seed)) for kind, seed in given if seed is not None)
        clock = datetime.datetime.fromisoformat(failure["time"]).isoformat()
        if not (zone := str(failure["zone"])).isprintable():
            raise ValueError(f"the zone {zone!r}")
        return Recorded(wanted[0], order, seeds, clock, zone)
    except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise GateError(f"{file} is not a record of failures: {error!r}", _REMEDY) from None
