"""Takes a partition's events from its window queues, and starts loading the rows that they will need.

On a large fabric nearly every row has left the cache since it was last used. A first pass routes the packets and asks
for their ports, so that those load together. Later passes, one for each kind of event, ask for what the ports name.
"""

from fabric.engine.core.routing import route
from fabric.engine.core.state import CORRUPT, TO_SENDER, PacketEvent
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.event_queue import (
    ARRIVAL,
    DEPARTURE,
    SIGNAL,
    SPARE_EVENTS,
    ask_for_room,
    event_key,
    place_event,
    subject_of,
)
from fabric.engine.packet.kernels.flow_control import take_credit_early
from fabric.engine.packet.kernels.window_queues import (
    chunk_before,
    count_pending,
    next_deferred_ps,
    queue_of,
    recall_deferred,
)
from fabric.engine.packet.state import CHUNK_EVENTS, Event, Lane, Sim
from fabric.jit.kernel import choose, inline, kernel, lowest_bit, prefetch, prefetch_whole
from fabric.jit.records import NONE

_MANY_HOSTS, _MANY_CONNECTIONS = 1024, 8192  # from here on, connections and queues leave the cache between windows


@kernel
def open_partition(sim: Sim, number: int) -> bool:
    """Returns False, to be called again, if Python must first make room."""
    worker, partition = sim.worker, sim.partitions[number]
    worker.partition = number
    worker.node_mask, worker.node_buckets, worker.scale = partition.node_mask, partition.node_buckets, partition.scale
    while next_deferred_ps(sim, number) < sim.clock.start_ps + sim.settings.window_ps:
        if sim.status.must_return:
            return False
        recall_deferred(sim, number)
    count = count_pending(sim, number)
    if count + SPARE_EVENTS > len(sim.events):
        ask_for_room(sim, count)
        return False
    worker.listed_events = count
    last_signal, last_departure, last_delivery = _route_all(sim, number)
    last_departure = _place_signals(sim, last_signal, last_departure)
    if sim.settings.hosts >= _MANY_HOSTS or len(sim.senders) > _MANY_CONNECTIONS:
        _prefetch_queues(sim, last_departure)
        _prefetch_connections(sim, last_delivery)
        _prefetch_senders(sim, last_departure)
    return True


@inline
def _route_all(sim: Sim, partition: int) -> tuple[int, int, int]:
    """Returns the lists of signals, which have yet to be placed, of departures, and of packets that go no further."""
    index, last_signal, last_departure, last_delivery = 0, NONE, NONE, NONE
    for thread in range(len(sim.workers)):
        last_row = sim.last_events[queue_of(sim, thread, sim.clock.window_queue, partition)]
        while last_row != NONE:
            for row in range(last_row & -CHUNK_EVENTS, last_row + 1):
                pending, event, out_port = sim.window_events[row], sim.events[index], NONE
                if pending.event_class == SIGNAL:
                    event.row, event.previous, last_signal = row, last_signal, index
                else:
                    if pending.event_class != ARRIVAL:
                        event.previous = last_departure
                        last_departure = choose(pending.event_class == DEPARTURE, index, last_departure)
                    else:
                        prefetch(sim.ports, pending.subject)
                        out_port = NONE if pending.flags & CORRUPT else route(sim, pending)
                        if out_port == NONE:
                            prefetch(sim.host_fields, pending.host_fields)
                            event.previous, last_delivery = last_delivery, index
                    place_event(sim, index, pending.node, _key_of(sim, pending), row, out_port)
                port, index = pending.subject if out_port == NONE else out_port, index + 1
                prefetch_whole(sim.ports, port)
                prefetch(sim.lanes, port * sim.settings.lanes)
            last_row = chunk_before(sim, last_row)
    return last_signal, last_departure, last_delivery


@inline
def _key_of(sim: Sim, pending: PacketEvent) -> int:
    """One that is due in a later window goes last, to be put off."""
    offset_ps = min(pending.due_ps - sim.clock.start_ps, sim.settings.window_ps)
    return event_key(offset_ps, pending.event_class, pending.tie, pending.subject)


@inline
def _place_signals(sim: Sim, index: int, last_departure: int) -> int:
    """One that needs its own event is likely to start a departure, so it joins their list."""
    while index != NONE:
        event = sim.events[index]
        signal, previous = sim.window_events[event.row], event.previous
        if not take_credit_early(sim, signal):
            place_event(sim, index, signal.node, _key_of(sim, signal), event.row, NONE)
            event.previous, last_departure = last_departure, index
        index = previous
    return last_departure


@inline
def _next_lane(sim: Sim, event: Event) -> Lane:
    port = subject_of(event.key)
    return lane_of(sim, port, lowest_bit(sim.ports[port].backlog | 1 << sim.settings.lanes - 1))


@inline
def _prefetch_queues(sim: Sim, index: int) -> None:
    while index != NONE:
        lane, index = _next_lane(sim, sim.events[index]), sim.events[index].previous
        prefetch(sim.queued, max(lane.first_queued, 0))
        prefetch_whole(sim.senders, max(lane.first_ready, 0))


@inline
def _prefetch_connections(sim: Sim, index: int) -> None:
    while index != NONE:
        packet, index = sim.window_events[sim.events[index].row], sim.events[index].previous
        connection = sim.host_fields[packet.host_fields].connection
        prefetch_whole(sim.senders, connection * (packet.flags & TO_SENDER != 0))
        prefetch(sim.receivers, connection)
        _prefetch_host(sim, packet.node)


@inline
def _prefetch_host(sim: Sim, host: int) -> None:
    prefetch(sim.nodes, host)
    prefetch(sim.interfaces_free_ps, 2 * host * sim.settings.interfaces)
    prefetch(sim.interfaces_free_ps, 2 * (host + 1) * sim.settings.interfaces - 1)


@inline
def _prefetch_senders(sim: Sim, index: int) -> None:
    """Of what will leave: the port that it came in by, or its message."""
    while index != NONE:
        lane, index = _next_lane(sim, sim.events[index]), sim.events[index].previous
        if lane.first_ready != NONE:
            prefetch_whole(sim.messages, sim.senders[lane.first_ready].next_message)
            _prefetch_host(sim, sim.senders[lane.first_ready].src)
        else:
            packet = sim.queued[max(lane.first_queued, 0)]
            prefetch(sim.ports, packet.subject)
            prefetch(sim.waits_ps, packet.host_fields)
