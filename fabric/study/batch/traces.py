"""Reads each trace once for all the checks and runs that one process makes of a batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fabric.study.batch.watching import Reads, mark_of, replay, watched
from fabric.workload.sources import trace_reader
from fabric.workload.trace import Trace
from fabric.workload.traces import read_trace

MOST_OPERATIONS = 2_000_000  # a few hundred MB; the latest trace is kept whatever its size
_LAID_OUT_FOR_THE_JOB = ("astra-sim", "simai")
_ANY_RANKS = 0


class _Kept(NamedTuple):
    trace: Trace
    operations: int
    reads: Reads
    marks: dict[str, object]


_Shelf = dict[tuple[Path, int | None], _Kept]  # the one used last is at the end


@contextmanager
def traces_kept() -> Iterator[None]:
    token = trace_reader.set(partial(_read_once, {}))
    try:
        yield
    finally:
        trace_reader.reset(token)


def _read_once(shelf: _Shelf, path: Path, ranks: int | None) -> Trace:
    kept = shelf.pop((path, _ANY_RANKS), None) or shelf.pop((path, ranks), None)
    if kept is None or kept.marks != _marks(kept.reads):
        with watched() as reads:
            trace = read_trace(path, ranks)
        kept = _Kept(trace, sum(map(len, trace.ranks.values())), reads, _marks(reads))
    replay(kept.reads)
    shelf[path, ranks if kept.trace.format in _LAID_OUT_FOR_THE_JOB else _ANY_RANKS] = kept
    while len(shelf) > 1 and sum(held.operations for held in shelf.values()) > MOST_OPERATIONS:
        del shelf[next(iter(shelf))]
    return kept.trace


def _marks(reads: Reads) -> dict[str, object]:
    return {path: mark_of(path) for path in reads.files}
