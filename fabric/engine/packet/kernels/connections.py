"""Finds or opens a connection, and works out what its path would take with nothing in the way."""

from fabric.engine.hashing import mix, top_bits
from fabric.engine.heap import clear
from fabric.engine.packet.kernels.hooks import copy_record, path_for
from fabric.engine.packet.kernels.links import time_for
from fabric.engine.packet.kernels.routing import route
from fabric.engine.packet.state import CONNECTIONS, Sim
from fabric.engine.pools import take
from fabric.engine.state import NEVER
from fabric.inputs.units import PS_PER_S
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE
from fabric.policy.call import TIMERS
from fabric.workload.program import Op

_AFTER_OPS = 1 << 62  # in the order of alarms


@inline
def alarm_of(sim: Sim, end: int) -> int:
    return len(sim.ops) + end


@kernel
def find_connection(sim: Sim, op: Op, dst: int, now: int) -> int:
    index = sim.rank_indices[op.rank]
    bucket = index.buckets_at + (mix(op.queue_pair << 32, dst) & index.bucket_mask)
    connection = sim.buckets[bucket]
    while connection != NONE:
        sender = sim.senders[connection]
        if sender.dst == dst and sender.queue_pair == op.queue_pair:
            return connection
        connection = sender.next_in_bucket
    connection = take(sim, CONNECTIONS)
    sim.senders[connection].next_in_bucket, sim.buckets[bucket] = sim.buckets[bucket], connection
    _open(sim, connection, op, dst, now)
    return connection


@kernel
def _open(sim: Sim, connection: int, op: Op, dst: int, now: int) -> None:
    """The sender sets up both halves; the receiver first sees its own when a packet comes. Slots start as zeros."""
    rank, sender, receiver = sim.ranks[op.rank], sim.senders[connection], sim.receivers[connection]
    key = mix(mix(mix(mix(mix(sim.settings.seed, 0), rank.job), rank.host), dst), op.queue_pair)
    sender.rank, sender.queue_pair, sender.src, sender.dst = op.rank, op.queue_pair, rank.host, dst
    sender.path, sender.column = path_for(key, 0), sim.rank_indices[op.rank].column
    sender.port, receiver.port = (
        _first_port(sim, rank.host, dst, sender.path),
        _first_port(sim, dst, rank.host, sender.path),
    )
    sender.first_message = sender.next_message = sender.last_message = NONE
    sender.rate_bps, sender.ps_per_byte = sim.rates_bps[sender.port], sim.ports[sender.port].ps_per_byte
    sender.window_bytes, sender.stop_ps = float("inf"), rank.stop_ps if rank.stop_ps else NEVER
    sender.timeout_ps = sim.settings.timeout_ps if sim.settings.may_lose else 0
    receiver.src, receiver.stray_packet = rank.host, -1
    copy_record(sim.fresh_sender_state, sim.sender_states, connection)
    copy_record(sim.fresh_receiver_state, sim.receiver_states, connection)
    base_rtt_ps, hops = time_alone(sim, connection, sim.settings.mtu_bytes)
    for side in range(2):
        index = 2 * connection + side
        end, alarm = sim.ends[index], sim.alarms[alarm_of(sim, index)]
        end.key, end.random_state, end.opened_ps, end.next_timer_ps = key, mix(~key, side), now, NEVER
        end.job, end.src, end.dst, end.hops = max(rank.job, -1), rank.host, dst, hops
        end.base_rtt_s, end.line_rate_bps = (
            base_rtt_ps / PS_PER_S,
            sim.rates_bps[receiver.port if side else sender.port],
        )
        clear(alarm)
        alarm.order = _AFTER_OPS + 2 * top_bits(key, 61) + side
        for number in range(TIMERS):
            sim.timers[index * TIMERS + number].due_ps = NEVER


@kernel
def _first_port(sim: Sim, node: int, dst: int, path: int) -> int:
    """`route`, compiled once rather than copied into each caller here."""
    return route(sim, node, dst, path)


@kernel
def time_alone(sim: Sim, connection: int, size_bytes: int) -> tuple[int, int]:
    """From posting to acknowledgement, for a message alone on the connection's path; and that path's length."""
    settings, sender = sim.settings, sim.senders[connection]
    full_packets = max(size_bytes - 1, 0) // settings.mtu_bytes  # before the last
    last_bytes = size_bytes - full_packets * settings.mtu_bytes + settings.header_bytes
    # Leaving out the delays: when the last full packet, and the last packet, have crossed the links so far.
    first_ps = slowest_ps = full_ps = last_ps = delay_ps = hops = 0
    index = sender.port
    while index != NONE:
        port = sim.ports[index]
        if full_packets:
            packet_ps = time_for(settings.full_packet_bytes, port.ps_per_byte)
            first_ps, slowest_ps = first_ps + packet_ps, max(slowest_ps, packet_ps)
            full_ps = first_ps + (full_packets - 1) * slowest_ps
        last_ps = max(last_ps, full_ps) + time_for(last_bytes, port.ps_per_byte)
        delay_ps, hops = delay_ps + port.delay_ps, hops + 1
        index = _next_port(sim, index, sender.dst, sender.path)
    back_ps = slowest_ps = 0
    index = sim.receivers[connection].port
    while index != NONE:
        ack_ps = time_for(settings.ack_bytes, sim.ports[index].ps_per_byte)
        back_ps, slowest_ps = back_ps + ack_ps + sim.ports[index].delay_ps, max(slowest_ps, ack_ps)
        index = _next_port(sim, index, sender.src, sender.path)
    if full_packets and settings.ack_every == 1:
        last_ps = max(last_ps, full_ps + slowest_ps)  # a tiny last packet's ACK waits for the one before
    return last_ps + delay_ps + back_ps, hops


@inline
def _next_port(sim: Sim, index: int, dst: int, path: int) -> int:
    node = sim.ports[index].peer_node
    return NONE if node == dst else _first_port(sim, node, dst, path)
