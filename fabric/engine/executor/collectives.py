"""Collectives, a step at a time. In each step a member posts its sends, then waits for its receives."""

from fabric.engine.state import Work
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE
from fabric.workload.program import Op
from fabric.workload.trace import Kind

SEND, RECV = int(Kind.SEND), int(Kind.RECV)
ALLREDUCE, ALLGATHER, REDUCESCATTER = int(Kind.ALLREDUCE), int(Kind.ALLGATHER), int(Kind.REDUCESCATTER)
ALLTOALL, BARRIER = int(Kind.ALLTOALL), int(Kind.BARRIER)
BROADCAST, REDUCE, GATHER, SCATTER = int(Kind.BROADCAST), int(Kind.REDUCE), int(Kind.GATHER), int(Kind.SCATTER)

SEGMENT_BYTES = 128 * 1024
MOST_SEGMENTS = 4096


@kernel
def count_steps(op: Op) -> int:
    if op.members == 1:
        return 1
    if op.kind in (ALLREDUCE, BARRIER):
        return 2 * (op.members - 1)
    if op.kind in (ALLGATHER, REDUCESCATTER):
        return op.members - 1
    if op.kind in (BROADCAST, REDUCE):
        return _count_segments(op) + 1
    return 1


@kernel
def plan_step(op: Op, step: int) -> tuple[int, int]:
    """How many messages the member sends in the step, and how many it receives."""
    others = op.members - 1
    if op.kind in (SEND, RECV):
        return (1, 0) if op.kind == SEND else (0, 1)
    if others == 0:
        return 0, 0
    if op.kind == ALLTOALL:
        return others, others
    if op.kind == GATHER:
        return (0, others) if op.member == op.root else (1, 0)
    if op.kind == SCATTER:
        return (others, 0) if op.member == op.root else (0, 1)
    if op.kind in (BROADCAST, REDUCE):
        # A pipeline round the ring, from the root or to it: step s passes on segment s - 1, and takes segment s.
        place = (op.member - op.root - (op.kind == REDUCE)) % op.members
        return int(step > 0 and place < others), int(place > 0 and step < _count_segments(op))
    return 1, 1


@kernel
def plan_send(work: Work, op: Op, step: int, nth: int) -> tuple[int, int, int]:
    """The member that the step's nth message goes to, its size, and the step in which that member takes it."""
    if op.kind == SEND:
        return 1, op.size_bytes, 0
    if op.kind == GATHER:
        return int(op.root), _share(op.size_bytes, op.members, op.member), 0
    peer = (op.member + 1 + nth) % op.members
    if op.kind in (ALLTOALL, SCATTER):
        if op.splits_at != NONE:
            return peer, work.split_bytes[op.splits_at + peer], 0
        return peer, _share(op.size_bytes, op.members, peer), 0
    if op.kind in (BROADCAST, REDUCE):
        return peer, _share(op.size_bytes, _count_segments(op), step - 1), step - 1
    # A reduce-scatter starts a chunk further back, so that each member ends with its own.
    chunk = (op.member - step - (op.kind == REDUCESCATTER)) % op.members
    return peer, _share(op.size_bytes, op.members, chunk), step


@inline
def _share(size_bytes: int, parts: int, part: int) -> int:
    return size_bytes // parts + (part < size_bytes % parts)


@inline
def _count_segments(op: Op) -> int:
    return min(max(-(-op.size_bytes // SEGMENT_BYTES), 1), MOST_SEGMENTS)
