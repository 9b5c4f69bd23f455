"""Ranks that were not recorded, as copies of those that were."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_operations
from fabric.workload.copies import Change, Original
from fabric.workload.scaling.grid import Axes, axes_of, members_of, origin_of, spelled
from fabric.workload.scaling.transfers import find_ring, offset_of, peers_of, ranks_per_stage
from fabric.workload.trace import Kind, Operation, Trace

_SAME_ON_ALL = (Kind.ALLREDUCE, Kind.REDUCESCATTER, Kind.REDUCE)


class _Role(NamedTuple):
    """What a group is to a rank, in terms that hold for other ranks too."""

    axes: Axes | None  # None if it is off the grid, as a pipeline's first and last stages are
    nth: int  # among the rank's groups with those axes


def filled_in(trace: Trace) -> Trace:
    if len(trace.ranks) == trace.world_size:
        return trace
    check_operations(trace.world_size * max(map(len, trace.ranks.values())), "record fewer steps")
    return _Filling(trace).trace()


class _Filling:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._groups = trace, dict(trace.groups)
        self._recorded = {rank: Original(trace.ranks[rank]) for rank in sorted(trace.ranks)}
        self._ring = find_ring(self._recorded, trace.world_size)
        self._stage_ranks = trace.world_size if self._ring else ranks_per_stage(self._recorded, trace.world_size)
        self._roles = {rank: self._roles_of(rank) for rank in self._recorded}
        self._lowest = {group: min(members_of(trace, group)) for roles in self._roles.values() for group in roles}
        self._names = {
            (role, self._lowest[group]): group for roles in self._roles.values() for group, role in roles.items()
        }
        self._notes: list[str] = []

    def trace(self) -> Trace:
        trace, ranks = self._trace, {}
        for first in range(0, trace.world_size, self._stage_ranks):
            stage = range(first, first + self._stage_ranks)
            sources = self._sources(stage)
            for rank in stage:
                ranks[rank] = trace.ranks[rank] if rank in sources else self._copy(sources[rank % len(sources)], rank)
        held = f"rank{'s' * (len(trace.ranks) > 1)} {spelled(list(self._recorded))} of {trace.world_size:,}"
        notes = [
            f"The trace holds only {held}. The others are copies: the same compute and sizes, in their own groups."
        ]
        if not self._ring:
            stages = trace.world_size // self._stage_ranks
            notes.append(f"Sends and receives are taken for a pipeline of {stages}; a copy is of a rank in its stage.")
        elif any(original.transfers for original in self._recorded.values()):
            notes.append(f"Sends and receives are taken to go as far round a ring of {self._ring:,} on every rank.")
        return replace(trace, ranks=ranks, groups=self._groups, assumptions=(*trace.assumptions, *notes, *self._notes))

    def _roles_of(self, rank: int) -> dict[str, _Role]:
        roles, seen = {}, Counter[Axes | None]()
        for group in self._recorded[rank].collectives:
            members = members_of(self._trace, group)
            if rank not in members:
                raise InputError(f"rank {rank} uses the group {group!r}, which does not list it; correct the group")
            axes = axes_of(members, self._trace.world_size)
            if axes is None and len({member % self._stage_ranks for member in members}) > 1:
                raise InputError(
                    f"the group {group!r} of ranks {spelled(members)} is in no regular pattern, so the groups of the "
                    "missing ranks cannot be told; name a folder with a file for every rank"
                )
            roles[group] = _Role(axes, seen[axes])
            seen[axes] += 1
        return roles

    def _sources(self, stage: range) -> list[int]:
        """The stage's first recorded rank, and those that could meet it."""
        recorded = [rank for rank in self._recorded if rank in stage]
        if not recorded:
            rank, peer = next((rank, min(peers_of(own))) for rank, own in self._recorded.items() if own.transfers)
            raise InputError(
                f"rank {rank} and rank {peer} trade messages as the stages of a pipeline do, and no rank of the stage "
                f"{spelled(stage)} is recorded; add the file of one rank from each stage"
            )
        sources, usual = recorded[:1], self._calls(recorded[0])
        for rank in recorded[1:]:
            pairs = zip_longest(usual, self._calls(rank), fillvalue=(None, None))
            if (pair := next(((one, other) for (a, one), (b, other) in pairs if a != b), None)) is None:
                sources.append(rank)
            elif len(self._notes) < 3:
                self._notes.append(
                    f"Rank {rank} has {_described(pair[1])} where rank {recorded[0]} has {_described(pair[0])}. "
                    "Ranks that disagree so are left out, and replaced by copies."
                )
        return sources

    def _calls(self, rank: int) -> list[tuple[object, Operation]]:
        """Its communication, channel by channel, each with what another rank's must have in common with it."""
        original, calls = self._recorded[rank], []
        for group, role in self._roles[rank].items():
            for each in (original.operations[at] for at in original.collectives[group]):
                root = None if each.peer is None else each.peer - self._lowest[group]
                calls.append((repr(role), (each.kind, each.kind in _SAME_ON_ALL and each.input_bytes, root), each))
        for each in (original.operations[at] for at in original.transfers):
            offset = offset_of(each, rank, each.peer or 0, self._ring or self._trace.world_size)
            calls.append((repr((each.kind, offset, each.tag)), (each.kind, False, None), each))
        return [((channel, facts), each) for channel, facts, each in sorted(calls, key=lambda call: call[0])]

    def _copy(self, source: int, rank: int) -> list[Operation]:
        regroup: dict[str, tuple[str, Change]] = {}
        for group, role in self._roles[source].items():
            shift = rank - source if role.axes is None else origin_of(rank, role.axes) - self._lowest[group]
            if shift:
                lowest = self._lowest[group] + shift
                name = self._names.setdefault((role, lowest), f"{group} at {lowest}")
                if name not in self._groups:
                    self._groups[name] = tuple(member + shift for member in self._groups[group])
                regroup[group] = name, partial(_shifted, name, shift)
        return self._recorded[source].copy(regroup, partial(self._redirected, source, rank))

    def _redirected(self, source: int, rank: int, operation: Operation) -> Operation:
        peer = (operation.peer or 0) + rank - source
        return replace(operation, peer=rank - rank % self._ring + peer % self._ring if self._ring else peer)


def _shifted(group: str, shift: int, operation: Operation) -> Operation:
    return replace(operation, group=group, peer=None if operation.peer is None else operation.peer + shift)


def _described(operation: Operation | None) -> str:
    if operation is None:
        return "nothing more"
    size = "" if operation.input_bytes is None else f" of {operation.input_bytes:,} bytes"
    return f"{operation.kind.label}{size}{f' ({operation.name})' if operation.name else ''}"
