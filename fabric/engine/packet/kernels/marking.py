"""What a switch writes on a data packet that starts to leave: a mark, by ECN or a policy's rule; and telemetry."""

from fabric.engine.core.hashing import mix, uniform
from fabric.engine.core.routing import destination
from fabric.engine.core.state import CONTROL, MARKED, PacketEvent, Port
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.classes import share_of
from fabric.engine.packet.kernels.hooks import ON_FORWARD, fail, has_hook, record_address, show_packet
from fabric.engine.packet.kernels.links import draw
from fabric.engine.packet.kernels.samples import sample_port
from fabric.engine.packet.state import RAISED, PolicySlot, Sim
from fabric.inputs.units import PS_PER_S
from fabric.jit.kernel import call_function, inline, kernel, rare
from fabric.jit.records import NEVER
from fabric.plan.wires import CREDITS


@inline
def mark_and_stamp(sim: Sim, index: int, port: Port, packet: PacketEvent, lane: int, now: int) -> None:
    if sim.settings.inspects:
        _inspect(sim, index, packet, lane, now)
    elif port.queued_bytes > sim.limits[port.limits].kmin_bytes and not packet.flags & (MARKED | CONTROL):
        _maybe_mark(sim, index, packet, lane)


@rare
def write_on_own(sim: Sim, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    """A host that forwards is its own packets' first switch, or only those in transit would hear of its queue."""
    mark_and_stamp(sim, index, sim.ports[index], packet, lane, now)


@kernel
def _maybe_mark(sim: Sim, index: int, packet: PacketEvent, lane: int) -> None:
    port = sim.ports[index]
    limits, queued_bytes = sim.limits[port.limits], _queued_in_class(sim, index, lane)
    if queued_bytes <= limits.kmin_bytes:
        return
    if queued_bytes <= limits.kmax_bytes:
        ramp = (queued_bytes - limits.kmin_bytes) / (limits.kmax_bytes - limits.kmin_bytes)
        if uniform(draw(port), 0) >= limits.pmax * ramp:
            return
    sim.counters[index].marks += 1
    packet.flags |= MARKED


@inline
def _queued_in_class(sim: Sim, index: int, lane: int) -> int:
    return share_of(sim, index, lane).queued_bytes if sim.settings.classes > 1 else sim.ports[index].queued_bytes


@rare
def _inspect(sim: Sim, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    """Each packet is treated as its own policy asks."""
    if packet.flags & CONTROL:
        return
    policy, limits = sim.policies[0], sim.limits[sim.ports[index].limits]
    if len(sim.policies) > 1:
        policy = sim.policies[sim.senders[sim.host_fields[packet.host_fields].connection].policy]
    if policy.has_telemetry and limits.at_switch:
        _stamp(sim, index, packet.host_fields, now)
    if limits.kmin_bytes == NEVER:
        return
    if has_hook(policy.hooks, ON_FORWARD):
        _apply_rule(sim, policy, index, packet, lane, now)
    elif not packet.flags & MARKED:
        _maybe_mark(sim, index, packet, lane)


@inline
def _stamp(sim: Sim, index: int, fields: int, now: int) -> None:
    """On a detour that is too long for the header, each switch takes the last place from the one before."""
    port, room = sim.ports[index], sim.settings.telemetry_hops
    count = sim.hop_counts[fields] = min(sim.hop_counts[fields] + 1, room)
    record = sim.hop_records[fields * room + count - 1]
    record.time_s, record.line_rate_bps = now / PS_PER_S, _rate_bps(port)
    record.sent_bytes = port.sent_bytes
    record.queued_bytes, record.port = port.queued_bytes, index


@inline
def _rate_bps(port: Port) -> float:
    return 8 * PS_PER_S / port.ps_per_byte


@inline
def _apply_rule(sim: Sim, policy: PolicySlot, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    call, port = sim.call, sim.ports[index]
    show_packet(sim, policy, packet.host_fields, packet.flags)
    call.hook, call.params = ON_FORWARD, record_address(sim.params, len(sim.params), 0, policy.params_at)
    call.state = record_address(sim.port_states, len(sim.fresh_port_state), index, policy.port_state_at)
    call.now_s, call.line_rate_bps = now / PS_PER_S, _rate_bps(port)
    call.queued_bytes, call.random_state = _queued_in_class(sim, index, lane), mix(draw(port), 2)
    credit_bytes = lane_of(sim, index, lane).credit_bytes - packet.wire_bytes
    call.has_credit = port.flow_control != CREDITS or credit_bytes >= sim.settings.full_packet_bytes
    call.faces_host = _faces_host(sim, port, packet)
    if not call_function(policy.address, call):
        fail(sim, RAISED, 2 * sim.host_fields[packet.host_fields].connection, now)
    elif call.marked and not packet.flags & MARKED:
        sim.counters[index].marks += 1
        packet.flags |= MARKED
    sample_port(sim, index, now)


@inline
def _faces_host(sim: Sim, port: Port, packet: PacketEvent) -> bool:
    """A NIC that GPUs share is a node of its own, but no switch."""
    if port.peer_node < sim.settings.hosts:
        return destination(sim, packet.dst) == port.peer_node
    return not sim.limits[sim.ports[port.peer].limits].at_switch
