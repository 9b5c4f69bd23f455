"""The receiving half of a connection. It takes packets in order only, as RoCE does."""

from fabric.engine.alarms import set_alarm
from fabric.engine.executor.messages import on_message_arrived
from fabric.engine.packet.kernels.connections import alarm_of
from fabric.engine.packet.kernels.hooks import ON_RECEIVE, catch_up_timers, has_hook, run_hook, show_packet
from fabric.engine.packet.kernels.links import address, discard, transmit
from fabric.engine.packet.state import ACK, CONTROL, MARKED, NAK, Contents, Mail, Receiver, Sim
from fabric.engine.state import NEVER
from fabric.native.kernel import inline, kernel
from fabric.policy.call import TIMERS

_NO_REPLY = 0


@kernel
def on_request(sim: Sim, packet: Mail, now: int) -> None:
    """Data, or the policy's own packet, came from the sender."""
    contents = sim.contents[packet.contents]
    receiver = sim.receivers[contents.connection]
    receiver.marked |= packet.flags & MARKED != 0
    reply = _NO_REPLY if packet.flags & CONTROL else _accept(sim, receiver, contents, now)
    if has_hook(sim, ON_RECEIVE):
        end = 2 * contents.connection + 1
        catch_up_timers(sim, end, now)
        receiver.last_arrival_ps, receiver.expects_more = now, contents.more_follows
        show_packet(sim, packet.contents, packet.flags)
        run_hook(sim, end, ON_RECEIVE, now)
        _set_alarm(sim, contents.connection)
    if reply == _NO_REPLY:
        discard(sim, packet.contents)
        return
    contents.number, contents.is_data = receiver.expected_packet, False
    ack = transmit(sim, receiver.port, sim.settings.ack_bytes, reply | MARKED * receiver.marked, now)
    address(ack, receiver.src, packet.path, packet.contents)
    receiver.marked &= reply == NAK  # only ACKs show the policy a mark


@kernel
def on_receiver_alarm(sim: Sim, connection: int, now: int) -> None:
    catch_up_timers(sim, 2 * connection + 1, now)
    _set_alarm(sim, connection)


@inline
def _accept(sim: Sim, receiver: Receiver, contents: Contents, now: int) -> int:
    """Take or discard a data packet. Returns the kind of reply."""
    reply = ACK if contents.wants_ack else _NO_REPLY
    if contents.number == receiver.expected_packet:
        receiver.expected_packet += 1
        receiver.stray_packet = -1
        sim.worker.delivered_packets += 1
        sim.worker.delivered_bytes += contents.payload_bytes
        if contents.ends_message:
            on_message_arrived(sim, sim.messages[contents.message], now)
        return reply
    sim.worker.discarded_packets += 1
    contents.ends_message = False
    if contents.number < receiver.expected_packet:
        return reply
    # One NAK for a gap, and another each time the sender has gone back and still not filled it.
    is_news = receiver.stray_packet < 0 or contents.number <= receiver.stray_packet
    receiver.stray_packet = contents.number
    return NAK if is_news else _NO_REPLY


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
