"""Numbers as a file writes them. A cell such as 1,234 is settled by the other cells, or else refused."""

import re
from collections.abc import Iterable
from functools import cached_property

from fabric.inputs.units import quoted, readings_of, two_ways

_MAX_NUMBER = 1e18
THREE_DECIMALS = re.compile(r"\.\d{3}(?!\d)", re.ASCII)  # which could be thousands
_NOT_PLAIN = re.compile(rf"[^\dA-Za-z.\n]|{THREE_DECIMALS.pattern}", re.ASCII)
_FLOAT_OF_WHOLE = re.compile(r"\d{1,15}[.,]0|\d(?:[.,]\d{1,15})?[eE]\+[01]\d", re.ASCII)


class Notation:
    """`cells` are all that hold figures. They are gone through once, and only if one can be read in two ways."""

    def __init__(self, cells: Iterable[str] = (), has_semicolons: bool = False) -> None:
        self._cells, self._has_semicolons = cells, has_semicolons

    def plain(self, cell: str, is_whole: bool = False) -> str:
        """With a decimal point, no thousands separator, and any unit that it has. Other text is left as it is."""
        if are_plain(cell):
            return cell
        readings, unit = readings_of(cell)
        if len(numbers := set(readings.values())) < 2:
            return numbers.pop() + unit if numbers else cell
        bare, with_units = self._marks
        marks = (with_units or bare) if unit else bare
        if not marks and not self._has_semicolons and ("," in cell) == (is_whole and not unit):
            marks = {"."}
        if len(marks) != 1:
            raise two_ways(cell, readings)
        number = readings[next(iter(marks))]
        return (number if unit or not is_whole else number.removesuffix(".000")) + unit

    def quantity(self, cell: str, unit: str, is_whole: bool = False) -> str:
        """As `plain`, with the unit of the cell's heading if it has none of its own. Only bytes are whole."""
        text = self.plain(cell, is_whole and unit.lower() in ("", "b", "byte", "bytes"))
        readings, own_unit = readings_of(text) if unit else ({}, "")
        return text + unit if readings and not own_unit else text

    def number(self, cell: str, is_whole: bool = False) -> float:
        text = self.plain(cell, is_whole)
        try:
            number = float(text)
        except ValueError:
            raise ValueError(f"{quoted(cell)} is not a number; write it like 1234.5, with no unit") from None
        if not abs(number) < _MAX_NUMBER:
            raise ValueError(f"{quoted(cell)} is not a number of a likely size; check it")
        return number

    @cached_property
    def _marks(self) -> tuple[set[str], set[str]]:
        """The decimal marks that bare numbers show, and those with units: a spreadsheet rewrites only the first."""
        marks: tuple[set[str], set[str]] = set(), set()
        for cell in {cell for cell in self._cells if not cell.isdigit()}:
            readings, unit = readings_of(cell)
            if len(readings) == 1:
                marks[bool(unit)].update(readings)
        return marks


def are_plain(cells: str) -> bool:
    """Whether these, one on each line, read the same in any notation. Most do."""
    return not _NOT_PLAIN.search(cells)


def split_unit(quantity: str) -> tuple[str, str]:
    """The number and the unit of a quantity in plain notation."""
    readings, unit = readings_of(quantity)
    if "." not in readings:
        raise ValueError(f"{quoted(quantity)} is not a number; write it like 1234.5")
    return readings["."], unit


def as_whole(cell: str) -> str:
    """A name that is a number, which data frames write as 3.0 or 3E+00 in a column that has blanks."""
    if _FLOAT_OF_WHOLE.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer():
        return str(int(number))
    return cell
