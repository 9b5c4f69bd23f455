"""Puts packets and signals on a link."""

from fabric.engine.core.hashing import mix, top_bits, uniform
from fabric.engine.core.paths import lag_ps, time_for
from fabric.engine.core.slots import give
from fabric.engine.core.state import CORRUPT, PacketEvent, Port
from fabric.engine.packet.kernels.event_queue import ARRIVAL, DEPARTURE, SIGNAL, TIE_BITS
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.kernels.tails.ports import name_holdup
from fabric.engine.packet.kernels.window_queues import schedule
from fabric.engine.packet.state import FROM_PEER, HOST_FIELDS, Sim
from fabric.inputs.units import LAST_PS
from fabric.jit.kernel import inline, rare


@inline
def draw(port: Port) -> int:
    """Random bits for the packet that is about to leave."""
    return mix(port.key, port.sent_bytes)


@inline
def discard(sim: Sim, fields: int) -> None:
    sim.host_fields[fields].is_data = False
    give(sim, HOST_FIELDS, fields)


@inline
def occupy(sim: Sim, index: int, port: Port, wire_bytes: int, now: int) -> None:
    """Take the wire, after whatever has it already. Urgent packets can book it without end."""
    watch_port(sim, index, port, now)
    port.sent_bytes += wire_bytes
    port.free_ps = max(now, min(port.free_ps, LAST_PS)) + time_for(sim, wire_bytes, port.ps_per_byte)


@inline
def transmit(sim: Sim, index: int, packet: PacketEvent, now: int) -> PacketEvent:
    """Returns the packet as it will come to the peer, for the caller to give it a lane.

    Nothing overtakes an urgent packet, so it can be given its place on the wire at once, and needs no queue.
    """
    port, flags = sim.ports[index], int(packet.flags)
    bits = draw(port)
    if port.is_lossy and uniform(bits, 1) < sim.loss_rates[index] and not _is_retried(sim, index, packet, bits, now):
        flags |= CORRUPT
    occupy(sim, index, port, packet.wire_bytes, now)
    due_ps = port.free_ps + port.delay_ps
    if not port.is_plain and not flags & CORRUPT:
        due_ps += lag_ps(sim, port, packet, port.ps_per_byte)
    sent = schedule(sim, port.peer_partition, port.peer_node, due_ps, ARRIVAL, top_bits(bits, TIE_BITS), port.peer)
    sent.wire_bytes, sent.flags, sent.waited_ps = packet.wire_bytes, flags, packet.waited_ps
    sent.dst, sent.path, sent.host_fields = packet.dst, packet.path, packet.host_fields
    return sent


@rare
def _is_retried(sim: Sim, index: int, packet: PacketEvent, bits: int, now: int) -> bool:
    """The link goes back over all that it sent since, so each failed try costs the wire a round trip."""
    port, tries = sim.ports[index], 1
    if not sim.settings.retries_links or sim.loss_rates[index] >= 1:
        return False
    while uniform(bits, 2 + tries) < sim.loss_rates[index]:
        tries += 1
    try_ps = time_for(sim, packet.wire_bytes, port.ps_per_byte) + 2 * port.delay_ps
    port.free_ps = max(now, port.free_ps) + min(tries, LAST_PS // try_ps) * try_ps
    sim.worker.link_retries += tries
    return True


@rare
def send_urgent(sim: Sim, index: int, packet: PacketEvent, now: int) -> None:
    transmit(sim, index, packet, now)


@inline
def send_signal(sim: Sim, port: Port, lane: int, wire_bytes: int, sent_ps: int) -> None:
    """A credit for so many bytes or, under PFC, a pause or its end."""
    signal = schedule(sim, port.peer_partition, port.peer_node, sent_ps + port.delay_ps, SIGNAL, FROM_PEER, port.peer)
    signal.lane, signal.wire_bytes = lane, wire_bytes
    if sim.settings.explains:
        name_holdup(sim, sim.ports[port.peer].peer, signal, sent_ps)


@inline
def schedule_departure(sim: Sim, index: int, port: Port, now: int) -> None:
    """See that a port with something to send has a departure. One with nothing has no event when it falls free."""
    if (port.backlog & ~port.blocked != 0) & (not port.is_awake):
        port.is_awake = True
        schedule(sim, sim.worker.partition, port.node, max(now, port.free_ps), DEPARTURE, 0, index)
