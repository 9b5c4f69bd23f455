"""Which port a packet leaves by, and in which lane."""

from fabric.engine.hashing import pick
from fabric.engine.packet.state import Port, Sim
from fabric.native.kernel import choose, inline, kernel
from fabric.native.records import NONE
from fabric.topology.routes import HOST_RECIPROCAL_BITS, UNREACHABLE, Method

TREE, TORUS = int(Method.TREE), int(Method.TORUS)


@inline
def route(sim: Sim, node: int, dst: int, path: int) -> int:
    if sim.settings.routing == TREE:
        return _route_in_tree(sim, node, dst, path)
    if sim.settings.routing == TORUS:
        return _route_in_torus(sim, node, dst)
    return _route_by_table(sim, node, dst, path)


@inline
def next_lane(sim: Sim, came_in: Port, leaves: Port, lane: int) -> int:
    if sim.settings.lanes == 1:
        return 0
    kept = lane if came_in.axis == leaves.axis else 0
    return min(kept + (came_in.may_step & leaves.steps), sim.settings.lanes - 1)


@inline
def _ecmp(node: int, path: int, choices: int) -> int:
    return pick(path << 32, node, choices)


@inline
def _route_in_tree(sim: Sim, node: int, dst: int, path: int) -> int:
    here, branch = sim.nodes[node], sim.branches[node]
    below = dst - branch.first_host
    down = below * branch.reciprocal >> HOST_RECIPROCAL_BITS
    up = branch.down_ports + _ecmp(node, path, here.ports - branch.down_ports)
    return here.first_port + choose((below >= 0) & (below < branch.hosts), down, up)


@kernel
def _route_in_torus(sim: Sim, node: int, dst: int) -> int:
    axes = len(sim.axes)
    for index in range(axes):
        here = sim.coordinates[node * axes + index]
        ahead = sim.coordinates[dst * axes + index] - here
        if ahead:
            axis = sim.axes[index]
            downwards = ahead < 0
            if axis.wraps:
                upwards_hops = ahead + axis.size * downwards
                # Half-way round, odd and even nodes go opposite ways, to load both directions alike.
                downwards = here & 1 == 1 if 2 * upwards_hops == axis.size else 2 * upwards_hops > axis.size
            return sim.axis_ports[2 * (node * axes + index) + downwards]
    return NONE


@kernel
def _route_by_table(sim: Sim, node: int, dst: int, path: int) -> int:
    hosts = sim.settings.hosts
    row = sim.host_groups[dst] * (len(sim.nodes) - hosts) - hosts
    if node < hosts:
        return _nearest_port(sim, node, dst, row, path)
    at = sim.hop_sets[row + node]
    if sim.hop_ports[at] == 0:
        return sim.ports[_nearest_port(sim, dst, node, row, path)].peer
    return sim.hop_ports[at + 1 + _ecmp(node, path, sim.hop_ports[at])]


@kernel
def _nearest_port(sim: Sim, host: int, target: int, row: int, path: int) -> int:
    """One of the host's ports that lead straight to the target or, failing that, nearest to it by the table's row."""
    first, count = sim.nodes[host].first_port, sim.nodes[host].ports
    if count == 1:
        return first
    best, choices = UNREACHABLE, 0
    for port in range(first, first + count):
        distance = _distance(sim, port, target, row)
        if distance < best:
            best, choices = distance, 0
        choices += distance == best
    skip = _ecmp(host, path, choices)
    for port in range(first, first + count):
        if _distance(sim, port, target, row) == best:
            if skip == 0:
                return port
            skip -= 1
    return NONE


@inline
def _distance(sim: Sim, port: int, target: int, row: int) -> int:
    neighbour = sim.ports[port].peer_node
    if neighbour == target:
        return -1
    hosts = sim.settings.hosts
    return UNREACHABLE if neighbour < hosts or target >= hosts else int(sim.distances[row + neighbour])
