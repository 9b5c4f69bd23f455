"""A packet's next port by its route alone, whatever the load: in a tree, on a torus, or by `topology.tables`."""

from fabric.engine.core.hashing import pick
from fabric.engine.core.state import DETOURED, Core, PacketEvent
from fabric.jit.kernel import choose, highest_bit, inline, kernel, lowest_bit, rare
from fabric.jit.records import NONE
from fabric.topology.fabric import Medium
from fabric.topology.routes import HOST_RECIPROCAL_BITS, TOFU_UNIT_NODES, UNREACHABLE, Axis, Method

TREE, TORUS, TABLE, TOFU = int(Method.TREE), int(Method.TORUS), int(Method.TABLE), int(Method.TOFU)

STORAGE, NVLINK = int(Medium.STORAGE), int(Medium.NVLINK)
_BY_NVLINK, _DIRECT = -2, -1  # as distances


@inline
def route(sim: Core, packet: PacketEvent) -> int:
    """None at the packet's destination, and where nothing leads on. It may be asked twice."""
    if packet.dst == packet.node:
        return NONE
    if packet.dst < 0:
        return _follow_pins(sim, packet)
    if sim.settings.routing == TREE:
        return _route_in_tree(sim, packet.node, packet.dst, packet.path)
    if sim.settings.routing == TABLE:
        return route_by_table(sim, packet.node, packet.dst, packet.path)
    if sim.settings.routing == TORUS:
        return route_in_torus(sim, packet.node, packet.dst, False)
    return route_in_tofu(sim, packet)


@kernel
def next_port(sim: Core, packet: PacketEvent) -> int:
    """`route`, compiled once for the callers that are not hot."""
    return route(sim, packet)


@inline
def destination(sim: Core, dst: int) -> int:
    return dst if dst >= 0 else sim.pins[~dst].dst


@inline
def _route_in_tree(sim: Core, node: int, dst: int, path: int) -> int:
    here, branch = sim.nodes[node], sim.branches[node]
    below = dst - branch.first_host
    down = below * branch.reciprocal >> HOST_RECIPROCAL_BITS
    up = branch.down_ports + ecmp(node, path, here.ports - branch.down_ports)
    return here.first_port + choose((below >= 0) & (below < branch.hosts), down, up)


@inline
def _follow_pins(sim: Core, packet: PacketEvent) -> int:
    """The packet keeps its place in the route."""
    here, at = sim.nodes[packet.node], ~packet.dst
    while sim.pins[at].port != NONE and not 0 <= sim.pins[at].port - here.first_port < here.ports:
        at += 1
    packet.dst = ~at
    return sim.pins[at].port


@inline
def route_in_tofu(sim: Core, packet: PacketEvent) -> int:
    place, waypoint = packet.node % TOFU_UNIT_NODES, packet.path - 1
    packet.flags |= DETOURED * ((waypoint < 0) | (waypoint == place))
    is_past = packet.flags & DETOURED != 0
    goal = choose(is_past, packet.dst, packet.node - place + waypoint)
    return route_in_torus(sim, packet.node, goal, not is_past)


@inline
def _coordinate(sim: Core, node: int, axis: Axis) -> int:
    return sim.packed_coordinates[node] >> axis.shift & axis.mask


@inline
def route_in_torus(sim: Core, node: int, dst: int, is_reversed: bool) -> int:
    """By the first axis that is left, or the last. Which axis and way are hard to predict, so neither is a branch."""
    differing = sim.packed_coordinates[node] ^ sim.packed_coordinates[dst]
    if not differing:
        return NONE
    index = sim.bit_axes[choose(is_reversed, highest_bit(differing), lowest_bit(differing))]
    axis = sim.axes[index]
    here, there = _coordinate(sim, node, axis), _coordinate(sim, dst, axis)
    upwards_hops = there - here + axis.size * (there < here)
    # Half-way round, odd and even nodes go opposite ways, to load both directions alike.
    is_shorter_down = 2 * upwards_hops + (here & 1) > axis.size + (axis.size & here & 1)
    downwards = choose(axis.wraps, is_shorter_down, there < here)
    if sim.settings.has_withdrawn and not _is_clear(sim, node, index, there, downwards):
        downwards = 1 - downwards
        if not _is_clear(sim, node, index, there, downwards):
            return NONE
    return sim.axis_ports[2 * (node * len(sim.axes) + index) + downwards]


@rare
def _is_clear(sim: Core, node: int, axis: int, goal: int, downwards: int) -> bool:
    while _coordinate(sim, node, sim.axes[axis]) != goal:
        port = sim.axis_ports[2 * (node * len(sim.axes) + axis) + downwards]
        if port == NONE or sim.ports[port].is_withdrawn:
            return False
        node = sim.ports[port].peer_node
    return True


@inline
def ecmp(node: int, path: int, choices: int) -> int:
    return pick(path << 32, node, choices)


@inline
def cell_of(sim: Core, switch: int, dst: int) -> int:
    """In `Core.distances` and `Core.hop_sets`."""
    forwarder = sim.forwarders[switch - sim.settings.hosts]
    return sim.host_groups[2 * dst + forwarder.is_storage] * sim.settings.columns + forwarder.column


@inline
def is_switch(sim: Core, node: int) -> bool:
    return node >= sim.settings.hosts and sim.forwarders[node - sim.settings.hosts].column != NONE


@kernel
def route_by_table(sim: Core, node: int, dst: int, path: int) -> int:
    if node < sim.settings.hosts:
        return _nearest_port(sim, node, dst, path)
    if not is_switch(sim, node):
        return _route_in_server(sim, node, dst, path)
    at = sim.hop_sets[cell_of(sim, node, dst)]
    if sim.hop_ports[at]:
        return sim.hop_ports[at + 1 + ecmp(node, path, sim.hop_ports[at])]
    port = _nearest_port(sim, dst, node, path)
    return NONE if port == NONE else sim.attachments[port].down_port


@kernel
def _route_in_server(sim: Core, node: int, dst: int, path: int) -> int:
    uplink = sim.forwarders[node - sim.settings.hosts].uplink
    if uplink == NONE:  # an NVSwitch
        port = _nearest_port(sim, dst, node, path)
        return NONE if port == NONE else sim.ports[port].peer
    for port in range(sim.nodes[dst].first_port, sim.nodes[dst].first_port + sim.nodes[dst].ports):
        if sim.ports[port].peer_node == node:
            return sim.ports[port].peer
    return uplink


@kernel
def _nearest_port(sim: Core, host: int, target: int, path: int) -> int:
    """One of the host's ports that lead nearest to another host, or straight to a switch."""
    first, count = sim.nodes[host].first_port, sim.nodes[host].ports
    best, choices, chosen = UNREACHABLE, 0, NONE
    for port in range(first, first + count):
        distance = _distance(sim, host, port, target)
        if distance < best:
            best, choices, chosen = distance, 0, port
        choices += distance == best
    if chosen != NONE and choices > 1:
        for _ in range(ecmp(host, path, choices)):
            chosen += 1
            while _distance(sim, host, chosen, target) != best:
                chosen += 1
    return chosen


@kernel
def _distance(sim: Core, host: int, port: int, target: int) -> int:
    attachment = sim.attachments[port]
    if attachment.is_down:
        return UNREACHABLE
    if attachment.edge == target:
        return _BY_NVLINK if attachment.medium == NVLINK else _DIRECT
    if target >= sim.settings.hosts or attachment.edge < sim.settings.hosts:
        return UNREACHABLE
    if attachment.medium == NVLINK:
        for other in range(sim.nodes[target].first_port, sim.nodes[target].first_port + sim.nodes[target].ports):
            if sim.attachments[other].edge == attachment.edge and not sim.attachments[other].is_down:
                return _BY_NVLINK
        return UNREACHABLE
    if attachment.medium == STORAGE and max(host, target) < sim.settings.compute_hosts:
        return UNREACHABLE
    return int(sim.distances[cell_of(sim, attachment.edge, target)])
