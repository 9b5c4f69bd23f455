"""Puts packets and signals on a link."""

from fabric.engine.hashing import mix, top_bits, uniform
from fabric.engine.packet.kernels.agenda import ARRIVAL, DEPARTURE, SIGNAL, TIE_BITS
from fabric.engine.packet.kernels.mail import post, remind
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.state import CONTENTS, CORRUPT, Mail, Port, Sim
from fabric.engine.pools import give
from fabric.native.kernel import inline

_ROUND_UP = 1 - 1e-6  # to whole picoseconds, sparing a product that rounding left a hair over


@inline
def time_for(wire_bytes: int, ps_per_byte: float) -> int:
    return int(wire_bytes * ps_per_byte + _ROUND_UP)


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
    """Take the wire, after whatever has it already."""
    watch_port(sim, index, port, now)
    port.sent_bytes += wire_bytes
    port.free_ps = max(now, port.free_ps) + time_for(wire_bytes, port.ps_per_byte)


@inline
def transmit(sim: Sim, index: int, wire_bytes: int, flags: int, now: int) -> Mail:
    """Returns the packet, for the caller to address.

    Nothing overtakes a control packet, so it can be given its place on the wire at once, and needs no queue.
    """
    port = sim.ports[index]
    bits = draw(port)
    if port.is_lossy and uniform(bits, 1) < sim.limits[port.limits].loss_rate:
        flags |= CORRUPT
    occupy(sim, index, port, wire_bytes, now)
    tie = top_bits(bits, TIE_BITS)
    packet = post(sim, port.peer_partition, port.free_ps + port.delay_ps, ARRIVAL, tie, port.peer)
    packet.node, packet.wire_bytes, packet.flags = port.peer_node, wire_bytes, flags
    return packet


@inline
def address(packet: Mail, dst: int, path: int, contents: int) -> None:
    packet.dst, packet.path, packet.contents = dst, path, contents


@inline
def send_signal(sim: Sim, port: Port, lane: int, wire_bytes: int, sent_ps: int) -> None:
    """A credit for so many bytes or, under PFC, a pause or its end."""
    signal = post(sim, port.peer_partition, sent_ps + port.delay_ps, SIGNAL, 0, port.peer)
    signal.lane, signal.wire_bytes = lane, wire_bytes


@inline
def wake_port(sim: Sim, index: int, port: Port, now: int) -> None:
    """See that a port with something to send has a departure. One with nothing has no event when it falls free."""
    if (port.backlog & ~port.blocked != 0) & (not port.is_awake):
        port.is_awake = True
        remind(sim, max(now, port.free_ps), DEPARTURE, index)
