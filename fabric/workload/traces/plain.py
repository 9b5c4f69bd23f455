"""The CSV trace that anyone can write. docs/traces.md defines the format."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.notation import as_whole
from fabric.inputs.table import Columns, Row, Table, columns_named, find_header, plain
from fabric.inputs.text import lines_of, read_lines
from fabric.inputs.units import parse_size_bytes, parse_time_ps, quoted
from fabric.workload.trace import Kind, Operation, Trace
from fabric.workload.traces.common import (
    MAX_OPERATIONS,
    MAX_RANKS,
    POINT_TO_POINT,
    ROOTED,
    checked_members,
    checked_rank,
    only_file,
)

_REQUIRED = ("rank", "op")
_COLUMNS = (*_REQUIRED, "size", "duration", "group", "peer", "tag", "stream", "id", "after")
_KINDS = {kind.label: kind for kind in Kind if kind != Kind.GAP}
_MAX_TAG = 2**31 - 1
_ALL: tuple[int, ...] = ()  # stands for every rank until their number is known

_DEFAULTS: dict[str, Any] = {  # in the order of an entry's fields
    "op": Kind.GAP,
    "rank": _ALL,
    "group": None,
    "size": 0,
    "duration": 0,
    "peer": None,
    "tag": 0,
    "stream": "",
    "id": "",
    "after": (),
}
_in_order = itemgetter(*_DEFAULTS)
_REMEMBERED = 256  # texts of a column
_items = re.compile(r"[^\s,;]+").findall
_SHARDED = (Kind.ALLGATHER, Kind.GATHER)


class _Entry(NamedTuple):
    """A row, parsed."""

    line: int
    kind: Kind
    ranks: tuple[int, ...]
    group: tuple[int, ...] | None
    size_bytes: int
    duration_ps: int
    peer: int | None
    tag: int
    stream: str
    id: str
    after: tuple[str, ...]


def recognises(_file: Path, head: str) -> bool:
    return find_header(lines_of(head), _columns_in) is not None


def read(path: Path, files: list[Path]) -> Trace:
    file = only_file(path, files, "a CSV trace")
    lines = read_lines(file)
    with located(file):
        entries = _entries(lines)
        everyone = range(_world_size(entries))
        _check_count(sum(len(entry.ranks or everyone) for entry in entries))
        ranks = _Ranks(entries, everyone)
        for entry in entries:
            try:
                ranks.add(entry)
            except ValueError as error:
                raise InputError(f"line {entry.line}: {error}") from None
    return Trace(path, "csv", len(everyone), ranks.operations, ranks.groups)


def _columns_in(headings: list[str]) -> Columns | None:
    columns = columns_named(headings, _COLUMNS)
    return columns if columns.keys() >= set(_REQUIRED) else None


def _entries(lines: list[str]) -> list[_Entry]:
    if (header := find_header(lines, _columns_in)) is None:
        raise InputError("has no header; start it with a line that names the columns rank and op")
    table = Table(lines, header, figures=("size", "duration"))
    table.refuse_other_columns(_COLUMNS)
    entries, parsers, count, members = [], _parsers(table), 0, 0
    groups: set[int] = set()
    for row in table.rows():
        try:
            entries.append(_parse(row, parsers))
        except ValueError as error:
            raise InputError(f"line {row.line}: {error}") from None
        count += len(entries[-1].ranks) or 1
        if (group := entries[-1].group) and id(group) not in groups:
            groups.add(id(group))
            members += len(group)
        _check_count(max(count, members))  # each member of a group needs an operation in it
    return entries


def _check_count(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise InputError(f"has over {MAX_OPERATIONS:,} operations; write one step and set the iterations")


def _world_size(entries: list[_Entry]) -> int:
    if not entries:
        raise InputError("has no rows under its header; add one such as 0-7,allreduce,64MB")
    lists = {id(ranks): ranks for entry in entries for ranks in (entry.ranks, entry.group) if ranks}  # most are shared
    highest = max([*map(max, lists.values()), *(entry.peer for entry in entries if entry.peer is not None)], default=-1)
    if highest < 0:
        raise InputError("does not say how many ranks 'all' is; write a range such as 0-7 in one row")
    return highest + 1


def _parse(row: Row, parsers: dict[str, Callable[[str], Any]]) -> _Entry:
    values = _DEFAULTS.copy()
    for column, text in row.cells.items():
        try:
            values[column] = parsers[column](text)
        except ValueError as error:
            raise ValueError(f"{column}: {error}") from None
    _check_filled(row, values["op"])
    entry = _Entry(row.line, *_in_order(values))
    _check_unused(entry)
    return entry


def _parsers(table: Table) -> dict[str, Callable[[str], Any]]:
    """By column. Most cells repeat, so each text is parsed once."""
    parsers: dict[str, Callable[[str], Any]] = {
        "op": _parse_kind,
        "rank": _parse_ranks,
        "group": _parse_ranks,
        "size": lambda text: parse_size_bytes(table.quantity("size", text, is_whole=True)),
        "duration": lambda text: parse_time_ps(table.quantity("duration", text)),
        "peer": lambda text: checked_rank(_parse_whole(text)),
        "tag": _parse_whole,
        "stream": _parse_name,
        "id": _parse_id,
        "after": lambda text: tuple(map(_parse_name, _items(text))),
    }
    return {column: lru_cache(None if column == "group" else _REMEMBERED)(parse) for column, parse in parsers.items()}


def _check_filled(row: Row, kind: Kind) -> None:
    for column in _needed(kind):
        if column not in row.cells:
            raise ValueError(f"this row has no {column}; fill it in")


@cache
def _needed(kind: Kind) -> list[str]:
    amount = [] if kind == Kind.BARRIER else ["duration" if kind == Kind.COMPUTE else "size"]
    return [*_REQUIRED, *amount, *["peer"] * (kind in POINT_TO_POINT)]


def _check_unused(entry: _Entry) -> None:
    """A value that would be ignored is most likely in the wrong column."""
    for column, field, blank in _unused(entry.kind):
        if getattr(entry, field) != blank:
            raise ValueError(f"{entry.kind.label} takes no {column}; leave that cell empty")


@cache
def _unused(kind: Kind) -> list[tuple[str, str, int | None]]:
    """Each column, its field of an entry, and the value that says nothing."""
    is_unused = {
        ("size", "size_bytes", 0): kind in (Kind.COMPUTE, Kind.BARRIER),
        ("duration", "duration_ps", 0): kind != Kind.COMPUTE,
        ("group", "group", None): not kind.is_collective,
        ("peer", "peer", None): kind not in POINT_TO_POINT | ROOTED,
        ("tag", "tag", 0): kind not in POINT_TO_POINT,
    }
    return [column for column, applies in is_unused.items() if applies]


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


class _Ranks:
    """Deals the rows out to the ranks that they name."""

    def __init__(self, entries: list[_Entry], everyone: range) -> None:
        self.operations: dict[int, list[Operation]] = {rank: [] for rank in everyone}
        self.groups: dict[str, tuple[int, ...]] = {}
        self._everyone = everyone
        self._indices: dict[int, tuple[str, dict[int, int]]] = {}
        self._last_in_stream: dict[tuple[int, str], int] = {}
        # Found beforehand, since `after` may name a row further down.
        self._positions: dict[int, dict[str, int]] = defaultdict(dict)
        counts = [0] * len(everyone)
        for entry in entries:
            for rank in entry.ranks or everyone:
                if entry.id:
                    self._positions[rank].setdefault(entry.id, counts[rank])
                counts[rank] += 1

    def add(self, entry: _Entry) -> None:
        name = f"line {entry.line}" + (f" ({entry.id})" if entry.id else "")
        group, index_of = self._group(entry) if entry.kind.is_collective else ("", {})
        peer = next(iter(index_of)) if entry.kind in ROOTED and entry.peer is None else entry.peer
        if entry.kind in ROOTED and peer not in index_of:
            raise ValueError(f"the root, rank {peer}, is not in the group; give a member's rank as peer")
        for rank in entry.ranks or self._everyone:
            input_bytes = entry.size_bytes
            if index_of and rank not in index_of:
                raise ValueError(f"rank {rank} is not in the group {group}; list only members under rank")
            if entry.kind in _SHARDED:
                shard_bytes, spare_bytes = divmod(entry.size_bytes, len(index_of))
                input_bytes = shard_bytes + (index_of[rank] < spare_bytes)
            after = self._dependencies(entry, rank)
            self.operations[rank].append(
                Operation(entry.kind, name, after, entry.duration_ps, input_bytes, group, peer, entry.tag)
            )

    def _group(self, entry: _Entry) -> tuple[str, dict[int, int]]:
        """The key of a collective's group, and each member's place in it."""
        if entry.group is None and 1 < len(entry.ranks) < len(self._everyone):
            raise ValueError(
                f"this {entry.kind.label} could be among its own ranks or among all {len(self._everyone)}; "
                f"under group, write {_spell(entry.ranks)} or all"
            )
        members = entry.group or self._everyone
        if id(members) not in self._indices:  # to hash them on every row would take quadratic time
            key = "" if list(members) == list(self._everyone) else _spell(members)
            self._indices[id(members)] = key, {rank: index for index, rank in enumerate(members)}
            if key:
                self.groups[key] = tuple(members)
        return self._indices[id(members)]

    def _dependencies(self, entry: _Entry, rank: int) -> tuple[int, ...]:
        position, ids = len(self.operations[rank]), self._positions.get(rank, {})
        if entry.id and ids[entry.id] != position:
            earlier = self.operations[rank][ids[entry.id]].name
            raise ValueError(f"rank {rank} already has the id {entry.id!r}, on {earlier}; choose another")
        for name in entry.after:
            if name not in ids:
                raise ValueError(f"after: no row of rank {rank} has the id {name!r}; {suggest(name, ids)}")
        after = {ids[name] for name in entry.after}
        if (rank, entry.stream) in self._last_in_stream:
            after.add(self._last_in_stream[rank, entry.stream])
        self._last_in_stream[rank, entry.stream] = position
        return tuple(sorted(after))


def _spell(ranks: Sequence[int]) -> str:
    """A list of ranks as the format writes it, such as "0-3 8"."""
    runs: list[list[int]] = []
    for rank in ranks:
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    return " ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
