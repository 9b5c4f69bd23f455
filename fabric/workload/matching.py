"""Turns a trace into graphs, and refuses one that could never finish.

A match is a send with its receive, or one collective's operations on all the ranks of its group.
"""

from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.units import MAX_SIZE_BYTES, format_size
from fabric.jit.records import new_table
from fabric.workload.columns import Columns, Member, columns_of, describe, distinct_rows
from fabric.workload.graphs import Graphs, check_acyclic
from fabric.workload.operation_table import IDLE
from fabric.workload.program import Op
from fabric.workload.trace import Kind, Operation, Trace
from fabric.workload.traces.common import ROOTED
from fabric.workload.validate import check_durations, check_members, checked_edges

_Matches = tuple[int, np.ndarray]  # a queue pair, and ops by member and match


class _SplitSizes:
    """Uneven all-to-alls' bytes, end to end. Copies of a rank share theirs, which else grow as ranks squared."""

    def __init__(self) -> None:
        self.sizes_bytes = array("q")
        self._starts: dict[int, int] = {}  # by the identity of an operation's tuple

    def start_of(self, member: Member, members: int) -> int:
        own = member.operation.split_bytes
        if len(own) != members:
            raise InputError(f"{member} has {len(own)} splits for {members} ranks; record its group too")
        if id(own) not in self._starts:
            _check_size(member, min(own))
            _check_size(member, sum(own))
            self._starts[id(own)] = len(self.sizes_bytes)
            self.sizes_bytes.extend(own)
        return self._starts[id(own)]


def match_trace(trace: Trace) -> Graphs:
    with located(trace.path):
        check_members(trace)
        operations = [trace.ranks[rank] or IDLE for rank in range(trace.world_size)]
        columns = columns_of(operations)
        check_durations(columns)
        edges = checked_edges(columns)
        for rank in np.unique(columns.rank[edges[edges[:, 0] >= edges[:, 1], 1]]).tolist():
            _check_acyclic(rank, operations[rank])
        ops, kinds = new_table(Op, len(columns.row)), columns.kind[columns.row]
        ops["rank"], ops["kind"], ops["duration_ps"] = columns.rank, kinds, columns.duration_ps[columns.row]
        members, count, splits = [], 0, _SplitSizes()
        collectives, transfers = list(_collectives(trace, columns, kinds)), _transfers(columns, kinds)
        for queue_pair, matches in [*collectives, transfers]:
            size, number = matches.shape
            ops["members_at"][matches], ops["members"][matches] = count + size * np.arange(number), size
            ops["member"][matches], ops["queue_pair"][matches] = np.arange(size)[:, None], queue_pair
            _set_sizes(ops, matches, columns, splits)
            members.append(matches.T.ravel())
            count += matches.size
    split_bytes, warnings = np.array(splits.sizes_bytes, np.int64), tuple(_disagreements(transfers[1], columns))
    return Graphs(ops, edges, np.concatenate(members), split_bytes, columns.names, warnings)


def _disagreements(pairs: np.ndarray, columns: Columns) -> Iterator[str]:
    """MPI allows a receive with room to spare, so these are not refused."""
    sent, expected = columns.input_bytes[columns.row[pairs]]
    differing = np.flatnonzero((sent != expected) & (expected > 0))
    for at in differing[:1]:
        send, receive = map(columns.member, pairs[:, at])
        others = f" So do {len(differing) - 1:,} more." * (len(differing) > 1)
        yield (
            f"A send and its receive differ: {send} has {sent[at]:,} bytes, and {receive} has {expected[at]:,}."
            f"{others} The send's size is used."
        )


def _check_acyclic(rank: int, operations: Sequence[Operation]) -> None:
    check_acyclic(rank, dict(enumerate(each.after for each in operations)), lambda at: describe(operations[at]))


def _collectives(trace: Trace, columns: Columns, kinds: np.ndarray) -> Iterator[_Matches]:
    """Group by group, as they first come."""
    joined = np.flatnonzero(kinds >= Kind.ALLREDUCE)
    groups = columns.group[columns.row[joined]]
    by_group = np.split(joined[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups)))
    for queue_pair, own in enumerate(sorted(filter(len, by_group), key=lambda own: own[0])):
        group, owners = columns.member(own[0]).operation.group, columns.rank[own]
        ranks = np.array(trace.groups.get(group, () if group else range(trace.world_size)), np.int32)
        starts, ends = np.searchsorted(owners, ranks), np.searchsorted(owners, ranks, "right")
        counts = ends - starts
        for stranger in own[~np.isin(owners, ranks)][:1] if counts.sum() != len(own) else ():
            raise InputError(
                f"{columns.member(stranger)} is in the group {group!r}, which does not list that rank; "
                "correct the group"
            )
        if (fewest := counts.min()) < counts.max():
            raise InputError(
                f"{columns.member(own[starts[counts.argmax()] + fewest])} has no counterpart on rank "
                f"{ranks[counts == fewest].min()}, which has {fewest} of its group's {counts.max()} collectives; "
                "record the same steps on every rank"
            )
        yield queue_pair, own[starts[:, None] + np.arange(fewest)]


def _transfers(columns: Columns, kinds: np.ndarray) -> _Matches:
    """Channel by channel, as they first come."""
    own = np.flatnonzero((kinds == Kind.SEND) | (kinds == Kind.RECV))
    ranks, is_receive = columns.rank[own], kinds[own] == Kind.RECV
    peers, tags = columns.peers_and_tags(own)
    for member in map(columns.member, own[(peers < 0) | (peers == ranks)][:1]):
        peer = member.operation.peer
        raise InputError(
            f"{member} has {'no peer' if peer is None else f'the peer {peer}'}; give it another rank of the job"
        )
    firsts, which = distinct_rows(np.where(is_receive, peers, ranks), np.where(is_receive, ranks, peers), tags)
    channels = firsts[which]
    surplus = np.bincount(channels, 1 - 2 * is_receive).astype(int)
    for channel in np.flatnonzero(surplus)[:1]:
        lonely = columns.member(
            own[(channels == channel) & (is_receive == (surplus[channel] < 0))][-abs(surplus[channel])]
        )
        wanted = "receive" if lonely.operation.kind is Kind.SEND else "send"
        raise InputError(
            f"{lonely} has no matching {wanted} on rank {lonely.operation.peer}; "
            f"add one with the tag {lonely.operation.tag}"
        )
    return 0, own[np.lexsort((channels, is_receive))].reshape(2, -1)


def _set_sizes(ops: np.ndarray, matches: np.ndarray, columns: Columns, splits: _SplitSizes) -> None:
    """All at once where the members agree and have no root; the rest one by one."""
    rows = columns.row[matches]
    kinds, inputs = columns.kind[rows], columns.input_bytes[rows]
    kind, input_bytes = kinds[0], inputs[0]
    agree = (kind == Kind.SEND) | ((kinds == kind) & (inputs == input_bytes)).all(axis=0)
    shares = np.where(kind == Kind.ALLGATHER, len(matches), kind != Kind.BARRIER)
    ops["size_bytes"][matches] = input_bytes * shares
    is_plain = agree & (input_bytes >= 0) & (input_bytes <= MAX_SIZE_BYTES // shares.clip(1))
    for match in matches.T[~is_plain | np.isin(kind, list(ROOTED))].tolist():
        _set_root_and_size(ops, [columns.member(op) for op in match], splits)


def _set_root_and_size(ops: np.ndarray, match: list[Member], splits: _SplitSizes) -> None:
    at, root = [member.op for member in match], _root(match)
    ops["root"][at], ops["size_bytes"][at] = root, _buffer_bytes(match, root)
    for member in match:
        if member.operation.split_bytes:
            ops["splits_at"][member.op] = splits.start_of(member, len(match))


def _root(match: list[Member]) -> int:
    named = [member for member in match if member.operation.kind in ROOTED and member.operation.peer is not None]
    if not named:
        return 0
    ranks, root = [member.rank for member in match], named[0].operation.peer
    for member in named:
        if member.operation.peer != root or root not in ranks:
            raise InputError(
                f"{member} has the root {member.operation.peer}; give every member the same root, from its group"
            )
    return ranks.index(root or 0)


def _buffer_bytes(match: list[Member], root: int) -> list[int] | int:
    """The whole buffer, from the members' inputs."""
    first, kind = match[0], match[0].operation.kind
    for member in match if kind.is_collective else ():
        if member.operation.kind is not kind:
            raise InputError(f"{first} meets {member}; every rank must issue a group's collectives in the same order")
    if kind is Kind.BARRIER:
        return 0
    sources = [match[root]] if kind in (Kind.SEND, Kind.BROADCAST, Kind.SCATTER) else match
    inputs = []
    for member in sources:
        if member.operation.input_bytes is None:
            raise InputError(f"{member} has no size; record the trace with record_shapes=True, or give missing_sizes")
        _check_size(member, member.operation.input_bytes)
        inputs.append(member.operation.input_bytes)
        if inputs[-1] != inputs[0] and kind in (Kind.ALLREDUCE, Kind.REDUCESCATTER, Kind.REDUCE):
            raise InputError(
                f"{first} of {inputs[0]:,} bytes meets {member} of {inputs[-1]:,}; record the same steps on every rank"
            )
    if kind in (Kind.ALLGATHER, Kind.GATHER):
        _check_size(first, sum(inputs))
        return sum(inputs)
    return inputs if kind is Kind.ALLTOALL else inputs[0]


def _check_size(member: Member, size_bytes: int) -> None:
    if not 0 <= size_bytes <= MAX_SIZE_BYTES:
        raise InputError(
            f"{member} has {size_bytes:,} bytes, which is below zero or over the limit of "
            f"{format_size(MAX_SIZE_BYTES)}; check its size"
        )
