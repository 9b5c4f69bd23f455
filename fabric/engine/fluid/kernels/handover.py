"""Packets in queues become parcels; and, the other way, senders go back to what has been delivered."""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.core.state import PacketEvent
from fabric.engine.fluid.kernels.delivery import schedule
from fabric.engine.fluid.kernels.events import run_events, run_message_event, wake_stream, watch_host
from fabric.engine.fluid.kernels.parcels import gather, seal_batch, take_slot
from fabric.engine.fluid.kernels.routes import end_position, route_stream, settle_levels, start_position
from fabric.engine.fluid.kernels.series import tally_steps
from fabric.engine.fluid.state import GOING, ROUTE_ROWS, SLACK_BYTES, STEPPING, Fluid
from fabric.engine.packet.kernels.messages import move_to_message
from fabric.engine.packet.kernels.sender import go_back
from fabric.engine.packet.kernels.timers import alarm_of
from fabric.jit.kernel import kernel
from fabric.jit.records import NONE


@kernel
def take_over(sim: Fluid) -> None:
    """Changes nothing of the packet engine's unless every connection can be carried."""
    for at in range(len(sim.open_connections)):
        if sim.senders[sim.open_connections[at]].first_message != NONE:
            route_stream(sim, sim.open_connections[at])
    settle_levels(sim)
    if sim.stepper.verdict != GOING:
        return
    for at in range(len(sim.open_connections)):
        _start_at_receiver(sim, sim.open_connections[at])
    for index in range(len(sim.ports)):
        slot = NONE if sim.ports[index].is_nvlink else int(sim.lanes[index].first_queued)
        while slot != NONE:
            _queue_packet(sim, index, sim.queued[slot])
            slot = int(sim.queued[slot].next)
        sim.lanes[index].first_ready = NONE
        sim.ports[index].backlog = sim.lanes[index].first_queued != NONE
    for at in range(len(sim.open_connections)):
        _resume_sending(sim, sim.open_connections[at])
    for host in range(len(sim.host_events)):
        watch_host(sim, host)
    sim.stepper.task = STEPPING


@kernel
def _start_at_receiver(sim: Fluid, connection: int) -> None:
    sender, stream = sim.senders[connection], sim.streams[connection]
    expected = sim.receivers[connection].expected_packet
    before_byte, slot, now = sender.acked_byte, int(sender.first_message), sim.stepper.now_ps
    stream.arrived_ps, stream.sent_ps, stream.policy_rate = now - int(stream.back_ps / 2), now, 1 / sender.ps_per_byte
    while slot != NONE and sim.messages[slot].end_packet <= expected:
        stream.arrived_ps += 1
        schedule(sim, slot, stream.arrived_ps + int(stream.back_ps), True)
        slot = int(sim.messages[slot].next)
    stream.arriving, sender.acked_byte = slot, sender.end_byte
    if slot != NONE:
        message = sim.messages[slot]
        sender.acked_byte = message.first_byte + (expected - message.first_packet) * sim.settings.mtu_bytes
    sim.worker.sent_packets -= sender.next_packet - expected
    sender.acked_packet = sender.asked_packet = sender.next_packet = expected
    sender.next_byte, sender.is_ready, sender.last_wire_bytes = sender.acked_byte, False, 0
    stream.sent_position = stream.delivered_position = sender.acked_byte + expected * sim.settings.header_bytes
    stream.acked_bytes, stream.sender_ps, stream.receiver_ps = sender.acked_byte - before_byte, now, now


@kernel
def _queue_packet(sim: Fluid, index: int, packet: PacketEvent) -> None:
    """Packets on the wires ahead of it will arrive with it. Those behind the last that is queued are sent again."""
    fields, link = sim.host_fields[packet.host_fields], sim.links[index]
    if not fields.is_data:
        return
    stream, message = sim.streams[fields.connection], sim.messages[fields.message]
    for row in range(fields.connection * ROUTE_ROWS + 1, fields.connection * ROUTE_ROWS + stream.hops):
        if sim.hops[row].link == index:
            slot = take_slot(sim)
            parcel, packets = sim.parcels[slot], fields.number + 1 - message.first_packet
            position = start_position(sim, message) + packets * sim.settings.full_packet_bytes
            parcel.position = min(position, end_position(sim, message))
            parcel.size_bytes, parcel.marked_bytes, parcel.hop = packet.wire_bytes, 0.0, row
            parcel.start_ps, parcel.end_ps = sim.stepper.now_ps - 1, sim.stepper.now_ps
            parcel.sent_start_ps = parcel.sent_end_ps = fields.sent_ps + stream.forward_ps / 2
            stream.sent_position = max(stream.sent_position, parcel.position)
            gather(sim, slot)
            seal_batch(sim, link)
            sim.links[sim.hops[row - 1].link].held_bytes += packet.wire_bytes
            sim.buffers[link.node].used_bytes += packet.wire_bytes


@kernel
def _resume_sending(sim: Fluid, connection: int) -> None:
    sender, stream = sim.senders[connection], sim.streams[connection]
    slot = int(stream.arriving)
    while slot != NONE and end_position(sim, sim.messages[slot]) <= stream.sent_position + SLACK_BYTES:
        message = sim.messages[slot]
        sender.next_packet, sender.next_byte = message.end_packet, message.first_byte + message.size_bytes
        slot = int(message.next)
    move_to_message(sim, sender, slot)
    sender.ready_ps = max(sender.ready_ps, sim.stepper.now_ps)
    wake_stream(sim, connection, sim.stepper.now_ps)


@kernel
def hand_back(sim: Fluid) -> bool:
    """Returns False, to be called again, if Python must first make room."""
    stepper = sim.stepper
    if not run_events(sim, stepper.now_ps):
        return False
    while stepper.first_message != NONE:
        if sim.status.must_return:
            return False
        run_message_event(sim)
    stepper.steps += 2
    tally_steps(sim)
    for connection in range(len(sim.streams)):
        if sim.senders[connection].is_open:
            _go_back_to_packets(sim, connection, stepper.now_ps)
    return True


@kernel
def _go_back_to_packets(sim: Fluid, connection: int, now: int) -> None:
    sender, stream = sim.senders[connection], sim.streams[connection]
    go_back(sim, sender)
    sender.fresh_packet, sender.is_ready, sender.waiting_since_ps = sender.next_packet, False, now
    # The policy has already seen the ACKs that were on their way, and its clock must go on from there.
    sim.ends[2 * connection].opened_ps -= max(stream.sender_ps - now, 0)
    sim.ends[2 * connection + 1].opened_ps -= max(stream.receiver_ps - now, 0)
    if sender.next_message != NONE:
        set_alarm(sim, sender.src, alarm_of(sim, 2 * connection), now)
