"""A packet in transit, at a switch or at a host that forwards."""

from fabric.engine.packet.kernels.buffers import admit, lane_of
from fabric.engine.packet.kernels.links import address, discard, transmit, wake_port
from fabric.engine.packet.kernels.ports import forward_data
from fabric.engine.packet.kernels.routing import next_lane
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.state import CONTROL, QUEUED, Mail, Port, Sim
from fabric.engine.pools import take
from fabric.native.kernel import choose, inline
from fabric.native.records import NONE


@inline
def switch_packet(sim: Sim, packet: Mail, index: int, now: int) -> None:
    """`index` is the port that it leaves by."""
    if packet.flags & CONTROL:
        address(transmit(sim, index, packet.wire_bytes, packet.flags, now), packet.dst, packet.path, packet.contents)
        return
    port = sim.ports[index]
    lane = next_lane(sim, sim.ports[packet.subject], port, packet.lane)
    # Departures come before arrivals, so a port that is free now has nothing else that it could send.
    if (port.free_ps <= now) & (port.blocked & (1 << lane) == 0):
        forward_data(sim, index, port, packet, lane, now)
    elif admit(sim, packet, now):
        _enqueue(sim, index, port, packet, lane, now)
    else:
        sim.tallies[index].drops += 1
        discard(sim, packet.contents)


@inline
def _enqueue(sim: Sim, index: int, port: Port, packet: Mail, number: int, now: int) -> None:
    lane, slot = lane_of(sim, index, number), take(sim, QUEUED)
    was_empty = lane.first_queued == NONE
    sim.queued[slot] = packet
    sim.queued[choose(was_empty, slot, lane.last_queued)].node = slot
    sim.queued[slot].node = NONE
    lane.first_queued, lane.last_queued = choose(was_empty, slot, lane.first_queued), slot
    watch_port(sim, index, port, now)
    port.queued_bytes += packet.wire_bytes
    port.peak_bytes = max(port.peak_bytes, port.queued_bytes)
    port.backlog |= 1 << number
    wake_port(sim, index, port, now)
