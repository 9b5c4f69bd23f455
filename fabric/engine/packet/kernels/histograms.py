"""How long packets wait, and how long each queue is for how long. Buckets are a float's first bits."""

from fabric.engine.core.hashing import pick
from fabric.engine.core.state import Port
from fabric.engine.packet.state import DELAY_BITS, QUEUE_BITS, QUEUE_BUCKETS, QUEUE_TIME_SHIFT, HostFields, Sim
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
    first = (index if sim.settings.keeps_each_queue else port.is_nvlink) * QUEUE_BUCKETS
    ticks = max(now - sim.settings.warmup_ps, 0) >> QUEUE_TIME_SHIFT
    sim.queue_ticks[first + min(bucket_of(port.queued_bytes, QUEUE_BITS), QUEUE_BUCKETS - 1)] += ticks
    port.queued_bytes += change_bytes
    sim.queue_ticks[first + min(bucket_of(port.queued_bytes, QUEUE_BITS), QUEUE_BUCKETS - 1)] -= ticks


@inline
def count_delay(sim: Sim, slot: int, fields: HostFields) -> None:
    """Of a data packet that has crossed the fabric."""
    sim.delay_counts[bucket_of(sim.waits_ps[slot], DELAY_BITS)] += fields.sent_ps >= sim.settings.warmup_ps
    if sim.handover.address:
        _note_on_message(sim, slot, fields)


@kernel
def _note_on_message(sim: Sim, slot: int, fields: HostFields) -> None:
    """One packet at random speaks for the message's, when that stands for others."""
    part = sim.messages[fields.message]
    if fields.number == part.first_packet + pick(part.posted_ps, part.op, part.end_packet - part.first_packet):
        sim.messages[fields.message if part.whole == NONE else part.whole].packet_wait_ps = sim.waits_ps[slot]
