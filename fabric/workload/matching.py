"""Turns a trace into graphs: finds which operations meet which, and refuses a trace that could never finish."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.units import MAX_SIZE_BYTES
from fabric.native.records import new_table
from fabric.workload.graphs import Graphs
from fabric.workload.program import Op
from fabric.workload.trace import Kind, Operation, Trace

_ROOTED = (Kind.BROADCAST, Kind.REDUCE, Kind.GATHER, Kind.SCATTER)


class _Member(NamedTuple):
    rank: int
    op: int  # in the job
    operation: Operation

    def __str__(self) -> str:
        return f"rank {self.rank}'s {describe(self.operation)}"


def describe(operation: Operation) -> str:
    return f"{operation.kind.label} ({operation.name})" if operation.name else operation.kind.label


def match_trace(trace: Trace) -> Graphs:
    with located(trace.path):
        _check_ranks(trace)
        operations = [trace.ranks[rank] or [Operation(Kind.GAP)] for rank in range(trace.world_size)]
        firsts = [0, *accumulate(map(len, operations))]
        everyone = [
            _Member(rank, firsts[rank] + at, one) for rank, own in enumerate(operations) for at, one in enumerate(own)
        ]
        for rank, own in enumerate(operations):
            _check_acyclic(rank, own)
        ops = new_table(Op, len(everyone))
        ops["rank"] = [member.rank for member in everyone]
        ops["kind"] = [member.operation.kind for member in everyone]
        ops["duration_ps"] = [member.operation.duration_ps for member in everyone]
        members: list[int] = []
        split_bytes: list[int] = []
        for queue_pair, meeting in [*_collectives(trace, everyone), *_transfers(trace, everyone)]:
            _record_meeting(ops, queue_pair, meeting, members, split_bytes)
    edges = [(firsts[member.rank] + before, member.op) for member in everyone for before in set(member.operation.after)]
    return Graphs(
        ops, np.array(edges, np.int64).reshape(-1, 2), np.array(members, np.int64), np.array(split_bytes, np.int64)
    )


def _check_ranks(trace: Trace) -> None:
    if len(trace.ranks) < trace.world_size:
        missing = next(rank for rank in range(trace.world_size) if rank not in trace.ranks)
        raise InputError(
            f"holds {len(trace.ranks)} of the job's {trace.world_size} ranks, and rank {missing} is missing; "
            "name a folder with a file for every rank"
        )
    if trace.world_size == 1 and any(operation.kind.is_collective for operation in trace.ranks[0]):
        raise InputError(
            "holds collectives of a single rank, which would send nothing; name a folder with a file for every rank"
        )


def _check_acyclic(rank: int, operations: list[Operation]) -> None:
    if all(before < at for at, operation in enumerate(operations) for before in operation.after):
        return
    try:
        TopologicalSorter({at: operation.after for at, operation in enumerate(operations)}).prepare()
    except CycleError as error:
        cycle = [describe(operations[at]) for at in reversed(error.args[1])]
        shown = " waits on ".join(cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]])
        raise InputError(f"on rank {rank}, {shown}; remove one of those dependencies") from None


def _collectives(trace: Trace, everyone: list[_Member]) -> list[tuple[int, list[_Member]]]:
    by_group: dict[str, dict[int, list[_Member]]] = defaultdict(lambda: defaultdict(list))
    for member in everyone:
        if member.operation.kind.is_collective:
            by_group[member.operation.group][member.rank].append(member)
    meetings = []
    for queue_pair, (group, by_rank) in enumerate(by_group.items()):
        ranks = trace.groups.get(group, () if group else range(trace.world_size))
        for stranger in sorted(by_rank.keys() - set(ranks))[:1]:
            raise InputError(
                f"{by_rank[stranger][0]} is in the group {group!r}, which does not list that rank; correct the group"
            )
        lists = [by_rank[rank] for rank in ranks]
        longest, (fewest, rank) = max(lists, key=len), min(zip(map(len, lists), ranks, strict=True))
        if fewest < len(longest):
            raise InputError(
                f"{longest[fewest]} has no counterpart on rank {rank}, which has {fewest} of its group's "
                f"{len(longest)} collectives; record the same steps on every rank"
            )
        meetings += [(queue_pair, list(meeting)) for meeting in zip(*lists, strict=True)]
    return meetings


def _transfers(trace: Trace, everyone: list[_Member]) -> list[tuple[int, list[_Member]]]:
    channels: dict[tuple[int, int, int], tuple[list[_Member], list[_Member]]] = defaultdict(lambda: ([], []))
    for member in everyone:
        kind, peer = member.operation.kind, member.operation.peer
        if kind in (Kind.SEND, Kind.RECV):
            if peer is None or peer == member.rank or not 0 <= peer < trace.world_size:
                raise InputError(
                    f"{member} has {'no peer' if peer is None else f'the peer {peer}'}; give it another rank of the job"
                )
            ends = (member.rank, peer) if kind is Kind.SEND else (peer, member.rank)
            channels[*ends, member.operation.tag][kind is Kind.RECV].append(member)
    for sends, receives in channels.values():
        for lonely in [*sends[len(receives) :], *receives[len(sends) :]][:1]:
            wanted = "receive" if lonely.operation.kind is Kind.SEND else "send"
            raise InputError(
                f"{lonely} has no matching {wanted} on rank {lonely.operation.peer}; "
                f"add one with the tag {lonely.operation.tag}"
            )
    return [(0, list(pair)) for sends, receives in channels.values() for pair in zip(sends, receives, strict=True)]


def _record_meeting(
    ops: np.ndarray, queue_pair: int, meeting: list[_Member], members: list[int], split_bytes: list[int]
) -> None:
    at, root = [member.op for member in meeting], _root(meeting)
    ops["members_at"][at], ops["members"][at], ops["member"][at] = len(members), len(at), range(len(at))
    ops["queue_pair"][at], ops["root"][at], ops["size_bytes"][at] = queue_pair, root, _buffer_bytes(meeting, root)
    members += at
    for member in meeting:
        if splits := member.operation.split_bytes:
            if len(splits) != len(meeting):
                raise InputError(f"{member} has {len(splits)} splits for {len(meeting)} ranks; record its group too")
            ops["splits_at"][member.op] = len(split_bytes)
            split_bytes += splits


def _root(meeting: list[_Member]) -> int:
    named = [member for member in meeting if member.operation.kind in _ROOTED and member.operation.peer is not None]
    if not named:
        return 0
    ranks, root = [member.rank for member in meeting], named[0].operation.peer
    for member in named:
        if member.operation.peer != root or root not in ranks:
            raise InputError(
                f"{member} has the root {member.operation.peer}; give every member the same root, from its group"
            )
    return ranks.index(root or 0)


def _buffer_bytes(meeting: list[_Member], root: int) -> list[int] | int:
    """The whole buffer, from the members' inputs."""
    first, kind = meeting[0], meeting[0].operation.kind
    for member in meeting if kind.is_collective else ():
        if member.operation.kind is not kind:
            raise InputError(f"{first} meets {member}; every rank must issue a group's collectives in the same order")
    if kind is Kind.BARRIER:
        return 0
    sources = [meeting[root]] if kind in (Kind.SEND, Kind.BROADCAST, Kind.SCATTER) else meeting
    inputs = []
    for member in sources:
        if member.operation.input_bytes is None:
            raise InputError(f"{member} has no size; record the trace with record_shapes=True")
        if member.operation.input_bytes > MAX_SIZE_BYTES:
            raise InputError(
                f"{member} has {member.operation.input_bytes:,} bytes, which is over the limit; check its size"
            )
        inputs.append(member.operation.input_bytes)
        if inputs[-1] != inputs[0] and kind in (Kind.ALLREDUCE, Kind.REDUCESCATTER, Kind.REDUCE):
            raise InputError(
                f"{first} of {inputs[0]:,} bytes meets {member} of {inputs[-1]:,}; record the same steps on every rank"
            )
    if kind in (Kind.ALLGATHER, Kind.GATHER):
        return sum(inputs)
    return inputs if kind is Kind.ALLTOALL else inputs[0]
