"""What the engines take for granted in a trace, whoever made it. They check no index, so this does."""

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_items
from fabric.inputs.units import MAX_TIME_PS
from fabric.workload.columns import Columns
from fabric.workload.trace import Trace

MAX_DEPENDENCIES = 10**9  # they are numbered in 32 bits
_DEPENDENCY_BYTES = 40  # at the peak of set-up


def check_members(trace: Trace) -> None:
    world = range(trace.world_size)
    if (missing := next((rank for rank in world if rank not in trace.ranks), None)) is not None:
        raise InputError(
            f"holds {len(trace.ranks)} of the job's {trace.world_size} ranks, and rank {missing} is missing; "
            "name a folder with a file for every rank"
        )
    if trace.world_size == 1 and any(operation.kind.is_collective for operation in trace.ranks[0]):
        raise InputError(
            "holds collectives of a single rank, which would send nothing; name a folder with a file for every rank"
        )
    for group, members in trace.groups.items():
        if members and (min(members) < 0 or max(members) >= len(world) or len(set(members)) < len(members)):
            raise InputError(f"the group {group!r} names a rank twice, or one outside the job; correct the group")


def check_durations(columns: Columns) -> None:
    durations_ps = columns.duration_ps[columns.row]
    for op in np.flatnonzero((durations_ps < 0) | (durations_ps > MAX_TIME_PS))[:1]:
        raise InputError(f"{columns.member(op)} takes less than no time, or over 30 days; check its unit")
    for rank in np.flatnonzero(np.bincount(columns.rank, durations_ps) > MAX_TIME_PS)[:1]:
        raise InputError(f"rank {rank} computes for over the limit of 30 days; check the unit of its times")


def checked_edges(columns: Columns) -> np.ndarray:
    """They are counted before they are made, since ranks share their operations."""
    fix = "give fewer ranks, or let each operation wait for fewer"
    count = int(columns.after_counts @ np.bincount(columns.row))
    check_items(count, MAX_DEPENDENCIES, _DEPENDENCY_BYTES, "dependencies", fix)
    edges = columns.edges()
    before, waiting = edges.T
    is_outside = (before < 0) | (before >= len(columns.row))
    is_outside |= columns.rank.take(before, mode="clip") != columns.rank[waiting]
    for op in waiting[is_outside][:1]:
        raise InputError(f"{columns.member(op)} waits for an operation that its rank lacks; remove that dependency")
    return edges
