"""Starts and finishes a rank's ops as their dependencies allow, iteration after iteration."""

from fabric.engine.alarms import set_alarm
from fabric.engine.slots import take
from fabric.engine.state import DONE, FINISHED, READY, RUNNING, SPANS, WAITING, Work
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE
from fabric.workload.program import Op
from fabric.workload.trace import Kind

GAP, FIRST_COLLECTIVE = int(Kind.GAP), int(Kind.ALLREDUCE)


@inline
def is_local(op: Op) -> bool:
    return op.kind <= GAP


@kernel
def start_iteration(work: Work, index: int, now: int) -> None:
    rank, state = work.ranks[index], work.rank_states[index]
    state.iteration_start_ps = state.changed_ps = now
    state.unfinished = rank.ops
    state.exposed_ps = 0
    for op in range(rank.first_op, rank.first_op + rank.ops):
        work.op_states[op].phase = WAITING
        work.op_states[op].unmet = work.ops[op].dependencies
        _release_if_met(work, rank.host, op, now)


@kernel
def start_op(work: Work, index: int, now: int) -> None:
    work.op_states[index].phase = RUNNING
    work.op_states[index].started_ps = now
    _count_activity(work, work.ops[index], 1, now)


@kernel
def finish_op(work: Work, index: int, now: int) -> None:
    op, state = work.ops[index], work.op_states[index]
    state.phase = FINISHED
    work.status.finished_ops += 1
    _count_activity(work, op, -1, now)
    if op.kind >= FIRST_COLLECTIVE and op.member < op.members:
        _record_span(work, op.rank, index, state.started_ps, now)
    for at in range(op.successors_at, op.successors_at + op.successors):
        work.op_states[work.successors[at]].unmet -= 1
        _release_if_met(work, work.ranks[op.rank].host, work.successors[at], now)
    work.rank_states[op.rank].unfinished -= 1
    if work.rank_states[op.rank].unfinished == 0:
        _finish_iteration(work, op.rank, now)


@kernel
def _finish_iteration(work: Work, index: int, now: int) -> None:
    rank, state = work.ranks[index], work.rank_states[index]
    if rank.job >= 0 and not rank.is_reducer:
        _record_span(work, index, NONE, state.iteration_start_ps, now)
    state.iteration += 1
    if state.iteration < rank.iterations:
        start_iteration(work, index, now)
    else:
        work.status.finished_ranks += 1


@inline
def _release_if_met(work: Work, host: int, op: int, now: int) -> None:
    if work.op_states[op].unmet == 0:
        work.op_states[op].phase = READY
        set_alarm(work, host, op, now)


@kernel
def _count_activity(work: Work, op: Op, change: int, now: int) -> None:
    """Communication is exposed while the rank has nothing else in progress."""
    state = work.rank_states[op.rank]
    if state.communicating and not state.working:
        state.exposed_ps += now - state.changed_ps
    state.changed_ps = now
    if is_local(op):
        state.working += change
    else:
        state.communicating += change


@kernel
def _record_span(work: Work, rank: int, op: int, start_ps: int, now: int) -> None:
    span = work.spans[take(work, SPANS)]
    span.start_ps, span.end_ps, span.exposed_ps = start_ps, now, work.rank_states[rank].exposed_ps
    span.rank, span.op, span.iteration, span.phase = rank, op, work.rank_states[rank].iteration, DONE
