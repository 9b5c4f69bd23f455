"""A switch's account of its buffer, by the port and lane that each packet came in by, and the flow control on it."""

from fabric.engine.packet.kernels.links import occupy, send_signal, time_for, wake_port
from fabric.engine.packet.kernels.series import end_pause
from fabric.engine.packet.state import CREDITS, PFC, Lane, Limits, Mail, Node, Port, Sim
from fabric.native.kernel import inline, kernel


@inline
def lane_of(sim: Sim, port: int, lane: int) -> Lane:
    return sim.lanes[port * sim.settings.lanes + lane]


@inline
def admit(sim: Sim, packet: Mail, now: int) -> bool:
    """Find room for a packet that must wait."""
    if sim.settings.flow_control == CREDITS:
        return True  # its sender held the credit
    port, lane, node = sim.ports[packet.subject], lane_of(sim, packet.subject, packet.lane), sim.nodes[packet.node]
    limits = sim.limits[port.limits]
    fits = node.used_bytes + packet.wire_bytes <= node.pool_bytes
    if sim.settings.flow_control == PFC and not (fits and lane.shared_bytes + packet.wire_bytes <= _xoff(node, limits)):
        fits = lane.headroom_bytes + packet.wire_bytes <= limits.headroom_bytes
        lane.headroom_bytes += packet.wire_bytes * fits
        # A lane with nothing buffered has no departure to resume it.
        if not port.pausing & (1 << packet.lane) and lane.headroom_bytes + lane.shared_bytes:
            sim.tallies[packet.subject].pauses += 1
            _send_pause_frame(sim, packet.subject, packet.lane, now)
    elif fits:
        lane.shared_bytes += packet.wire_bytes
        node.used_bytes += packet.wire_bytes
    return fits


@inline
def release(sim: Sim, packet: Mail, now: int) -> None:
    """A buffered packet starts to leave."""
    if sim.settings.flow_control == CREDITS:
        return
    port, lane = sim.ports[packet.subject], lane_of(sim, packet.subject, packet.lane)
    node = sim.nodes[port.node]
    from_headroom = min(lane.headroom_bytes, packet.wire_bytes)
    lane.headroom_bytes -= from_headroom
    lane.shared_bytes -= packet.wire_bytes - from_headroom
    node.used_bytes -= packet.wire_bytes - from_headroom
    if port.pausing & (1 << packet.lane) and lane.headroom_bytes == 0:
        limits = sim.limits[port.limits]
        if lane.shared_bytes == 0 or lane.shared_bytes + limits.hysteresis_bytes <= _xoff(node, limits):
            _send_pause_frame(sim, packet.subject, packet.lane, now)


@inline
def _xoff(node: Node, limits: Limits) -> float:
    return limits.xoff_bytes + limits.alpha * (node.pool_bytes - node.used_bytes)


@kernel
def _send_pause_frame(sim: Sim, index: int, lane: int, now: int) -> None:
    """It waits only for the data packet on the wire. It flips the lane, so those due together can come in any order."""
    port, frame_bytes = sim.ports[index], sim.settings.pause_bytes
    port.pausing ^= 1 << lane
    send_signal(sim, port, lane, 0, max(now, port.data_free_ps) + time_for(frame_bytes, port.ps_per_byte))
    occupy(sim, index, port, frame_bytes, now)


@inline
def spend_credit(sim: Sim, index: int, port: Port, packet: Mail) -> None:
    if sim.settings.flow_control == CREDITS:
        lane = lane_of(sim, index, packet.lane)
        lane.credit_bytes -= packet.wire_bytes
        port.blocked |= (lane.credit_bytes < sim.settings.full_packet_bytes) << packet.lane


@inline
def return_credit(sim: Sim, packet: Mail, gone_ps: int) -> None:
    if sim.settings.flow_control == CREDITS:
        send_signal(sim, sim.ports[packet.subject], packet.lane, packet.wire_bytes, gone_ps)


@inline
def on_signal(sim: Sim, index: int, signal: Mail, now: int) -> None:
    port = sim.ports[index]
    if sim.settings.flow_control == CREDITS:
        lane = lane_of(sim, index, signal.lane)
        lane.credit_bytes += signal.wire_bytes
        port.blocked &= ~((lane.credit_bytes >= sim.settings.full_packet_bytes) << signal.lane)
    else:
        if not port.blocked:
            sim.tallies[index].paused_since_ps = now
        port.blocked ^= 1 << signal.lane
        if not port.blocked:
            end_pause(sim, index, now)
    wake_port(sim, index, port, now)
