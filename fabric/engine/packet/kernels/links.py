"""Puts packets and signals on a link."""

from fabric.engine.hashing import mix, top_bits, uniform
from fabric.engine.packet.kernels.agenda import ARRIVAL, DEPARTURE, SIGNAL, TIE_BITS
from fabric.engine.packet.kernels.mail import post, remind
from fabric.engine.packet.kernels.routing.choice import destination
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.kernels.tails.ports import name_holdup
from fabric.engine.packet.state.codes import CONTENTS, CORRUPT, FROM_PEER
from fabric.engine.packet.state.packets import Mail
from fabric.engine.packet.state.ports import Port
from fabric.engine.packet.state.sim import Sim
from fabric.engine.slots import give
from fabric.engine.state import LAST_PS
from fabric.native.kernel import inline, rare


@inline
def time_for(sim: Sim, wire_bytes: int, ps_per_byte: float) -> int:
    """Never zero, or a short packet could overtake the one before it."""
    settings = sim.settings
    return max(int(wire_bytes * ps_per_byte * settings.ticks_per_ps + settings.rounding_ticks) * settings.tick_ps, 1)


@inline
def draw(port: Port) -> int:
    """Random bits for the packet that is about to leave."""
    return mix(port.key, port.sent_bytes)


@inline
def discard(sim: Sim, contents: int) -> None:
    sim.contents[contents].is_data = False
    give(sim, CONTENTS, contents)


@inline
def occupy(sim: Sim, index: int, port: Port, wire_bytes: int, now: int) -> None:
    """Take the wire, after whatever has it already. Urgent packets can book it without end."""
    watch_port(sim, index, port, now)
    port.sent_bytes += wire_bytes
    port.free_ps = max(now, min(port.free_ps, LAST_PS)) + time_for(sim, wire_bytes, port.ps_per_byte)


@inline
def transmit(sim: Sim, index: int, packet: Mail, now: int) -> Mail:
    """Returns the packet as it will come to the peer, for the caller to give it a lane.

    Nothing overtakes an urgent packet, so it can be given its place on the wire at once, and needs no queue.
    """
    port, flags = sim.ports[index], int(packet.flags)
    bits = draw(port)
    if port.is_lossy and uniform(bits, 1) < sim.loss_rates[index]:
        flags |= CORRUPT
    occupy(sim, index, port, packet.wire_bytes, now)
    due_ps = port.free_ps + port.delay_ps
    if not port.is_plain and not flags & CORRUPT:
        due_ps += lag_ps(sim, port, packet, port.ps_per_byte)
    sent = post(sim, port.peer_partition, due_ps, ARRIVAL, top_bits(bits, TIE_BITS), port.peer)
    sent.node, sent.wire_bytes, sent.flags = port.peer_node, packet.wire_bytes, flags
    sent.dst, sent.path, sent.contents = packet.dst, packet.path, packet.contents
    return sent


@inline
def lag_ps(sim: Sim, port: Port, packet: Mail, ps_per_byte: float) -> int:
    """From when a packet's last bit reaches the peer until the peer acts on it; below zero if it cuts through."""
    if destination(sim, packet.dst) == port.peer_node:
        return port.nic_latency_ps
    if port.cuts_through and packet.wire_bytes > sim.settings.header_bytes:
        body_ps = time_for(sim, packet.wire_bytes, ps_per_byte) - time_for(sim, sim.settings.header_bytes, ps_per_byte)
        return port.switch_latency_ps - body_ps
    return port.switch_latency_ps


@rare
def send_urgent(sim: Sim, index: int, packet: Mail, now: int) -> None:
    transmit(sim, index, packet, now)


@inline
def new_packet(sim: Sim, wire_bytes: int, flags: int, dst: int, path: int, contents: int) -> Mail:
    """It lasts until the next."""
    packet = sim.scratch
    packet.wire_bytes, packet.flags, packet.dst, packet.path, packet.contents = wire_bytes, flags, dst, path, contents
    return packet


@inline
def send_signal(sim: Sim, port: Port, lane: int, wire_bytes: int, sent_ps: int) -> None:
    """A credit for so many bytes or, under PFC, a pause or its end."""
    signal = post(sim, port.peer_partition, sent_ps + port.delay_ps, SIGNAL, FROM_PEER, port.peer)
    signal.lane, signal.wire_bytes = lane, wire_bytes
    if sim.settings.explains:
        name_holdup(sim, sim.ports[port.peer].peer, signal, sent_ps)


@inline
def wake_port(sim: Sim, index: int, port: Port, now: int) -> None:
    """See that a port with something to send has a departure. One with nothing has no event when it falls free."""
    if (port.backlog & ~port.blocked != 0) & (not port.is_awake):
        port.is_awake = True
        remind(sim, max(now, port.free_ps), DEPARTURE, index)
