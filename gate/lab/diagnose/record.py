"""A failure that `pytest --quarantine-record` saved."""

from __future__ import annotations

import datetime
import json
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.trial import Pins
from gate.testid import covers
from gate.text import some

_MAX_BYTES = 64 << 20
_REMEDY = "give a file that `pytest --quarantine-record FILE` wrote"


class Recorded(NamedTuple):
    test: str
    order: tuple[str, ...]
    hash_seed: int | None
    random_seed: int | None
    clock: str
    zone: str

    def pins(self, usual: Pins) -> Pins:
        seeds = (
            usual.hash_seed if self.hash_seed is None else self.hash_seed,
            usual.random_seed if self.random_seed is None else self.random_seed,
        )
        return Pins(*seeds, self.clock, self.zone)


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
        hashing, drawing = (
            None if seed is None else int(seed) for seed in map(failure["seeds"].get, ("hash", "random"))
        )
        clock = datetime.datetime.fromisoformat(failure["time"]).isoformat()
        if not (zone := str(failure["zone"])).isprintable():
            raise ValueError(f"the zone {zone!r}")
        return Recorded(wanted[0], order, hashing and hashing % 2**32, drawing, clock, zone)
    except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise GateError(f"{file} is not a record of failures: {error!r}", _REMEDY) from None
