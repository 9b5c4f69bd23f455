"""One step of a host's port. Its connections share it, and start and stop at their own times within the step."""

from fabric.engine.core.state import Sender
from fabric.engine.fluid.kernels.capacity import count_pauses, open_link
from fabric.engine.fluid.kernels.feedback import run_sender_timers
from fabric.engine.fluid.kernels.parcels import gather, take_slot
from fabric.engine.fluid.kernels.routes import end_position, give_up, start_position
from fabric.engine.fluid.state import ROUTE_ROWS, SLACK_BYTES, SMALL_WINDOW, Fluid, Link, Stream
from fabric.engine.packet.kernels.messages import move_to_message
from fabric.engine.packet.kernels.sender import cut_short
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE

_FEWEST_WINDOW_PACKETS = 4


@kernel
def serve_host(sim: Fluid, index: int) -> bool:
    """Returns whether any connection has more to send."""
    link, step_ps = sim.links[index], sim.stepper.step_ps
    now, end_ps = float(sim.stepper.now_ps), float(sim.stepper.now_ps + step_ps)
    room_bytes, allowed_bytes = open_link(sim, index, link)
    connection = link.first_stream
    while connection != NONE:
        _begin_step(sim, link, connection)
        connection = sim.streams[connection].next_stream
    link.spare_bytes, is_held_back = allowed_bytes, False
    while now < end_ps:
        total_rate, until_ps = _share_out(sim, link, room_bytes / step_ps, now, end_ps)
        if total_rate:
            scale = min(allowed_bytes / step_ps / total_rate, 1.0) if allowed_bytes < room_bytes else 1.0
            until_ps = _send_until_change(sim, link, scale, now, until_ps)
            link.spare_bytes -= scale * total_rate * (until_ps - now)
            is_held_back |= scale < 1
        now = until_ps
    if is_held_back:
        count_pauses(sim, index, allowed_bytes / room_bytes)
    _end_step(sim, link)
    return link.first_stream != NONE


@inline
def _begin_step(sim: Fluid, link: Link, connection: int) -> None:
    sender, stream = sim.senders[connection], sim.streams[connection]
    now, step_ps = sim.stepper.now_ps, sim.stepper.step_ps
    if sim.ends[2 * connection].next_timer_ps <= now + step_ps // 2:
        run_sender_timers(sim, connection, now + step_ps // 2)
    policy_rate = 1 / sender.ps_per_byte
    lag = stream.lag if stream.sent_ps >= now else 0.0
    stream.most_rate, stream.policy_rate = policy_rate + lag * (stream.policy_rate - policy_rate), policy_rate
    if sender.window_bytes < float("inf"):
        stream.most_rate = min(stream.most_rate, _window_rate(sim, sender, stream))
    if sender.stop_ps < now + step_ps:
        stop_flow(sim, sender, stream)
    stream.step_bytes = 0.0
    # A message that answers an arrival of the last step was posted within it, and gets what the port had to spare.
    late_ps = now - max(float(sender.ready_ps), stream.sent_ps, float(now - step_ps))
    if late_ps > 0 and link.spare_bytes > 1:
        rate = min(stream.most_rate, link.spare_bytes / late_ps, 1 / link.ps_per_byte)
        busy_ps = min(late_ps, stream.left_bytes / rate)
        link.spare_bytes -= rate * busy_ps
        _send(sim, sender, stream, rate, now - late_ps, now - late_ps + busy_ps)


@kernel
def _window_rate(sim: Fluid, sender: Sender, stream: Stream) -> float:
    """That which leaves a window's worth in the queues and on the wires when the step ends."""
    settings, step_ps = sim.settings, sim.stepper.step_ps
    if sender.window_bytes < _FEWEST_WINDOW_PACKETS * settings.mtu_bytes:
        give_up(sim, SMALL_WINDOW)
    # The last packet goes if any of it fits.
    window_bytes = (sender.window_bytes / settings.mtu_bytes + 0.5) * settings.full_packet_bytes
    queued_bytes = stream.sent_position - stream.delivered_position
    if queued_bytes < 1:
        return window_bytes / stream.round_trip_ps
    leaving_bytes = min(stream.delivered_rate * step_ps, queued_bytes + stream.rate * step_ps)
    stream.delivered_rate = 0.0
    return max(window_bytes - queued_bytes + leaving_bytes, 1.0) / (stream.round_trip_ps + step_ps)


@kernel
def stop_flow(sim: Fluid, sender: Sender, stream: Stream) -> None:
    """An unbounded flow ends with the first packet that it sends after its stop."""
    message = sim.messages[sender.next_message]
    position = stream.sent_position + stream.rate * max(sender.stop_ps - sim.stepper.now_ps, 0)
    packets = int((position - start_position(sim, message)) / sim.settings.full_packet_bytes) + 2
    cut_short(sim, sender, message, packets * sim.settings.mtu_bytes)
    stream.left_bytes, sender.stop_ps = end_position(sim, message) - stream.sent_position, NEVER


@inline
def _share_out(sim: Fluid, link: Link, link_rate: float, now: float, until_ps: float) -> tuple[float, float]:
    """Sets each rate. Returns their sum, and when another connection will be ready."""
    sending, total_rate, connection = 0, 0.0, link.first_stream
    while connection != NONE:
        sender, stream = sim.senders[connection], sim.streams[connection]
        stream.rate = 0.0
        if sender.next_message != NONE and sender.ready_ps > now:
            until_ps = min(until_ps, float(sender.ready_ps))
        elif sender.next_message != NONE:
            stream.rate = min(stream.most_rate, link_rate)
            sending, total_rate = sending + 1, total_rate + stream.rate
        connection = stream.next_stream
    if sending > 1:
        total_rate = _take_turns(sim, link, link_rate, sending, total_rate)
    return total_rate, until_ps


@kernel
def _take_turns(sim: Fluid, link: Link, link_rate: float, sending: int, wanted_rate: float) -> float:
    """A paced packet that finds the port busy waits half a packet, and never makes that up. Then max-min shares."""
    total_rate, connection = 0.0, link.first_stream
    while connection != NONE:
        stream = sim.streams[connection]
        if stream.rate:
            others = min(wanted_rate - stream.rate, link_rate - min(stream.rate, link_rate / sending)) / link_rate
            stream.rate /= 1 + others * stream.rate / (2 * link_rate)
            total_rate += stream.rate
        connection = stream.next_stream
    if total_rate <= link_rate:
        return total_rate
    fair_rate, before = link_rate / sending, NONE
    while True:
        below, below_rate, connection = 0, 0.0, link.first_stream
        while connection != NONE:
            stream = sim.streams[connection]
            if 0 < stream.rate < fair_rate:
                below, below_rate = below + 1, below_rate + stream.rate
            connection = stream.next_stream
        if below <= before or below == sending:
            break
        fair_rate, before = (link_rate - below_rate) / (sending - below), below
    connection = link.first_stream
    while connection != NONE:
        stream = sim.streams[connection]
        stream.rate, connection = min(stream.rate, fair_rate), stream.next_stream
    return link_rate


@inline
def _send_until_change(sim: Fluid, link: Link, scale: float, now: float, until_ps: float) -> float:
    """Returns when that is: at the latest, when the first message ends."""
    connection = link.first_stream
    while connection != NONE:
        stream = sim.streams[connection]
        stream.rate *= scale
        if stream.rate and stream.left_bytes < stream.rate * (until_ps - now):
            until_ps = now + max(stream.left_bytes / stream.rate, 1.0 + now * 2.0**-51)
        connection = stream.next_stream
    connection = link.first_stream
    while connection != NONE:
        stream = sim.streams[connection]
        if stream.rate:
            _send(sim, sim.senders[connection], stream, stream.rate, now, until_ps)
        connection = stream.next_stream
    return until_ps


@inline
def _send(sim: Fluid, sender: Sender, stream: Stream, rate: float, start_ps: float, end_ps: float) -> None:
    size_bytes = rate * (end_ps - start_ps)
    if not stream.step_bytes:
        stream.step_start_ps = start_ps
    stream.sent_ps = end_ps
    if size_bytes < stream.left_bytes - SLACK_BYTES:
        stream.step_bytes += size_bytes
        stream.sent_position += size_bytes
        stream.left_bytes -= size_bytes
    else:
        stream.step_bytes += stream.left_bytes
        finish_sending(sim, sender, stream)


@kernel
def finish_sending(sim: Fluid, sender: Sender, stream: Stream) -> None:
    message = sim.messages[sender.next_message]
    stream.sent_position = end_position(sim, message)
    sender.next_packet, sender.next_byte = message.end_packet, message.first_byte + message.size_bytes
    move_to_message(sim, sender, message.next)
    if message.next != NONE:
        stream.left_bytes = end_position(sim, sim.messages[message.next]) - stream.sent_position


@inline
def _end_step(sim: Fluid, link: Link) -> None:
    """What each connection sent goes on as a parcel, and those that have no more leave the list."""
    previous, connection = NONE, int(link.first_stream)
    while connection != NONE:
        sender, stream = sim.senders[connection], sim.streams[connection]
        if stream.step_bytes:
            slot = take_slot(sim)
            parcel = sim.parcels[slot]
            parcel.size_bytes, parcel.marked_bytes, parcel.position = stream.step_bytes, 0.0, stream.sent_position
            parcel.start_ps = parcel.sent_start_ps = stream.step_start_ps
            parcel.end_ps = parcel.sent_end_ps = stream.sent_ps
            parcel.hop = connection * ROUTE_ROWS + 1
            link.sent_bytes += stream.step_bytes
            link.held_bytes += stream.step_bytes
            gather(sim, slot)
        if sender.next_message != NONE:
            previous = connection
        elif previous == NONE:
            sender.is_ready, link.first_stream = False, stream.next_stream
        else:
            sender.is_ready, sim.streams[previous].next_stream = False, stream.next_stream
        connection = int(stream.next_stream)
