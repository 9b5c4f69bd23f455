"""A subchannel's steps. In each it waits for messages, works on them, and then posts its own.

Step s takes piece s - lag from every source and sends piece s to every target. Where a protocol has slots, a piece
also waits for its target's clear-to-send. Step -1 gives one for all the slots, and each piece taken frees one more.
"""

from fabric.engine.core.executor.arrivals import adopt_early, claim_early, deliver, step_number
from fabric.engine.core.executor.pieces import count_pieces, cut_piece, keep_share, lag_of, peer_of, run_bytes
from fabric.engine.core.executor.state import CLEAR_TO_SEND, MESSAGES, OP_PARTS, OPEN, UNUSED, Message, Subchannel, Work
from fabric.engine.core.slots import give, take
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE
from fabric.workload.program import Op
from fabric.workload.schedule import CLEAR_TO_SEND_CHANNEL, CLEAR_TO_SEND_CHANNELS, Pass, Protocol


@kernel
def enter_pass(work: Work, index: int, subchannel: Subchannel, at: int, lap: int) -> None:
    subchannel.at, subchannel.lap, subchannel.awaited = at, lap, 0
    if at != NONE:
        op = work.ops[index]
        subchannel.pieces = count_pieces(work, op, subchannel)
        keep_share(work, op, subchannel, 1 - work.op_states[index].skipped_parts / OP_PARTS)
        adopt_early(work, index, subchannel)
        _enter_step(work, index, subchannel, -1 if slots_of(work.passes[at], work.protocols[op.protocol]) else 0)


@kernel
def advance_subchannel(work: Work, index: int, subchannel: Subchannel, now: int) -> int:
    """It is free, and has all that it awaits. Returns the message that it posts, if any."""
    op, leg, posted = work.ops[index], work.passes[subchannel.at], NONE
    if not subchannel.has_worked:
        work_on_step(work, index, subchannel, now)
        if subchannel.free_ps > now:
            return NONE
    if subchannel.next_peer < subchannel.end_peer:
        posted = _post(work, index, subchannel, now)
        subchannel.next_peer += 1
    if subchannel.next_peer == subchannel.end_peer:
        subchannel.free_ps = subchannel.held_ps
        if subchannel.step + 1 < subchannel.run_pieces + lag_of(leg, work.protocols[op.protocol], subchannel):
            _enter_step(work, index, subchannel, subchannel.step + 1)
        elif leg.laps_apart and leg.shift + (subchannel.lap + 1) * leg.laps_apart < op.members:
            enter_pass(work, index, subchannel, subchannel.at, subchannel.lap + 1)
        else:
            enter_pass(work, index, subchannel, leg.next, 0)
    return posted


@inline
def slots_of(leg: Pass, protocol: Protocol) -> int:
    return protocol.slots if leg.is_pipelined else 0


@kernel
def _enter_step(work: Work, index: int, subchannel: Subchannel, step: int) -> None:
    leg, protocol = work.passes[subchannel.at], work.protocols[work.ops[index].protocol]
    slots, taken = slots_of(leg, protocol), step - lag_of(leg, protocol, subchannel)
    sends = leg.targets if 0 <= step < subchannel.run_pieces else 0
    clears = slots > 0 and (step < 0 or 0 <= taken < subchannel.run_pieces - slots)
    subchannel.step, subchannel.has_worked = step, False
    subchannel.next_peer, subchannel.end_peer = leg.targets - sends, leg.targets + leg.sources * clears
    subchannel.awaited = leg.sources * (taken >= 0) + sends * (slots > 0 and (step == 0 or step >= slots))
    claim_early(work, index, subchannel)


@kernel
def work_on_step(work: Work, index: int, subchannel: Subchannel, now: int) -> None:
    """Set when the subchannel may post, and when it may go on."""
    op, state, leg = work.ops[index], work.op_states[index], work.passes[subchannel.at]
    protocol = work.protocols[op.protocol]
    subchannel.has_worked, subchannel.copy_ps, subchannel.held_ps = True, 0, now
    if subchannel.step < 0:
        return
    piece = min(subchannel.step, subchannel.run_pieces - 1)
    size_bytes = run_bytes(subchannel, cut_piece(work, op, subchannel, piece, 0)[1])
    takes = leg.sources * (subchannel.step >= lag_of(leg, protocol, subchannel))
    start_ps = max(now, state.free_ps) if protocol.is_serial else now
    message_ps = protocol.message_ps * max(leg.bundled // subchannel.pieces, 1)
    fixed_ps = protocol.step_ps + message_ps * (leg.targets - subchannel.next_peer + takes)
    ps_per_byte = protocol.copy_ps_per_byte
    if not leg.is_result:
        fixed_ps, ps_per_byte = fixed_ps + protocol.sum_ps, ps_per_byte + takes * protocol.sum_ps_per_byte
    copy_ps = int(size_bytes * ps_per_byte)
    state.free_ps = start_ps + fixed_ps + copy_ps
    subchannel.copy_ps = copy_ps * protocol.is_streamed
    subchannel.free_ps = state.free_ps - subchannel.copy_ps
    subchannel.held_ps = max(state.free_ps, start_ps + int(size_bytes * protocol.least_ps_per_byte))


@kernel
def _post(work: Work, index: int, subchannel: Subchannel, now: int) -> int:
    """A message to a rank on the same host is handed over at once, and no engine sees it."""
    op, leg, slot = work.ops[index], work.passes[subchannel.at], take(work, MESSAGES)
    protocol, message = work.protocols[op.protocol], work.messages[slot]
    member, message.target_pass = peer_of(work, op, subchannel, subchannel.next_peer)
    message.op, message.iteration, message.posted_ps = index, work.op_states[index].iteration, now
    message.arrived_ps = message.acknowledged_ps = NEVER
    message.ideal_ps = work.op_states[index].ideal_ps
    if subchannel.next_peer < leg.targets:
        message.offset_bytes, size_bytes = cut_piece(work, op, subchannel, subchannel.step, subchannel.next_peer)
        message.size_bytes = framed_bytes(protocol, run_bytes(subchannel, size_bytes))
        message.phase, message.channel, step = OPEN, leg.channel, subchannel.step + lag_of(leg, protocol, subchannel)
    else:
        message.size_bytes, message.phase = 0, CLEAR_TO_SEND
        message.channel = clear_to_send_channel(leg)
        step = 0 if subchannel.step < 0 else subchannel.step - lag_of(leg, protocol, subchannel) + protocol.slots
    message.target_step = step_number(subchannel.lap, step)
    if address(work, op, message, member) and message.phase == OPEN:
        message.posted_ps += subchannel.copy_ps + protocol.network_delay_ps
        message.channel += subchannel.step % protocol.connections
    if message.dst != message.src:
        work.op_states[index].unacknowledged += 1
        return slot
    deliver(work, message, now)
    message.phase = UNUSED
    give(work, MESSAGES, slot)
    return NONE


@inline
def clear_to_send_channel(leg: Pass) -> int:
    return CLEAR_TO_SEND_CHANNEL - leg.channel % CLEAR_TO_SEND_CHANNELS


@inline
def framed_bytes(protocol: Protocol, size_bytes: int) -> int:
    return size_bytes + int(size_bytes * protocol.framing)


@inline
def address(work: Work, op: Op, message: Message, member: int) -> bool:
    """Returns whether the message leaves its server. On rails it does so by the GPU that is on its target's."""
    message.src = work.ranks[op.rank].host
    if op.members_at == NONE:
        message.target_op, message.dst = NONE, work.ranks[op.rank].flow_dst
        return False
    message.target_op = work.members[op.members_at + member]
    message.dst = work.ranks[work.ops[message.target_op].rank].host
    here, there = work.homes[message.src], work.homes[message.dst]
    if here.first_host == there.first_host:
        return False
    if (work.protocols[op.protocol].keeps_to_rails or here.is_rail_only) and here.rails and here.rails == there.rails:
        message.src = here.first_host + message.dst - there.first_host
    return True
