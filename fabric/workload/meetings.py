"""One meeting of operations, looked at closely: its root and its size, or why it cannot be."""

from array import array
from typing import NamedTuple

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.units import MAX_SIZE_BYTES, format_size
from fabric.workload.trace import Kind, Operation
from fabric.workload.traces.common import ROOTED


class Member(NamedTuple):
    rank: int
    op: int  # in the job
    operation: Operation

    def __str__(self) -> str:
        return f"rank {self.rank}'s {describe(self.operation)}"


def describe(operation: Operation) -> str:
    return f"{operation.kind.label} ({operation.name})" if operation.name else operation.kind.label


class Splits:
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


def settle(ops: np.ndarray, meeting: list[Member], splits: Splits) -> None:
    at, root = [member.op for member in meeting], _root(meeting)
    ops["root"][at], ops["size_bytes"][at] = root, _buffer_bytes(meeting, root)
    for member in meeting:
        if member.operation.split_bytes:
            ops["splits_at"][member.op] = splits.start_of(member, len(meeting))


def _root(meeting: list[Member]) -> int:
    named = [member for member in meeting if member.operation.kind in ROOTED and member.operation.peer is not None]
    if not named:
        return 0
    ranks, root = [member.rank for member in meeting], named[0].operation.peer
    for member in named:
        if member.operation.peer != root or root not in ranks:
            raise InputError(
                f"{member} has the root {member.operation.peer}; give every member the same root, from its group"
            )
    return ranks.index(root or 0)


def _buffer_bytes(meeting: list[Member], root: int) -> list[int] | int:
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
