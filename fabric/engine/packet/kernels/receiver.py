"""The receiving half of a connection."""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.core.paths import new_packet
from fabric.engine.core.routing import TOFU
from fabric.engine.core.state import ACK, CONTROL, MARKED, NAK, REPORTS_LOSS, URGENT, PacketEvent, Receiver
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.histograms import count_delay
from fabric.engine.packet.kernels.hooks import (
    ON_RECEIVE,
    ON_TRIM,
    ON_TURN,
    catch_up_timers,
    has_hook,
    run_hook,
    show_packet,
)
from fabric.engine.packet.kernels.links import discard, transmit
from fabric.engine.packet.kernels.messages import report_arrival
from fabric.engine.packet.kernels.queues import queue_aside, send_own
from fabric.engine.packet.kernels.selective import ARRIVED, SENT, fate_of, set_fate
from fabric.engine.packet.kernels.tails.chains import note_delivery
from fabric.engine.packet.kernels.timers import alarm_of
from fabric.engine.packet.kernels.turns import take_turn
from fabric.engine.packet.state import HostFields, Sim
from fabric.jit.kernel import inline, kernel, rare
from fabric.jit.records import NEVER, NONE
from fabric.plan.transport import EVERYWHERE, NOWHERE
from fabric.policy.call import TIMERS

_NO_REPLY = 0


@kernel
def on_data(sim: Sim, packet: PacketEvent, now: int) -> None:
    """Data, its trimmed header, or the policy's own packet came from the sender."""
    fields = sim.host_fields[packet.host_fields]
    receiver, is_trimmed = sim.receivers[fields.connection], packet.flags & REPORTS_LOSS != 0
    receiver.marked |= packet.flags & MARKED != 0
    delivered = sim.worker.delivered_packets
    if packet.flags & CONTROL:
        reply = NAK if is_trimmed else _NO_REPLY
    elif sim.settings.is_selective:
        reply = _accept_in_any_order(sim, receiver, fields, now)
    else:
        reply = _accept_in_order(sim, receiver, fields, now)
    if sim.worker.delivered_packets > delivered:
        if not sim.ports[packet.subject].is_nvlink:
            count_delay(sim, packet, fields)
        if sim.settings.explains:
            note_delivery(sim, packet.host_fields, now)
    hook = ON_TRIM if is_trimmed else ON_RECEIVE
    if has_hook(receiver.hooks, hook):
        end = 2 * fields.connection + 1
        catch_up_timers(sim, end, now)
        receiver.last_arrival_ps, receiver.expects_more = now, fields.more_follows
        show_packet(sim, sim.policies[receiver.policy], packet.host_fields, packet.flags)
        sim.call.arrival_port = packet.subject - sim.nodes[sim.ports[packet.subject].node].first_port
        if has_hook(receiver.hooks, ON_TURN):
            sim.turn_requests[fields.connection].arrival_port = packet.subject
        run_hook(sim, end, hook, now)
        _set_alarm(sim, fields.connection)
    if reply == _NO_REPLY:
        discard(sim, packet.host_fields)
        return
    fields.message = fields.number - receiver.expected_packet
    fields.number, fields.is_data = receiver.expected_packet, False
    path = receiver.path if sim.settings.routing == TOFU else packet.path
    flags = reply | MARKED * receiver.marked
    ack_bytes = sim.settings.ack_bytes - receiver.spared_bytes
    _send_reply(sim, receiver, new_packet(sim, ack_bytes, flags, receiver.target, path, packet.host_fields), now)
    receiver.marked &= reply == NAK  # only ACKs show the policy a mark


@inline
def _send_reply(sim: Sim, receiver: Receiver, reply: PacketEvent, now: int) -> None:
    if sim.settings.ack_priority == EVERYWHERE:
        reply.flags |= URGENT
        transmit(sim, receiver.port, reply, now)
        return
    is_blocked = sim.ports[receiver.port].blocked >> receiver.lane & 1
    is_held = is_blocked or lane_of(sim, receiver.port, receiver.lane).first_queued != NONE
    if is_held and sim.settings.ack_priority == NOWHERE:
        reply.subject = NONE
        queue_aside(sim, receiver.port, reply, receiver.lane, now)
    else:
        send_own(sim, receiver.port, reply, receiver.lane, now)


@rare
def on_receiver_alarm(sim: Sim, connection: int, now: int) -> None:
    catch_up_timers(sim, 2 * connection + 1, now)
    if has_hook(sim.receivers[connection].hooks, ON_TURN) and take_turn(sim, connection, now):
        run_hook(sim, 2 * connection + 1, ON_TURN, now)
    _set_alarm(sim, connection)


@inline
def _accept_in_order(sim: Sim, receiver: Receiver, fields: HostFields, now: int) -> int:
    """Take or discard a data packet. Returns the kind of reply."""
    reply = ACK if fields.wants_ack else _NO_REPLY
    if fields.number == receiver.expected_packet:
        receiver.expected_packet += 1
        receiver.stray_packet = -1
        _count_delivered(sim, receiver, fields)
        if fields.ends_message:
            report_arrival(sim, fields.message, now)
        return reply
    sim.worker.discarded_packets += 1
    fields.ends_message = False
    if fields.number < receiver.expected_packet:
        return reply
    # One NAK for a gap, and another each time the sender has gone back and still not filled it.
    is_news = receiver.stray_packet < 0 or fields.number <= receiver.stray_packet
    receiver.stray_packet = fields.number
    return NAK if is_news else _NO_REPLY


@rare
def _accept_in_any_order(sim: Sim, receiver: Receiver, fields: HostFields, now: int) -> int:
    """Likewise. A packet that comes past a gap, or fills one, is always answered."""
    end, before = 2 * fields.connection + 1, receiver.expected_packet
    if fields.number < before or fate_of(sim, end, fields.number) == ARRIVED:
        sim.worker.discarded_packets += 1
        fields.ends_message = False
        return ACK
    _count_delivered(sim, receiver, fields)
    message = sim.messages[fields.message]
    message.arrived_packets += 1
    if message.arrived_packets == message.end_packet - message.first_packet:
        report_arrival(sim, fields.message, now)
    set_fate(sim, end, fields.number, ARRIVED)
    while fate_of(sim, end, receiver.expected_packet) == ARRIVED:
        set_fate(sim, end, receiver.expected_packet, SENT)
        receiver.expected_packet += 1
    return ACK if fields.wants_ack or receiver.expected_packet != before + 1 else _NO_REPLY


@inline
def _count_delivered(sim: Sim, receiver: Receiver, fields: HostFields) -> None:
    sim.worker.delivered_packets += 1
    sim.worker.delivered_bytes += fields.payload_bytes
    sim.status.nvlink_bytes += fields.payload_bytes * sim.ports[receiver.port].is_nvlink


@inline
def _set_alarm(sim: Sim, connection: int) -> None:
    """Once the sender has nothing more, each timer runs one more time and is then deferred."""
    end, receiver = 2 * connection + 1, sim.receivers[connection]
    if sim.ends[end].next_timer_ps == NEVER:
        return
    for number in range(TIMERS):
        timer = sim.timers[end * TIMERS + number]
        if receiver.expects_more or timer.due_ps - timer.period_ps <= receiver.last_arrival_ps:
            set_alarm(sim, sim.ends[end].dst, alarm_of(sim, end), timer.due_ps)
