"""The instants and zones at which code that reads the clock tends to go wrong."""

from __future__ import annotations

import calendar
import datetime
import itertools
import zoneinfo
from collections.abc import Iterator
from typing import NamedTuple


class Moment(NamedTuple):
    name: str
    instant: str
    zone: str = "UTC"
    crossing: bool = False
    """The clock runs, so that two readings fall on either side."""


def moments(today: datetime.date) -> Iterator[Moment]:
    """The first is the most ordinary. No real run is in the past, and near ones keep certificates and tokens valid."""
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
