"""The executor's side of an engine: an op's alarm, a message's arrival, and its acknowledgement."""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.core.executor.arrivals import deliver
from fabric.engine.core.executor.ranks import finish_op, is_due, is_local, slowed_ps, start_op
from fabric.engine.core.executor.state import CLEAR_TO_SEND, DONE, MESSAGES, READY, SUBCHANNELS, UNUSED, Message, Work
from fabric.engine.core.executor.subchannels import advance_subchannel, enter_pass
from fabric.engine.core.slots import give, take
from fabric.inputs.units import LAST_PS
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE


@kernel
def advance_op(work: Work, index: int, now: int) -> int:
    """The op's alarm rang. Returns the message that it posts, if any: one at a time bounds what an event takes."""
    op, state = work.ops[index], work.op_states[index]
    host = work.ranks[op.rank].host
    if state.phase == READY:
        start_op(work, index, now)
        if is_local(op):
            set_alarm(work, host, index, min(now + slowed_ps(work, op.rank, state.iteration, op.duration_ps), LAST_PS))
            return NONE
        state.unopened = work.roles[op.role].subchannels * is_due(op, state.iteration)
    if state.unopened:
        _open_subchannel(work, index)
    posted, due_ps = (NONE, now) if state.unopened else _advance_one_subchannel(work, index, now)
    if due_ps != NEVER:
        set_alarm(work, host, index, due_ps)
    elif state.first_subchannel == NONE and not state.unacknowledged:
        finish_op(work, index, now)
    return posted


@kernel
def on_message_arrived(work: Work, message: Message, now: int) -> None:
    message.arrived_ps = now
    if message.target_op != NONE:
        deliver(work, message, now)


@kernel
def on_message_acknowledged(work: Work, slot: int, now: int) -> None:
    message = work.messages[slot]
    op, state = work.ops[message.op], work.op_states[message.op]
    state.unacknowledged -= 1
    is_over = state.first_subchannel == NONE and not state.unacknowledged
    if is_over or work.protocols[op.protocol].most_unacknowledged:
        set_alarm(work, work.ranks[op.rank].host, message.op, now)
    if message.phase == CLEAR_TO_SEND:
        message.phase = UNUSED
        give(work, MESSAGES, slot)
    else:
        message.acknowledged_ps, message.phase = now, DONE


@inline
def _open_subchannel(work: Work, index: int) -> None:
    """From the last, so that the list ends up in order."""
    op, state, slot = work.ops[index], work.op_states[index], take(work, SUBCHANNELS)
    subchannel = work.subchannels[slot]
    state.unopened -= 1
    subchannel.next, subchannel.last_early, state.first_subchannel = state.first_subchannel, NONE, slot
    subchannel.free_ps = state.started_ps + work.protocols[op.protocol].launch_ps
    enter_pass(work, index, subchannel, work.first_passes[work.roles[op.role].subchannels_at + state.unopened], 0)


@inline
def _advance_one_subchannel(work: Work, index: int, now: int) -> tuple[int, int]:
    """The first that can go on, closing those that are through. Returns its message, and when to look again."""
    state = work.op_states[index]
    most = work.protocols[work.ops[index].protocol].most_unacknowledged
    if 0 < most <= state.unacknowledged:
        return NONE, NEVER
    posted, due_ps, has_advanced = NONE, NEVER, False
    previous, slot = NONE, int(state.first_subchannel)
    while slot != NONE and due_ps > now:
        subchannel = work.subchannels[slot]
        if not (has_advanced or subchannel.awaited or subchannel.free_ps > now or subchannel.at == NONE):
            posted, has_advanced = advance_subchannel(work, index, subchannel, now), True
        if subchannel.at == NONE and subchannel.free_ps <= now:
            if previous == NONE:
                state.first_subchannel = subchannel.next
            else:
                work.subchannels[previous].next = subchannel.next
            give(work, SUBCHANNELS, slot)
        else:
            previous = slot
            if not subchannel.awaited:
                due_ps = min(due_ps, max(subchannel.free_ps, now))
        slot = subchannel.next
    return posted, due_ps
