"""A job's dependency graphs as arrays, counted from the job's own first rank and op."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import numpy as np

from fabric.inputs.errors import InputError
from fabric.jit.records import new_table
from fabric.scenario.section import size_bytes, time_ps
from fabric.scenario.traffic import Job
from fabric.workload.program import Op
from fabric.workload.trace import Kind

_MOST_SHOWN = 8


@dataclass(frozen=True)
class Graphs:
    ops: np.ndarray  # rank by rank; dependencies and successors are left for `build` to count
    edges: np.ndarray  # rows of (op, an op that waits for it)
    members: np.ndarray
    split_bytes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    op_names: Sequence[Sequence[str]] | None = None  # by rank, from a trace
    warnings: tuple[str, ...] = ()


def repeated_collective(job: Job, ranks: int) -> Graphs:
    """Each rank computes, then joins the collective. One that is idle has only its storage traffic."""
    if job._is_idle:
        ops = new_table(Op, ranks)
        ops["rank"], ops["kind"] = np.arange(ranks), Kind.GAP
        return Graphs(ops, np.zeros((0, 2), np.int64), np.zeros(0, np.int64))
    kind = Kind[(job.collective or "allreduce").upper()]
    ops = new_table(Op, 2 * ranks)
    compute, collective = ops[0::2], ops[1::2]
    compute["rank"] = collective["rank"] = collective["member"] = np.arange(ranks)
    compute["kind"], compute["duration_ps"] = Kind.COMPUTE, time_ps(job.compute or 0)
    collective["kind"], collective["members_at"], collective["members"] = kind, 0, ranks
    collective["size_bytes"] = 0 if kind is Kind.BARRIER else size_bytes(job.size)
    edges = np.arange(2 * ranks).reshape(-1, 2)
    return Graphs(ops, edges, members=edges[:, 1])


def check_acyclic(rank: int, after: Mapping[int, Iterable[int]], describe: Callable[[int], str]) -> None:
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        cycle = [describe(each) for each in reversed(error.args[1])]
        shown = cycle if len(cycle) <= _MOST_SHOWN else [*cycle[: _MOST_SHOWN - 2], "...", cycle[-1]]
        raise InputError(f"on rank {rank}, {' waits on '.join(shown)}; remove one of those dependencies") from None
