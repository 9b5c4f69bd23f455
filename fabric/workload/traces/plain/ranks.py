"""Deals the rows of a CSV trace out to the ranks that they name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NoReturn

import numpy as np

from fabric.inputs.errors import InputError, suggest
from fabric.workload.columns import distinct_rows
from fabric.workload.trace import Kind, Operation
from fabric.workload.traces.common import ROOTED
from fabric.workload.traces.plain.cells import Values, check_count

_SHARDED = (Kind.ALLGATHER, Kind.GATHER)


class Ranks:
    """Arrays and lists are by operation, rank by rank."""

    def __init__(self, lines: np.ndarray, cells: dict[str, Values]) -> None:
        self.groups: dict[str, tuple[int, ...]] = {}
        self._lines, self._cells, self._everyone = lines, cells, range(_world_size(cells))
        self._places: dict[int, tuple[str, dict[int, int]]] = {}
        lists, codes = [ranks or self._everyone for ranks in cells["rank"].distinct], cells["rank"].codes
        lengths = np.array([len(ranks) for ranks in lists])
        check_count(int((counts := lengths[codes]).sum()))
        rows = np.repeat(np.arange(len(lines)), counts)
        shifts = np.cumsum(lengths)[codes] - np.cumsum(counts)
        ranks = np.fromiter(chain.from_iterable(lists), np.int32)[shifts[rows] + np.arange(len(rows))]
        order, self._counts = np.argsort(ranks, kind="stable"), np.bincount(ranks, minlength=len(self._everyone))
        self._rows, self._ranks = rows[order], ranks[order]
        self._positions = np.arange(len(rows)) - (np.cumsum(self._counts) - self._counts)[self._ranks]

    def operations(self) -> dict[int, list[Operation]]:
        cells, rows = self._cells, self._rows
        names = [f"line {line}" for line in self._lines.tolist()]
        for row in np.flatnonzero(cells["id"].where(bool)).tolist():
            names[row] += f" ({cells['id'].of(row)})"
        groups, peers = self._groups_and_peers()
        fields = (
            cells["op"].at(rows),
            np.array(names, object)[rows].tolist(),
            self._dependencies(names),
            cells["duration"].at(rows),
            self._inputs_bytes(),
            groups.at(rows),
            peers.at(rows),
            cells["tag"].at(rows),
        )
        operations = map(Operation, *fields)
        return {rank: list(islice(operations, count)) for rank, count in enumerate(self._counts.tolist())}

    def _groups_and_peers(self) -> tuple[Values, Values]:
        """Rows that are alike are checked once."""
        firsts, codes = distinct_rows(*(self._cells[name].codes for name in ("op", "rank", "group", "peer")))
        groups, peers = [""] * len(firsts), self._cells["peer"].at(firsts)
        is_collective = self._cells["op"].where(lambda kind: kind.is_collective)[firsts]
        for code in sorted(np.flatnonzero(is_collective).tolist(), key=firsts.__getitem__):
            groups[code], peers[code] = self._group_and_root(firsts[code])
        return Values(groups, codes), Values(peers, codes)

    def _group_and_root(self, row: int) -> tuple[str, int | None]:
        kind, ranks, group, root = (self._cells[name].of(row) for name in ("op", "rank", "group", "peer"))
        if group is None and 1 < len(ranks) < len(self._everyone):
            self._refuse(
                row,
                f"this {kind.label} could be among its own ranks or among all {len(self._everyone)}; "
                f"under group, write {_spell(ranks)} or all",
            )
        key, places = self._group(group)
        root = next(iter(places)) if kind in ROOTED and root is None else root
        if kind in ROOTED and root not in places:
            self._refuse(row, f"the root, rank {root}, is not in the group; give a member's rank as peer")
        for rank in ranks or self._everyone:
            if rank not in places:
                self._refuse(row, f"rank {rank} is not in the group {key}; list only members under rank")
        return key, root

    def _group(self, listed: tuple[int, ...] | None) -> tuple[str, dict[int, int]]:
        """Its key, and each member's place in it."""
        members = listed or self._everyone
        if id(members) not in self._places:  # to hash them on every row would take quadratic time
            key = "" if list(members) == list(self._everyone) else _spell(members)
            self._places[id(members)] = key, {rank: place for place, rank in enumerate(members)}
            if key:
                self.groups[key] = tuple(members)
        return self._places[id(members)]

    def _inputs_bytes(self) -> list[int]:
        sizes_bytes = self._cells["size"].at(self._rows)
        for at, rank, _, group in self._having("group", self._cells["op"].where(_SHARDED.__contains__)):
            places = self._group(group)[1]
            shard_bytes, spare_bytes = divmod(sizes_bytes[at], len(places))
            sizes_bytes[at] = shard_bytes + (places[rank] < spare_bytes)
        return sizes_bytes

    def _dependencies(self, names: list[str]) -> list[tuple[int, ...]]:
        """The operation before it in its stream, and those that `after` names, which may stand further down."""
        streams = np.unique(self._cells["stream"].distinct, return_inverse=True)[1][self._cells["stream"].codes]
        keys = streams[self._rows] * len(self._everyone) + self._ranks
        order, previous = np.argsort(keys, kind="stable"), np.full(len(keys), -1)
        previous[order[1:]] = np.where(keys[order[1:]] == keys[order[:-1]], self._positions[order[:-1]], -1)
        choices = [*((position,) for position in range(self._counts.max())), ()]  # -1 picks the last
        after = Values(choices, previous).at(np.arange(len(keys)))
        ids: dict[int, dict[str, int]] = defaultdict(dict)
        for at, rank, row, name in self._having("id"):
            if (earlier := ids[rank].setdefault(name, at)) != at:
                self._refuse(
                    row, f"rank {rank} already has the id {name!r}, on {names[self._rows[earlier]]}; choose another"
                )
        positions = self._positions.data
        for at, rank, row, wanted in self._having("after"):
            for name in wanted:
                if name not in ids[rank]:
                    self._refuse(row, f"after: no row of rank {rank} has the id {name!r}; {suggest(name, ids[rank])}")
            after[at] = tuple(sorted({*after[at], *(positions[ids[rank][name]] for name in wanted)}))
        return after

    def _having(self, column: str, is_chosen: np.ndarray | None = None) -> Iterator[tuple[int, int, int, Any]]:
        """The chosen rows' operations, or those with something in the column: each with its rank, row and value."""
        values = self._cells[column]
        own = np.flatnonzero((values.where(bool) if is_chosen is None else is_chosen)[self._rows])
        rows = self._rows[own]
        return zip(own.tolist(), self._ranks[own].tolist(), rows.tolist(), values.at(rows), strict=True)

    def _refuse(self, row: int, fault: str) -> NoReturn:
        raise InputError(f"line {self._lines[row]}: {fault}")


def _world_size(cells: dict[str, Values]) -> int:
    if not len(cells["rank"].codes):
        raise InputError("has no rows under its header; add one such as 0-7,allreduce,64MB")
    named = [max(ranks) for name in ("rank", "group") for ranks in cells[name].distinct if ranks]
    named += [peer for peer in cells["peer"].distinct if peer is not None]
    if not named:
        raise InputError("does not say how many ranks 'all' is; write a range such as 0-7 in one row")
    return max(named) + 1


def _spell(ranks: Sequence[int]) -> str:
    """A list of ranks as the format writes it, such as "0-3 8"."""
    runs: list[list[int]] = []
    for rank in ranks:
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    return " ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
