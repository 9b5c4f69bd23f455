"""The cells of a CSV trace, parsed column by column, and checked against each row's operation."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import ne
from typing import Any, NamedTuple

import numpy as np

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.notation import as_whole
from fabric.inputs.table import Column, Table, plain
from fabric.inputs.units import parse_size_bytes, parse_time_ps, quoted
from fabric.workload.trace import Kind
from fabric.workload.traces.common import (
    MAX_OPERATIONS,
    MAX_RANKS,
    POINT_TO_POINT,
    ROOTED,
    checked_members,
    checked_rank,
)

_ALL: tuple[int, ...] = ()  # stands for every rank until their number is known
BLANKS: dict[str, Any] = {  # by column: the value of a cell that holds nothing
    "rank": _ALL,
    "op": Kind.GAP,
    "size": 0,
    "duration": 0,
    "group": None,
    "peer": None,
    "tag": 0,
    "stream": "",
    "id": "",
    "after": (),
}
_KINDS = {kind.label: kind for kind in Kind if kind != Kind.GAP}
_SIZED = set(_KINDS.values()) - {Kind.COMPUTE, Kind.BARRIER}
_NEEDED_BY: dict[str, Collection[Kind]] = {
    "rank": set(Kind),
    "op": set(Kind),
    "size": _SIZED,
    "duration": {Kind.COMPUTE},
    "peer": POINT_TO_POINT,
}
_USED_BY: dict[str, Collection[Kind]] = {
    "size": _SIZED,
    "duration": {Kind.COMPUTE},
    "group": {kind for kind in Kind if kind.is_collective},
    "peer": POINT_TO_POINT | ROOTED,
    "tag": POINT_TO_POINT,
}
_MAX_TAG = 2**31 - 1
_items = re.compile(r"[^\s,;]+").findall

_Fault = tuple[int, str]  # a row, and what is wrong with it


class Values(NamedTuple):
    """A column, parsed."""

    distinct: list[Any]
    codes: np.ndarray  # by row: its place in `distinct`

    def of(self, row: int) -> Any:
        return self.distinct[self.codes[row]]

    def at(self, rows: np.ndarray) -> list[Any]:
        return np.fromiter(self.distinct, object)[self.codes[rows]].tolist()

    def where(self, test: Callable[[Any], object]) -> np.ndarray:
        """By row: whether its value passes."""
        return np.array([bool(test(value)) for value in self.distinct], bool)[self.codes]


def read_cells(table: Table) -> tuple[np.ndarray, dict[str, Values]]:
    """Each row's line, and every column of the format."""
    lines, given = table.columns()
    columns = dict.fromkeys(BLANKS, Column([""], np.zeros(len(lines), np.int32))) | given
    faults: list[_Fault] = []
    cells = {name: _parsed(name, columns[name], parse, faults) for name, parse in _parsers(table).items()}
    for row, fault in sorted([*faults, *_misplaced(columns, cells)], key=lambda fault: fault[0])[:1]:
        raise InputError(f"line {lines[row]}: {fault}")
    return lines, cells


def check_count(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise InputError(f"has over {MAX_OPERATIONS:,} operations; write one step and set the iterations")


def _parsers(table: Table) -> dict[str, Callable[[str], Any]]:
    return {
        "rank": _parse_ranks,
        "op": _parse_kind,
        "size": lambda text: parse_size_bytes(table.quantity("size", text, is_whole=True)),
        "duration": lambda text: parse_time_ps(table.quantity("duration", text)),
        "group": _parse_ranks,
        "peer": lambda text: checked_rank(_parse_whole(text)),
        "tag": _parse_whole,
        "stream": _parse_name,
        "id": _parse_id,
        "after": lambda text: tuple(map(_parse_name, _items(text))),
    }


def _parsed(name: str, column: Column, parse: Callable[[str], Any], faults: list[_Fault]) -> Values:
    """Up to its first fault, which is added to the others."""
    distinct, members = [BLANKS[name]] * len(column.texts), 0
    for code, text in enumerate(column.texts):
        try:
            distinct[code] = parse(text) if text else BLANKS[name]
        except ValueError as error:
            faults.append((int(np.argmax(column.codes == code)), f"{name}: {error}"))
            break
        if parse is _parse_ranks:
            check_count(members := members + len(distinct[code] or ()))  # each member needs an operation
    return Values(distinct, column.codes)


def _misplaced(columns: dict[str, Column], cells: dict[str, Values]) -> Iterator[_Fault]:
    """A value that would be ignored is most likely in the wrong column."""
    kinds = cells["op"]
    for name, needing in _NEEDED_BY.items():
        is_filled = Values(*columns[name]).where(bool)
        for row in np.flatnonzero(kinds.where(needing.__contains__) & ~is_filled)[:1]:
            yield row, f"this row has no {name}; fill it in"
    for name, using in _USED_BY.items():
        is_given = cells[name].where(partial(ne, BLANKS[name]))
        for row in np.flatnonzero(is_given & ~kinds.where(using.__contains__))[:1]:
            yield row, f"{kinds.of(row).label} takes no {name}; leave that cell empty"


def _parse_kind(text: str) -> Kind:
    name = plain(text)
    if name not in _KINDS:
        raise ValueError(f"{quoted(text)} is not an operation; {suggest(name, _KINDS)}")
    return _KINDS[name]


def _parse_name(text: str) -> str:
    return as_whole(text).lower()


def _parse_id(text: str) -> str:
    if len(_items(as_whole(text))) != 1:
        raise ValueError(f"{quoted(text)} is not one word; use no spaces, commas or semicolons")
    return _parse_name(text)


def _parse_whole(text: str) -> int:
    digits = _parse_name(text)
    if not digits.isdecimal() or len(digits) > 10 or int(digits) > _MAX_TAG:
        raise ValueError(f"{quoted(text)} is not a whole number from 0 to {_MAX_TAG}")
    return int(digits)


def _parse_ranks(text: str) -> tuple[int, ...]:
    if text.lower() == "all":
        return _ALL
    ranks: list[int] = []
    for item in _items(re.sub(r" ?[-\N{EN DASH}] ?", "-", " ".join(text.split()))) or [text]:
        match = re.fullmatch(r"(0|[1-9]\d{0,19})(?:-(\d{1,20}))?", _parse_name(item))
        if match is None or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{quoted(text)} is not a list of ranks; write it like 3, 0-7, 0 2 4 or all")
        ranks += range(int(match[1]), checked_rank(int(match[2] or match[1])) + 1)
        if len(ranks) > MAX_RANKS:
            break  # so some are repeats, which the check reports
    return checked_members(ranks)
