"""The sending half of a connection: pacing, the window, and go-back-N."""

from fabric.engine.alarms import set_alarm
from fabric.engine.executor.messages import on_message_acknowledged
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.connections import alarm_of, find_connection, time_alone
from fabric.engine.packet.kernels.hooks import (
    ON_ACK,
    ON_LOSS,
    ON_NOTIFICATION,
    ON_SEND,
    ON_START,
    catch_up_timers,
    copy_record,
    has_hook,
    run_hook,
    show_packet,
)
from fabric.engine.packet.kernels.links import discard, time_for, wake_port
from fabric.engine.packet.kernels.series import record_rate
from fabric.engine.packet.state import ACKNOWLEDGES, CONTENTS, MOST_TIMEOUTS, REPORTS_GAP, Contents, Mail, Sender, Sim
from fabric.engine.pools import take
from fabric.engine.state import NEVER, Message
from fabric.inputs.units import PS_PER_S
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE

_MOST_DOUBLINGS = 6  # of the timeout


@kernel
def post_message(sim: Sim, slot: int, now: int) -> None:
    message = sim.messages[slot]
    connection = find_connection(sim, sim.ops[message.op], message.dst, now)
    sender = sim.senders[connection]
    catch_up_timers(sim, 2 * connection, now)
    message.connection, message.next = connection, NONE
    message.first_packet, message.first_byte = sender.end_packet, sender.end_byte
    _set_end(sim, sender, message)
    if sender.first_message == NONE:
        sender.first_message = slot
        sim.nodes[sender.src].busy_connections += 1
    else:
        sim.messages[sender.last_message].next = slot
    sender.last_message = slot
    if sender.next_message == NONE:
        sender.next_message = slot
    if message.first_packet == 0 and has_hook(sim, ON_START):
        run_hook(sim, 2 * connection, ON_START, now)
    review(sim, connection, now, now)


@inline
def _set_end(sim: Sim, sender: Sender, message: Message) -> None:
    message.end_packet = message.first_packet + max(message.size_bytes - 1, 0) // sim.settings.mtu_bytes + 1
    sender.end_packet, sender.end_byte = message.end_packet, message.first_byte + message.size_bytes


@inline
def may_send_ps(sender: Sender) -> int:
    """When its rate and window next let it send."""
    if sender.next_packet == sender.end_packet or sender.timeouts >= MOST_TIMEOUTS:
        return NEVER
    # A closed window still lets one packet out to ask for the ACK that would open it.
    if sender.next_byte - sender.acked_byte >= sender.window_bytes and sender.asked_packet == sender.next_packet:
        return NEVER
    return sender.last_sent_ps + time_for(sender.last_wire_bytes, sender.ps_per_byte)


@kernel
def review(sim: Sim, connection: int, ready_by_ps: int, now: int) -> None:
    """Queue the connection at its port if it may send by `ready_by_ps`; otherwise set its alarm."""
    sender = sim.senders[connection]
    alarm_ps = _deadline_ps(sender)
    if not sender.is_ready and sender.next_packet < sender.end_packet:
        send_ps = may_send_ps(sender)
        if send_ps <= ready_by_ps:
            _queue_at_port(sim, connection, sender, now)
        elif sender.timeouts < MOST_TIMEOUTS:
            alarm_ps = min(alarm_ps, send_ps, sim.ends[2 * connection].next_timer_ps)  # a timer may set it free
    if alarm_ps != NEVER:
        set_alarm(sim, sender.src, alarm_of(sim, 2 * connection), alarm_ps)


@inline
def _queue_at_port(sim: Sim, connection: int, sender: Sender, now: int) -> None:
    port = sim.ports[sender.port]
    lane = lane_of(sim, sender.port, port.first_lane)
    if lane.first_ready == NONE:
        lane.first_ready = connection
    else:
        sim.senders[lane.last_ready].next_ready = connection
    lane.last_ready, sender.next_ready, sender.is_ready = connection, NONE, True
    port.backlog |= 1 << port.first_lane
    wake_port(sim, sender.port, port, now)


@inline
def _deadline_ps(sender: Sender) -> int:
    if sender.timeout_ps == 0 or sender.asked_packet == sender.acked_packet:
        return NEVER
    return sender.waiting_since_ps + (sender.timeout_ps << min(sender.timeouts, _MOST_DOUBLINGS))


@inline
def make_packet(sim: Sim, connection: int, now: int) -> int:
    """Returns its contents; its size is the sender's `last_wire_bytes`."""
    sender, settings = sim.senders[connection], sim.settings
    message = sim.messages[sender.next_message]
    offset = sender.next_byte - message.first_byte
    if now >= sender.stop_ps and sender.next_packet == sender.fresh_packet:
        message.size_bytes = min(message.size_bytes, offset + settings.mtu_bytes)
        _set_end(sim, sender, message)
    slot = take(sim, CONTENTS)
    contents = sim.contents[slot]
    contents.is_data, contents.connection, contents.message = True, connection, sender.next_message
    contents.number, contents.entropy = sender.next_packet, sender.entropy
    contents.payload_bytes = min(message.size_bytes - offset, settings.mtu_bytes)
    contents.ends_message = contents.number + 1 == message.end_packet
    copy_record(sim.fresh_header, sim.headers, slot)
    if has_hook(sim, ON_SEND):
        show_packet(sim, slot, 0)
        run_hook(sim, 2 * connection, ON_SEND, now)
        contents.entropy = sender.entropy
    contents.sent_ps = max(now, sim.ports[sender.port].free_ps)  # a hook's control packet goes first
    _count_sent(sim, sender, contents)
    return slot


@inline
def _count_sent(sim: Sim, sender: Sender, contents: Contents) -> None:
    ack_every = sim.settings.ack_every
    sim.worker.sent_packets += 1
    sim.worker.retransmits += contents.number < sender.fresh_packet
    sender.next_packet += 1
    sender.next_byte += contents.payload_bytes
    sender.fresh_packet = max(sender.fresh_packet, sender.next_packet)
    sender.last_sent_ps, sender.last_wire_bytes = contents.sent_ps, contents.payload_bytes + sim.settings.header_bytes
    if contents.ends_message:
        sender.next_message = sim.messages[contents.message].next
    fills_window = sender.next_byte - sender.acked_byte >= sender.window_bytes
    contents.wants_ack = ack_every == 1 or contents.ends_message or fills_window or sender.next_packet % ack_every == 0
    contents.more_follows = sender.next_packet < sender.end_packet
    if contents.wants_ack:
        if sender.asked_packet == sender.acked_packet:
            sender.waiting_since_ps = contents.sent_ps
        sender.asked_packet = sender.next_packet


@kernel
def on_reply(sim: Sim, packet: Mail, now: int) -> None:
    """An ACK, a NAK or the policy's own packet came from the receiver."""
    contents = sim.contents[packet.contents]
    connection = contents.connection
    sender = sim.senders[connection]
    catch_up_timers(sim, 2 * connection, now)
    hook, acked_bytes = ON_NOTIFICATION, 0
    if packet.flags & ACKNOWLEDGES:
        hook, acked_bytes = ON_ACK, _acknowledge(sim, connection, contents.number, now)
    if packet.flags & REPORTS_GAP:
        hook = ON_LOSS
        _go_back(sender)
    if has_hook(sim, hook):
        show_packet(sim, packet.contents, packet.flags)
        sim.call.rtt_s, sim.call.acked_bytes, sim.call.timed_out = (
            (now - contents.sent_ps) / PS_PER_S,
            acked_bytes,
            False,
        )
        run_hook(sim, 2 * connection, hook, now)
    if sender.column != NONE:
        record_rate(sim, sender, acked_bytes, now)
    discard(sim, packet.contents)
    review(sim, connection, now, now)


@kernel
def on_sender_alarm(sim: Sim, connection: int, now: int) -> None:
    sender = sim.senders[connection]
    catch_up_timers(sim, 2 * connection, now)
    if _deadline_ps(sender) <= now:
        sender.timeouts += 1
        sim.worker.timeouts += 1
        _go_back(sender)
        if has_hook(sim, ON_LOSS):
            sim.call.timed_out = True
            run_hook(sim, 2 * connection, ON_LOSS, now)
    review(sim, connection, now, now)


@inline
def _acknowledge(sim: Sim, connection: int, number: int, now: int) -> int:
    """All packets before `number` have arrived. Returns the payload that this is the first news of."""
    sender = sim.senders[connection]
    if number <= sender.acked_packet:
        return 0
    before = sender.acked_byte
    while sender.first_message != NONE and sim.messages[sender.first_message].end_packet <= number:
        _complete_message(sim, connection, now)
    if sender.first_message == NONE:
        sender.acked_byte = sender.end_byte
    else:
        message = sim.messages[sender.first_message]
        sender.acked_byte = message.first_byte + (number - message.first_packet) * sim.settings.mtu_bytes
    sender.acked_packet, sender.asked_packet = number, max(sender.asked_packet, number)
    sender.waiting_since_ps, sender.timeouts = now, 0
    if sender.next_packet < number:
        _go_back(sender)  # forwards, here: what it was sending again had arrived after all
    return sender.acked_byte - before


@kernel
def _complete_message(sim: Sim, connection: int, now: int) -> None:
    sender = sim.senders[connection]
    message = sim.messages[sender.first_message]
    sender.first_message = message.next
    if message.next == NONE:
        sim.nodes[sender.src].busy_connections -= 1
    message.alone_ps = time_alone(sim, connection, message.size_bytes)[0]
    on_message_acknowledged(sim, message, now)


@inline
def _go_back(sender: Sender) -> None:
    sender.next_packet = sender.asked_packet = sender.acked_packet
    sender.next_byte, sender.next_message = sender.acked_byte, sender.first_message
