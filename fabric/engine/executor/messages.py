"""The executor's side of an engine: an op's alarm, a message's arrival, and its acknowledgement."""

from fabric.engine.alarms import set_alarm
from fabric.engine.executor.collectives import count_steps, plan_send, plan_step
from fabric.engine.executor.ranks import finish_op, is_local, start_op
from fabric.engine.pools import give, take
from fabric.engine.state import DONE, EARLY_ARRIVALS, MESSAGES, NEVER, OPEN, READY, RUNNING, Message, Work
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE


@kernel
def advance_op(work: Work, index: int, now: int) -> int:
    """The op's alarm rang. Returns the message that it posts, if any: one at a time bounds what an event takes."""
    op, state = work.ops[index], work.op_states[index]
    if state.phase == READY:
        start_op(work, index, now)
        if is_local(op):
            set_alarm(work, work.ranks[op.rank].host, index, now + op.duration_ps)
            return NONE
        state.steps = count_steps(op)
        _enter_step(work, index, 0)
    elif is_local(op) or (state.posted == state.sends and state.step + 1 == state.steps):
        finish_op(work, index, now)
        return NONE
    elif state.posted == state.sends:
        _enter_step(work, index, state.step + 1)
    posted = _post(work, index, now) if state.posted < state.sends else NONE
    _wake_if_able(work, index, now)
    return posted


@kernel
def on_message_arrived(work: Work, message: Message, now: int) -> None:
    message.arrived_ps = now
    index = message.target_op
    if index == NONE:
        return
    state = work.op_states[index]
    iteration = work.rank_states[work.ops[index].rank].iteration
    if state.phase == RUNNING and message.iteration == iteration and message.target_step == state.step:
        state.awaited -= 1
        _wake_if_able(work, index, now)
    else:
        _keep_early(work, message)


@kernel
def on_message_acknowledged(work: Work, message: Message, now: int) -> None:
    message.acknowledged_ps, message.phase = now, DONE
    work.op_states[message.op].unacknowledged -= 1
    _wake_if_able(work, message.op, now)


@inline
def _wake_if_able(work: Work, index: int, now: int) -> None:
    state = work.op_states[index]
    step_is_over = state.awaited == 0 and (state.step + 1 < state.steps or state.unacknowledged == 0)
    if state.posted < state.sends or step_is_over:
        set_alarm(work, work.ranks[work.ops[index].rank].host, index, now)


@kernel
def _post(work: Work, index: int, now: int) -> int:
    op, state = work.ops[index], work.op_states[index]
    peer, size_bytes, target_step = plan_send(work, op, state.step, state.posted)
    state.posted += 1
    state.unacknowledged += 1
    slot = take(work, MESSAGES)
    message = work.messages[slot]
    message.op, message.iteration, message.target_step = index, work.rank_states[op.rank].iteration, target_step
    message.size_bytes, message.posted_ps, message.phase = size_bytes, now, OPEN
    message.arrived_ps = message.acknowledged_ps = NEVER
    if op.members_at == NONE:
        message.target_op, message.dst = NONE, work.ranks[op.rank].flow_dst
    else:
        message.target_op = work.members[op.members_at + peer]
        message.dst = work.ranks[work.ops[message.target_op].rank].host
    return slot


@kernel
def _enter_step(work: Work, index: int, step: int) -> None:
    op, state = work.ops[index], work.op_states[index]
    state.step, state.posted = step, 0
    state.sends, state.awaited = plan_step(op, step)
    previous, slot = NONE, state.first_early
    while slot != NONE and state.awaited:
        early = work.early_arrivals[slot]
        if early.iteration == work.rank_states[op.rank].iteration and early.step == step:
            state.awaited -= early.messages
            if previous == NONE:
                state.first_early = early.next
            else:
                work.early_arrivals[previous].next = early.next
            if early.next == NONE:
                state.last_early = previous
            give(work, EARLY_ARRIVALS, slot)
        else:
            previous = slot
        slot = early.next


@kernel
def _keep_early(work: Work, message: Message) -> None:
    state = work.op_states[message.target_op]
    if state.last_early != NONE:
        last = work.early_arrivals[state.last_early]
        if last.iteration == message.iteration and last.step == message.target_step:
            last.messages += 1
            return
    slot = take(work, EARLY_ARRIVALS)
    early = work.early_arrivals[slot]
    early.iteration, early.step, early.messages, early.next = message.iteration, message.target_step, 1, NONE
    if state.last_early == NONE:
        state.first_early = slot
    else:
        work.early_arrivals[state.last_early].next = slot
    state.last_early = slot
