"""Dimension order, and Tofu's extension of it."""

from fabric.engine.packet.state.codes import DETOURED
from fabric.engine.packet.state.packets import Mail
from fabric.engine.packet.state.sim import Sim
from fabric.native.kernel import inline, kernel, rare
from fabric.native.records import NONE
from fabric.topology.routes import TOFU_UNIT_NODES


@inline
def route_in_tofu(sim: Sim, packet: Mail) -> int:
    place, waypoint = packet.node % TOFU_UNIT_NODES, packet.path - 1
    if waypoint < 0 or waypoint == place:
        packet.flags |= DETOURED
    if packet.flags & DETOURED:
        return route_in_torus(sim, packet.node, packet.dst, 0)
    return route_in_torus(sim, packet.node, packet.node - place + waypoint, len(sim.axes))


@kernel
def route_in_torus(sim: Sim, node: int, dst: int, order_at: int) -> int:
    axes = len(sim.axes)
    for at in range(order_at, order_at + axes):
        index = sim.axis_order[at]
        here, there = sim.coordinates[node * axes + index], sim.coordinates[dst * axes + index]
        if here != there:
            axis = sim.axes[index]
            downwards = there < here
            if axis.wraps:
                upwards_hops = there - here + axis.size * downwards
                # Half-way round, odd and even nodes go opposite ways, to load both directions alike.
                downwards = here & 1 == 1 if 2 * upwards_hops == axis.size else 2 * upwards_hops > axis.size
            if sim.settings.has_withdrawn and not _is_clear(sim, node, index, there, downwards):
                downwards = not downwards
                if not _is_clear(sim, node, index, there, downwards):
                    return NONE
            return sim.axis_ports[2 * (node * axes + index) + downwards]
    return NONE


@rare
def _is_clear(sim: Sim, node: int, axis: int, goal: int, downwards: bool) -> bool:
    while sim.coordinates[node * len(sim.axes) + axis] != goal:
        port = sim.axis_ports[2 * (node * len(sim.axes) + axis) + downwards]
        if port == NONE or sim.ports[port].is_withdrawn:
            return False
        node = sim.ports[port].peer_node
    return True
