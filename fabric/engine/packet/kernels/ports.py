"""What a free port sends next: a queued packet, or a new one from a connection of its host."""

from fabric.engine.core.paths import new_packet
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.classes import charge, choose_lane, share_of
from fabric.engine.packet.kernels.event_queue import place_event
from fabric.engine.packet.kernels.hooks import catch_up_timers
from fabric.engine.packet.kernels.interfaces import SENDING, first_free_interface
from fabric.engine.packet.kernels.links import schedule_departure
from fabric.engine.packet.kernels.marking import write_on_own
from fabric.engine.packet.kernels.pacing import may_send_ps, schedule_sender
from fabric.engine.packet.kernels.queues import dequeue, send_in_lane
from fabric.engine.packet.kernels.sender import make_packet
from fabric.engine.packet.kernels.window_queues import expect_alarm
from fabric.engine.packet.state import Sim
from fabric.jit.kernel import inline, kernel, prefetch_whole
from fabric.jit.records import NONE


@inline
def on_departure(sim: Sim, row: int, now: int) -> None:
    """Urgent packets may have taken the wire since the departure was set, or a pause closed the lane."""
    index = sim.window_events[row].subject
    port = sim.ports[index]
    if port.free_ps <= now and port.backlog & ~port.blocked:
        number, before_bytes = choose_lane(sim, index, port), port.sent_bytes
        lane = lane_of(sim, index, number)
        # A host that forwards shares the lane between transit and its own connections, a packet each.
        if lane.first_ready == NONE or (lane.first_queued != NONE and not port.forwarded_last & (1 << number)):
            dequeue(sim, index, port, number, now)
        else:
            _inject(sim, index, number, now)
        charge(sim, index, number, port.sent_bytes - before_bytes)
        port.backlog &= ~(((lane.first_queued == NONE) & (lane.first_ready == NONE)) << number)
    if port.backlog & ~port.blocked and port.free_ps < sim.clock.end_ps:  # the same event will do for the next
        sim.window_events[row].due_ps = max(now, port.free_ps)
        place_event(sim, row)
    else:
        port.is_awake = False
        schedule_departure(sim, index, port, now)


@kernel
def _inject(sim: Sim, index: int, number: int, now: int) -> None:
    port, lane = sim.ports[index], lane_of(sim, index, number)
    connection = lane.first_ready
    sender = sim.senders[connection]
    lane.first_ready, sender.is_ready = sender.next_ready, False
    prefetch_whole(sim.senders, max(lane.first_ready, 0))
    if sim.settings.is_round_robin:
        share_of(sim, index, number).last_rank = sender.rank
    catch_up_timers(sim, 2 * connection, now)
    # Since it joined the queue, its policy may have held it back, or a fault moved it.
    if may_send_ps(sim, sender) <= now and sender.port == index and sender.lane == number:
        interface = NONE
        if sim.settings.interfaces:
            interface = first_free_interface(sim, port.node, SENDING)
            port.free_ps = max(port.free_ps, sim.interfaces_free_ps[interface])
        fields = make_packet(sim, connection, now)
        packet = new_packet(sim, sender.last_wire_bytes, 0, sender.target, sender.path, fields)
        if sim.limits[port.limits].at_switch:
            write_on_own(sim, index, packet, number, now)
        send_in_lane(sim, index, port, packet, number, now)
        port.forwarded_last &= ~(1 << number)
        if interface != NONE:
            sim.interfaces_free_ps[interface] = port.free_ps
    schedule_sender(sim, connection, max(now, port.free_ps), now)
    expect_alarm(sim, port.node)
