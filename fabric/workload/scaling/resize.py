"""A job with more or fewer replicas. Each does the work of a recorded one, so the global batch follows their number."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_operations
from fabric.workload.copies import Change, Original
from fabric.workload.scaling.grid import Axis, axes_of, divisors, members_of
from fabric.workload.scaling.transfers import offset_of
from fabric.workload.trace import Kind, Operation, Trace

_SHARDED = (Kind.ALLGATHER, Kind.GATHER)  # their input is one member's part of the buffer
_RULES = {
    Kind.ALLGATHER: "an allgather keeps its whole buffer, in smaller or larger shards",
    Kind.ALLTOALL: "an all-to-all keeps the bytes that each rank sends, and spreads them over the new members",
}


class _Reach(NamedTuple):
    """How a group lies among the replicas."""

    grows: bool
    period: int  # the replicas must come to a multiple of this


def resized(trace: Trace, ranks: int, axis: Axis, keeps_shards: bool = False) -> Trace:
    """`axis` runs through the trace's replicas. `keeps_shards` is for a trace whose own size is unknown."""
    check_operations(ranks * sum(map(len, trace.ranks.values())) // trace.world_size, "use fewer ranks")
    return _Resizing(trace, ranks, axis, keeps_shards).trace()


class _Resizing:
    def __init__(self, trace: Trace, ranks: int, axis: Axis, keeps_shards: bool) -> None:
        self._trace, self._ranks, self._keeps_shards = trace, ranks, keeps_shards
        self._old, self._new = axis, Axis(axis.stride, ranks * axis.size // trace.world_size)
        lists = {id(operations): operations for operations in trace.ranks.values()}
        originals = {key: Original(operations) for key, operations in lists.items()}
        self._originals = {rank: originals[id(operations)] for rank, operations in trace.ranks.items()}
        used = dict.fromkeys(group for original in originals.values() for group in original.collectives)
        self._reaches = {group: self._reach_of(group) for group in used}
        self._is_ring, self._transfer_period = self._transfer_rule()
        self._groups: dict[str, tuple[int, ...]] = {}

    def trace(self) -> Trace:
        trace = self._trace
        periods = (reach.period for reach in self._reaches.values())
        unit = trace.world_size // self._old.size * math.lcm(self._transfer_period, *periods)
        if self._ranks % unit:
            below = self._ranks - self._ranks % unit
            raise InputError(
                f"{self._ranks:,} would split a replica, a group or ranks that send to each other; give a multiple of "
                f"{unit:,}, such as {below or unit:,} or {(below or unit) + unit:,}"
            )
        ranks = {rank: self._copy(rank) for rank in range(self._ranks)}
        self._groups.pop("", None)
        assumptions = (*trace.assumptions, *self._notes())
        return replace(
            trace, world_size=self._ranks, ranks=ranks, groups=self._groups, assumptions=assumptions, data_parallel=()
        )

    def _reach_of(self, group: str) -> _Reach:
        members = members_of(self._trace, group)
        if self._old.size == 1:
            return _Reach(len(members) == 1, 1)
        axes = axes_of({self._old.place_of(member) for member in members}, self._old.size)
        if not axes:
            return _Reach(False, self._old.size if axes is None else 1)
        grows = axes[-1].span == self._old.size
        return _Reach(grows, axes[-1].stride if grows else axes[-1].span)

    def _transfer_rule(self) -> tuple[bool, int]:
        """Whether sends go round a ring of all the replicas; if not, how many consecutive ones they stay among."""
        axis, pairs = self._old, set()
        patterns: dict[int, list[Counter[tuple[Kind, int, int, int]]]] = {}
        for rank, original in self._originals.items():
            own, pattern = axis.place_of(rank), Counter[tuple[Kind, int, int, int]]()
            for each in (original.operations[at] for at in original.transfers):
                peer = axis.place_of(each.peer or 0)
                pairs.add((own, peer))
                pattern[each.kind, offset_of(each, own, peer, axis.size), each.tag, self._moved(each.peer or 0, 0)] += 1
            patterns.setdefault(self._moved(rank, 0), []).append(pattern)
        period = next(size for size in divisors(axis.size) if all(own // size == peer // size for own, peer in pairs))
        is_ring = period == axis.size > 2 and all(each == alike[0] for alike in patterns.values() for each in alike)
        return is_ring, 1 if is_ring else period

    def _moved(self, rank: int, replica: int) -> int:
        """The new rank that has a recorded rank's place in that replica."""
        return rank // self._old.span * self._new.span + replica * self._old.stride + rank % self._old.stride

    def _source_of(self, rank: int) -> int:
        replica = self._new.place_of(rank) % self._old.size
        return rank // self._new.span * self._old.span + replica * self._old.stride + rank % self._old.stride

    def _copy(self, rank: int) -> list[Operation]:
        original, replica = self._originals[self._source_of(rank)], self._new.place_of(rank)
        regroup = {group: self._regrouped(group, replica // self._old.size) for group in original.collectives}
        return original.copy(regroup, partial(self._redirected, replica))

    def _regrouped(self, group: str, copy: int) -> tuple[str, Change]:
        old, members = self._old, members_of(self._trace, group)
        if self._reaches[group].grows:
            if group not in self._groups:
                replicas = ((rank, range(old.place_of(rank), self._new.size, old.size)) for rank in members)
                self._groups[group] = tuple(sorted(self._moved(rank, at) for rank, own in replicas for at in own))
            return group, partial(self._grown, members)
        name = f"{group or 'all'} in copy {copy}"
        if name not in self._groups:
            self._groups[name] = tuple(self._in_copy(member, copy) for member in members)
        return name, lambda each: replace(
            each, group=name, peer=None if each.peer is None else self._in_copy(each.peer, copy)
        )

    def _in_copy(self, rank: int, copy: int) -> int:
        return self._moved(rank, copy * self._old.size + self._old.place_of(rank))

    def _grown(self, old_members: Sequence[int], operation: Operation) -> Operation:
        members, input_bytes, root = self._groups[operation.group], operation.input_bytes, operation.peer
        if operation.kind in _SHARDED and input_bytes and not self._keeps_shards:
            input_bytes = -(-input_bytes * len(old_members) // len(members))
        if root is not None:
            root = self._moved(root, self._old.place_of(root) % self._new.size)
        splits = operation.split_bytes
        if len(splits) == len(old_members):
            by_rank = dict(zip(old_members, splits, strict=True))
            splits = _shared_out(sum(splits), [by_rank[self._source_of(member)] for member in members])
        return replace(operation, input_bytes=input_bytes, peer=root, split_bytes=splits)

    def _redirected(self, replica: int, operation: Operation) -> Operation:
        peer, old = operation.peer or 0, self._old
        if not self._is_ring:
            return replace(operation, peer=self._in_copy(peer, replica // old.size))
        offset = offset_of(operation, replica % old.size, old.place_of(peer), old.size)
        step = (offset if 2 * offset <= old.size else offset - old.size) * (1 if operation.kind is Kind.SEND else -1)
        if step and step % self._new.size == 0:
            return Operation(Kind.GAP, operation.name, operation.after)  # it would go to its own replica
        # On a smaller ring two offsets can come to one peer, and their messages must not be mixed up.
        tag = operation.tag * old.size + offset if self._new.size < old.size else operation.tag
        return replace(operation, peer=self._moved(peer, (replica + step) % self._new.size), tag=tag)

    def _notes(self) -> list[str]:
        if self._keeps_shards:
            return [
                f"The job is taken to have {self._ranks:,} ranks, each with the recorded rank's compute and inputs."
            ]
        growing = {
            original.operations[at].kind
            for original in set(self._originals.values())
            for group, positions in original.collectives.items()
            if self._reaches[group].grows
            for at in positions
        }
        notes = [
            f"Scaled from {self._trace.world_size:,} to {self._ranks:,} ranks, that is from {self._old.size:,} to "
            f"{self._new.size:,} replicas, each with the compute of a recorded one."
        ]
        if growing:
            rules = [rule for kind, rule in _RULES.items() if kind in growing]
            rules += [f"{'other ' * bool(rules)}collectives keep their buffers"] * bool(growing - _RULES.keys())
            notes.append(f"Among the replicas, {'; '.join(rules)}.")
        else:
            notes.append("No collective spans the recorded replicas, so none joins the new ones.")
        if self._is_ring:
            notes.append("Sends and receives keep their sizes, and go as many replicas round the new ring.")
        elif any(original.transfers for original in self._originals.values()):
            notes.append("Sends and receives keep their sizes, and stay within each copy of the recorded ranks.")
        return notes


def _shared_out(total_bytes: int, weights: list[int]) -> tuple[int, ...]:
    """In whole bytes that add up. With no weights to go by, it is left to be split evenly."""
    if not (whole := sum(weights)):
        return ()
    ends = (total_bytes * part // whole for part in accumulate(weights, initial=0))
    return tuple(end - start for start, end in pairwise(ends))
