"""What a link may send in a step, after ACKs and under its flow control."""

from fabric.engine.fluid.state import Fluid, Link
from fabric.jit.kernel import inline, kernel
from fabric.plan.wires import PFC

_LEAST_SHARE = 1e-4  # of its capacity, for a link that is paused


@inline
def open_link(sim: Fluid, index: int, link: Link) -> tuple[float, float]:
    """Returns the bytes that the wire has room for, and those that its peer will take."""
    stepper = sim.stepper
    wire_bytes, ack_bytes, passed_bytes = stepper.step_ps / link.ps_per_byte, link.ack_bytes, link.passed_bytes
    if link.served_step + 1 != stepper.steps:
        steps = stepper.steps - link.served_step
        ack_bytes, passed_bytes, link.spare_bytes = ack_bytes / steps, passed_bytes / steps, wire_bytes
    link.sent_bytes += link.ack_bytes
    link.ack_bytes, link.passed_bytes, link.served_step = 0.0, 0.0, stepper.steps
    room_bytes = max(wire_bytes - ack_bytes, wire_bytes / 2)
    if link.held_bytes < 1 or not link.is_limited:
        return room_bytes, room_bytes
    # To count on what the peer's queues will release, too, would make the inputs of a queue swing against each other.
    allowed_bytes = max(_most_held_bytes(sim, index), room_bytes) + passed_bytes - link.held_bytes
    return room_bytes, min(max(allowed_bytes, _LEAST_SHARE * room_bytes), room_bytes)


@inline
def _most_held_bytes(sim: Fluid, index: int) -> float:
    """A link that is paused on and off keeps its share of the peer's buffer at the threshold."""
    port = sim.ports[index]
    if port.flow_control != PFC:
        return float(sim.lanes[index].credit_bytes)
    node, buffer = sim.nodes[port.peer_node], sim.buffers[port.peer_node]
    limits = sim.limits[sim.ports[port.peer].limits]
    if buffer.step != sim.stepper.steps:
        # All the ports answer a change of threshold at once, so it must move no faster than this or it would swing.
        gain = 1 / (1 + limits.alpha * node.ports) if buffer.step + 1 == sim.stepper.steps else 1.0
        buffer.smoothed_bytes += gain * (buffer.used_bytes - buffer.smoothed_bytes)
        buffer.step = sim.stepper.steps
    return limits.reserve_bytes + limits.xoff_bytes + limits.alpha * max(node.pool_bytes - buffer.smoothed_bytes, 0.0)


@kernel
def count_pauses(sim: Fluid, index: int, open_share: float) -> None:
    """In each cycle the peer's buffer rises and falls by the hysteresis, and by what passes before a frame acts."""
    link, port = sim.links[index], sim.ports[index]
    if port.flow_control == PFC:
        hysteresis_bytes = sim.limits[sim.ports[port.peer].limits].hysteresis_bytes
        swing_ps = (hysteresis_bytes + 2 * sim.settings.full_packet_bytes) * link.ps_per_byte + 2 * port.delay_ps
        link.pauses += sim.stepper.step_ps * open_share * (1 - open_share) / swing_ps
        link.paused_ps += sim.stepper.step_ps * (1 - open_share)
