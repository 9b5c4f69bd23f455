"""A port's queues: packets go in, and come out marked or not."""

from fabric.engine.core.slots import give, take
from fabric.engine.core.state import CONTROL, CORRUPT, PacketEvent, Port
from fabric.engine.packet.kernels.buffers import lane_of, release, return_credit, spend_credit
from fabric.engine.packet.kernels.classes import share_of
from fabric.engine.packet.kernels.histograms import add_wait, change_queue
from fabric.engine.packet.kernels.links import schedule_departure, transmit
from fabric.engine.packet.kernels.marking import mark_and_stamp
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.kernels.tails.ports import note_dequeue, note_enqueue
from fabric.engine.packet.state import QUEUED, Sim
from fabric.jit.kernel import choose, inline, kernel, prefetch_whole, rare
from fabric.jit.records import NONE


@inline
def enqueue(sim: Sim, index: int, port: Port, packet: PacketEvent, number: int, now: int) -> None:
    lane, slot = lane_of(sim, index, number), take(sim, QUEUED)
    was_empty = lane.first_queued == NONE
    sim.queued[slot] = packet
    sim.queued[choose(was_empty, slot, lane.last_queued)].next = slot
    sim.queued[slot].next = NONE
    lane.first_queued, lane.last_queued = choose(was_empty, slot, lane.first_queued), slot
    _count_queued(sim, index, packet, number, 1, now)
    port.peak_bytes = max(port.peak_bytes, port.queued_bytes)
    port.backlog |= 1 << number
    if sim.handover.address:
        sim.met_queues[packet.host_fields].joined_bytes = port.queued_bytes
    if sim.settings.explains:
        note_enqueue(sim, index, number, packet, now)
    schedule_departure(sim, index, port, now)


@inline
def dequeue(sim: Sim, index: int, port: Port, number: int, now: int) -> None:
    lane = lane_of(sim, index, number)
    slot = lane.first_queued
    packet = sim.queued[slot]
    lane.first_queued = packet.next
    prefetch_whole(sim.queued, lane.first_queued)
    _count_queued(sim, index, packet, number, -1, now)
    if sim.settings.explains:
        note_dequeue(sim, index, number, packet, now)
    if packet.subject == NONE:  # the host's own ACK
        send_own(sim, index, packet, number, now)
    else:
        add_wait(sim, index, port, packet, now)
        release(sim, packet, now)
        forward(sim, index, port, packet, number, now)
    give(sim, QUEUED, slot)


@inline
def _count_queued(sim: Sim, index: int, packet: PacketEvent, lane: int, sign: int, now: int) -> None:
    port, change_bytes = sim.ports[index], sign * packet.wire_bytes
    watch_port(sim, index, port, now)
    change_queue(sim, index, port, change_bytes, now)
    if sim.settings.classes > 1:
        share_of(sim, index, lane).queued_bytes += change_bytes
    if sim.settings.trims and packet.flags & CONTROL:
        sim.counters[index].queued_control_bytes += change_bytes


@inline
def forward(sim: Sim, index: int, port: Port, packet: PacketEvent, lane: int, now: int) -> None:
    """A packet in transit starts to leave."""
    mark_and_stamp(sim, index, port, packet, lane, now)
    send_in_lane(sim, index, port, packet, lane, now)
    port.forwarded_last |= 1 << lane
    return_credit(sim, packet, port.free_ps)


@inline
def send_in_lane(sim: Sim, index: int, port: Port, packet: PacketEvent, lane: int, now: int) -> None:
    packet.flags |= CORRUPT * (port.discarding >> lane & 1)
    sent = transmit(sim, index, packet, now)
    sent.lane = port.last_lane = lane
    port.data_free_ps = port.free_ps
    sim.worker.data_packet_hops += packet.flags & CONTROL == 0
    spend_credit(sim, index, port, sent)


@kernel
def send_own(sim: Sim, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    """A host's own packet starts to leave."""
    send_in_lane(sim, index, sim.ports[index], packet, lane, now)


@rare
def queue_aside(sim: Sim, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    """`enqueue`, compiled once for the callers that are not hot."""
    enqueue(sim, index, sim.ports[index], packet, lane, now)
