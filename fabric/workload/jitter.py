"""Jitter and stragglers: how long each rank computes in each iteration.

The executor repeats a graph with the same durations. So a job whose pace varies is unrolled: it makes one pass over
all its iterations, each closed by a barrier of the rank alone, which takes no time and tells the results that it ended.
"""

from dataclasses import replace

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import check_operations
from fabric.inputs.units import MAX_TIME_PS
from fabric.jit.records import NONE, concatenate, new_table
from fabric.scenario.traffic import Job, job_key, job_number
from fabric.workload.graphs import Graphs
from fabric.workload.program import NO_ITERATION, Op
from fabric.workload.trace import Kind

_USUAL_SLOWDOWN = 2
_STREAM = 2**33  # keeps these random numbers apart from the placements' and the background's


def is_unrolled(job: Job) -> bool:
    return job.iterations > 1 and bool(job.jitter or (isinstance(job.stragglers, int) and job.stragglers))


def with_jitter(graphs: Graphs, index: int, job: Job, ranks: int, seed: int) -> Graphs:
    """Unrolled if need be, and with its durations stretched. Any helpers follow so many ranks."""
    if is_unrolled(job):
        with located(f"{job_key(job, index)}.iterations"):
            check_operations(job.iterations * (len(graphs.ops) + ranks), "give fewer, or leave jitter out")
        graphs = _unrolled(graphs, job.iterations)
    ops, factors = graphs.ops, _factors(index, job, ranks, seed)
    factors = np.pad(factors, [(0, 0), (0, ops["rank"][-1] + 1 - ranks)])
    lengths = np.repeat(np.bincount(ops["rank"]) // len(factors), len(factors))
    ops["duration_ps"] = np.rint(np.minimum(ops["duration_ps"] * np.repeat(factors.T, lengths), 2 * MAX_TIME_PS))
    return graphs


def _unrolled(graphs: Graphs, iterations: int) -> Graphs:
    counts, own = np.bincount(graphs.ops["rank"]), np.arange(len(graphs.ops))
    closed, ends = _closed(graphs, len(counts)), len(own) + np.arange(len(counts))
    rank, lengths, turns = closed.ops["rank"], counts + 1, np.arange(iterations, dtype=np.int32)[:, None]
    places = np.append(own - np.repeat(np.cumsum(counts) - counts, counts), counts)
    firsts = iterations * (np.cumsum(lengths) - lengths)
    # By iteration and op: its new number.
    numbers = (firsts[rank] + places).astype(np.int32) + turns * lengths[rank].astype(np.int32)
    originals = np.empty(numbers.size, np.int32)
    originals[numbers] = np.arange(len(rank))
    ops, meeting = closed.ops.take(originals), closed.ops["members_at"] != NONE
    ops["members_at"][numbers[:, meeting]] += turns * len(closed.members)
    periodic = np.flatnonzero(closed.ops["period"])
    ops["period"][numbers[:, periodic]] = NO_ITERATION * ((turns % closed.ops["period"][periodic] > 0) | (turns == 0))
    openers = np.setdiff1d(own, graphs.edges[:, 1])
    onward = np.stack([numbers[:-1, ends[rank[openers]]], numbers[1:, openers]], axis=-1)
    edges = np.concatenate([numbers[:, closed.edges].reshape(-1, 2), onward.reshape(-1, 2)])
    op_names = graphs.op_names
    if op_names:  # which ranks share, as do their repeats
        distinct = {id(names): names for names in op_names}
        repeats = {key: [*names, "the iteration's end"] * iterations for key, names in distinct.items()}
        op_names = [repeats[id(names)] for names in op_names]
    return replace(graphs, ops=ops, edges=edges, members=numbers[:, closed.members].ravel(), op_names=op_names)


def _closed(graphs: Graphs, ranks: int) -> Graphs:
    """With each rank's closing barrier, after all the other ops."""
    ops, ends = graphs.ops, new_table(Op, ranks)
    ends["rank"], ends["kind"], ends["queue_pair"] = np.arange(ranks), Kind.BARRIER, ops["queue_pair"].max() + 1
    ends["members_at"], ends["members"] = len(graphs.members) + np.arange(ranks), 1
    last = np.setdiff1d(np.arange(len(ops)), graphs.edges[:, 0])
    edges = np.concatenate([graphs.edges, np.stack([last, len(ops) + ops["rank"][last]], axis=1)])
    return Graphs(concatenate([ops, ends]), edges, np.append(graphs.members, len(ops) + np.arange(ranks)))


def _factors(index: int, job: Job, ranks: int, seed: int) -> np.ndarray:
    """By iteration and rank; one row if all iterations are alike. Jitter is log-normal, with a mean of one."""
    jitter, choice = np.random.default_rng([seed, _STREAM + job_number(job, index)]).spawn(2)
    variance = np.log1p((job.jitter or 0) ** 2)
    factors = jitter.lognormal(-variance / 2, np.sqrt(variance), (job.iterations if is_unrolled(job) else 1, ranks))
    given = job.stragglers or 0
    if (max(given) + 1 if isinstance(given, list) else given) > ranks:
        raise InputError(
            f"{job_key(job, index)}.stragglers: {given} will not do, as the job has only the ranks 0 to {ranks - 1}"
        )
    for row in factors if given else ():
        slow = given if isinstance(given, list) else choice.choice(ranks, given, replace=False)
        row[slow] *= job.straggler_slowdown or _USUAL_SLOWDOWN
    return factors
