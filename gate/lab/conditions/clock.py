"""The time of day, the time zone, and clocks that tell the true time but are coarse or about to turn a second."""

from __future__ import annotations

import calendar
import datetime
import itertools
import re
import sys
import time
import zoneinfo
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from time import perf_counter_ns, sleep
from types import ModuleType
from typing import Any, NamedTuple

from gate.lab.conditions.condition import Condition, Hooks
from gate.lab.conditions.frames import ProjectFrames, replace
from gate.visitor import share

_AREA_AND_CITY = re.compile(r"[A-Za-z]+/[A-Za-z_/-]+")
_SECOND = 10**9
_HEAD_START = 10**7
"""Nanoseconds from the first reading to the end of the second."""


def time_machine() -> ModuleType:
    share("time_machine")
    return import_module("time_machine")


@dataclass(frozen=True)
class Clock(Condition):
    """Stops the clock at an ISO instant. With `ticking`, it runs on from there."""

    clock: str
    ticking: bool = False
    library = "time_machine"

    def __post_init__(self) -> None:
        object.__setattr__(self, "clock", datetime.datetime.fromisoformat(self.clock).isoformat())

    @property
    def timestamp(self) -> float:
        return datetime.datetime.fromisoformat(self.clock).timestamp()

    @property
    def may_hang(self) -> bool:
        return not self.ticking

    def start(self, root: Path) -> Hooks:
        traveller = time_machine().travel(self.timestamp, tick=self.ticking).start()
        # A running clock is set back, so that the test itself meets the moment, and not its set-up.
        return Hooks(before_call=lambda: traveller.move_to(self.timestamp)) if self.ticking else Hooks()


@dataclass(frozen=True)
class Zone(Condition):
    """The time zone, by a name such as `Asia/Kolkata`."""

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
        is_on_file = any(Path(folder, self.zone).is_file() for folder in zoneinfo.TZPATH)
        if _AREA_AND_CITY.fullmatch(self.zone) and not is_on_file:  # The C library then uses UTC, and says nothing.
            return Hooks(why_idle=lambda: f"this system does not know the zone {self.zone}")
        return Hooks()


@dataclass(frozen=True)
class CoarseClock(Condition):
    """Two readings within `clock_step` seconds are the same, as on Windows."""

    clock_step: float
    library = "time_machine"

    def start(self, root: Path) -> Hooks:
        frames = ProjectFrames(root)

        def is_projects_call() -> object:
            return frames.path_of(sys._getframe(2).f_code.co_filename)

        def coarsen(stack: ExitStack, item: Any) -> None:
            _read_through(stack, lambda read: self._coarse(read, frames.nearest))
            for name in ("monotonic", "monotonic_ns"):  # Event loops and locks keep the true one.
                replace(stack, time, name, lambda read: self._coarse(read, is_projects_call))

        return Hooks(coarsen, why_idle=frames.why_blind)

    def _coarse(self, read: Callable[[], Any], applies: Callable[[], object]) -> Callable[[], Any]:
        """A reading is either true or a repeat, so no wait that is longer than a step looks too short."""
        last, read_at = None, 0

        def coarse() -> Any:
            nonlocal last, read_at
            if not applies():
                return read()
            if last is None or perf_counter_ns() - read_at > self.clock_step * _SECOND:
                last, read_at = read(), perf_counter_ns()
            return last

        return coarse


@dataclass(frozen=True)
class SecondEnds(Condition):
    """A second ends just after the project has read the clock so many times."""

    second_ends_after: int
    mid_second: bool = False
    """Makes it a control: the test meets the same short wait, but in the middle of a second."""
    library = "time_machine"

    def start(self, root: Path) -> Hooks:
        frames = ProjectFrames(root)
        readings = shift = end = 0

        def shifted(true: int) -> int:
            nonlocal readings, shift, end
            if not frames.nearest():
                return true + shift
            readings += 1
            if readings == 1:
                end = true - true % _SECOND + 2 * _SECOND + self.mid_second * _SECOND // 2
                shift = end - _HEAD_START - true
            now = true + shift
            if readings == self.second_ends_after and now < end:
                sleep((end - now) / _SECOND + 0.001)
            return now

        return Hooks(
            lambda stack, item: _read_through(stack, lambda read: lambda: shifted(read())),
            why_idle=lambda: None if readings else frames.why_blind(),
        )


def _read_through(stack: ExitStack, wrap: Callable[[Callable[[], int]], Callable[[], int]]) -> None:
    """Until the stack closes, wrap the one method through which time-machine sends every reading of the date."""
    traveller = stack.enter_context(time_machine().travel(time.time(), tick=True))
    vars(traveller)["time_ns"] = wrap(traveller.time_ns)


ZONES = tuple(map(Zone, ("UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu", "America/New_York")))
"""At any time, the date in one of the two farthest zones is not UTC's."""
FINE_CLOCKS = (CoarseClock(0.004), SecondEnds(1), SecondEnds(2), SecondEnds(3), SecondEnds(4))
"""The step is finer than on Windows, so that a test which sleeps a little to get a new reading is left alone."""


class Moment(NamedTuple):
    """An instant and a zone at which code that reads the clock tends to go wrong, such as 29 February."""

    name: str
    instant: str
    zone: str = "UTC"
    crossing: bool = False
    """The clock runs, so that two readings fall on either side."""

    @property
    def is_possible(self) -> bool:
        """A system that cannot change its zone still tries the moments that are about the date."""
        return self.zone == "UTC" or not Zone(self.zone).why_not_here()

    def held(self, ticking: bool) -> tuple[Condition, ...]:
        """The conditions that put a trial at this moment."""
        clock, zone = Clock(self.instant, ticking or self.crossing), Zone(self.zone)
        return (clock,) if zone.why_not_here() else (clock, zone)


def moments(today: datetime.date) -> Iterator[Moment]:
    """The moments worth trying, the most ordinary first.

    All lie ahead, since no real run is in the past. They lie near, so that certificates and tokens are still valid.
    """
    day = datetime.timedelta(days=1)

    def coming(month: int, earliest: int, weekday: int | None = None) -> datetime.date:
        years = (year for year in itertools.count(today.year) if earliest <= calendar.monthrange(year, month)[1])
        firsts = (datetime.date(year, month, earliest) for year in years)
        dates = (first if weekday is None else first + (weekday - first.weekday()) % 7 * day for first in firsts)
        return next(date for date in dates if date > today + 2 * day)

    monday = min(coming(month, 12, calendar.MONDAY) for month in (1, 4, 5, 6, 7, 8, 9))
    spring, autumn = coming(3, 8, calendar.SUNDAY), coming(11, 1, calendar.SUNDAY)
    plain, new_years_eve = monday + 2 * day, coming(12, 31)
    rows = [
        ("an ordinary noon", f"{plain}T12:00:00.500", "UTC"),
        ("an early morning in Kiritimati", f"{plain}T02:15:17.001", "Pacific/Kiritimati"),
        ("an evening in Pago Pago", f"{plain}T19:31:22.734", "Pacific/Pago_Pago"),
        ("a morning in Kolkata", f"{plain}T09:07:43.867", "Asia/Kolkata"),
        ("midnight", f"{plain}T00:00:00", "UTC"),
        ("the last moment of a day", f"{plain}T23:59:59.999", "UTC"),
        ("the end of January", f"{coming(1, 31)}T12:44:05.253", "UTC"),
        ("the end of March", f"{coming(3, 31)}T23:30:08.110", "UTC"),
        ("the end of a 30-day month", f"{coming(4, 30)}T17:59:31.042", "UTC"),
        ("the start of a month", f"{coming(3, 1)}T00:30:14.399", "UTC"),
        ("the end of the year", f"{new_years_eve}T23:59:59", "UTC"),
        ("the start of the year", f"{new_years_eve + day}T00:00:00", "UTC"),
        ("29 February", f"{coming(2, 29)}T12:00:00", "UTC"),
        ("the day before summer time", f"{spring - day}T12:00:00", "America/New_York"),
        ("the start of summer time", f"{spring}T03:00:00", "America/New_York"),
        ("the day before winter time", f"{autumn - day}T12:00:00", "America/New_York"),
        ("the hour that comes twice", f"{autumn}T01:30:00", "America/New_York"),
        *(
            (
                f"a {calendar.day_name[n]}",
                f"{monday + n * day}T{6 + 2 * n:02}:{9 * n:02}:{7 * n + 1:02}.{13 * n + 11:03}",
                "UTC",
            )
            for n in (0, 1, 3, 4, 5, 6)
        ),
        ("a day of next year", f"{today.year + 1}-10-20T21:50:37.318", "UTC"),
    ]
    for name, local, zone in rows:
        try:
            place = datetime.timezone.utc if zone == "UTC" else zoneinfo.ZoneInfo(zone)
        except zoneinfo.ZoneInfoNotFoundError:
            continue
        yield Moment(name, datetime.datetime.fromisoformat(local).replace(tzinfo=place).isoformat(), zone)
    yield Moment("the turn of the year", f"{new_years_eve}T23:59:59.999999+00:00", crossing=True)
