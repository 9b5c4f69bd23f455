"""Parcels reach their hosts, and become packets again for the policy and messages for the executor."""

from fabric.engine.core.executor.state import Message
from fabric.engine.core.hashing import uniform
from fabric.engine.fluid.kernels.feedback import is_receiver_dormant, is_sender_dormant, show_receiver, show_sender
from fabric.engine.fluid.kernels.parcels import give_slot
from fabric.engine.fluid.kernels.routes import end_position, give_up, start_position
from fabric.engine.fluid.state import ROUTE_ROWS, SLACK_BYTES, UNSETTLED, Fluid, Parcel, Stream
from fabric.engine.packet.kernels.hooks import ON_RECEIVE, has_hook
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE
from fabric.jit.skew_heap import bring_forward, clear

_MOST_TRAIN_PACKETS = 62  # a bit each
_MOST_THINNESS = 100_000.0


@kernel
def deliver_parcels(sim: Fluid) -> None:
    sink = sim.links[len(sim.ports)]
    slot, sink.first_gathered = int(sink.first_gathered), NONE
    while slot != NONE:
        parcel = sim.parcels[slot]
        sim.hops[parcel.hop].gathered = NONE
        _deliver(sim, parcel.hop // ROUTE_ROWS, parcel)
        sim.stepper.work, sim.stepper.delivered_step = sim.stepper.work + 1, sim.stepper.steps
        lacking = 1 - parcel.size_bytes / sim.settings.full_packet_bytes
        sim.stepper.thinness = max(sim.stepper.thinness + lacking, 0.0)
        give_slot(sim, slot)
        slot = int(parcel.next)
    if sim.stepper.thinness > _MOST_THINNESS:
        give_up(sim, UNSETTLED)


@inline
def _deliver(sim: Fluid, connection: int, parcel: Parcel) -> None:
    stream, receiver, full_bytes = sim.streams[connection], sim.receivers[connection], sim.settings.full_packet_bytes
    stream.delivered_position = max(stream.delivered_position, parcel.position)
    stream.delivered_rate = parcel.size_bytes / sim.stepper.step_ps
    while stream.arriving != NONE:
        message = sim.messages[stream.arriving]
        first, last = start_position(sim, message), end_position(sim, message)
        is_whole = parcel.position >= last - SLACK_BYTES
        end_packet = message.end_packet
        if not is_whole:
            end_packet = min(message.first_packet + int((parcel.position - first) / full_bytes), end_packet - 1)
        while receiver.expected_packet < end_packet:
            packets = min(end_packet - receiver.expected_packet, _MOST_TRAIN_PACKETS)
            if sim.senders[connection].hooks:
                _show_train(sim, connection, parcel, message, packets)
            count_delivered(sim, connection, message, packets)
        if not is_whole:
            return
        span_share = min((parcel.position - last) / parcel.size_bytes, 1.0)
        left_ps = parcel.end_ps - span_share * (parcel.end_ps - parcel.start_ps)
        schedule_arrival(sim, stream, left_ps + _last_packet_ps(sim, connection, last - first))


@inline
def _last_packet_ps(sim: Fluid, connection: int, message_bytes: float) -> float:
    """What links add to the fluid's time. A paced packet leaves at the start of the gap that the fluid fills."""
    sender, stream, full_bytes = sim.senders[connection], sim.streams[connection], sim.settings.full_packet_bytes
    last_bytes = min(message_bytes, float(full_bytes))
    gap_ps = last_bytes * (sender.ps_per_byte - sim.links[sender.port].ps_per_byte)
    return latency_ps(sim, stream, last_bytes) - min(max(gap_ps, 0.0), stream.back_ps)


@inline
def latency_ps(sim: Fluid, stream: Stream, message_bytes: float) -> float:
    share = min(message_bytes / sim.settings.full_packet_bytes, 1.0)
    return stream.back_ps + share * (stream.forward_ps - stream.back_ps)


@inline
def _show_train(sim: Fluid, connection: int, parcel: Parcel, message: Message, packets: int) -> None:
    train, first_packet = sim.train, sim.receivers[connection].expected_packet
    train.packets, train.ends_message = packets, first_packet + packets == message.end_packet
    train.marks = train.notices = 0
    if parcel.marked_bytes:
        share, key = parcel.marked_bytes / parcel.size_bytes, sim.ends[2 * connection].key
        for packet in range(packets):
            train.marks |= (uniform(key, ~(first_packet + packet)) < share) << packet
    is_plain, wait_ps = not (train.marks or train.ends_message), parcel.start_ps - parcel.sent_start_ps
    if is_plain and is_receiver_dormant(sim, connection) and is_sender_dormant(sim, connection, wait_ps):
        return
    _time_train(sim, sim.streams[connection], parcel, message, first_packet - message.first_packet)
    if has_hook(sim.receivers[connection].hooks, ON_RECEIVE):
        show_receiver(sim, connection, first_packet + packets < sim.senders[connection].end_packet)
    show_sender(sim, connection)


@inline
def _time_train(sim: Fluid, stream: Stream, parcel: Parcel, message: Message, packets_before: int) -> None:
    train, mtu_bytes, full_bytes = sim.train, sim.settings.mtu_bytes, sim.settings.full_packet_bytes
    train.last_payload_bytes = min(message.size_bytes - (packets_before + train.packets - 1) * mtu_bytes, mtu_bytes)
    # Shares of the parcel: what follows the first packet, and each packet.
    behind_bytes = parcel.position - start_position(sim, message) - (packets_before + 1) * full_bytes
    behind = min(max(behind_bytes / parcel.size_bytes, 0.0), 1.0)
    each = min(full_bytes / parcel.size_bytes, behind / max(train.packets - 1, 1))
    span_ps, last_wait_ps = parcel.end_ps - parcel.start_ps, max(parcel.end_ps - parcel.sent_end_ps, 0.0)
    growth_ps = last_wait_ps - max(parcel.start_ps - parcel.sent_start_ps, 0.0)
    train.first_ps, train.gap_ps = parcel.end_ps - behind * span_ps + stream.forward_ps, each * span_ps
    train.first_wait_ps, train.wait_change_ps = last_wait_ps - behind * growth_ps, each * growth_ps


@inline
def count_delivered(sim: Fluid, connection: int, message: Message, packets: int) -> None:
    """They count as sent and acknowledged only now, so that packets can take over from here."""
    sender, receiver = sim.senders[connection], sim.receivers[connection]
    stream, worker = sim.streams[connection], sim.worker
    receiver.expected_packet += packets
    offset_bytes = (receiver.expected_packet - message.first_packet) * sim.settings.mtu_bytes
    payload_bytes = message.first_byte + min(offset_bytes, message.size_bytes) - sender.acked_byte
    sender.acked_byte += payload_bytes
    sender.acked_packet = sender.asked_packet = receiver.expected_packet
    if sender.next_packet < sender.acked_packet:
        sender.next_packet, sender.next_byte = sender.acked_packet, sender.acked_byte
    worker.sent_packets += packets
    worker.delivered_packets += packets
    worker.delivered_bytes += payload_bytes
    sim.status.nvlink_bytes += payload_bytes * sim.ports[receiver.port].is_nvlink
    worker.data_packet_hops += packets * stream.hops
    stream.acked_bytes += payload_bytes
    if stream.lowest_rate_bps == 0 or sender.rate_bps < stream.lowest_rate_bps:
        stream.lowest_rate_bps = sender.rate_bps
    for row in range(connection * ROUTE_ROWS, connection * ROUTE_ROWS + stream.back_hops):
        sim.links[sim.hops[row].back_link].ack_bytes += packets * sim.settings.ack_bytes


@kernel
def schedule_arrival(sim: Fluid, stream: Stream, time_ps: float) -> None:
    """Of the message that was arriving. A connection's messages keep their order."""
    slot = stream.arriving
    stream.arriving, stream.arrived_ps = sim.messages[slot].next, max(int(time_ps), stream.arrived_ps + 1)
    schedule(sim, slot, stream.arrived_ps, False)


@inline
def schedule(sim: Fluid, slot: int, due_ps: int, is_ack: bool) -> None:
    stepper, event = sim.stepper, sim.message_events[slot]
    clear(event)
    stepper.scheduled += 2
    event.order = stepper.scheduled + is_ack
    stepper.first_message = bring_forward(sim.message_events, stepper.first_message, slot, due_ps)
