"""Numbers, lengths of time and dates, as logs and spreadsheets write them. Each raises `ValueError` with the fix."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from fabric.scenario.scheduled import long_time_s

_UNKNOWN = {"", "-", "unknown", "none", "null", "nan", "nat", "na", "n/a", "unlimited", "partition_limit", "invalid"}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_SPACES = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3}(?!\d))")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)")
_DATE = re.compile(
    r"(\d{1,4})([/.-])(\d{1,2})\2(\d{1,4}),?(?:[ T]+(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([AP]M)?)?", re.I
)
_SLURM_COUNT = re.compile(r"(\d+(?:\.\d+)?)K")


def is_unknown(cell: str) -> bool:
    return cell.lower() in _UNKNOWN


class Notation:
    """What a file's cells, taken together, show of its decimal mark and of the order of day and month."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        marks, orders = set(), set()
        for cell in cells:
            if cell.isdecimal():
                continue
            if found := re.fullmatch(r"-?[\d.,\s']*\d([.,])(\d+)", cell):
                mark, digits = found.groups()
                if cell.count(mark) > 1:
                    marks.add(".,".replace(mark, ""))
                elif len(digits) != 3 or ("." in cell and "," in cell) or not re.match(r"-?[1-9]\d{0,2}[.,]", cell):
                    marks.add(mark)
            elif (date := _DATE.fullmatch(cell)) and len(date[1]) < 4:
                if date[2] == "." or int(date[1]) > 12:
                    orders.add("day")
                elif int(date[3]) > 12:
                    orders.add("month")
        usual = None if delimiter == ";" else "."
        self._mark = marks.pop() if len(marks) == 1 else usual
        self._first = orders.pop() if len(orders) == 1 else None
        self._moment_unit_s = 1

    def find_days(self, moments: list[str]) -> bool:
        """Whether they are dates that a spreadsheet has turned into days since 1900; if so they will be read so."""
        are_days = all(re.fullmatch(r"[34]\d{4}([.,]\d+)?", cell) for cell in moments)
        if are_days and any(len(cell) > len("45000.0000") for cell in moments):
            self._moment_unit_s = 86_400
        return self._moment_unit_s > 1

    def number(self, cell: str) -> float:
        text = _SPACES.sub("", cell)
        if self._mark is None and re.fullmatch(r"-?\d{1,3}[.,]\d{3}", text):
            raise ValueError(f"{cell!r} could have decimals or thousands; save the numbers with no thousands separator")
        mark = self._mark or ("," if "," in text else ".")
        group = ".,".replace(mark, "")
        if re.fullmatch(rf"-?\d{{1,3}}([{group}]\d{{3}})+([{mark}]\d*)?", text):
            text = text.replace(group, "")
        elif group in text:
            text = ""
        if not _PLAIN.fullmatch(text := text.replace(mark, ".")):
            raise ValueError(f"{cell!r} is not a number; write it like 1234.5")
        return float(text)

    def count(self, cell: str) -> int:
        if short := _SLURM_COUNT.fullmatch(cell):
            return round(float(short[1]) * 1024)
        return max(-int(-self.number(cell) // 1), 0)  # a share of a GPU takes the whole of one

    def length_s(self, cell: str) -> float:
        """Seconds, [D-][HH:]MM:SS as Slurm writes it, or a time with its unit."""
        if clock := _CLOCK.fullmatch(cell):
            return sum(
                float(part or 0) * unit_s for part, unit_s in zip(clock.groups(), (86_400, 3600, 60, 1), strict=True)
            )
        return long_time_s(cell) if cell[-1].isalpha() else self.number(cell)

    def moment_s(self, cell: str) -> float:
        """A date with no zone is taken as UTC, so that the result does not depend on where it is read."""
        if date := _DATE.fullmatch(cell):
            return self._date_s(date)
        if not re.match(r"\d{4}-\d\d-", cell):
            try:
                return self.length_s(cell) * self._moment_unit_s
            except ValueError:
                raise ValueError(f"{cell!r} is not a time; give seconds, or a date like 2024-01-31 13:05:00") from None
        moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def _date_s(self, date: re.Match[str]) -> float:
        one, two, three = int(date[1]), int(date[3]), int(date[4])
        if len(date[1]) == 4:
            year, month, day = one, two, three
        elif self._first is None and one != two:
            raise ValueError(f"{date[0]!r} could have the day or the month first; write dates like 2024-01-31")
        else:
            year = three if three > 99 else 1970 + (three - 70) % 100
            month, day = (two, one) if self._first == "day" else (one, two)
        hour = int(date[5] or 0)
        if date[8]:
            hour = hour % 12 + 12 * (date[8].upper() == "PM")
        return datetime(year, month, day, hour, int(date[6] or 0), tzinfo=UTC).timestamp() + float(date[7] or 0)
