"""A rank's operations as arrays, for a schedule with millions of sends, receives and calculations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from fabric.workload.trace import Kind, Operation


def _name_of(line: int) -> str:
    return f"line {line}" if line else ""


@dataclass(frozen=True, eq=False)
class LineNames(Sequence[str]):
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, at: Any) -> Any:
        return LineNames(self.lines[at]) if isinstance(at, slice) else _name_of(self.lines[at])


@dataclass(frozen=True, eq=False)
class OperationTable(Sequence[Operation]):
    """It makes them as objects only if they are asked for, as they are to scale a job."""

    after: np.ndarray  # each one's, end to end
    kinds: np.ndarray
    lines: np.ndarray
    amounts: np.ndarray  # bytes or picoseconds
    peers: np.ndarray
    tags: np.ndarray
    after_counts: np.ndarray

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, at: Any) -> Any:
        return self._operations[at]

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._operations)

    @cached_property
    def _operations(self) -> list[Operation]:
        operations, after, kinds = [], iter(self.after.tolist()), list(Kind)
        columns = self.kinds, self.lines, self.amounts, self.peers, self.tags, self.after_counts
        for kind, line, amount, peer, tag, count in zip(*(column.tolist() for column in columns), strict=True):
            work: Any = (0, amount, "", peer, tag) if kind >= Kind.SEND else (amount,)
            operations.append(Operation(kinds[kind], _name_of(line), tuple(sorted(islice(after, count))), *work))
        return operations


IDLE = OperationTable(np.zeros(0, np.int32), np.array([Kind.GAP], np.uint8), *np.zeros((5, 1), np.int64))
