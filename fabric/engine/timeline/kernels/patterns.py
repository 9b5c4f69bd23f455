"""Tells exchanges that are alike, and works out what a pattern sends, and by which ports, without running it."""

from fabric.engine.core.connections import open_connection
from fabric.engine.core.executor.pieces import count_pieces, cut_piece, keep_share, peer_of
from fabric.engine.core.executor.state import Subchannel
from fabric.engine.core.executor.subchannels import address, clear_to_send_channel, framed_bytes, slots_of, work_on_step
from fabric.engine.core.hashing import mix
from fabric.engine.core.paths import new_packet, start_flowlet
from fabric.engine.core.queue_pairs import count_packets, queue_pair_of
from fabric.engine.core.routing import TOFU, next_port
from fabric.engine.timeline.kernels.rows import append
from fabric.engine.timeline.state import FULL_LOAD, LOADS, Exchange, Load, Pattern, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE
from fabric.workload.program import Op

_MOST_PIECES = 1024  # that are cut, of a pass; with more, evenly spaced ones stand for the rest
_PATHS_PER_PATTERN, _FEWEST_PATHS, _MOST_PATHS = 16384, 4, 256  # that are followed, where packets spread


@kernel
def sign(sim: Timeline, exchange: Exchange) -> None:
    """A hash of all that decides its messages."""
    signature = 0
    for member in range(sim.ops[sim.members[exchange.members_at]].members):
        op = sim.ops[sim.members[exchange.members_at + member]]
        signature = mix(mix(mix(mix(signature, op.rank), op.size_bytes), op.role), op.protocol)
        signature = mix(mix(signature, op.queue_pair), op.kind)
        for at in range(op.splits_at, op.splits_at + op.members * (op.splits_at != NONE)):
            signature = mix(signature, sim.split_bytes[at])
    exchange.signature = signature


@kernel
def trace(sim: Timeline, index: int) -> None:
    """On the routes of the moment."""
    pattern, subchannel, connections = sim.patterns[index], sim.subchannels[0], 1
    pattern.loads_at, pattern.receive_ps = sim.fills[LOADS].used, 0
    pattern.turns = pattern.pieces = NEVER
    pattern.messages = pattern.size_bytes = pattern.packets = pattern.hops = 0
    pattern.nvlink_messages = pattern.nvlink_size_bytes = 0
    members = range(pattern.members_at, pattern.members_at + pattern.members + pattern.reducers)
    for at in members:
        connections += sim.roles[sim.ops[sim.members[at]].role].peers
    paths = min(max(_PATHS_PER_PATTERN // connections, _FEWEST_PATHS), _MOST_PATHS) if pattern.spreads else 1
    for at in members:
        op = sim.ops[sim.members[at]]
        for first in range(sim.roles[op.role].subchannels):
            first_pass, passes = sim.first_passes[sim.roles[op.role].subchannels_at + first], 0
            subchannel.at, subchannel.lap = first_pass, 0
            while subchannel.at != NONE:
                passes += sim.passes[subchannel.at].targets > 0
                _move_on(sim, op, subchannel)
            subchannel.at = first_pass
            while subchannel.at != NONE:
                _trace_pass(sim, pattern, sim.members[at], paths, 1 / max(passes, 1))
                _move_on(sim, op, subchannel)
    _close_loads(sim, index)


@inline
def _move_on(sim: Timeline, op: Op, subchannel: Subchannel) -> None:
    leg = sim.passes[subchannel.at]
    if leg.laps_apart and leg.shift + (subchannel.lap + 1) * leg.laps_apart < op.members:
        subchannel.lap += 1
    else:
        subchannel.at, subchannel.lap = leg.next, 0


@kernel
def _trace_pass(sim: Timeline, pattern: Pattern, index: int, paths: int, time_share: float) -> None:
    """Its pieces to each target, and its clear-to-sends to each source. It has that share of its subchannel's time."""
    op, subchannel, message = sim.ops[index], sim.subchannels[0], sim.messages[0]
    leg, protocol = sim.passes[subchannel.at], sim.protocols[op.protocol]
    subchannel.pieces, message.op, slots = count_pieces(sim, op, subchannel), index, slots_of(leg, protocol)
    pattern.turns = min(pattern.turns, leg.turns)
    if subchannel.pieces > 1:
        pattern.pieces = min(pattern.pieces, subchannel.pieces)
        pattern.is_pipeline |= leg.chunks == 1 and leg.sources > 0 and leg.targets > 0
    if pattern.is_send and not leg.targets:
        pattern.receive_ps = _receive_ps(sim, index, subchannel)
    for nth in range(leg.targets + leg.sources * (slots > 0)):
        leaves_server = address(sim, op, message, peer_of(sim, op, subchannel, nth)[0])
        own_paths, turns = (paths, protocol.connections) if leaves_server else (1, 1)
        if message.src == message.dst:
            continue
        if nth >= leg.targets:
            message.channel = clear_to_send_channel(leg)
            _trace_connections(sim, pattern, own_paths, 0, 1 + max(subchannel.pieces - slots, 0), 0)
            continue
        for turn in range(min(turns, subchannel.pieces)):
            count, size_bytes, packets = _sum_pieces(sim, index, nth, turn, turns)
            message.channel = leg.channel + turn
            pattern.messages, pattern.size_bytes = pattern.messages + count, pattern.size_bytes + size_bytes
            pattern.nvlink_messages += count * (not leaves_server)
            pattern.nvlink_size_bytes += size_bytes * (not leaves_server)
            _trace_connections(sim, pattern, own_paths, size_bytes, packets, time_share)


@inline
def _sum_pieces(sim: Timeline, index: int, nth: int, turn: int, turns: int) -> tuple[int, float, float]:
    """How many go on one of the connections that they take in turn, and their bytes and packets."""
    op, subchannel = sim.ops[index], sim.subchannels[0]
    count = (subchannel.pieces - turn - 1) // turns + 1
    cut, size_bytes, packets = min(count, _MOST_PIECES), 0, 0
    for at in range(cut):
        piece_bytes = cut_piece(sim, op, subchannel, turn + at * count // cut * turns, nth)[1]
        piece_bytes = framed_bytes(sim.protocols[op.protocol], piece_bytes)
        size_bytes, packets = size_bytes + piece_bytes, packets + count_packets(sim, piece_bytes)
    return count, size_bytes * (count / cut), packets * (count / cut)


@inline
def _receive_ps(sim: Timeline, index: int, subchannel: Subchannel) -> int:
    """With every piece already there. It works on the op's state, and leaves that as it was."""
    op, state = sim.ops[index], sim.op_states[index]
    free_ps, state.free_ps = state.free_ps, 0
    keep_share(sim, op, subchannel, 1.0)
    subchannel.step = subchannel.next_peer = 0
    work_on_step(sim, index, subchannel, 0)
    state.free_ps = free_ps
    return sim.protocols[op.protocol].launch_ps + subchannel.pieces * subchannel.held_ps


@kernel
def _trace_connections(
    sim: Timeline, pattern: Pattern, paths: int, size_bytes: float, packets: float, time_share: float
) -> None:
    """Of the stand-in message. Each queue pair and each path has an even part."""
    settings, sender, receiver, message = sim.settings, sim.senders[0], sim.receivers[0], sim.messages[0]
    queue_pairs, nth, pattern.packets = 1, 0, pattern.packets + packets
    while nth < queue_pairs:
        sender.flowlets = 0
        open_connection(sim, 0, message, queue_pair_of(sim, message, nth), 0)
        port, nth = sim.ports[sender.port], nth + 1
        queue_pairs = 1 if port.is_nvlink else settings.queue_pairs
        extra_bytes, parts = sim.limits[port.limits].extra_header_bytes, queue_pairs * paths
        data_bytes = (size_bytes + packets * (settings.header_bytes + extra_bytes)) / parts
        ack_bytes = packets / settings.ack_every * (settings.ack_bytes + extra_bytes) / parts
        for path in range(paths * (not sender.is_cut_off)):
            if path:
                start_flowlet(sim, 0)
            connections = time_share / paths * (size_bytes > 0)
            hops = _follow(sim, sender.port, sender.target, sender.path, data_bytes, connections)
            pattern.hops += packets / parts * hops
            back = receiver.path if settings.routing == TOFU else sender.path
            _follow(sim, receiver.port, receiver.target, back, ack_bytes, 0.0)


@kernel
def _follow(sim: Timeline, port: int, target: int, path: int, wire_bytes: float, connections: float) -> int:
    """Add so much to each port of a path. Returns how many those are."""
    tracer, hops = new_packet(sim, 0, 0, target, path, NONE), 0
    while port != NONE:
        first = sim.bundles[port].first
        link = sim.links[first]
        if link.traced == NONE:
            link.traced = append(sim, LOADS, 1)
            load = sim.loads[link.traced]
            load.port, load.wire_bytes, load.connections = first, 0, 0
        load = sim.loads[link.traced]
        load.wire_bytes, load.connections = load.wire_bytes + wire_bytes, load.connections + connections
        tracer.node, hops = sim.ports[port].peer_node, hops + 1
        port = next_port(sim, tracer)
    return hops


@inline
def _close_loads(sim: Timeline, index: int) -> None:
    pattern = sim.patterns[index]
    pattern.loads, pattern.bottleneck_ps = sim.fills[LOADS].used - pattern.loads_at, 1
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        load = sim.loads[at]
        load.pattern, sim.links[load.port].traced = index, NONE
        pattern.bottleneck_ps = max(pattern.bottleneck_ps, _busy_ps(sim, load))
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        load = sim.loads[at]
        load.share = round(FULL_LOAD * _busy_ps(sim, load) / pattern.bottleneck_ps)
        if load.connections:  # none can send faster than the link
            load.connections = max(load.connections, load.share / FULL_LOAD)


@inline
def _busy_ps(sim: Timeline, load: Load) -> float:
    return load.wire_bytes * sim.ports[load.port].ps_per_byte / sim.bundles[load.port].ports
