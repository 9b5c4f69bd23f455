"""A trace's operations as columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fabric.inputs.units import MAX_SIZE_BYTES
from fabric.workload.operation_table import LineNames, OperationTable
from fabric.workload.trace import Kind, Operation

IRREGULAR = -1  # in place of a size that is missing, too large or split


class Member(NamedTuple):
    rank: int
    op: int  # in the job
    operation: Operation

    def __str__(self) -> str:
        return f"rank {self.rank}'s {describe(self.operation)}"


def describe(operation: Operation) -> str:
    return f"{operation.kind.label} ({operation.name})" if operation.name else operation.kind.label


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each first comes, in sorted order; and which each row is. Many times quicker than numpy's `unique`."""
    order, is_new = np.lexsort(columns[::-1]), np.zeros(len(columns[0]), bool)
    is_new[:1] = True
    for column in columns:
        in_order = column[order]
        is_new[1:] |= in_order[1:] != in_order[:-1]
    which = np.empty(len(order), np.int64)
    which[order] = np.cumsum(is_new) - 1
    return order[is_new], which


class Columns(ABC):
    """Attributes are by row, and `row` has that of each op of the job."""

    row: np.ndarray
    names: list[Sequence[str]]  # by rank
    kind: np.ndarray
    duration_ps: np.ndarray
    input_bytes: np.ndarray
    group: np.ndarray
    after_counts: np.ndarray  # as written, so with any repeats

    def __init__(self, ranks: Sequence[Sequence[Operation]]) -> None:
        self._ranks, counts = ranks, np.array([len(own) for own in ranks])
        self.first_ops = np.cumsum(counts) - counts
        self.rank = np.repeat(np.arange(len(ranks), dtype=np.int32), counts)

    @abstractmethod
    def peers_and_tags(self, ops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A peer outside the job is -1. Only equal tags have equal numbers."""

    @abstractmethod
    def _after(self) -> tuple[np.ndarray, np.ndarray]:
        """By row, how many different positions it follows; and those, end to end."""

    def member(self, op: int) -> Member:
        rank = int(self.rank[op])
        return Member(rank, int(op), self._ranks[rank][op - self.first_ops[rank]])

    def edges(self) -> np.ndarray:
        """Rows of (op, an op that waits for it)."""
        counts, positions = self._after()
        waits = counts[self.row]
        edges = np.empty((waits.sum(), 2), np.int32)
        edges[:, 1] = waiting = np.repeat(np.arange(len(waits), dtype=np.int32), waits)
        shifts = np.cumsum(counts, dtype=np.int32)[self.row] - np.cumsum(waits, dtype=np.int32)
        edges[:, 0] = positions[shifts[waiting] + np.arange(len(edges), dtype=np.int32)]
        edges[:, 0] += self.first_ops.astype(np.int32)[self.rank[waiting]]
        return edges


def columns_of(ranks: list[Sequence[Operation]]) -> Columns:
    tables = [own for own in ranks if isinstance(own, OperationTable)]
    return _TableColumns(tables) if len(tables) == len(ranks) else _ListColumns(ranks)


class _TableColumns(Columns):
    def __init__(self, tables: list[OperationTable]) -> None:
        super().__init__(tables)
        self.kind, amounts, self._peers, self._tags, self.after_counts, self._positions = (
            np.concatenate([getattr(table, name) for table in tables])
            for name in ("kinds", "amounts", "peers", "tags", "after_counts", "after")
        )
        self.row, self.group = np.arange(len(amounts), dtype=np.int32), np.zeros(len(amounts), np.int32)
        self.input_bytes = amounts * (self.kind >= Kind.SEND)
        self.duration_ps = amounts - self.input_bytes
        self.names = [LineNames(table.lines) for table in tables]

    def peers_and_tags(self, ops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._peers[ops], self._tags[ops]

    def _after(self) -> tuple[np.ndarray, np.ndarray]:
        return self.after_counts, self._positions


class _ListColumns(Columns):
    """Ranks share most of their operations, so each is read once for a run of ranks."""

    def __init__(self, ranks: list[Sequence[Operation]]) -> None:
        super().__init__(ranks)
        self._operations: list[Operation] = []
        self.names, rows = [], []
        latest: dict[int, tuple[np.ndarray, np.ndarray, list[str]]] = {}  # by a rank's length
        for own in ranks:
            identities = np.fromiter(map(id, own), np.int64, len(own))
            before, row, names = latest.get(len(own)) or (0 * identities, np.zeros(len(own), np.int32), [])
            new, row = np.flatnonzero(identities != before).tolist(), row.copy()
            row[new] = len(self._operations) + np.arange(len(new))
            self._operations += map(own.__getitem__, new)
            if not names or any(own[at].name != names[at] for at in new):
                names = [operation.name for operation in own]
            latest[len(own)] = identities, row, names
            rows.append(row)
            self.names.append(names)
        self.row = np.concatenate(rows)
        self.kind, self.duration_ps = self._read("kind", np.uint8), self._read("duration_ps", np.int64)
        self.input_bytes = np.fromiter(map(_regular_bytes, self._operations), np.int64, len(self._operations))
        numbers: dict[str, int] = {}
        self.group = np.array([numbers.setdefault(each.group, len(numbers)) for each in self._operations], np.int32)
        self.after_counts = np.array([len(each.after) for each in self._operations], np.int64)

    def _after(self) -> tuple[np.ndarray, np.ndarray]:
        afters = [each.after if len(each.after) < 2 else set(each.after) for each in self._operations]
        return np.fromiter(map(len, afters), np.int32, len(afters)), np.fromiter(chain.from_iterable(afters), np.int32)

    def peers_and_tags(self, ops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        operations, world = list(map(self._operations.__getitem__, self.row[ops].tolist())), range(len(self._ranks))
        peers = [each.peer if each.peer is not None and each.peer in world else -1 for each in operations]
        numbers: dict[int, int] = {}  # a tag may be of any size
        return np.array(peers, int), np.array([numbers.setdefault(each.tag, len(numbers)) for each in operations], int)

    def _read(self, name: str, dtype: type) -> np.ndarray:
        return np.fromiter(map(attrgetter(name), self._operations), dtype, len(self._operations))


def _regular_bytes(operation: Operation) -> int:
    size_bytes = operation.input_bytes
    return IRREGULAR if size_bytes is None or size_bytes > MAX_SIZE_BYTES or operation.split_bytes else size_bytes
