"""Every event is queued by value, in the window that it is due in: packets, signals, departures and alarms.

Each thread has a queue for each partition and each of the next few windows: a chain of chunks, written and read in
sequence. An event that is due further ahead goes to the next window, where its partition defers it in a heap.

Events first gather in an outbox, or the processor would hold up each event until the last one's queue was worked out.
"""

from fabric.engine.core.alarms import next_alarm_ps
from fabric.engine.core.slots import give, take
from fabric.engine.core.state import PacketEvent
from fabric.engine.packet.kernels.event_queue import ALARM, SPARE_EVENTS, ask_for_room, place_event
from fabric.engine.packet.state import (
    CHUNK_BITS,
    CHUNK_EVENTS,
    DEFERRED,
    EVENT_CHUNKS,
    RECIPROCAL_BITS,
    WINDOW_QUEUES,
    Sim,
)
from fabric.jit.kernel import choose, inline, kernel, prefetch_whole, rare
from fabric.jit.records import NEVER, NONE
from fabric.jit.skew_heap import bring_forward, clear, first_due_ps, without_root


@inline
def schedule(sim: Sim, partition: int, node: int, due_ps: int, event_class: int, tie: int, subject: int) -> PacketEvent:
    """Returns the event, for the caller to fill in."""
    if due_ps - sim.clock.start_ps < sim.settings.window_ps:
        return _schedule_in_window(sim, node, due_ps, event_class, tie, subject)
    index = sim.worker.outgoing_events
    sim.worker.outgoing_events, sim.outbox_places[index] = index + 1, partition
    if index + SPARE_EVENTS >= len(sim.outbox):
        ask_for_room(sim, index)
    _describe(sim.outbox[index], node, due_ps, event_class, tie, subject)
    return sim.outbox[index]


@kernel
def _schedule_in_window(sim: Sim, node: int, due_ps: int, event_class: int, tie: int, subject: int) -> PacketEvent:
    """Nothing crosses between partitions so soon, so it is of this very one."""
    row = _append(sim, sim.clock.window_queue, sim.worker.partition)
    _describe(sim.window_events[row], node, due_ps, event_class, tie, subject)
    sim.window_events[row].out_port = NONE
    place_event(sim, row)
    return sim.window_events[row]


@inline
def _describe(event: PacketEvent, node: int, due_ps: int, event_class: int, tie: int, subject: int) -> None:
    event.node, event.due_ps, event.event_class, event.tie, event.subject = node, due_ps, event_class, tie, subject


@kernel
def empty_outbox(sim: Sim) -> bool:
    """Returns False, to be called again, if Python must first make room."""
    settings, clock, left = sim.settings, sim.clock, sim.worker.outgoing_events
    while left and not sim.status.must_return:
        left -= 1
        offset_ps = sim.outbox[left].due_ps - clock.start_ps
        is_near = offset_ps < WINDOW_QUEUES * settings.window_ps
        ahead = choose(is_near, offset_ps * settings.window_reciprocal >> RECIPROCAL_BITS, 1)
        row = _append(sim, (clock.window_queue + ahead) & (WINDOW_QUEUES - 1), sim.outbox_places[left])
        sim.outbox_places[left] = row
        prefetch_whole(sim.window_events, row)
    for index in range(left, sim.worker.outgoing_events):
        sim.window_events[sim.outbox_places[index]] = sim.outbox[index]
    sim.worker.outgoing_events = left
    return not left


@inline
def queue_of(sim: Sim, thread: int, window_queue: int, partition: int) -> int:
    """An index into `Sim.last_events`; over 64, into `Sim.has_events`."""
    return (thread * WINDOW_QUEUES + window_queue) * sim.settings.queue_stride + partition


@inline
def chunk_before(sim: Sim, index: int) -> int:
    """The last event of the chunk before this one."""
    return sim.chunk_links[index >> CHUNK_BITS]


@inline
def note_pending(sim: Sim, window_queue: int, partition: int) -> None:
    at = queue_of(sim, sim.worker.index, window_queue, partition)
    sim.has_events[at >> 6] |= 1 << (at & 63)
    sim.has_events_words[sim.worker.index * WINDOW_QUEUES + window_queue] |= 1 << (partition >> 6 & 63)


@inline
def _append(sim: Sim, window_queue: int, partition: int) -> int:
    at = queue_of(sim, sim.worker.index, window_queue, partition)
    index = sim.last_events[at] + 1
    if index & (CHUNK_EVENTS - 1) == 0:  # the chunk is full, or there is none
        chunk = take(sim, EVENT_CHUNKS)
        sim.chunk_links[chunk], index = index - 1, chunk << CHUNK_BITS
        note_pending(sim, window_queue, partition)
        sim.worker.used_queues |= 1 << window_queue
    sim.last_events[at] = index
    return index


@kernel
def count_pending(sim: Sim, partition: int) -> int:
    count = 0
    for thread in range(len(sim.workers)):
        last = int(sim.last_events[queue_of(sim, thread, sim.clock.window_queue, partition)])
        while last != NONE:
            count += (last & (CHUNK_EVENTS - 1)) + 1
            last = chunk_before(sim, last)
    return count


@kernel
def empty_window_queues(sim: Sim, partition: int) -> None:
    for thread in range(len(sim.workers)):
        at = queue_of(sim, thread, sim.clock.window_queue, partition)
        last, sim.last_events[at] = int(sim.last_events[at]), NONE
        while last != NONE:
            give(sim, EVENT_CHUNKS, last >> CHUNK_BITS)
            last = chunk_before(sim, last)


@inline
def next_deferred_ps(sim: Sim, partition: int) -> int:
    return first_due_ps(sim.deferred_nodes, sim.first_deferred[partition])


@rare
def defer(sim: Sim, partition: int, pending: PacketEvent) -> None:
    slot = take(sim, DEFERRED)
    sim.deferred_events[slot] = pending
    clear(sim.deferred_nodes[slot])
    sim.first_deferred[partition] = bring_forward(
        sim.deferred_nodes, sim.first_deferred[partition], slot, pending.due_ps
    )


@rare
def defer_reminder(sim: Sim, node: int, due_ps: int, event_class: int, tie: int, subject: int) -> None:
    _describe(sim.scratch, node, due_ps, event_class, tie, subject)
    defer(sim, sim.nodes[node].partition, sim.scratch)


@rare
def recall_deferred(sim: Sim, partition: int) -> None:
    """Put the partition's earliest deferred event in this window's queue."""
    slot = sim.first_deferred[partition]
    sim.first_deferred[partition] = without_root(sim.deferred_nodes, slot)
    sim.window_events[_append(sim, sim.clock.window_queue, partition)] = sim.deferred_events[slot]
    give(sim, DEFERRED, slot)


@inline
def expect_alarm(sim: Sim, host: int) -> None:
    """Call after anything that may have set one of the host's alarms."""
    if next_alarm_ps(sim, host) < sim.nodes[host].alarm_ps:
        _remind_of_alarm(sim, host)


@kernel
def _remind_of_alarm(sim: Sim, host: int) -> None:
    node = sim.nodes[host]
    node.later_alarm_ps = node.alarm_ps if node.later_alarm_ps == NEVER else node.later_alarm_ps
    node.alarm_ps = next_alarm_ps(sim, host)
    schedule(sim, sim.worker.partition, host, node.alarm_ps, ALARM, 0, host)
