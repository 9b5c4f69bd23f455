"""Finds or opens a connection."""

from fabric.engine.core.executor.state import CONNECTIONS, Message
from fabric.engine.core.hashing import mix
from fabric.engine.core.paths import find_paths, path_for, time_alone
from fabric.engine.core.routing import ecmp
from fabric.engine.core.slots import take
from fabric.engine.core.state import Core
from fabric.inputs.units import PS_PER_S
from fabric.jit.kernel import inline, kernel, rare
from fabric.jit.records import NEVER, NONE

GROUP_BITS = 24  # of a connection's `queue_pair`; the rest number the queue pairs of one group and peer


@kernel
def find_connection(sim: Core, message: Message, queue_pair: int, now: int) -> int:
    rank, dst = sim.ops[message.op].rank, message.dst
    index = sim.rank_indices[rank]
    bucket = index.buckets_at + (mix(queue_pair << 32, dst) & index.bucket_mask)
    connection = sim.buckets[bucket]
    while connection != NONE:
        sender = sim.senders[connection]
        if sender.dst == dst and sender.queue_pair == queue_pair:
            return connection
        connection = sender.next_in_bucket
    connection = take(sim, CONNECTIONS)
    sender = sim.senders[connection]
    sender.next_in_bucket, sim.buckets[bucket] = sim.buckets[bucket], connection
    open_connection(sim, connection, message, queue_pair, now)
    return connection


@inline
def _choose_key(sim: Core, message: Message, queue_pair: int) -> int:
    op, src, dst = sim.ops[message.op], message.src, message.dst
    rank, ports = sim.ranks[op.rank], max(sim.protocols[op.protocol].nics, sim.settings.planes)
    key = mix(mix(mix(mix(mix(sim.settings.seed, 0), rank.number), src), dst), queue_pair)
    if rank.host != src or rank.place_on_host:  # other ranks send from there too
        key = mix(mix(key, rank.host), rank.place_on_host)
    # A queue pair keeps to one plane, or a channel to one NIC: draw again until the path picks that at both ends.
    wanted = (queue_pair >> GROUP_BITS if sim.settings.planes > 1 else message.channel) % ports
    while ports > 1:
        path = path_for(key, 0, 0)
        if ecmp(src, path, ports) == wanted == ecmp(dst, path, ports):
            break
        key = mix(key, 0)
    return key


@rare
def open_connection(sim: Core, connection: int, message: Message, queue_pair: int, now: int) -> None:
    """Slots start as zeros."""
    sender, receiver, key = sim.senders[connection], sim.receivers[connection], _choose_key(sim, message, queue_pair)
    sender.rank, sender.queue_pair = sim.ops[message.op].rank, queue_pair
    sender.src, sender.dst = message.src, message.dst
    rank, index = sim.ranks[sender.rank], sim.rank_indices[sender.rank]
    sim.ends[2 * connection].key, sender.path, sender.column = key, path_for(key, 0, 0), index.column
    sender.target = ~index.route_at if index.route_at else sender.dst
    receiver.target = ~index.ack_route_at if index.ack_route_at else sender.src
    find_paths(sim, connection)
    sender.is_open, sender.first_message, sender.last_message = True, NONE, NONE
    sender.last_sent_ps, sender.stop_ps = now - 1, rank.stop_ps if rank.stop_ps else NEVER


@rare
def measure_path(sim: Core, connection: int, spared_bytes: int) -> None:
    """Once, when it first has one; until then it has no rate. Its policy spares so much of the longest header."""
    settings, sender, receiver = sim.settings, sim.senders[connection], sim.receivers[connection]
    port = sim.ports[sender.port]
    sender.spared_bytes = receiver.spared_bytes = spared_bytes - sim.limits[port.limits].extra_header_bytes
    base_rtt_ps, hops, packet_ps = time_alone(sim, connection, settings.mtu_bytes)
    sender.rate_bps, sender.network_window_bytes = sim.line_rates_bps[sender.port], float("inf")
    sender.ps_per_byte = 8 * PS_PER_S / sender.rate_bps
    if not port.is_nvlink:
        round_trip_bytes = base_rtt_ps / packet_ps * (settings.full_packet_bytes - sender.spared_bytes)
        window_bytes = settings.window_round_trips * round_trip_bytes + settings.window_slack_bytes
        sender.network_window_bytes = min(settings.window_bytes, window_bytes)
    sender.window_bytes = sender.network_window_bytes
    for side in range(2):
        end = sim.ends[2 * connection + side]
        end.hops, end.base_rtt_s = hops, base_rtt_ps / PS_PER_S
        end.line_rate_bps = sim.line_rates_bps[receiver.port if side else sender.port]
