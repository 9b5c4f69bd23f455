"""Runs one partition's events, in order, to the end of the window."""

from fabric.engine.core.alarms import next_alarm_ps, pop_alarm
from fabric.engine.core.executor.messages import advance_op
from fabric.engine.core.routing import destination, next_port, route
from fabric.engine.core.state import CONTROL, CORRUPT, TAKEN_IN, TO_SENDER, URGENT, PacketEvent
from fabric.engine.packet.kernels.buffers import lane_of, return_credit
from fabric.engine.packet.kernels.event_queue import (
    ARRIVAL,
    CLASS_BITS,
    CLASS_SHIFT,
    DEPARTURE,
    NO_EVENT,
    SIGNAL,
    SPARE_EVENTS,
    SUBJECT_BITS,
    TIME_SHIFT,
    ask_for_room,
    event_key,
    pop_event,
    sort_events,
)
from fabric.engine.packet.kernels.flow_control import on_signal
from fabric.engine.packet.kernels.interfaces import must_wait
from fabric.engine.packet.kernels.links import discard
from fabric.engine.packet.kernels.messages import post_message
from fabric.engine.packet.kernels.ports import on_departure
from fabric.engine.packet.kernels.receiver import on_data, on_receiver_alarm
from fabric.engine.packet.kernels.sender import on_reply, on_sender_alarm
from fabric.engine.packet.kernels.switch import switch_packet
from fabric.engine.packet.kernels.tails.chains import note_alarm
from fabric.engine.packet.kernels.window_queues import (
    chunk_before,
    count_pending,
    defer,
    defer_reminder,
    empty_window_queues,
    expect_alarm,
    next_deferred_ps,
    queue_of,
    recall_deferred,
)
from fabric.engine.packet.state import CHUNK_EVENTS, Event, Sim
from fabric.jit.kernel import inline, kernel, lowest_bit, prefetch, prefetch_whole, rare
from fabric.jit.records import NEVER, NONE

_TO_DEFER = -2  # in place of an event's port
_MANY_ENDS, _MANY_SLOTS = 1024, 8192  # from here on, connections fall out of the cache between windows


@kernel
def open_partition(sim: Sim, partition: int) -> bool:
    """Sort its events. Returns False, to be called again, if Python must first make room."""
    worker = sim.worker
    worker.partition = partition
    while next_deferred_ps(sim, partition) < sim.clock.start_ps + sim.settings.window_ps:
        if sim.status.must_return:
            return False
        recall_deferred(sim, partition)
    count = count_pending(sim, partition)
    if count + SPARE_EVENTS > len(sim.sorted):
        ask_for_room(sim, count)
        return False
    at = 0
    for thread in range(len(sim.workers)):
        last = int(sim.last_events[queue_of(sim, thread, sim.clock.window_queue, partition)])
        while last != NONE:
            for index in range(last & -CHUNK_EVENTS, last + 1):
                _load_and_route(sim, index, sim.unsorted[at])
                at += 1
            last = chunk_before(sim, last)
    sort_events(sim, count)
    if sim.settings.hosts >= _MANY_ENDS or len(sim.senders) > _MANY_SLOTS:
        _prefetch_further(sim, count)
    worker.next_sorted = 0
    return True


@inline
def _load_and_route(sim: Sim, index: int, event: Event) -> None:
    """Routing here lets the rows that all the events will need load together, rather than one miss at a time."""
    pending = sim.window_events[index]
    offset_ps = pending.due_ps - sim.clock.start_ps
    if offset_ps >= sim.settings.window_ps:
        event.key, event.row, event.port = 0, index, _TO_DEFER
        return
    event.key, event.row, event.port = (
        event_key(offset_ps, pending.event_class, pending.tie, pending.subject),
        index,
        NONE,
    )
    port = int(pending.subject)
    if pending.event_class == ARRIVAL:
        prefetch(sim.ports, port)
        event.port = NONE if pending.flags & CORRUPT else route(sim, pending)
        if event.port == NONE:
            prefetch(sim.host_fields, pending.host_fields)
        else:
            port = event.port
    prefetch_whole(sim.ports, port)
    prefetch(sim.lanes, port * sim.settings.lanes)


@kernel
def _prefetch_further(sim: Sim, count: int) -> None:
    """By now ports, lanes and fields have come, and name the queued packets and connections that will be needed."""
    for at in range(count):
        event = sim.sorted[at]
        if event.port != NONE:
            continue
        if _class_of(event.key) == DEPARTURE:
            index = event.key & ((1 << SUBJECT_BITS) - 1)
            lane = lane_of(sim, index, lowest_bit(sim.ports[index].backlog | 1 << sim.settings.lanes - 1))
            prefetch(sim.queued, lane.first_queued)
            if lane.first_ready != NONE:
                prefetch_whole(sim.senders, lane.first_ready)
        elif _class_of(event.key) == ARRIVAL:
            packet = sim.window_events[event.row]
            connection = sim.host_fields[packet.host_fields].connection
            if packet.flags & TO_SENDER:
                prefetch_whole(sim.senders, connection)
            else:
                prefetch(sim.receivers, connection)


@kernel
def run_events(sim: Sim) -> bool:
    """Returns False if it stopped early for Python. It can stop after any event, and go on when called again."""
    worker, start_ps = sim.worker, sim.clock.start_ps
    end_ps = min(sim.clock.stop_ps, sim.clock.pause_ps, start_ps + sim.settings.window_ps)
    last_key = event_key(end_ps - start_ps, 0, 0, 0)
    at, events, now = worker.next_sorted, 0, worker.last_event_ps
    while True:
        queued, arisen = sim.sorted[at], sim.heap[1]
        key = min(queued.key, arisen.key)
        if key >= last_key or sim.status.must_return:
            break
        if key == queued.key:
            index, port = int(queued.row), int(queued.port)
            at += 1
        else:
            index, port = int(arisen.row), NONE
            pop_event(sim)
            if _class_of(key) == ARRIVAL and not sim.window_events[index].flags & CORRUPT:
                port = next_port(sim, sim.window_events[index])
        if port == _TO_DEFER:
            defer(sim, worker.partition, sim.window_events[index])
            continue
        now, events = start_ps + (key >> TIME_SHIFT), events + 1
        _run_event(sim, key, index, port, now)
    worker.next_sorted, worker.events, worker.last_event_ps = at, worker.events + events, max(worker.last_event_ps, now)
    if key < last_key or (key != NO_EVENT and not _put_off_the_rest(sim)):
        return False
    empty_window_queues(sim, worker.partition)
    return True


@rare
def _put_off_the_rest(sim: Sim) -> bool:
    """The run ends, or pauses for a fault, within this window. Returns False if Python must first make room."""
    worker = sim.worker
    while not sim.status.must_return:
        if sim.sorted[worker.next_sorted].key != NO_EVENT:
            defer(sim, worker.partition, sim.window_events[sim.sorted[worker.next_sorted].row])
            worker.next_sorted += 1
        elif worker.heap_size:
            key, index = sim.heap[1].key, sim.heap[1].row
            pop_event(sim)
            if index == NONE:
                due_ps, subject = sim.clock.start_ps + (key >> TIME_SHIFT), key & ((1 << SUBJECT_BITS) - 1)
                defer_reminder(sim, worker.partition, due_ps, _class_of(key), 0, subject)
            else:
                defer(sim, worker.partition, sim.window_events[index])
        else:
            return True
    return False


@inline
def _class_of(key: int) -> int:
    return (key >> CLASS_SHIFT) & ((1 << CLASS_BITS) - 1)


@inline
def _run_event(sim: Sim, key: int, index: int, out_port: int, now: int) -> None:
    subject = key & ((1 << SUBJECT_BITS) - 1)
    if out_port != NONE:  # an arrival that is routed onward
        switch_packet(sim, sim.window_events[index], out_port, now)
    elif _class_of(key) == DEPARTURE:
        port = sim.ports[subject]
        on_departure(sim, subject, port, now)
        if port.node < sim.settings.hosts:
            expect_alarm(sim, port.node)
    elif _class_of(key) == ARRIVAL:
        _on_last_hop(sim, sim.window_events[index], now)
    elif _class_of(key) == SIGNAL:
        on_signal(sim, subject, sim.window_events[index], now)
    else:
        _on_alarm(sim, subject, now)


@kernel
def _on_last_hop(sim: Sim, packet: PacketEvent, now: int) -> None:
    if packet.dst != TAKEN_IN and destination(sim, packet.dst) != packet.node:
        packet.flags |= CORRUPT  # no route leads on
    is_metered = sim.ports[packet.subject].is_metered and not packet.flags & (CONTROL | CORRUPT)
    if is_metered and must_wait(sim, packet, now):
        return
    if not packet.flags & URGENT:
        return_credit(sim, packet, now)
    if packet.flags & CORRUPT:
        sim.counters[packet.subject].corrupted += not packet.flags & CONTROL
        discard(sim, packet.host_fields)
        return
    if packet.flags & TO_SENDER:
        on_reply(sim, packet, now)
    else:
        on_data(sim, packet, now)
    expect_alarm(sim, packet.node)


@kernel
def _on_alarm(sim: Sim, host: int, now: int) -> None:
    node = sim.nodes[host]
    if node.alarm_ps != now:  # an earlier alarm took this reminder's place
        node.later_alarm_ps = NEVER if node.later_alarm_ps == now else node.later_alarm_ps
        return
    # A paced sender sets its timeout anew for every packet; one reminder on its way does for them all.
    node.alarm_ps, node.later_alarm_ps = node.later_alarm_ps, NEVER
    if next_alarm_ps(sim, host) <= now:
        _run_alarm(sim, pop_alarm(sim, host), now)
    expect_alarm(sim, host)


@inline
def _run_alarm(sim: Sim, alarm: int, now: int) -> None:
    end = alarm - len(sim.ops)
    if end < 0:
        _advance_op(sim, alarm, now)
    elif end & 1:
        on_receiver_alarm(sim, end >> 1, now)
    else:
        on_sender_alarm(sim, end >> 1, now)


@rare
def _advance_op(sim: Sim, op: int, now: int) -> None:
    if sim.settings.explains:
        note_alarm(sim, op)
    message = advance_op(sim, op, now)
    if message != NONE:
        post_message(sim, message, now)
