"""The receiving half of a connection. It takes packets in order only, as RoCE does."""

from fabric.engine.alarms import set_alarm
from fabric.engine.executor.messages import on_message_arrived
from fabric.engine.packet.kernels.connections import alarm_of
from fabric.engine.packet.kernels.hooks import ON_RECEIVE, catch_up_timers, has_hook, run_hook, show_packet
from fabric.engine.packet.kernels.links import free_packet
from fabric.engine.packet.kernels.ports import pass_control
from fabric.engine.packet.state import ACK, DATA, ENDS_MESSAGE, FREE, MARKED, MORE_FOLLOWS, NAK, WANTS_ACK, Packet, Receiver, Sim
from fabric.engine.state import NEVER
from fabric.native.kernel import inline, kernel
from fabric.policy.call import TIMERS


@kernel
def on_request(sim: Sim, slot: int, now: int) -> None:
    """Data, or the policy's own packet, came from the sender."""
    packet = sim.packets[slot]
    receiver = sim.receivers[packet.connection]
    reply = _accept(sim, receiver, packet, now) if packet.kind == DATA else FREE
    if has_hook(sim, ON_RECEIVE):
        end = 2 * packet.connection + 1
        catch_up_timers(sim, end, now)
        receiver.last_arrival_ps, receiver.expects_more = now, packet.flags & MORE_FOLLOWS != 0
        show_packet(sim, slot)
        run_hook(sim, end, ON_RECEIVE, now)
        _set_alarm(sim, packet.connection)
    if reply == FREE:
        free_packet(sim, slot)
        return
    packet.kind, packet.flags, receiver.marked = reply, MARKED * receiver.marked, False
    packet.dst, packet.number, packet.wire_bytes = receiver.src, receiver.expected_packet, sim.settings.ack_bytes
    pass_control(sim, receiver.port, slot, now)


@kernel
def on_receiver_alarm(sim: Sim, connection: int, now: int) -> None:
    catch_up_timers(sim, 2 * connection + 1, now)
    _set_alarm(sim, connection)


@inline
def _accept(sim: Sim, receiver: Receiver, packet: Packet, now: int) -> int:
    """Take or discard a data packet. Returns the kind of reply, or FREE for none."""
    receiver.marked |= packet.flags & MARKED != 0
    reply = ACK if packet.flags & WANTS_ACK else FREE
    if packet.number == receiver.expected_packet:
        receiver.expected_packet += 1
        receiver.stray_packet = -1
        sim.worker.delivered_packets += 1
        sim.worker.delivered_bytes += packet.payload_bytes
        if packet.flags & ENDS_MESSAGE:
            on_message_arrived(sim, sim.messages[packet.message], now)
        return reply
    sim.worker.discarded_packets += 1
    packet.flags &= ~ENDS_MESSAGE
    if packet.number < receiver.expected_packet:
        return reply
    # One NAK for a gap, and another each time the sender has gone back and still not filled it.
    is_news = receiver.stray_packet < 0 or packet.number <= receiver.stray_packet
    receiver.stray_packet = packet.number
    return NAK if is_news else FREE


@inline
def _set_alarm(sim: Sim, connection: int) -> None:
    """Once the sender has nothing more, each timer runs one more time and is then parked."""
    end, receiver = 2 * connection + 1, sim.receivers[connection]
    if sim.ends[end].next_timer_ps == NEVER:
        return
    for number in range(TIMERS):
        timer = sim.timers[end * TIMERS + number]
        if receiver.expects_more or timer.due_ps - timer.period_ps <= receiver.last_arrival_ps:
            set_alarm(sim, sim.ends[end].dst, alarm_of(sim, end), timer.due_ps)
