"""The events of the partition that a thread is running, in a calendar queue: a bucket for each node and time.

Nodes run one after another, unless short links join them. There are so many buckets that most events have their own.
Those that share one form a skew heap, by a key that sorts them into the order of running: the time within the window,
the class, a tie, and the port or host.
"""

from fabric.engine.core.slots import RESERVE_SLOTS
from fabric.engine.core.state import PacketEvent
from fabric.engine.packet.state import Contender, Sim
from fabric.jit.kernel import inline, kernel, lowest_bit
from fabric.jit.records import NONE, Table

# At one instant, events go in this order.
SIGNAL, ALARM, DEPARTURE, ARRIVAL = range(4)
SUBJECT_BITS, TIE_BITS, CLASS_BITS = 24, 8, 2
SPARE_EVENTS = 2 * RESERVE_SLOTS  # no one event adds so many to the contenders, or to the outbox
SCALE_BITS = 32


@inline
def _offset_ps(sim: Sim, event: PacketEvent) -> int:
    """One that is due in a later window goes last, to be put off."""
    return min(event.due_ps - sim.clock.start_ps, sim.settings.window_ps)


@inline
def place_event(sim: Sim, row: int) -> None:
    worker, event = sim.worker, sim.window_events[row]
    bucket = (event.node & worker.node_mask) * worker.node_buckets
    bucket += _offset_ps(sim, event) * worker.scale >> SCALE_BITS
    word, bit = bucket >> 6, 1 << (bucket & 63)
    if sim.used_buckets[word] & bit:
        _contend(sim, bucket, row)
    else:
        sim.first_events[bucket] = row
        sim.used_buckets[word] |= bit
        worker.used_words |= 1 << word


@inline
def pop_event(sim: Sim) -> int:
    """Returns its row."""
    word = lowest_bit(sim.worker.used_words)
    bits = sim.used_buckets[word]
    bucket = (word << 6) + lowest_bit(bits)
    row = sim.first_events[bucket]
    if row < 0:
        first = sim.contenders[~row]
        row = first.row
        if first.left != NONE:
            rest = first.left if first.right == NONE else _merge(sim.contenders, first.left, first.right)
            sim.first_events[bucket] = ~rest
            return row
    sim.used_buckets[word] = bits & bits - 1
    sim.worker.used_words ^= (bits & bits - 1 == 0) << word
    return row


@kernel
def _contend(sim: Sim, bucket: int, row: int) -> None:
    first = sim.first_events[bucket]
    root = ~first if first < 0 else _new_contender(sim, first)
    sim.first_events[bucket] = ~_merge(sim.contenders, root, _new_contender(sim, row))
    if sim.worker.contenders + SPARE_EVENTS > len(sim.contenders):
        ask_for_room(sim, sim.worker.contenders)


@inline
def _new_contender(sim: Sim, row: int) -> int:
    index, event = sim.worker.contenders, sim.window_events[row]
    sim.worker.contenders, contender = index + 1, sim.contenders[index]
    key = (((_offset_ps(sim, event) << CLASS_BITS) + event.event_class) << TIE_BITS) + event.tie
    contender.key, contender.row = (key << SUBJECT_BITS) + event.subject, row
    contender.left = contender.right = NONE
    return index


@inline
def _merge(heap: Table[Contender], one: int, other: int) -> int:
    """Returns the root."""
    if heap[other].key < heap[one].key:
        one, other = other, one
    root = one
    while True:
        parent = heap[one]
        one, parent.right = parent.right, parent.left
        if one == NONE:
            parent.left = other
            return root
        if heap[other].key < heap[one].key:
            one, other = other, one
        parent.left = one


@inline
def ask_for_room(sim: Sim, events: int) -> None:
    """Among the contenders, and in the outbox."""
    sim.worker.wanted_events = events + SPARE_EVENTS
    sim.status.must_return = 1
