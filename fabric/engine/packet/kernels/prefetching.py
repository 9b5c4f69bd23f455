"""Starts loading the rows that events will need. On a large fabric nearly every one has left the cache.

Each pass asks for the rows that the one before has named, so that they load together. No pass changes any state.
"""

from fabric.engine.core.state import TO_SENDER, PacketEvent
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.window_queues import chunk_before, queue_of
from fabric.engine.packet.state import CHUNK_EVENTS, Lane, Sim
from fabric.jit.kernel import inline, kernel, lowest_bit, prefetch, prefetch_whole
from fabric.jit.records import CACHE_LINE_BYTES, NONE

_MANY_HOSTS, _MANY_SLOTS = 1024, 8192  # from here on, connections, queues and messages leave the cache between windows
_AXIS_PORTS_PER_LINE = CACHE_LINE_BYTES // 4


@kernel
def prefetch_partition(sim: Sim, number: int) -> None:
    """Its events and its routes, while the one before it runs."""
    for thread in range(len(sim.workers)):
        last_row = sim.last_events[queue_of(sim, thread, sim.clock.window_queue, number)]
        while last_row != NONE:
            for row in range(last_row & -CHUNK_EVENTS, last_row + 1):
                prefetch(sim.window_events, row)
            last_row = chunk_before(sim, last_row)
    partition, directions = sim.partitions[number], 2 * len(sim.axes)
    for at in range(partition.first_node * directions, partition.end_node * directions, _AXIS_PORTS_PER_LINE):
        prefetch(sim.axis_ports, at)


@inline
def prefetch_delivery(sim: Sim, packet: PacketEvent) -> None:
    prefetch(sim.host_fields, packet.host_fields)
    prefetch(sim.intakes, packet.subject)


@inline
def prefetch_lists(sim: Sim, last_departure: int, last_delivery: int) -> None:
    if sim.settings.hosts >= _MANY_HOSTS or len(sim.senders) > _MANY_SLOTS:
        _prefetch_queues(sim, last_departure)
        _prefetch_connections(sim, last_delivery)
        _prefetch_senders(sim, last_departure)
    if len(sim.messages) > _MANY_SLOTS:
        _prefetch_messages(sim, last_delivery)


@inline
def prefetch_port(sim: Sim, port: int) -> None:
    prefetch_whole(sim.ports, port)
    prefetch(sim.lanes, port * sim.settings.lanes)


@inline
def _next_lane(sim: Sim, port: int) -> Lane:
    return lane_of(sim, port, lowest_bit(sim.ports[port].backlog | 1 << sim.settings.lanes - 1))


@inline
def _prefetch_queues(sim: Sim, row: int) -> None:
    while row != NONE:
        lane, row = _next_lane(sim, sim.window_events[row].subject), sim.window_events[row].next
        prefetch_whole(sim.queued, max(lane.first_queued, 0))
        prefetch_whole(sim.senders, max(lane.first_ready, 0))


@inline
def _prefetch_connections(sim: Sim, row: int) -> None:
    while row != NONE:
        packet, row = sim.window_events[row], sim.window_events[row].next
        connection = sim.host_fields[packet.host_fields].connection
        prefetch_whole(sim.senders, connection * (packet.flags & TO_SENDER != 0))
        prefetch_whole(sim.receivers, connection)
        prefetch(sim.ends, (2 * connection + (packet.flags & TO_SENDER == 0)) * (sim.settings.hooks != 0))
        _prefetch_host(sim, packet.node)


@inline
def _prefetch_messages(sim: Sim, row: int) -> None:
    while row != NONE:
        packet, row = sim.window_events[row], sim.window_events[row].next
        connection = sim.host_fields[packet.host_fields].connection
        prefetch_whole(sim.messages, sim.senders[connection * (packet.flags & TO_SENDER != 0)].first_message)


@inline
def _prefetch_host(sim: Sim, host: int) -> None:
    prefetch_whole(sim.nodes, host)
    prefetch(sim.first_alarms, host)
    prefetch(sim.interfaces_free_ps, 2 * host * sim.settings.interfaces)
    prefetch(sim.interfaces_free_ps, 2 * (host + 1) * sim.settings.interfaces - 1)


@inline
def _prefetch_senders(sim: Sim, row: int) -> None:
    """Of what will leave: the port that it came in by, or its message."""
    while row != NONE:
        lane, row = _next_lane(sim, sim.window_events[row].subject), sim.window_events[row].next
        if lane.first_ready != NONE:
            prefetch_whole(sim.messages, sim.senders[lane.first_ready].next_message)
            _prefetch_host(sim, sim.senders[lane.first_ready].src)
        else:
            prefetch(sim.ports, sim.queued[max(lane.first_queued, 0)].subject)
