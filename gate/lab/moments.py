"""The instants and zones at which code that reads the clock tends to go wrong."""

from __future__ import annotations

import calendar
import datetime
import zoneinfo
from collections.abc import Iterator
from typing import NamedTuple


class Moment(NamedTuple):
    name: str
    instant: str
    zone: str = "UTC"
    crossing: bool = False
    """The clock runs, so that two readings fall on either side."""


def moments(year: int) -> Iterator[Moment]:
    """Near the given year, so that certificates and tokens stay valid. The first is the most ordinary."""
    leap = next(each for each in range(year, year + 9) if calendar.isleap(each))
    monday = _weekday(year, 6, 12, calendar.MONDAY)
    spring, autumn = _weekday(year, 3, 8, calendar.SUNDAY), _weekday(year, 11, 1, calendar.SUNDAY)
    day = datetime.timedelta(days=1)
    plain = monday + 2 * day
    rows = [
        ("an ordinary noon", f"{plain}T12:00:00.500", "UTC"),
        ("an early morning in Kiritimati", f"{plain}T02:15:17.001", "Pacific/Kiritimati"),
        ("an evening in Pago Pago", f"{plain}T19:31:22.734", "Pacific/Pago_Pago"),
        ("a morning in Kolkata", f"{plain}T09:07:43.867", "Asia/Kolkata"),
        ("midnight", f"{plain}T00:00:00", "UTC"),
        ("the last moment of a day", f"{plain}T23:59:59.999", "UTC"),
        ("the end of January", f"{year}-01-31T12:44:05.253", "UTC"),
        ("the end of March", f"{year}-03-31T23:30:08.110", "UTC"),
        ("the end of a 30-day month", f"{year}-04-30T17:59:31.042", "UTC"),
        ("the start of a month", f"{year}-03-01T00:30:14.399", "UTC"),
        ("the end of the year", f"{year}-12-31T23:59:59", "UTC"),
        ("the start of the year", f"{year + 1}-01-01T00:00:00", "UTC"),
        ("29 February", f"{leap}-02-29T12:00:00", "UTC"),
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
        ("a day of last year", f"{year - 1}-09-09T15:10:26.625", "UTC"),
        ("a day of next year", f"{year + 1}-10-20T21:50:37.318", "UTC"),
    ]
    for name, local, zone in rows:
        try:
            place = datetime.timezone.utc if zone == "UTC" else zoneinfo.ZoneInfo(zone)
        except zoneinfo.ZoneInfoNotFoundError:
            continue
        yield Moment(name, datetime.datetime.fromisoformat(local).replace(tzinfo=place).isoformat(), zone)
    yield Moment("the turn of the year", f"{year}-12-31T23:59:59.999999+00:00", crossing=True)


def _weekday(year: int, month: int, earliest: int, weekday: int) -> datetime.date:
    first = datetime.date(year, month, earliest)
    return first + datetime.timedelta(days=(weekday - first.weekday()) % 7)
