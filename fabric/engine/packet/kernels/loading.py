"""Opens a partition: routes the packets in its window queues, and places its events in the calendar queue."""

from fabric.engine.core.routing import route
from fabric.engine.core.state import CORRUPT
from fabric.engine.packet.kernels.event_queue import ARRIVAL, DEPARTURE, SIGNAL, SPARE_EVENTS, ask_for_room, place_event
from fabric.engine.packet.kernels.flow_control import take_credit_early
from fabric.engine.packet.kernels.prefetching import prefetch_delivery, prefetch_lists, prefetch_port
from fabric.engine.packet.kernels.window_queues import (
    chunk_before,
    count_pending,
    next_deferred_ps,
    queue_of,
    recall_deferred,
)
from fabric.engine.packet.state import CHUNK_EVENTS, Sim
from fabric.jit.kernel import choose, inline, kernel, prefetch
from fabric.jit.records import NONE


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
    if count + SPARE_EVENTS > len(sim.contenders):
        ask_for_room(sim, count)
        return False
    worker.contenders, is_sparse = 0, count < partition.end_port - partition.first_port
    if not is_sparse:
        for port in range(partition.first_port, partition.end_port):
            prefetch_port(sim, port)
    last_signal, last_departure, last_delivery = _route_all(sim, number, is_sparse)
    last_departure = _place_signals(sim, last_signal, last_departure)
    prefetch_lists(sim, last_departure, last_delivery)
    return True


@inline
def _route_all(sim: Sim, partition: int, is_sparse: bool) -> tuple[int, int, int]:
    """Returns the lists of signals, which have yet to be placed, of departures, and of packets that go no further."""
    last_signal, last_departure, last_delivery = NONE, NONE, NONE
    for thread in range(len(sim.workers)):
        last_row = sim.last_events[queue_of(sim, thread, sim.clock.window_queue, partition)]
        while last_row != NONE:
            for row in range(last_row & -CHUNK_EVENTS, last_row + 1):
                event, out_port = sim.window_events[row], NONE
                if event.event_class == ARRIVAL:
                    out_port = NONE if event.flags & CORRUPT else route(sim, event)
                    if out_port == NONE:
                        prefetch_delivery(sim, event)
                        event.next, last_delivery = last_delivery, row
                elif event.event_class == SIGNAL:
                    event.next, last_signal = last_signal, row
                else:
                    event.next = last_departure
                    last_departure = choose(event.event_class == DEPARTURE, row, last_departure)
                event.out_port = out_port
                if event.event_class != SIGNAL:
                    place_event(sim, row)
                if is_sparse:
                    prefetch(sim.ports, event.subject)
                    prefetch_port(sim, event.subject if out_port == NONE else out_port)
            last_row = chunk_before(sim, last_row)
    return last_signal, last_departure, last_delivery


@inline
def _place_signals(sim: Sim, row: int, last_departure: int) -> int:
    """One that needs its own event is likely to start a departure, so it joins their list."""
    while row != NONE:
        signal = sim.window_events[row]
        following = signal.next
        if not take_credit_early(sim, signal):
            place_event(sim, row)
            signal.next, last_departure = last_departure, row
        row = following
    return last_departure
