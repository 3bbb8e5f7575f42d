"""The time of day, and the time zone."""

from __future__ import annotations

import datetime
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from gate.lab.conditions.condition import Condition, Hooks


@dataclass(frozen=True)
class Clock(Condition):
    """Stops the clock at an ISO instant. With `ticking`, it runs on from there."""

    clock: str
    ticking: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "clock", datetime.datetime.fromisoformat(self.clock).isoformat())

    @property
    def timestamp(self) -> float:
        return datetime.datetime.fromisoformat(self.clock).timestamp()

    @property
    def may_hang(self) -> bool:
        return not self.ticking

    def why_not_here(self) -> str | None:
        return why_no_clock()

    def start(self, root: Path) -> Hooks:
        return _Travelling(self)


def why_no_clock() -> str | None:
    return None if find_spec("time_machine") else "time-machine is not installed; it comes with the extra [lab]"


class _Travelling(Hooks):
    def __init__(self, clock: Clock) -> None:
        import time_machine

        self._clock = clock
        self._traveller = time_machine.travel(clock.timestamp, tick=clock.ticking).start()

    def before_call(self) -> None:
        if self._clock.ticking:  # So that the test itself, not its set-up, meets the moment.
            self._traveller.move_to(self._clock.timestamp)


@dataclass(frozen=True)
class Zone(Condition):
    """A name such as `Asia/Kolkata`."""

    zone: str

    def __post_init__(self) -> None:
        if not self.zone.isprintable():
            raise ValueError(f"the zone {self.zone!r}")

    @property
    def variables(self) -> Mapping[str, str]:
        return {"TZ": self.zone}

    def why_not_here(self) -> str | None:
        return None if hasattr(time, "tzset") else "this system cannot change a process's time zone"

    def start(self, root: Path) -> Hooks:
        time.tzset()
        return Hooks()
