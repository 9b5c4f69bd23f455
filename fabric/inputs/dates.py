"""Dates as a file writes them. One such as 01/02/2024 is settled by the others, or else refused.

dateutil guesses there, takes 12.5 and 5h for dates, drops a zone that it does not know, and reads UTC+2 as UTC-2.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from fabric.inputs.units import quoted

_MAX_CHARACTERS = 60
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september", "october"]
_MONTHS += ["november", "december"]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d|$)")
_TIME = re.compile(
    r"t?(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(?:([ap])\.?m\b\.?)? *(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/ ](?P<month>[a-z]{3,})[-/ ](?P<day>\d\d?)")
_DAY_FIRST = re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]{3,})\.?[-/ ]?(?P<year>\d\d|\d{4})")
_MONTH_FIRST = re.compile(r"(?P<month>[a-z]{3,})\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?[-/ ](?P<year>\d\d|\d{4})")


class Dates:
    """`cells` are all that hold dates. They are gone through once, and only if one starts with its day or month."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = cells

    def moment_s(self, cell: str) -> float | None:
        """From 1970; None if it is no date. With no zone it is in UTC, so that it is the same wherever it is read."""
        if _ISO.match(cell):
            with suppress(ValueError):
                moment = datetime.fromisoformat(cell)
                return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        date, time = _parts(cell)
        if (found := self._numeric(cell, date) or _named(date)) is None:
            return None
        year, month, day = found
        try:
            midnight = datetime(year if year > 99 else 1970 + (year - 70) % 100, month, day, tzinfo=UTC)
        except ValueError:
            raise ValueError(f"{quoted(cell)} is no day of the calendar; write dates like 2024-01-31") from None
        return midnight.timestamp() + (_since_midnight_s(time) if time else 0)

    def _numeric(self, cell: str, date: str) -> tuple[int, int, int] | None:
        if not (match := _NUMERIC.fullmatch(date)):
            return None
        one, two, three = int(match[1]), int(match[3]), int(match[4])
        if len(match[1]) == 4:
            return one, two, three
        if match[2] == "-" and len(match[4]) < 4:
            raise ValueError(f"{cell!r} could have the year first or last; write dates like 2024-01-31")
        if len(self._firsts) != 1 and one != two:
            raise ValueError(f"{cell!r} could have the day or the month first; write dates like 2024-01-31")
        return (three, two, one) if "day" in self._firsts else (three, one, two)

    @cached_property
    def _firsts(self) -> set[str]:
        dates = filter(None, map(_NUMERIC.fullmatch, {_parts(cell)[0] for cell in self._cells}))
        return {
            "day" if date[2] == "." or int(date[1]) > 12 else "month"
            for date in dates
            if len(date[1]) < 4 and (date[2] == "." or max(int(date[1]), int(date[3])) > 12)
        }


def _parts(cell: str) -> tuple[str, re.Match[str] | None]:
    """The date, and the time of day, which may stand before the year."""
    text = " ".join(cell.lower().split()) if len(cell) <= _MAX_CHARACTERS else ""
    if time := _TIME.search(text):
        text = f"{text[: time.start()]} {text[time.end() :]}"
    return " ".join(_WEEKDAY.sub("", text).replace(",", " ").split()), time


def _named(date: str) -> tuple[int, int, int] | None:
    if match := _DAY_FIRST.fullmatch(date) or _MONTH_FIRST.fullmatch(date) or _YEAR_FIRST.fullmatch(date):
        for month, name in enumerate(_MONTHS, start=1):
            if name.startswith(match["month"]):
                return int(match["year"]), month, int(match["day"])
    return None


def _since_midnight_s(time: re.Match[str]) -> float:
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = time.groups("0")
    if int(hours) > 24 or int(minutes) > 59:
        raise ValueError(f"{time[0].strip()!r} is no time of day; write it like 13:05:00")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "p")
    zone_s = (3600 * int(zone_hours) + 60 * int(zone_minutes)) * (-1 if sign == "-" else 1)
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".")) - zone_s
