"""What a few ranks of each job did when. Engines report communication, and compute follows from the graph."""

from collections.abc import Iterator

import numpy as np

from fabric.engine.core.executor.state import Span
from fabric.jit.records import NONE, concatenate, new_table
from fabric.results.jobs import Columns
from fabric.workload.program import Program
from fabric.workload.trace import Kind

_MOST_RANKS, _FEWEST_RANKS = 32, 8  # of one job
_OPS_PER_ROW = 2  # of `output.max_rows`

_Row = tuple[int, int, int, int]  # an op, its iteration, its start and its end


class SpanLog:
    """Follows evenly spaced ranks, for as many of their first iterations as fit."""

    def __init__(self, program: Program, most_rows: int | None) -> None:
        self._program, self._held = program, [new_table(Span, 0)]
        self._iterations = np.zeros(len(program.ranks), np.int64)
        for job in program.jobs:
            ranks, iterations = job.ranks, job.iterations
            if most_rows is not None:
                ops = int(program.ranks["ops"][job.first_rank :][: job.ranks].max())
                room = _OPS_PER_ROW * most_rows // (ops * len(program.jobs))  # in iterations of one rank
                ranks = min(job.ranks, _MOST_RANKS, max(room // iterations, _FEWEST_RANKS))
                iterations = max(room // ranks, 1)
            self._iterations[job.first_rank + np.linspace(0, job.ranks - 1, ranks).round().astype(int)] = iterations

    def add(self, spans: np.ndarray) -> None:
        self._held.append(spans.compress(spans["iteration"] < self._iterations[spans["rank"]]))

    def columns(self, end_ps: int) -> Columns:
        """Rank by rank, in the order of their starts. What never finished lasts to the end of the run."""
        spans = concatenate(self._held)
        spans = spans.take(np.lexsort([spans["iteration"], spans["rank"]]))
        ranks = np.flatnonzero(self._iterations)
        by_rank = np.split(spans, np.searchsorted(spans["rank"], ranks[1:]))
        rows = [
            row for rank, own in zip(ranks.tolist(), by_rank, strict=False) for row in self._rows(rank, own, end_ps)
        ]
        ops, iterations, starts_ps, ends_ps = np.array(rows, np.int64).reshape(-1, 4).T
        columns = {"op": ops, "iteration": iterations, "start_ps": starts_ps, "end_ps": np.minimum(ends_ps, end_ps)}
        order = np.lexsort([ops, starts_ps, self._program.ops["rank"][ops]])
        order = order[(columns["end_ps"] > starts_ps)[order]]
        return {name: column[order] for name, column in columns.items()}

    def _rows(self, index: int, spans: np.ndarray, last_ps: int) -> Iterator[_Row]:
        program, rank = self._program, self._program.ranks[index]
        ends_ps = {(op, number): end_ps for op, number, end_ps in spans[["op", "iteration", "end_ps"]].tolist()}
        first, ops = int(rank["first_op"]), program.ops[rank["first_op"] :][: rank["ops"]]
        dependencies, durations_ps = ops["dependencies"].tolist(), ops["duration_ps"].tolist()
        is_local = (ops["kind"] <= Kind.GAP).tolist()
        successors = [
            [op - first for op in program.successors[at : at + count].tolist()]
            for at, count in ops[["successors_at", "successors"]].tolist()
        ]
        start_ps = int(rank["start_ps"])
        for iteration in range(min(self._iterations[index], rank["iterations"])):
            slowdown = 1 if rank["slowdowns_at"] == NONE else program.slowdowns[rank["slowdowns_at"] + iteration]
            unmet, ready_ps = dependencies.copy(), [start_ps] * len(ops)
            ready = [at for at, count in enumerate(unmet) if not count]
            for at in ready:
                local_end_ps = ready_ps[at] + round(durations_ps[at] * slowdown)
                if (end_ps := local_end_ps if is_local[at] else ends_ps.get((first + at, iteration))) is None:
                    yield first + at, iteration, ready_ps[at], last_ps
                    continue
                yield first + at, iteration, ready_ps[at], end_ps
                for later in successors[at]:
                    unmet[later], ready_ps[later] = unmet[later] - 1, max(ready_ps[later], end_ps)
                    if not unmet[later]:
                        ready.append(later)
            if (NONE, iteration) not in ends_ps:
                return
            start_ps = ends_ps[NONE, iteration]
