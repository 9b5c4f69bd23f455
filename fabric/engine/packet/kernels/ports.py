"""What a free port sends next: a pause frame, then control packets, then data from each lane in turn."""

from fabric.engine.hashing import uniform
from fabric.engine.packet.kernels.buffers import cash_credits, credit_upstream, lane_of, release, spend_credit
from fabric.engine.packet.kernels.hooks import catch_up_timers
from fabric.engine.packet.kernels.links import draw, send_control, time_for, transmit, wake_port
from fabric.engine.packet.kernels.sender import make_packet, may_send_ps, review
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.state import CREDITS, MARKED, PAUSE, Packet, Port, Sim
from fabric.engine.pools import take
from fabric.engine.state import PACKETS
from fabric.native.kernel import inline, kernel, prefetch
from fabric.native.records import NONE


@inline
def depart(sim: Sim, index: int, port: Port, now: int) -> None:
    cash_credits(sim, index, port, now)
    if port.pausing != port.announced:
        _send_pause(sim, index, now)
    elif port.first_control != NONE:
        slot = port.first_control
        port.first_control = sim.packets[slot].next
        transmit(sim, index, port, slot, now)
    elif port.backlog & ~port.blocked:
        number = _next_open_lane(sim, port)
        lane = lane_of(sim, index, number)
        # A host that forwards shares the lane between transit and its own connections, a packet each.
        if lane.first_queued != NONE and not (lane.forwarded_last and lane.first_ready != NONE):
            _dequeue(sim, index, port, number, now)
        else:
            _inject(sim, index, number, now)
        if lane.first_queued == NONE and lane.first_ready == NONE:
            port.backlog &= ~(1 << number)
    wake_port(sim, index, port, now)


@inline
def pass_control(sim: Sim, index: int, slot: int, now: int) -> None:
    """`send_control`, without an event if the port is idle."""
    port = sim.ports[index]
    if port.free_ps > now or port.first_control != NONE or port.backlog:
        send_control(sim, index, slot, now)
    else:
        transmit(sim, index, port, slot, now)


@inline
def forward_data(sim: Sim, index: int, port: Port, slot: int, lane: int, now: int) -> None:
    """A packet in transit starts to leave."""
    packet = sim.packets[slot]
    if port.queued_bytes > sim.limits[port.limits].kmin_bytes:
        _maybe_mark(sim, index, packet)
    if sim.settings.flow_control == CREDITS:
        credit_upstream(sim, packet.came_in, packet, now + time_for(packet.wire_bytes, port.ps_per_byte), now)
    if port.node < sim.settings.hosts:
        lane_of(sim, index, lane).forwarded_last = True
    _send_data(sim, index, port, slot, lane, now)


@inline
def _send_data(sim: Sim, index: int, port: Port, slot: int, lane: int, now: int) -> None:
    sim.packets[slot].lane = port.last_lane = lane
    sim.worker.data_packet_hops += 1
    spend_credit(sim, index, port, sim.packets[slot])
    transmit(sim, index, port, slot, now)


@inline
def _next_open_lane(sim: Sim, port: Port) -> int:
    lane = int(port.last_lane)
    while True:
        lane = lane + 1 if lane + 1 < sim.settings.lanes else 0
        if port.backlog & ~port.blocked & (1 << lane):
            return lane


@inline
def _dequeue(sim: Sim, index: int, port: Port, number: int, now: int) -> None:
    lane = lane_of(sim, index, number)
    slot = lane.first_queued
    packet = sim.packets[slot]
    lane.first_queued = packet.next
    prefetch(sim.packets, packet.next)
    watch_port(sim, index, port, now)
    port.queued_bytes -= packet.wire_bytes
    release(sim, packet, now)
    forward_data(sim, index, port, slot, number, now)


@kernel
def _inject(sim: Sim, index: int, number: int, now: int) -> None:
    port, lane = sim.ports[index], lane_of(sim, index, number)
    connection = lane.first_ready
    sender = sim.senders[connection]
    lane.first_ready, sender.is_ready = sender.next_ready, False
    catch_up_timers(sim, 2 * connection, now)
    if may_send_ps(sender) <= now:  # its policy may have held it back since it joined the queue
        lane.forwarded_last = False
        _send_data(sim, index, port, make_packet(sim, connection, now), number, now)
    review(sim, connection, max(now, port.free_ps), now)


@kernel
def _send_pause(sim: Sim, index: int, now: int) -> None:
    port, slot = sim.ports[index], take(sim, PACKETS)
    packet = sim.packets[slot]
    packet.kind, packet.flags, packet.lane, packet.wire_bytes = PAUSE, 0, port.pausing, sim.settings.pause_bytes
    sim.tallies[index].pauses += port.pausing & ~port.announced != 0
    port.announced = port.pausing
    transmit(sim, index, port, slot, now)


@kernel
def _maybe_mark(sim: Sim, index: int, packet: Packet) -> None:
    port = sim.ports[index]
    limits = sim.limits[port.limits]
    if port.queued_bytes <= limits.kmax_bytes:
        ramp = (port.queued_bytes - limits.kmin_bytes) / (limits.kmax_bytes - limits.kmin_bytes)
        if uniform(draw(port)) >= limits.pmax * ramp:
            return
    sim.tallies[index].marks += not packet.flags & MARKED
    packet.flags |= MARKED
