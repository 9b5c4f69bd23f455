"""Starts and finishes a rank's ops as their dependencies allow, iteration after iteration.

Each op also keeps an ideal clock: the time that it would be if communication took none. Only compute and gaps advance
it, and dependencies and messages pass it on. So it still waits for pipeline bubbles and for stragglers.
"""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.core.executor.state import DONE, FINISHED, READY, RUNNING, SPANS, WAITING, Work
from fabric.engine.core.slots import take
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE
from fabric.workload.program import Op
from fabric.workload.trace import Kind

GAP = int(Kind.GAP)


@inline
def is_local(op: Op) -> bool:
    return op.kind <= GAP


@inline
def is_due(op: Op, iteration: int) -> bool:
    return op.period == 0 or (iteration > 0 and iteration % op.period == 0)


@inline
def slowed_ps(work: Work, rank: int, iteration: int, compute_ps: int) -> int:
    """By that rank's jitter, in that iteration."""
    at = work.ranks[rank].slowdowns_at
    return compute_ps if at == NONE else round(compute_ps * work.slowdowns[at + iteration])


@inline
def is_on_timeline(work: Work, rank: int) -> bool:
    """Then its graph is the timeline's to run."""
    return work.handover.address != 0 and work.ranks[rank].job >= 0


@kernel
def start_iteration(work: Work, index: int, now: int) -> None:
    rank, state = work.ranks[index], work.rank_states[index]
    state.iteration_start_ps = state.changed_ps = now
    state.unfinished = rank.ops
    state.idle_ps, state.ideal_ps = 0, max(state.ideal_ps, rank.start_ps)
    for op in range(rank.first_op, rank.first_op + rank.ops):
        work.op_states[op].phase, work.op_states[op].ideal_ps = WAITING, state.ideal_ps
        work.op_states[op].unmet = work.ops[op].dependencies
        _release_if_met(work, rank.host, op, now)


@kernel
def start_op(work: Work, index: int, now: int) -> None:
    op, state = work.ops[index], work.op_states[index]
    state.phase, state.started_ps, state.iteration = RUNNING, now, work.rank_states[op.rank].iteration
    _count_activity(work, op, 1, now)


@kernel
def finish_op(work: Work, index: int, now: int) -> None:
    op, state = work.ops[index], work.op_states[index]
    state.phase, state.ideal_ps = FINISHED, state.ideal_ps + (now - state.started_ps) * is_local(op)
    work.rank_states[op.rank].ideal_ps = max(work.rank_states[op.rank].ideal_ps, state.ideal_ps)
    work.status.finished_ops += 1
    _count_activity(work, op, -1, now)
    if op.members_at != NONE and op.member < op.members:
        _record_span(work, op.rank, index, state.iteration, state.started_ps, now)
    if is_on_timeline(work, op.rank):
        state.free_ps, state.next, work.status.last_finished = now, work.status.last_finished, index
        return
    for at in range(op.successors_at, op.successors_at + op.successors):
        successor = work.op_states[work.successors[at]]
        successor.unmet, successor.ideal_ps = successor.unmet - 1, max(successor.ideal_ps, state.ideal_ps)
        _release_if_met(work, work.ranks[op.rank].host, work.successors[at], now)
    work.rank_states[op.rank].unfinished -= 1
    if work.rank_states[op.rank].unfinished == 0:
        _finish_iteration(work, op.rank, now)


@kernel
def _finish_iteration(work: Work, index: int, now: int) -> None:
    rank, state = work.ranks[index], work.rank_states[index]
    if rank.job >= 0 and not rank.is_reducer:
        _record_span(work, index, NONE, state.iteration, state.iteration_start_ps, now)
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
    state = work.rank_states[op.rank]
    if state.communicating and not state.working:
        state.idle_ps += now - state.changed_ps
    state.changed_ps = now
    if is_local(op):
        state.working += change
    else:
        state.communicating += change


@kernel
def _record_span(work: Work, rank: int, op: int, iteration: int, start_ps: int, now: int) -> None:
    span, state = work.spans[take(work, SPANS)], work.rank_states[rank]
    span.start_ps, span.end_ps, span.idle_ps, span.ideal_end_ps = start_ps, now, state.idle_ps, state.ideal_ps
    span.rank, span.op, span.iteration, span.phase = rank, op, iteration, DONE
