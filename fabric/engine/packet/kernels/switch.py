"""A packet in transit, at a switch or at a host that forwards."""

from fabric.engine.packet.kernels.buffers import admit, cash_credits, lane_of
from fabric.engine.packet.kernels.links import append, free_packet, wake_port
from fabric.engine.packet.kernels.ports import forward_data, pass_control
from fabric.engine.packet.kernels.routing import next_lane, route
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.state import DATA, Port, Sim
from fabric.native.kernel import inline
from fabric.native.records import NONE


@inline
def switch_packet(sim: Sim, came_in: int, ingress: Port, slot: int, now: int) -> None:
    packet = sim.packets[slot]
    index = route(sim, ingress.node, packet.dst, packet.path)
    if packet.kind != DATA:
        pass_control(sim, index, slot, now)
        return
    port = sim.ports[index]
    lane = next_lane(sim, ingress, port, packet.lane)
    packet.came_in = came_in
    cash_credits(sim, index, port, now)
    # Departures come before arrivals, so a port that is free now has nothing else that it could send.
    if port.free_ps <= now and not port.blocked & (1 << lane):
        forward_data(sim, index, port, slot, lane, now)
    elif admit(sim, came_in, ingress, packet, now):
        _enqueue(sim, index, port, slot, lane, now)
    else:
        sim.tallies[index].drops += 1
        free_packet(sim, slot)
    if port.backlog:
        wake_port(sim, index, port, now)


@inline
def _enqueue(sim: Sim, index: int, port: Port, slot: int, number: int, now: int) -> None:
    lane = lane_of(sim, index, number)
    sim.packets[slot].next = NONE
    lane.first_queued, lane.last_queued = append(sim, lane.first_queued, lane.last_queued, slot), slot
    watch_port(sim, index, port, now)
    port.queued_bytes += sim.packets[slot].wire_bytes
    port.peak_bytes = max(port.peak_bytes, port.queued_bytes)
    port.backlog |= 1 << number
