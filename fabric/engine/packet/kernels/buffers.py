"""A switch's account of its buffer, by the port and lane that each packet came in by, and the flow control on it."""

from fabric.engine.packet.kernels.links import free_packet, return_credit, wake_port
from fabric.engine.packet.kernels.series import end_pause
from fabric.engine.packet.state import CREDITS, PFC, Lane, Limits, Node, Packet, Port, Sim
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE


@inline
def lane_of(sim: Sim, port: int, lane: int) -> Lane:
    return sim.lanes[port * sim.settings.lanes + lane]


@inline
def admit(sim: Sim, index: int, port: Port, packet: Packet, now: int) -> bool:
    """Find room for a packet that came in by the port and must wait."""
    if sim.settings.flow_control == CREDITS:
        return True  # its sender held the credit
    node, lane, limits = sim.nodes[port.node], lane_of(sim, index, packet.lane), sim.limits[port.limits]
    fits = node.used_bytes + packet.wire_bytes <= node.pool_bytes
    if sim.settings.flow_control == PFC and not (fits and lane.shared_bytes + packet.wire_bytes <= _xoff(node, limits)):
        if lane.headroom_bytes + packet.wire_bytes <= limits.headroom_bytes:
            lane.headroom_bytes += packet.wire_bytes
            fits = True
        else:
            fits = False
        # A lane with nothing buffered has no departure to resume it.
        if not port.pausing & (1 << packet.lane) and lane.headroom_bytes + lane.shared_bytes:
            port.pausing |= 1 << packet.lane
            wake_port(sim, index, port, now)
    elif fits:
        lane.shared_bytes += packet.wire_bytes
        node.used_bytes += packet.wire_bytes
    return fits


@inline
def release(sim: Sim, packet: Packet, now: int) -> None:
    """A buffered packet starts to leave."""
    if sim.settings.flow_control == CREDITS:
        return
    port, lane = sim.ports[packet.came_in], lane_of(sim, packet.came_in, packet.lane)
    node = sim.nodes[port.node]
    from_headroom = min(lane.headroom_bytes, packet.wire_bytes)
    lane.headroom_bytes -= from_headroom
    lane.shared_bytes -= packet.wire_bytes - from_headroom
    node.used_bytes -= packet.wire_bytes - from_headroom
    if port.pausing & (1 << packet.lane) and lane.headroom_bytes == 0:
        limits = sim.limits[port.limits]
        if lane.shared_bytes == 0 or lane.shared_bytes + limits.hysteresis_bytes <= _xoff(node, limits):
            port.pausing &= ~(1 << packet.lane)
            wake_port(sim, packet.came_in, port, now)


@inline
def _xoff(node: Node, limits: Limits) -> float:
    return limits.xoff_bytes + limits.alpha * (node.pool_bytes - node.used_bytes)


@kernel
def obey_pause(sim: Sim, index: int, lanes: int, now: int) -> None:
    port = sim.ports[index]
    if not port.blocked:
        sim.tallies[index].paused_since_ps = now
    elif not lanes:
        end_pause(sim, index, now)
    port.blocked = lanes
    wake_port(sim, index, port, now)


@inline
def credit_upstream(sim: Sim, came_in: int, packet: Packet, gone_ps: int, now: int) -> None:
    if sim.settings.flow_control == CREDITS:
        return_credit(sim, came_in, packet, gone_ps, now)


@inline
def spend_credit(sim: Sim, index: int, port: Port, packet: Packet) -> None:
    if sim.settings.flow_control == CREDITS:
        lane = lane_of(sim, index, packet.lane)
        lane.credit_bytes -= packet.wire_bytes
        if lane.credit_bytes < sim.settings.full_packet_bytes:
            port.blocked |= 1 << packet.lane


@inline
def cash_credits(sim: Sim, index: int, port: Port, now: int) -> None:
    """Credits have no events: a port counts those that have arrived when it is about to send."""
    while port.first_credit != NONE and sim.packets[port.first_credit].due_ps <= now:
        slot = port.first_credit
        credit = sim.packets[slot]
        lane = lane_of(sim, index, credit.lane)
        lane.credit_bytes += credit.wire_bytes
        if lane.credit_bytes >= sim.settings.full_packet_bytes:
            port.blocked &= ~(1 << credit.lane)
        port.first_credit = credit.next
        free_packet(sim, slot)
