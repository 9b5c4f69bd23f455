"""Gathers GOAL's statements into a block for each rank, and checks them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.units import MAX_SIZE_BYTES, MAX_TIME_PS
from fabric.workload.traces.common import MAX_RANKS, PS_PER_NS, Notes
from fabric.workload.traces.goal.scanning import UNLABELLED, Verb
from fabric.workload.traces.goal.statements import read_statements, text_of

_OF_OPERATIONS = ("line", "verb", "label", "amount", "peer", "tag", "cpu")
_OF_DEPENDENCIES = ("line", "verb", "label", "required")


@dataclass(frozen=True)
class Block:
    rank: int
    # By operation:
    lines: np.ndarray
    kinds: np.ndarray
    amounts: np.ndarray  # bytes or picoseconds
    peers: np.ndarray
    tags: np.ndarray
    cpus: np.ndarray
    # By dependency, the first two as positions of operations:
    waiting: np.ndarray
    required: np.ndarray
    on_start: np.ndarray  # irequires


def read_blocks(file: Path, notes: Notes) -> Iterator[Block]:
    """One for every rank, in the file's order."""
    reader = _Reader(file, notes)
    for statements in read_statements(file):
        start = 0
        for mark in np.flatnonzero(statements["verb"] >= Verb.RANK).tolist():
            reader.add(statements, slice(start, mark))
            if block := reader.mark(*(int(statements[name][mark]) for name in ("line", "verb", "amount"))):
                yield block
            start = mark + 1
        reader.add(statements, slice(start, None))
    reader.finish()


class _Reader:
    def __init__(self, file: Path, notes: Notes) -> None:
        self._file, self._notes = file, notes
        self._world_size = 0
        self._seen: set[int] = set()
        self._open: int | None = None
        self._last_line = 1
        self._operations: dict[str, list[np.ndarray]] = {name: [] for name in _OF_OPERATIONS}
        self._dependencies: dict[str, list[np.ndarray]] = {name: [] for name in _OF_DEPENDENCIES}

    def add(self, statements: np.ndarray, rows: slice) -> None:
        lines = statements["line"][rows]
        if self._open is None:
            self._refuse_any(lines, "is in no rank's block; put it inside rank N { }")
            return
        self._last_line = int(lines[-1]) if len(lines) else self._last_line
        is_operation = statements["verb"][rows] <= Verb.RECV
        for parts, chosen in ((self._operations, is_operation), (self._dependencies, ~is_operation)):
            positions = np.flatnonzero(chosen)
            for name, pieces in parts.items():
                pieces.append(statements[name][rows][positions])
        if statements["has_nic"][rows].any():
            self._notes.add("The nic of a send or receive is not used: a rank has the ports of its host.")

    def mark(self, line: int, verb: int, number: int) -> Block | None:
        self._last_line = line
        if verb == Verb.END:
            if self._open is None:
                self._refuse(line, "closes no block; remove it")
            rank, self._open = self._open, None
            return self._block(rank)
        if self._open is not None:
            self._refuse(line, f"is inside the block of rank {self._open}; close that with }}")
        if verb == Verb.NUM_RANKS:
            if self._world_size or not 0 < number <= MAX_RANKS:
                self._refuse(line, f"must come once, with a number from 1 to {MAX_RANKS:,}")
            self._world_size = number
        elif number >= self._world_size:
            self._refuse(line, f"needs a line above it with num_ranks {number + 1} or more")
        elif number in self._seen:
            self._refuse(line, "comes a second time; give each rank one block")
        else:
            self._seen.add(number)
            self._open = number
        return None

    def finish(self) -> None:
        if self._open is not None:
            self._refuse(
                self._last_line, f"is the last of rank {self._open}, whose block is cut off; copy the file again"
            )
        if len(self._seen) < max(self._world_size, 1):
            missing = next(rank for rank in range(MAX_RANKS) if rank not in self._seen)
            raise InputError(
                f"{self._file}: has no block for rank {missing} of {self._world_size}, so it may be cut off; copy it "
                f"again, or add rank {missing} {{ }}"
            )

    def _block(self, rank: int) -> Block:
        own, links = _drained(self._operations), _drained(self._dependencies)
        lines, is_calc = own["line"], own["verb"] == Verb.CALC
        too_large = own["amount"] > np.where(is_calc, MAX_TIME_PS // PS_PER_NS, MAX_SIZE_BYTES)
        self._refuse_any(lines[too_large], "is too large; sizes are in bytes, and times in nanoseconds")
        is_outside = (own["peer"] >= self._world_size) & ~is_calc
        self._refuse_any(lines[is_outside], f"names a rank outside the job; give 0 to {self._world_size - 1}")
        order = np.argsort(own["label"])
        labels = own["label"][order]
        repeats = np.flatnonzero((labels[1:] == labels[:-1]) & (labels[1:] != UNLABELLED))
        self._refuse_any(
            lines[np.maximum(order[repeats], order[repeats + 1])], f"repeats a label of rank {rank}; rename it"
        )

        def positions(wanted: np.ndarray) -> np.ndarray:
            found, ascending = np.empty(len(wanted), np.int32), np.argsort(wanted)  # a search in order stays in cache
            found[ascending] = np.searchsorted(labels, wanted[ascending]).clip(max=len(labels) - 1)
            is_unknown = labels[found] != wanted if len(labels) else slice(None)
            self._refuse_any(links["line"][is_unknown], f"names a label that rank {rank} does not define; correct it")
            return order[found]

        own["amount"][is_calc] *= PS_PER_NS
        return Block(
            rank,
            lines,
            own["verb"],
            own["amount"],
            own["peer"],
            own["tag"],
            own["cpu"],
            waiting=positions(links["label"]),
            required=positions(links["required"]),
            on_start=links["verb"] == Verb.IREQUIRES,
        )

    def _refuse_any(self, lines: np.ndarray, fault: str) -> None:
        if len(lines):
            self._refuse(int(lines.min()), fault)

    def _refuse(self, line: int, fault: str) -> NoReturn:
        raise InputError(f"{self._file}: line {line}: {text_of(self._file, line)!r} {fault}")


def _drained(parts: dict[str, list[np.ndarray]]) -> dict[str, np.ndarray]:
    columns = {}
    for name, pieces in parts.items():
        columns[name] = np.concatenate(pieces)
        pieces.clear()
    return columns
