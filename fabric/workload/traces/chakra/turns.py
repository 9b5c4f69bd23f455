"""Makes a rank's compute nodes take turns on its one processor, without causing a deadlock."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from fabric.workload.trace import Kind, Operation


def take_turns(ranks: dict[int, list[Operation]], unordered: dict[int, list[int]]) -> None:
    """Chains the given positions of each rank in the order they would become ready on an instant network.

    File order will not do: a node may wait for a message that its peer sends only after hearing from a later one.
    """
    ready_ps = _ready_times_ps(ranks)
    for rank, positions in unordered.items():
        operations = ranks[rank]
        order = sorted((ready_ps[rank, position], position) for position in positions if (rank, position) in ready_ps)
        for (_, earlier), (_, later) in pairwise(order):
            operations[later] = replace(operations[later], after=tuple(sorted({*operations[later].after, earlier})))


def _ready_times_ps(ranks: dict[int, list[Operation]]) -> dict[Hashable, int]:
    """By rank and position; those that a cycle holds up are absent."""
    before = _job_graph(ranks)
    durations_ps: dict[Hashable, int] = {
        (rank, position): operation.duration_ps
        for rank, operations in ranks.items()
        for position, operation in enumerate(operations)
    }
    sorter = TopologicalSorter(before)
    with suppress(CycleError):  # reported, with the operations' names, when the trace is replayed
        sorter.prepare()
    ready_ps: dict[Hashable, int] = {}
    while batch := sorter.get_ready():
        for key in batch:
            # The extra picosecond puts an operation strictly after those it follows.
            ready_ps[key] = max((ready_ps[each] + durations_ps.get(each, 0) + 1 for each in before[key]), default=0)
        sorter.done(*batch)
    return ready_ps


def _job_graph(ranks: dict[int, list[Operation]]) -> dict[Hashable, list[Hashable]]:
    """What each operation follows, with a meeting point for every collective and message."""
    before: dict[Hashable, list[Hashable]] = defaultdict(list)
    for rank, operations in ranks.items():
        seen: Counter[Hashable] = Counter()
        for position, operation in enumerate(operations):
            own: list[Hashable] = [(rank, each) for each in operation.after]
            before[rank, position] += own
            if operation.kind in (Kind.COMPUTE, Kind.GAP):
                continue
            ends = (operation.peer, rank) if operation.kind == Kind.RECV else (rank, operation.peer)
            channel = operation.group if operation.kind.is_collective else (*ends, operation.tag)
            seen[channel, operation.kind == Kind.RECV] += 1
            meeting = ("meeting", channel, seen[channel, operation.kind == Kind.RECV])
            if operation.kind != Kind.RECV:
                before[meeting] += own
            if operation.kind != Kind.SEND:
                before[rank, position].append(meeting)
    return before
