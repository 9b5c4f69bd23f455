"""A connection's path in both directions, and what that would take with nothing in the way."""

from fabric.engine.core.hashing import mix, top_bits
from fabric.engine.core.routing import TOFU, destination, next_port
from fabric.engine.core.state import Core, PacketEvent, Port, Sender
from fabric.jit.kernel import inline, kernel, rare
from fabric.jit.records import NEVER, NONE
from fabric.topology.routes import TOFU_UNIT_NODES

_ENTROPY_BITS = 16


@inline
def path_for(key: int, entropy: int, flowlets: int) -> int:
    return top_bits(mix(key, entropy + (flowlets << _ENTROPY_BITS)), 16)


@kernel
def find_paths(sim: Core, connection: int) -> None:
    """Choose both ends' ports and lanes. Only a new connection's sender may, or anyone between slices."""
    sender, receiver = sim.senders[connection], sim.receivers[connection]
    first_path = path_for(sim.ends[2 * connection].key, 0, 0)
    if sim.settings.routing == TOFU:
        sender.path = _choose_waypoint(sim, sender.src, sender.target, first_path)
        receiver.path = _choose_waypoint(sim, sender.dst, receiver.target, 0)
        first_path = sender.path
    else:
        receiver.path = first_path
    out = _first_port(sim, sender.src, sender.target, first_path)
    back = _first_port(sim, sender.dst, receiver.target, receiver.path)
    sender.is_cut_off = out == NONE or back == NONE
    sender.port = sim.nodes[sender.src].first_port if out == NONE else out
    receiver.port = sim.nodes[sender.dst].first_port if back == NONE else back
    sender.lane = _senders_lane(sim, sender)
    receiver.lane = _first_lane(sim, sender.rank, receiver.port, receiver.target, receiver.path)


@rare
def start_flowlet(sim: Core, connection: int) -> None:
    sender = sim.senders[connection]
    sender.flowlets += 1
    sender.path = path_for(sim.ends[2 * connection].key, sender.entropy, sender.flowlets)
    if sim.settings.routing == TOFU:
        sender.path = _choose_waypoint(sim, sender.src, sender.target, sender.path)
        sender.port = _first_port(sim, sender.src, sender.target, sender.path)
        sender.lane = _senders_lane(sim, sender)


@kernel
def _choose_waypoint(sim: Core, src: int, dst: int, bits: int) -> int:
    """The sender's own place, which is shortest, or one of the twelve by `bits`; failing that, the next that works."""
    own = src % TOFU_UNIT_NODES
    is_spread = sim.settings.spreads_waypoints and bits and src - own != dst - dst % TOFU_UNIT_NODES
    for attempt in range(TOFU_UNIT_NODES):
        place = ((bits if is_spread else own) + attempt) % TOFU_UNIT_NODES
        path = 0 if place == own else place + 1
        if not sim.settings.has_withdrawn or _first_port(sim, src, dst, path) != NONE:
            return path
    return 0


@kernel
def _first_port(sim: Core, src: int, dst: int, path: int) -> int:
    """None unless the path gets all the way."""
    tracer = new_packet(sim, 0, 0, dst, path, NONE)
    tracer.node = src
    first = port = next_port(sim, tracer)
    while sim.settings.has_withdrawn and port != NONE:
        if sim.ports[port].is_withdrawn:
            return NONE
        tracer.node = sim.ports[port].peer_node
        port = next_port(sim, tracer)
        if port == NONE and dst >= 0 and tracer.node != dst:
            return NONE
    return first


@inline
def _senders_lane(sim: Core, sender: Sender) -> int:
    return (
        _first_lane(sim, sender.rank, sender.port, sender.target, sender.path) + sender.priority * sim.settings.channels
    )


@kernel
def _first_lane(sim: Core, rank: int, index: int, dst: int, path: int) -> int:
    port = sim.ports[index]
    channel = max(port.first_lane, port.second_leg_lane if path == 0 and dst >= 0 else 0)
    return sim.rank_indices[rank].first_lane + min(channel, sim.settings.channels - 1)


@kernel
def time_alone(sim: Core, connection: int, size_bytes: int) -> tuple[int, int, int]:
    """A message alone on the connection's path: from its first bit to its ACK; the links; its slowest full packet."""
    settings, sender, receiver = sim.settings, sim.senders[connection], sim.receivers[connection]
    full_packets = max(size_bytes - 1, 0) // settings.mtu_bytes  # before the last
    spared_bytes = sender.spared_bytes
    full_bytes, ack_bytes = settings.full_packet_bytes - spared_bytes, settings.ack_bytes - spared_bytes
    last_bytes = size_bytes - full_packets * settings.mtu_bytes + settings.header_bytes - spared_bytes
    tracer = new_packet(sim, 0, 0, sender.target, sender.path, NONE)
    # When the first, the last full and the last packet are ready at the node reached so far.
    first_ps = last_ps = slowest_ps = hops = 0
    full_ps, index = -NEVER, sender.port
    while index != NONE:
        port = sim.ports[index]
        packet_ps = time_for(sim, full_bytes, port.healthy_ps_per_byte)
        slowest_ps, hops = max(slowest_ps, packet_ps), hops + 1
        if full_packets:
            start_ps = first_ps + (full_packets - 1) * slowest_ps
            hop_ps = _hop_ps(sim, index, full_bytes)
            first_ps, full_ps, last_ps = first_ps + hop_ps, start_ps + hop_ps, max(last_ps, start_ps + packet_ps)
        last_ps += _hop_ps(sim, index, last_bytes)
        tracer.node = port.peer_node
        index = next_port(sim, tracer)
    new_packet(sim, 0, 0, receiver.target, receiver.path if settings.routing == TOFU else sender.path, NONE)
    index = receiver.port
    if settings.ack_every > 1:
        full_ps = -NEVER
    while index != NONE:
        # A tiny last packet's ACK waits for the one before.
        hop_ps = _hop_ps(sim, index, ack_bytes)
        free_ps = full_ps + time_for(sim, ack_bytes, sim.ports[index].healthy_ps_per_byte)
        full_ps, last_ps = full_ps + hop_ps, max(last_ps, free_ps) + hop_ps
        tracer.node = sim.ports[index].peer_node
        index = next_port(sim, tracer)
    return last_ps, hops, slowest_ps


@kernel
def _hop_ps(sim: Core, index: int, wire_bytes: int) -> int:
    """From when the tracer, at this size, starts to leave by the port until the peer acts on it."""
    port = sim.ports[index]
    hop_ps = time_for(sim, wire_bytes, port.healthy_ps_per_byte) + port.delay_ps
    sim.scratch.wire_bytes = wire_bytes
    return hop_ps if port.is_plain else hop_ps + lag_ps(sim, port, sim.scratch, port.healthy_ps_per_byte)


@inline
def time_for(sim: Core, wire_bytes: int, ps_per_byte: float) -> int:
    """Never zero, or a short packet could overtake the one before it."""
    settings = sim.settings
    return max(int(wire_bytes * ps_per_byte * settings.ticks_per_ps + settings.rounding_ticks) * settings.tick_ps, 1)


@inline
def lag_ps(sim: Core, port: Port, packet: PacketEvent, ps_per_byte: float) -> int:
    """From when a packet's last bit reaches the peer until the peer acts on it; below zero if it cuts through."""
    if destination(sim, packet.dst) == port.peer_node:
        return port.nic_latency_ps
    if port.cuts_through and packet.wire_bytes > sim.settings.header_bytes:
        body_ps = time_for(sim, packet.wire_bytes, ps_per_byte) - time_for(sim, sim.settings.header_bytes, ps_per_byte)
        return port.switch_latency_ps - body_ps
    return port.switch_latency_ps


@inline
def new_packet(sim: Core, wire_bytes: int, flags: int, dst: int, path: int, fields: int) -> PacketEvent:
    """It lasts until the next."""
    packet = sim.scratch
    packet.wire_bytes, packet.flags, packet.dst, packet.path, packet.host_fields = wire_bytes, flags, dst, path, fields
    packet.waited_ps = 0
    return packet
