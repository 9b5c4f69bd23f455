"""Matches each message to the step that takes it, whichever of the two comes first.

What comes early waits in a queue: its subchannel's, or its op's until a subchannel has entered its pass. So a step
looks only at its own. A queue is a circle, and is known by its last entry.
"""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.core.executor.state import EARLY_ARRIVALS, RUNNING, Message, Subchannel, Work
from fabric.engine.core.slots import give, take
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE


@inline
def step_number(lap: int, step: int) -> int:
    return (lap << 40) + step


@kernel
def deliver(work: Work, message: Message, now: int) -> None:
    index = message.target_op
    state, rank = work.op_states[index], work.ops[index].rank
    is_current = state.phase == RUNNING and message.iteration == state.iteration
    slot = state.first_subchannel if is_current else NONE
    while slot != NONE and work.subchannels[slot].at != message.target_pass:
        slot = work.subchannels[slot].next
    if slot == NONE:
        state.last_early = _keep_early(work, state.last_early, message)
        return
    subchannel = work.subchannels[slot]
    if step_number(subchannel.lap, subchannel.step) != message.target_step:
        subchannel.last_early = _keep_early(work, subchannel.last_early, message)
        return
    subchannel.awaited -= 1
    state.ideal_ps = max(state.ideal_ps, message.ideal_ps)
    if not subchannel.awaited:
        set_alarm(work, work.ranks[rank].host, index, max(now, subchannel.free_ps))


@kernel
def adopt_early(work: Work, index: int, subchannel: Subchannel) -> None:
    """Take over from the op what has come already for the pass that the subchannel has entered."""
    state = work.op_states[index]
    previous, is_through = int(state.last_early), state.last_early == NONE
    while not is_through:
        slot = int(work.early_arrivals[previous].next)
        early, is_through = work.early_arrivals[slot], slot == state.last_early
        if early.at == subchannel.at and early.iteration == state.iteration:
            state.last_early = _remove_after(work, state.last_early, previous)
            subchannel.last_early = _append(work, subchannel.last_early, slot)
        else:
            previous = slot


@kernel
def claim_early(work: Work, index: int, subchannel: Subchannel) -> None:
    """Count what has come already for the step that the subchannel has entered."""
    state, step = work.op_states[index], step_number(subchannel.lap, subchannel.step)
    previous, is_through = int(subchannel.last_early), subchannel.last_early == NONE
    while subchannel.awaited and not is_through:
        slot = int(work.early_arrivals[previous].next)
        early, is_through = work.early_arrivals[slot], slot == subchannel.last_early
        if early.step == step:
            subchannel.awaited -= early.messages
            state.ideal_ps = max(state.ideal_ps, early.ideal_ps)
            subchannel.last_early = _remove_after(work, subchannel.last_early, previous)
            give(work, EARLY_ARRIVALS, slot)
        else:
            previous = slot


@kernel
def _keep_early(work: Work, last: int, message: Message) -> int:
    """Returns the queue's last entry, as the next two do."""
    if last != NONE:
        same = work.early_arrivals[last]
        if same.at == message.target_pass and same.step == message.target_step and same.iteration == message.iteration:
            same.messages, same.ideal_ps = same.messages + 1, max(same.ideal_ps, message.ideal_ps)
            return last
    slot = take(work, EARLY_ARRIVALS)
    early = work.early_arrivals[slot]
    early.iteration, early.at, early.step = message.iteration, message.target_pass, message.target_step
    early.messages, early.ideal_ps = 1, message.ideal_ps
    return _append(work, last, slot)


@inline
def _append(work: Work, last: int, slot: int) -> int:
    work.early_arrivals[slot].next = slot
    if last != NONE:
        work.early_arrivals[slot].next, work.early_arrivals[last].next = work.early_arrivals[last].next, slot
    return slot


@inline
def _remove_after(work: Work, last: int, previous: int) -> int:
    slot = work.early_arrivals[previous].next
    work.early_arrivals[previous].next = work.early_arrivals[slot].next
    return NONE if slot == previous else previous if slot == last else last
