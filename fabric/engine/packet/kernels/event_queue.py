"""The events of the partition that a thread is running, in a calendar queue: a bucket for each node and time.

A key is one integer that sorts a node's events into the order of running: the time within the window, the class, a
tie, and the port or host. Nodes run one after another, unless short links join them. There are so many buckets that
most events have their own. Those that share one form a skew heap.
"""

from fabric.engine.packet.state import Event, Sim
from fabric.jit.kernel import inline, kernel, lowest_bit
from fabric.jit.records import NONE, Table

# At one instant, events go in this order.
SIGNAL, ALARM, DEPARTURE, ARRIVAL = range(4)
SUBJECT_BITS, TIE_BITS, CLASS_BITS = 24, 8, 2
CLASS_SHIFT = SUBJECT_BITS + TIE_BITS
TIME_SHIFT = CLASS_SHIFT + CLASS_BITS
SPARE_EVENTS = 48  # more than one event adds
SCALE_BITS = 32


@inline
def event_key(offset_ps: int, event_class: int, tie: int, subject: int) -> int:
    return (offset_ps << TIME_SHIFT) + (event_class << CLASS_SHIFT) + (tie << SUBJECT_BITS) + subject


@inline
def class_of(key: int) -> int:
    return (key >> CLASS_SHIFT) & ((1 << CLASS_BITS) - 1)


@inline
def subject_of(key: int) -> int:
    return key & ((1 << SUBJECT_BITS) - 1)


@inline
def push_event(sim: Sim, node: int, key: int, row: int) -> None:
    """One that arises while the partition runs."""
    index = sim.worker.listed_events
    sim.worker.listed_events = index + 1
    if index + SPARE_EVENTS >= len(sim.events):
        ask_for_room(sim, index)
    place_event(sim, index, node, key, row, NONE)


@inline
def place_event(sim: Sim, index: int, node: int, key: int, row: int, port: int) -> None:
    worker, event = sim.worker, sim.events[index]
    event.key, event.row, event.port, event.left, event.right = key, row, port, NONE, NONE
    bucket = (node & worker.node_mask) * worker.node_buckets + ((key >> TIME_SHIFT) * worker.scale >> SCALE_BITS)
    word, bit = bucket >> 6, 1 << (bucket & 63)
    if sim.used_buckets[word] & bit:
        index = _merge(sim.events, sim.first_events[bucket], index)
    sim.first_events[bucket] = index
    sim.used_buckets[word] |= bit
    worker.used_words |= 1 << word


@inline
def pop_event(sim: Sim) -> Event:
    word = lowest_bit(sim.worker.used_words)
    bits = sim.used_buckets[word]
    bucket = (word << 6) + lowest_bit(bits)
    event = sim.events[sim.first_events[bucket]]
    if event.left == NONE:
        sim.used_buckets[word] = bits & bits - 1
        sim.worker.used_words ^= (bits & bits - 1 == 0) << word
    else:
        sim.first_events[bucket] = _merge(sim.events, event.left, event.right)
    return event


@inline
def _merge(events: Table[Event], one: int, other: int) -> int:
    """Of two heaps, of which the second may be empty. Returns the root."""
    if other == NONE:
        return one
    return _merge_both(events, one, other)


@kernel
def _merge_both(events: Table[Event], one: int, other: int) -> int:
    if events[other].key < events[one].key:
        one, other = other, one
    root = one
    while True:
        parent = events[one]
        one, parent.right = parent.right, parent.left
        if one == NONE:
            parent.left = other
            return root
        if events[other].key < events[one].key:
            one, other = other, one
        parent.left = one


@inline
def ask_for_room(sim: Sim, events: int) -> None:
    sim.worker.wanted_events = events + SPARE_EVENTS
    sim.status.must_return = 1
