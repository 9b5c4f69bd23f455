"""What a free port sends next: data from each of its lanes in turn."""

from fabric.engine.hashing import uniform
from fabric.engine.packet.kernels.buffers import lane_of, release, return_credit, spend_credit
from fabric.engine.packet.kernels.hooks import catch_up_timers
from fabric.engine.packet.kernels.links import address, draw, transmit, wake_port
from fabric.engine.packet.kernels.sender import make_packet, may_send_ps, review
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.state import MARKED, QUEUED, Mail, Port, Sim
from fabric.engine.pools import give
from fabric.native.kernel import inline, kernel, prefetch
from fabric.native.records import NONE


@inline
def depart(sim: Sim, index: int, port: Port, now: int) -> None:
    """Control packets may have taken the wire since the departure was set, or a pause closed the lane."""
    if port.free_ps <= now and port.backlog & ~port.blocked:
        number = _next_open_lane(sim, port)
        lane = lane_of(sim, index, number)
        # A host that forwards shares the lane between transit and its own connections, a packet each.
        if lane.first_ready == NONE or (lane.first_queued != NONE and not port.forwarded_last & (1 << number)):
            _dequeue(sim, index, port, number, now)
        else:
            _inject(sim, index, number, now)
        port.backlog &= ~(((lane.first_queued == NONE) & (lane.first_ready == NONE)) << number)
    port.is_awake = False
    wake_port(sim, index, port, now)


@inline
def forward_data(sim: Sim, index: int, port: Port, arrived: Mail, lane: int, now: int) -> None:
    """A packet in transit starts to leave."""
    flags = int(arrived.flags)
    if port.queued_bytes > sim.limits[port.limits].kmin_bytes and not flags & MARKED and _marks(sim, index):
        flags |= MARKED
    packet = transmit(sim, index, arrived.wire_bytes, flags, now)
    address(packet, arrived.dst, arrived.path, arrived.contents)
    _count_data(sim, index, port, packet, lane)
    port.forwarded_last |= 1 << lane
    return_credit(sim, arrived, port.free_ps)


@inline
def _count_data(sim: Sim, index: int, port: Port, packet: Mail, lane: int) -> None:
    packet.lane = port.last_lane = lane
    port.data_free_ps = port.free_ps
    sim.worker.data_packet_hops += 1
    spend_credit(sim, index, port, packet)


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
    packet = sim.queued[slot]
    lane.first_queued = packet.node
    prefetch(sim.queued, lane.first_queued)
    watch_port(sim, index, port, now)
    port.queued_bytes -= packet.wire_bytes
    release(sim, packet, now)
    forward_data(sim, index, port, packet, number, now)
    give(sim, QUEUED, slot)


@kernel
def _inject(sim: Sim, index: int, number: int, now: int) -> None:
    port, lane = sim.ports[index], lane_of(sim, index, number)
    connection = lane.first_ready
    sender = sim.senders[connection]
    lane.first_ready, sender.is_ready = sender.next_ready, False
    catch_up_timers(sim, 2 * connection, now)
    if may_send_ps(sender) <= now:  # its policy may have held it back since it joined the queue
        contents = make_packet(sim, connection, now)
        packet = transmit(sim, index, sender.last_wire_bytes, 0, now)
        address(packet, sender.dst, sender.path, contents)
        _count_data(sim, index, port, packet, number)
        port.forwarded_last &= ~(1 << number)
    review(sim, connection, max(now, port.free_ps), now)


@kernel
def _marks(sim: Sim, index: int) -> bool:
    port = sim.ports[index]
    limits = sim.limits[port.limits]
    if port.queued_bytes <= limits.kmax_bytes:
        ramp = (port.queued_bytes - limits.kmin_bytes) / (limits.kmax_bytes - limits.kmin_bytes)
        if uniform(draw(port), 0) >= limits.pmax * ramp:
            return False
    sim.tallies[index].marks += 1
    return True
