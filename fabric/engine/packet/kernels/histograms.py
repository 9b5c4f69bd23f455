"""How long packets wait, and how long each queue is for how long. Buckets are a float's first bits."""

from fabric.engine.core.hashing import pick, uniform
from fabric.engine.core.state import PacketEvent, Port
from fabric.engine.packet.state import DELAY_BITS, QUEUE_BITS, QUEUE_TIME_SHIFT, HostFields, Sim
from fabric.jit.kernel import highest_bit, inline, kernel
from fabric.jit.records import NONE


@inline
def bucket_of(value: int, bits: int) -> int:
    """Small numbers have their own, and each doubling beyond has 2^bits."""
    shift = highest_bit(value | 1 << bits) - bits
    return (shift << bits) + (value >> shift)


@inline
def change_queue(sim: Sim, index: int, port: Port, change_bytes: int, now: int) -> None:
    """A bucket's time is the sum of when queues left it, less when they came to it."""
    ticks = max(now - sim.settings.warmup_ps, 0) >> QUEUE_TIME_SHIFT
    sim.queue_ticks[_cell_of(sim, index, port)] += ticks
    port.queued_bytes += change_bytes
    sim.queue_ticks[_cell_of(sim, index, port)] -= ticks


@inline
def _cell_of(sim: Sim, index: int, port: Port) -> int:
    """A switch's ports lie side by side, where they can share cache lines."""
    queue = index if sim.settings.keeps_each_queue else port.is_nvlink
    return bucket_of(port.queued_bytes, QUEUE_BITS) * sim.settings.queue_histograms + queue


@inline
def middle_of(bucket: int, bits: int) -> int:
    shift = (bucket >> bits) - (bucket >> bits > 0)
    return (bucket - (shift << bits) << shift) + (1 << shift >> 1)


@inline
def add_wait(sim: Sim, index: int, port: Port, packet: PacketEvent, now: int) -> None:
    """Of a packet that has just left a queue."""
    wait_ps = now - packet.due_ps
    packet.waited_ps += wait_ps
    if sim.handover.address and uniform(now, index) * packet.waited_ps < wait_ps:
        # Its length at a random moment of the wait, as if it had changed evenly.
        met = sim.met_queues[packet.host_fields]
        change_bytes = port.queued_bytes + packet.wire_bytes - met.joined_bytes
        met.port, met.length_bytes = index, met.joined_bytes + int(uniform(index, -now) * change_bytes)


@inline
def count_delay(sim: Sim, packet: PacketEvent, fields: HostFields) -> None:
    """Of a data packet that has crossed the fabric."""
    sim.delay_counts[bucket_of(packet.waited_ps, DELAY_BITS)] += fields.sent_ps >= sim.settings.warmup_ps
    if sim.handover.address:
        _note_on_message(sim, packet, fields)


@kernel
def _note_on_message(sim: Sim, packet: PacketEvent, fields: HostFields) -> None:
    """One packet at random speaks for the message's, when that stands for others."""
    part = sim.messages[fields.message]
    if fields.number == part.first_packet + pick(part.posted_ps, part.op, part.end_packet - part.first_packet):
        message = sim.messages[fields.message if part.whole == NONE else part.whole]
        met = sim.met_queues[packet.host_fields]
        message.packet_wait_ps, message.queue_port = packet.waited_ps, met.port
        message.queue_bytes = middle_of(bucket_of(met.length_bytes, QUEUE_BITS), QUEUE_BITS)
