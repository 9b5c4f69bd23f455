"""A host that is slower than its links: it has fewer interfaces than ports, or a fault slows it."""

from fabric.engine.core.paths import time_for
from fabric.engine.core.state import CORRUPT, TAKEN_IN, PacketEvent
from fabric.engine.packet.kernels.buffers import admit, release
from fabric.engine.packet.kernels.event_queue import ARRIVAL
from fabric.engine.packet.kernels.tails.ports import note_intake
from fabric.engine.packet.kernels.window_queues import schedule
from fabric.engine.packet.state import Sim
from fabric.jit.kernel import choose, kernel
from fabric.jit.records import NONE

SENDING, RECEIVING = range(2)


@kernel
def first_free_interface(sim: Sim, host: int, direction: int) -> int:
    """An index into `Sim.interfaces_free_ps`."""
    first = best = (2 * host + direction) * sim.settings.interfaces
    soonest_ps = sim.interfaces_free_ps[first]
    for other in range(first + 1, first + sim.settings.interfaces):
        is_sooner = sim.interfaces_free_ps[other] < soonest_ps
        best, soonest_ps = choose(is_sooner, other, best), min(sim.interfaces_free_ps[other], soonest_ps)
    return best


@kernel
def must_wait(sim: Sim, packet: PacketEvent, now: int) -> bool:
    """Data came to a metered port. If so, it holds buffer, and comes again when the host has taken it in."""
    if packet.dst == TAKEN_IN:
        release(sim, packet, now)
        return False
    intake, interface = sim.intakes[packet.subject], NONE
    through_ps = now
    if sim.settings.interfaces:
        interface = first_free_interface(sim, packet.node, RECEIVING)
        wire_ps = time_for(sim, packet.wire_bytes, sim.ports[packet.subject].healthy_ps_per_byte)
        through_ps = max(now, sim.interfaces_free_ps[interface] + wire_ps)
    done_ps = max(through_ps, intake.done_ps + time_for(sim, packet.wire_bytes, intake.ps_per_byte))
    if done_ps > now and not admit(sim, packet, now):
        packet.flags |= CORRUPT
        return False
    intake.done_ps = done_ps
    if interface != NONE:
        sim.interfaces_free_ps[interface] = through_ps
    if done_ps > now:
        if sim.settings.explains:
            note_intake(sim, packet, done_ps - now)
        again = schedule(sim, sim.worker.partition, packet.node, done_ps, ARRIVAL, packet.tie, packet.subject)
        again.dst, again.path, again.host_fields = TAKEN_IN, packet.path, packet.host_fields
        again.wire_bytes, again.flags, again.lane = packet.wire_bytes, packet.flags, packet.lane
        again.waited_ps = packet.waited_ps
    return done_ps > now
