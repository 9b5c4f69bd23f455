"""One meeting of operations, looked at closely: its root and its size, or why it cannot be."""

from typing import NamedTuple

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.units import MAX_SIZE_BYTES
from fabric.workload.trace import Kind, Operation

ROOTED = (Kind.BROADCAST, Kind.REDUCE, Kind.GATHER, Kind.SCATTER)


class Member(NamedTuple):
    rank: int
    op: int  # in the job
    operation: Operation

    def __str__(self) -> str:
        return f"rank {self.rank}'s {describe(self.operation)}"


def describe(operation: Operation) -> str:
    return f"{operation.kind.label} ({operation.name})" if operation.name else operation.kind.label


def settle(ops: np.ndarray, meeting: list[Member], split_bytes: list[int]) -> None:
    at, root = [member.op for member in meeting], _root(meeting)
    ops["root"][at], ops["size_bytes"][at] = root, _buffer_bytes(meeting, root)
    for member in meeting:
        if splits := member.operation.split_bytes:
            if len(splits) != len(meeting):
                raise InputError(f"{member} has {len(splits)} splits for {len(meeting)} ranks; record its group too")
            ops["splits_at"][member.op] = len(split_bytes)
            split_bytes += splits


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
