"""Jitter and stragglers: how long each rank computes in each iteration.

The executor repeats a graph with the same durations. So a job whose pace varies is unrolled: it makes one pass over
all its iterations, each closed by a barrier of the rank alone, which takes no time and tells the results that it ended.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_operations
from fabric.inputs.units import MAX_TIME_PS
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes, time_ps
from fabric.scenario.traffic import Job
from fabric.workload.program import Program
from fabric.workload.trace import Kind, Operation, Trace

_USUAL_SLOWDOWN = 2
_STREAM = 2**33  # keeps these random numbers apart from the placements' and the background's


def is_unrolled(job: Job) -> bool:
    return job.iterations > 1 and bool(job.jitter or (isinstance(job.stragglers, int) and job.stragglers))


def plain_trace(job: Job, ranks: int) -> Trace:
    """Of a job that computes and then joins a collective."""
    kind = Kind[(job.collective or "allreduce").upper()]
    whole_bytes = 0 if kind is Kind.BARRIER else size_bytes(job.size)
    input_bytes, spare_bytes = divmod(whole_bytes, ranks if kind in (Kind.ALLGATHER, Kind.GATHER) else 1)
    compute = Operation(Kind.COMPUTE, duration_ps=time_ps(job.compute or 0))
    lists = [[compute, Operation(kind, after=(0,), input_bytes=input_bytes + more)] for more in (0, 1)]
    return Trace(Path(), "job", ranks, {rank: lists[rank < spare_bytes] for rank in range(ranks)})


def unrolled(trace: Trace, iterations: int) -> Trace:
    check_operations(iterations * sum(len(own) + 1 for own in trace.ranks.values()), "give fewer, or leave jitter out")
    ranks, groups = {}, dict(trace.groups)
    repeats: dict[tuple[int, int], list[Operation]] = {}  # ranks share operations, and so do their repeats
    for rank, operations in trace.ranks.items():
        length, alone = len(operations) + 1, f"rank {rank} alone"
        for operation in operations:
            if (id(operation), length) not in repeats:
                repeats[id(operation), length] = [_moved(operation, length * turn) for turn in range(iterations)]
        last = set(range(length - 1)).difference(*(operation.after for operation in operations))
        end = Operation(Kind.BARRIER, "the iteration's end", tuple(sorted(last)), group=alone)
        columns = [repeats[id(operation), length] for operation in operations]
        columns.append([_moved(end, length * turn) for turn in range(iterations)])
        ranks[rank], groups[alone] = [operation for row in zip(*columns, strict=True) for operation in row], (rank,)
    return replace(trace, ranks=ranks, groups=groups)


def _moved(operation: Operation, first: int) -> Operation:
    """To the iteration that starts at that position, after the end of the one before."""
    return replace(operation, after=tuple(first + at for at in operation.after or (-1,))) if first else operation


def set_pace(program: Program, scenario: Scenario) -> None:
    """Stretches the durations of the program's operations."""
    for index, (job, plan) in enumerate(zip(scenario.jobs, program.jobs, strict=True)):
        if not (job.jitter or job.stragglers):
            continue
        if is_unrolled(job):
            program.ranks["iterations"][program.ranks["job"] == index] = 1
            if job.trace is None and job.model is None:
                program.jobs[index] = replace(plan, op_names=None)
        ranks = program.ranks[plan.first_rank :][: plan.ranks]
        ops = program.ops[ranks["first_op"][0] :][: ranks["ops"].sum()]
        factors = _factors(index, job, plan.ranks, scenario.seed)
        durations_ps = ops["duration_ps"] * np.repeat(factors.T, np.repeat(ranks["ops"] // len(factors), len(factors)))
        if (np.bincount(ops["rank"], durations_ps)[plan.first_rank :] * ranks["iterations"]).max() > MAX_TIME_PS:
            raise InputError(f"jobs.{index}.iterations: the job would compute past the limit of 30 days; give fewer")
        if not durations_ps.any():
            program.assumptions.append(f"Job {plan.name} has no compute, so jitter and stragglers change nothing.")
        ops["duration_ps"] = np.rint(durations_ps)


def _factors(index: int, job: Job, ranks: int, seed: int) -> np.ndarray:
    """By iteration and rank; one row if all iterations are alike. Jitter is log-normal, with a mean of one."""
    jitter, choice = np.random.default_rng([seed, _STREAM + index]).spawn(2)
    variance = np.log1p((job.jitter or 0) ** 2)
    factors = jitter.lognormal(-variance / 2, np.sqrt(variance), (job.iterations if is_unrolled(job) else 1, ranks))
    given = job.stragglers or 0
    if (max(given) + 1 if isinstance(given, list) else given) > ranks:
        raise InputError(
            f"jobs.{index}.stragglers: {given} will not do, as the job has only the ranks 0 to {ranks - 1}"
        )
    for row in factors:
        slow = given if isinstance(given, list) else choice.choice(ranks, given, replace=False)
        row[slow] *= job.straggler_slowdown or _USUAL_SLOWDOWN
    return factors
