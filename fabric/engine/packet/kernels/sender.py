"""The sending half of a connection: its packets, their ACKs, and going back over what was lost."""

from fabric.engine.core.executor.state import Message
from fabric.engine.core.queue_pairs import cut_to
from fabric.engine.core.slots import take
from fabric.engine.core.state import ACKNOWLEDGES, REPORTS_LOSS, PacketEvent, Sender
from fabric.engine.packet.kernels.connections import start_policy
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
    set_window,
    show_packet,
)
from fabric.engine.packet.kernels.links import discard
from fabric.engine.packet.kernels.messages import complete_message, move_to_message, report_message, set_end
from fabric.engine.packet.kernels.pacing import deadline_ps, is_window_full, schedule_sender
from fabric.engine.packet.kernels.selective import forget, learn, take_lost, time_out
from fabric.engine.packet.kernels.series import record_rate
from fabric.engine.packet.kernels.tails.senders import note_departure
from fabric.engine.packet.state import HOST_FIELDS, HostFields, Sim
from fabric.inputs.units import PS_PER_S
from fabric.jit.kernel import address_of, inline, kernel, rare
from fabric.jit.records import NONE


@inline
def make_packet(sim: Sim, connection: int, now: int) -> int:
    """Returns its `HostFields`; its size is the sender's `last_wire_bytes`."""
    sender, settings, slot = sim.senders[connection], sim.settings, take(sim, HOST_FIELDS)
    fields, is_repair = sim.host_fields[slot], sender.lost_packets > 0
    if is_repair:
        fields.number, fields.message = take_lost(sim, connection, now), sender.first_message
        while sim.messages[fields.message].end_packet <= fields.number:
            fields.message = sim.messages[fields.message].next
    else:
        fields.number, fields.message = sender.next_packet, sender.next_message
    message = sim.messages[fields.message]
    offset = (fields.number - message.first_packet) * settings.mtu_bytes
    if now >= sender.stop_ps and fields.number == sender.fresh_packet:
        cut_short(sim, sender, message, offset + settings.mtu_bytes)
    fields.is_data, fields.connection = True, connection
    fields.payload_bytes, fields.entropy = min(message.size_bytes - offset, settings.mtu_bytes), sender.entropy
    fields.ends_message = fields.number + 1 == message.end_packet
    copy_record(sim.fresh_header, sim.headers, slot)
    if settings.telemetry_hops:
        sim.hop_counts[slot] = 0
    if has_hook(sender.hooks, ON_SEND):
        show_packet(sim, sim.policies[sender.policy], slot, 0)
        run_hook(sim, 2 * connection, ON_SEND, now)
        fields.entropy = sender.entropy
    fields.sent_ps = max(now, sim.ports[sender.port].free_ps)  # a hook's control packet goes first
    if settings.explains:
        note_departure(sim, connection, slot, now)
    _count_sent(sim, sender, fields, is_repair)
    return slot


@rare
def cut_short(sim: Sim, sender: Sender, message: Message, most_bytes: int) -> None:
    cut_to(sim, message, most_bytes)
    set_end(sim, sender, message)


@inline
def _count_sent(sim: Sim, sender: Sender, fields: HostFields, is_repair: bool) -> None:
    ack_every = sim.settings.ack_every
    header_bytes = sim.settings.header_bytes - sender.spared_bytes
    sim.worker.sent_packets += 1
    sim.worker.retransmits += fields.number < sender.fresh_packet
    sender.last_sent_ps, sender.last_wire_bytes = fields.sent_ps, fields.payload_bytes + header_bytes
    sender.gap_ps_per_byte, sender.credit_bytes = sender.ps_per_byte, sender.credit_bytes - fields.payload_bytes
    if not is_repair:
        sender.next_packet += 1
        sender.next_byte += fields.payload_bytes
        sender.fresh_packet = max(sender.fresh_packet, sender.next_packet)
        if fields.ends_message:
            move_to_message(sim, sender, sim.messages[fields.message].next)
    is_due = ack_every == 1 or is_repair or sender.next_packet % ack_every == 0
    fields.wants_ack = is_due or fields.ends_message or is_window_full(sim, sender) or sender.credit_bytes <= 0
    fields.more_follows = sender.next_packet < sender.end_packet
    if fields.wants_ack:
        if sender.asked_packet == sender.acked_packet or (is_repair and sender.timeouts):
            sender.waiting_since_ps = fields.sent_ps
        sender.asked_packet = max(sender.asked_packet, fields.number + 1)


@kernel
def on_reply(sim: Sim, packet: PacketEvent, now: int) -> None:
    """An ACK, a NAK or the policy's own packet came from the receiver."""
    fields = sim.host_fields[packet.host_fields]
    connection = fields.connection
    sender = sim.senders[connection]
    catch_up_timers(sim, 2 * connection, now)
    hook, acked_bytes, is_nak = ON_NOTIFICATION, 0, packet.flags & REPORTS_LOSS != 0
    has_lost, early_bytes = is_nak, sender.early_bytes
    if packet.flags & ACKNOWLEDGES:
        hook, acked_bytes = ON_ACK, _acknowledge(sim, connection, fields.number, now)
        if sim.settings.is_selective:
            has_lost = learn(sim, connection, fields, is_nak, now)
            set_window(sim, connection)
        elif is_nak:
            go_back(sim, sender)
    else:
        sim.counters[packet.subject].cnps_received += 1
    if not is_nak and has_hook(sender.hooks, hook):
        show_packet(sim, sim.policies[sender.policy], packet.host_fields, packet.flags)
        room = sim.settings.telemetry_hops
        if room:
            sim.call.rows_address = address_of(sim.hop_records, packet.host_fields * room, room)
            sim.call.rows = sim.hop_counts[packet.host_fields]
        sim.call.rtt_s = (now - fields.sent_ps) / PS_PER_S
        sim.call.acked_bytes = acked_bytes + sender.early_bytes - early_bytes
        run_hook(sim, 2 * connection, hook, now)
    if has_lost:
        _report_loss(sim, connection, False, packet.host_fields if is_nak and sim.settings.is_selective else NONE, now)
    if sender.column != NONE:
        record_rate(sim, sender, acked_bytes, now)
    discard(sim, packet.host_fields)
    schedule_sender(sim, connection, now, now)


@kernel
def on_sender_alarm(sim: Sim, connection: int, now: int) -> None:
    sender = sim.senders[connection]
    if sender.rate_bps == 0 and not sender.is_cut_off:  # it opened with no path
        start_policy(sim, connection)
        if has_hook(sender.hooks, ON_START):
            run_hook(sim, 2 * connection, ON_START, now)
        slot = int(sender.first_message)
        while slot != NONE:
            report_message(sim, slot, now)
            slot = int(sim.messages[slot].next)
    catch_up_timers(sim, 2 * connection, now)
    if deadline_ps(sim, sender) <= now:
        sender.timeouts += 1
        sim.worker.timeouts += 1
        resend(sim, connection, now)
        _report_loss(sim, connection, True, NONE, now)
    schedule_sender(sim, connection, now, now)


@rare
def resend(sim: Sim, connection: int, now: int) -> None:
    """Nothing is known of what is in flight."""
    sender = sim.senders[connection]
    if sim.settings.is_selective:
        sender.waiting_since_ps = now
        time_out(sim, connection)
    else:
        go_back(sim, sender)


@rare
def _report_loss(sim: Sim, connection: int, timed_out: bool, trimmed: int, now: int) -> None:
    """`trimmed` is the `HostFields` of a trimmed packet, if any."""
    if has_hook(sim.senders[connection].hooks, ON_LOSS):
        sim.call.timed_out, sim.call.trimmed = timed_out, trimmed != NONE
        sim.call.payload_bytes = 0 if trimmed == NONE else sim.host_fields[trimmed].payload_bytes
        run_hook(sim, 2 * connection, ON_LOSS, now)


@inline
def _acknowledge(sim: Sim, connection: int, number: int, now: int) -> int:
    """All packets before `number` have arrived. Returns the payload that this is the first news of."""
    sender = sim.senders[connection]
    if number <= sender.acked_packet:
        return 0
    if sim.settings.is_selective:
        forget(sim, connection, number)
    before = sender.acked_byte
    while sender.first_message != NONE and sim.messages[sender.first_message].end_packet <= number:
        complete_message(sim, sender, now)
    if sender.first_message == NONE:
        sender.acked_byte = sender.end_byte
    else:
        message = sim.messages[sender.first_message]
        sender.acked_byte = message.first_byte + (number - message.first_packet) * sim.settings.mtu_bytes
    sender.acked_packet, sender.asked_packet = number, max(sender.asked_packet, number)
    sender.waiting_since_ps, sender.timeouts = now, 0
    if sender.next_packet < number:
        go_back(sim, sender)  # forwards, here: what it was sending again had arrived after all
    return sender.acked_byte - before


@rare
def go_back(sim: Sim, sender: Sender) -> None:
    sender.next_packet = sender.asked_packet = sender.acked_packet
    sender.next_byte = sender.acked_byte
    move_to_message(sim, sender, sender.first_message)
