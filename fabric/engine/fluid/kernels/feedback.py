"""Shows the policy the packets that the fluid stands for: each one's arrival, mark, ACK and round trip.

A hook that has long done nothing with unmarked packets is shown only a sample of them, and all of them again as soon as
it does something.
"""

from fabric.engine.fluid.kernels.routes import give_up
from fabric.engine.fluid.state import MAX_NOTICES, PER_PACKET, Fluid, Stream
from fabric.engine.packet.kernels.hooks import (
    ON_ACK,
    ON_NOTIFICATION,
    ON_RECEIVE,
    ON_SEND,
    close_call,
    has_hook,
    invoke,
    open_call,
    ring_timer,
)
from fabric.inputs.units import PS_PER_S
from fabric.jit.kernel import inline, kernel, lowest_bit
from fabric.jit.records import NEVER, Table, i64

_IDLE_CALLS = 64  # then it sees one packet of each train
_DORMANT_CALLS, _DORMANT_STEPS = 255, 8  # and then one in so many steps


@inline
def is_receiver_dormant(sim: Fluid, connection: int) -> bool:
    """Whether it need not see a train that has no mark and ends no message."""
    return not has_hook(sim.receivers[connection].hooks, ON_RECEIVE) or (
        sim.streams[connection].idle_receives == _DORMANT_CALLS
        and sim.ends[2 * connection + 1].next_timer_ps == NEVER
        and sim.stepper.steps % _DORMANT_STEPS != 0
    )


@inline
def is_sender_dormant(sim: Fluid, connection: int, wait_ps: float) -> bool:
    """Likewise. A longer round trip than it has ignored so far may be what it waits for."""
    stream, hooks = sim.streams[connection], sim.senders[connection].hooks
    ignores_acks = stream.idle_acks == _DORMANT_CALLS and wait_ps <= stream.idle_wait_ps
    return (
        (ignores_acks or not has_hook(hooks, ON_ACK))
        and (stream.idle_sends == _DORMANT_CALLS or not has_hook(hooks, ON_SEND))
        and sim.stepper.steps % _DORMANT_STEPS != 0
    )


@kernel
def show_receiver(sim: Fluid, connection: int, expects_more: bool) -> None:
    train, stream, call, end = sim.train, sim.streams[connection], sim.call, 2 * connection + 1
    open_call(sim, end, sim.clock.shown_ps)
    call.packet_entropy = sim.senders[connection].entropy
    shown, probed = _choose(sim, stream.idle_receives)
    while shown:
        packet = lowest_bit(shown)
        shown &= shown - 1
        now = stream.receiver_ps = max(int(train.first_ps + packet * train.gap_ps), stream.receiver_ps + 1)
        if sim.ends[end].next_timer_ps <= now:
            _ring_timers(sim, end, now)
        _show(sim, packet)
        if packet == probed:
            stream.idle_receives = _probe(sim, end, ON_RECEIVE, now, stream.idle_receives)
            shown |= 0 if stream.idle_receives else _after(sim, packet)
        else:
            invoke(sim, end, ON_RECEIVE, now)
        if call.sends_control:
            _send_notice(sim, end, now)
    now = int(train.first_ps + (train.packets - 1) * train.gap_ps)
    if not expects_more and sim.ends[end].next_timer_ps != NEVER:
        now = max(now, min(sim.ends[end].next_timer_ps, now + sim.stepper.step_ps))
    if sim.ends[end].next_timer_ps <= now:
        _ring_timers(sim, end, now)
        stream.receiver_ps = max(stream.receiver_ps, now)
    close_call(sim, end, now)


@kernel
def show_sender(sim: Fluid, connection: int) -> None:
    """A packet's sending is shown just before its ACK, so that the policy's clock never runs back."""
    train, sender, stream, call = sim.train, sim.senders[connection], sim.streams[connection], sim.call
    end, first_ps, mtu_bytes = 2 * connection, train.first_ps + stream.back_ps, sim.settings.mtu_bytes
    open_call(sim, end, sim.clock.shown_ps)
    call.packet_entropy = sender.entropy
    sends, probed = _choose(sim, stream.idle_sends)
    is_sampled = sim.stepper.steps % _DORMANT_STEPS == 0
    is_plain = not (is_sampled or train.ends_message)
    sends *= has_hook(sender.hooks, ON_SEND) and not (is_plain and stream.idle_sends == _DORMANT_CALLS)
    acks = _choose(sim, stream.idle_acks)[0] * has_hook(sender.hooks, ON_ACK)
    remaining_bytes, notice = call.remaining_bytes, 0
    in_flight_bytes = stream.sent_position - stream.delivered_position + stream.rate * stream.round_trip_ps
    most_in_flight_bytes = int(in_flight_bytes * mtu_bytes / sim.settings.full_packet_bytes)
    rtt_s, rtt_change_s = (stream.round_trip_ps + train.first_wait_ps) / PS_PER_S, train.wait_change_ps / PS_PER_S
    while sends | acks:
        packet = lowest_bit(sends | acks)
        now = int(first_ps + packet * train.gap_ps)
        if notice < train.notices or sim.ends[end].next_timer_ps <= now:
            notice = _catch_up(sim, connection, notice, now)
        now = stream.sender_ps = max(now, stream.sender_ps + 1)
        _show(sim, packet)
        call.remaining_bytes = remaining_bytes - packet * mtu_bytes - call.payload_bytes
        call.in_flight_bytes = min(call.remaining_bytes, most_in_flight_bytes)
        if sends >> packet & 1:
            sends &= sends - 1
            _show_sending(sim, stream, end, packet == probed, now)
            sends |= 0 if stream.idle_sends or packet != probed else _after(sim, packet)
        if acks >> packet & 1:
            acks &= acks - 1
            call.rtt_s, call.acked_bytes = rtt_s + packet * rtt_change_s, call.payload_bytes
            if packet == probed and (stream.idle_acks or is_sampled):
                stream.idle_acks = _probe(sim, end, ON_ACK, now, stream.idle_acks)
                stream.idle_wait_ps = max(stream.idle_wait_ps, train.first_wait_ps) if stream.idle_acks else 0.0
                acks |= 0 if stream.idle_acks else _after(sim, packet)
            else:
                invoke(sim, end, ON_ACK, now)
            if not (sends | train.marks | train.notices) and packet + 2 < train.packets and acks == _after(sim, packet):
                acks = _after(sim, _show_plain_acks(sim, connection, packet))
    now = int(first_ps + (train.packets - 1) * train.gap_ps)
    if train.notices:
        now = max(now, sim.notices_ps[train.notices - 1])
    if notice < train.notices or sim.ends[end].next_timer_ps <= now:
        _catch_up(sim, connection, notice, now)
    _close_sender(sim, connection, now)


@inline
def _show_plain_acks(sim: Fluid, connection: int, packet: int) -> int:
    """Those after this one, while only their times differ: most of the cost of some policies. Returns the last."""
    train, stream, call, end = sim.train, sim.streams[connection], sim.call, sim.ends[2 * connection]
    now, gap_ps, last = stream.sender_ps, max(int(train.gap_ps), 1), train.packets - 2
    rtt_change_s, mtu_bytes = train.wait_change_ps / PS_PER_S, sim.settings.mtu_bytes
    if now > train.first_ps + stream.back_ps + (packet + 1) * train.gap_ps:
        return packet
    while packet < last and now + gap_ps < end.next_timer_ps:
        packet, now = packet + 1, now + gap_ps
        call.rtt_s += rtt_change_s
        call.remaining_bytes -= mtu_bytes
        call.in_flight_bytes = min(call.in_flight_bytes, call.remaining_bytes)
        invoke(sim, 2 * connection, ON_ACK, now)
    stream.sender_ps = now
    return packet


@kernel
def run_sender_timers(sim: Fluid, connection: int, now: int) -> None:
    open_call(sim, 2 * connection, sim.clock.shown_ps)
    _catch_up(sim, connection, MAX_NOTICES, now)
    _close_sender(sim, connection, now)


@inline
def _choose(sim: Fluid, idle_calls: int) -> tuple[int, int]:
    """The packets to show a hook, a bit each; and the first that is not marked."""
    train = sim.train
    everything, probed = (1 << train.packets) - 1, lowest_bit(~train.marks)
    if idle_calls < _IDLE_CALLS:
        return everything, probed
    return (train.marks | 1 << probed | train.ends_message << (train.packets - 1)) & everything, probed


@inline
def _after(sim: Fluid, packet: int) -> int:
    return (1 << sim.train.packets) - (2 << packet)


@inline
def _show(sim: Fluid, packet: int) -> None:
    train, call, is_last = sim.train, sim.call, packet + 1 == sim.train.packets
    call.marked, call.is_control = train.marks >> packet & 1 == 1, False
    call.ends_message = is_last and train.ends_message
    call.payload_bytes = train.last_payload_bytes if is_last else sim.settings.mtu_bytes


@inline
def _show_sending(sim: Fluid, stream: Stream, end: int, is_probed: bool, now: int) -> None:
    call = sim.call
    rate_bps, window_bytes, marked, call.marked = call.rate_bps, call.window_bytes, call.marked, False
    if is_probed:
        stream.idle_sends = _probe(sim, end, ON_SEND, now, stream.idle_sends)
    else:
        invoke(sim, end, ON_SEND, now)
    if call.rate_bps != rate_bps or call.window_bytes != window_bytes:
        give_up(sim, PER_PACKET)
    call.marked = marked


@kernel
def _probe(sim: Fluid, end: int, hook: int, now: int, idle_calls: int) -> int:
    """Run the hook. Returns how often in a row it has now done nothing."""
    call, own_words, host_words = sim.call, len(sim.fresh_sender_state), len(sim.fresh_host_state)
    states, host = sim.sender_states, sim.ends[end].src
    if end & 1:
        states, own_words, host = sim.receiver_states, len(sim.fresh_receiver_state), sim.ends[end].dst
    rate_bps, window_bytes, random_state = call.rate_bps, call.window_bytes, call.random_state
    for word in range(own_words):
        sim.state_before[word] = states[(end >> 1) * own_words + word]
    for word in range(host_words):
        sim.state_before[own_words + word] = sim.host_states[host * host_words + word]
    invoke(sim, end, hook, now)
    changes = _changes(sim, 0, states, end >> 1, own_words)
    changes |= _changes(sim, own_words, sim.host_states, host, host_words)
    changes |= call.changed_timers | (call.random_state ^ random_state)
    if changes or call.sends_control or call.rate_bps != rate_bps or call.window_bytes != window_bytes:
        return 0
    return min(idle_calls + 1, _DORMANT_CALLS)


@inline
def _changes(sim: Fluid, before_at: int, table: Table[i64], row: int, words: int) -> int:
    bits = 0
    for word in range(words):
        bits |= sim.state_before[before_at + word] ^ table[row * words + word]
    return bits


@kernel
def _catch_up(sim: Fluid, connection: int, notice: int, now: int) -> int:
    """Run the sender's timers and notifications that are due. Returns the first notice that is not."""
    stream, call, end = sim.streams[connection], sim.call, 2 * connection
    while notice < sim.train.notices and sim.notices_ps[notice] <= now:
        stream.sender_ps = max(sim.notices_ps[notice], stream.sender_ps + 1)
        _ring_timers(sim, end, stream.sender_ps)
        if has_hook(sim.senders[connection].hooks, ON_NOTIFICATION):
            call.marked, call.is_control, call.ends_message, call.payload_bytes = False, True, False, 0
            invoke(sim, end, ON_NOTIFICATION, stream.sender_ps)
        notice += 1
    if sim.ends[end].next_timer_ps <= now:
        _ring_timers(sim, end, now)
        stream.sender_ps = max(stream.sender_ps, now)
    return notice


@kernel
def _ring_timers(sim: Fluid, end: int, now: int) -> None:
    """Within an open call. A receiver's ring period by period while data flows, since each may send a notification."""
    rung = 0
    while sim.ends[end].next_timer_ps <= now and not sim.worker.failure:
        due_ps, rung = sim.ends[end].next_timer_ps, rung + 1
        ring_timer(sim, end, due_ps if end & 1 and now - due_ps < 2 * sim.stepper.step_ps else now, rung)
        if end & 1 and sim.call.sends_control:
            _send_notice(sim, end, due_ps)


@inline
def _send_notice(sim: Fluid, end: int, now: int) -> None:
    train, sim.call.sends_control = sim.train, False
    if train.notices == MAX_NOTICES:
        give_up(sim, PER_PACKET)
        return
    sim.notices_ps[train.notices] = now + int(sim.streams[end >> 1].back_ps)
    train.notices += 1
    sim.worker.notifications += 1
    sim.counters[sim.receivers[end >> 1].port].cnps_sent += 1
    sim.counters[sim.senders[end >> 1].port].cnps_received += 1


@inline
def _close_sender(sim: Fluid, connection: int, now: int) -> None:
    """Probes and changes of path are matters for packets."""
    call = sim.call
    if call.sends_control or call.entropy != sim.senders[connection].entropy:
        give_up(sim, PER_PACKET)
    call.sends_control = False
    close_call(sim, 2 * connection, now)
