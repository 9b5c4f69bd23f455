"""Dimension order, and Tofu's extension of it."""

from fabric.engine.packet.state.codes import DETOURED
from fabric.engine.packet.state.packets import Mail
from fabric.engine.packet.state.sim import Sim
from fabric.native.kernel import choose, inline, kernel, lowest_bit, rare
from fabric.native.records import NONE
from fabric.topology.routes import TOFU_UNIT_NODES


@inline
def route_in_tofu(sim: Sim, packet: Mail) -> int:
    place, waypoint = packet.node % TOFU_UNIT_NODES, packet.path - 1
    packet.flags |= DETOURED * ((waypoint < 0) | (waypoint == place))
    is_past = packet.flags & DETOURED != 0
    goal = choose(is_past, packet.dst, packet.node - place + waypoint)
    return route_in_torus(sim, packet.node, goal, choose(is_past, 0, len(sim.axes)))


@kernel
def route_in_torus(sim: Sim, node: int, dst: int, order_at: int) -> int:
    """Which axis and which way cannot be predicted, so neither is a branch."""
    axes, differing = len(sim.axes), 0
    for at in range(axes):
        index = sim.axis_order[order_at + at]
        differing |= (sim.coordinates[node * axes + index] != sim.coordinates[dst * axes + index]) << at
    if not differing:
        return NONE
    index = sim.axis_order[order_at + lowest_bit(differing)]
    here, there, axis = sim.coordinates[node * axes + index], sim.coordinates[dst * axes + index], sim.axes[index]
    upwards_hops = there - here + axis.size * (there < here)
    # Half-way round, odd and even nodes go opposite ways, to load both directions alike.
    is_shorter_down = 2 * upwards_hops + (here & 1) > axis.size + (axis.size & here & 1)
    downwards = choose(axis.wraps, is_shorter_down, there < here)
    if sim.settings.has_withdrawn and not _is_clear(sim, node, index, there, downwards):
        downwards = 1 - downwards
        if not _is_clear(sim, node, index, there, downwards):
            return NONE
    return sim.axis_ports[2 * (node * axes + index) + downwards]


@rare
def _is_clear(sim: Sim, node: int, axis: int, goal: int, downwards: int) -> bool:
    while sim.coordinates[node * len(sim.axes) + axis] != goal:
        port = sim.axis_ports[2 * (node * len(sim.axes) + axis) + downwards]
        if port == NONE or sim.ports[port].is_withdrawn:
            return False
        node = sim.ports[port].peer_node
    return True
