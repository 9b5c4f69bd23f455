"""Every path that a run can take: the fabric's routes, those round its faults, and those that flows pin."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise, product

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import check_memory
from fabric.jit.records import NONE, dtype_of
from fabric.scenario.routing import Routing
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import time_ps
from fabric.topology.fabric import Fabric
from fabric.topology.faults import Condition, Timeline, plan_faults
from fabric.topology.lanes import count_lanes, has_sidesteps, turns_of
from fabric.topology.routes import Method, Pin, Routes
from fabric.topology.tables import table_routes


@dataclass(frozen=True)
class Paths:
    routes: Routes  # of the healthy fabric
    timeline: Timeline
    rerouted: dict[frozenset[int], Routes]  # by the ports withdrawn
    sidesteps: bool  # packets may leave the shortest paths
    pins: np.ndarray  # of `Pin`: runs of ports, each closed by NONE. The first run is empty
    pins_at: np.ndarray  # by flow: its data's run and its ACKs', or 0
    lanes: int  # as many as keep them all free of deadlock
    has_stray_pins: bool  # which no number of lanes is sure to

    @property
    def conditions(self) -> list[Condition]:
        """All that faults ever put a port in."""
        return [condition for change in self.timeline.values() for condition in change.conditions.values()]


def plan_paths(scenario: Scenario, fabric: Fabric, routing: Routing) -> Paths:
    network, routes, hosts, ports = scenario.network, fabric.routes, fabric.hosts, fabric.ports
    if routes.method is Method.TREE:  # whose nodes are numbered from the bottom up
        routes = replace(routes, turns=turns_of(ports.peer_node > ports.node))
    may_detour = "detours" in routing.keys and network.detours
    sidesteps = may_detour and routes.method is Method.TABLE and has_sidesteps(hosts, ports, routes)
    lanes = [count_lanes(hosts, ports, routes, sidesteps=True) if sidesteps else routes.lanes]

    timeline = plan_faults(scenario.faults, fabric, time_ps(network.reroute_delay))
    rerouted = {change.withdrawn: routes for change in timeline.values() if change.withdrawn is not None}
    outages = [] if fabric.hosts_forward else list(filter(None, rerouted))  # a torus goes round them as it routes
    for withdrawn in outages:
        is_down = np.isin(np.arange(len(ports)), list(withdrawn))
        with located("faults"):
            rerouted[withdrawn] = replace(table_routes(hosts, ports, is_down), turns=routes.turns)
            if withdrawn is outages[0]:
                table_bytes = sum(table.nbytes for table in rerouted[withdrawn].tables.values()) - routes.turns.nbytes
                what = f"the routes round {len(outages):,} different sets of failed links"
                check_memory((len(outages) - 1) * table_bytes, what, "give fewer, or let them fail at one time")
        lanes.append(count_lanes(hosts, ports, rerouted[withdrawn], is_down, sidesteps))

    pins, pins_at, pinned = _pin(scenario, fabric)
    if not fabric.hosts_forward:
        lanes += [_count_lanes_on(path, fabric, routes) for path in pinned]
    has_stray_pins = fabric.hosts_forward and not all(_is_in_order(path, routes) for path in pinned)
    return Paths(routes, timeline, rerouted, sidesteps, pins, pins_at, max(lanes), has_stray_pins)


def _pin(scenario: Scenario, fabric: Fabric) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    pins, pins_at = [(NONE, NONE)], np.zeros((len(scenario.flows), 2), np.int32)
    runs: dict[tuple[int, ...], int] = {}
    cables_between = cache(partial(_cables, fabric=fabric))

    @cache
    def hops_of(*route: int | str) -> list[list[int]]:
        nodes = [fabric.node_number(node) for node in route]
        _check_nodes(nodes, fabric)
        return [cables_between(*hop) for hop in pairwise(nodes)]

    def pin(hops: list[list[int]], index: int) -> int:
        path = tuple([cables[index % len(cables)] for cables in hops])
        if path not in runs:
            runs[path] = len(pins)
            pins.extend(product([int(fabric.ports.peer_node[path[-1]])], [*path, NONE]))
        return runs[path]

    @cache
    def only_pin(*route: int | str) -> int:
        """0 where cables are parallel, so that it depends on the flow."""
        return pin(hops_of(*route), 0) if all(len(cables) == 1 for cables in hops_of(*route)) else 0

    for index, flow in enumerate(scenario.flows):
        if flow.route is None and flow.ack_route is None:
            continue
        for side, crossed, src, dst in ((0, flow.route, flow.src, flow.dst), (1, flow.ack_route, flow.dst, flow.src)):
            try:
                if crossed is not None:
                    pins_at[index, side] = only_pin(src, *crossed, dst) or pin(hops_of(src, *crossed, dst), index)
            except InputError as error:
                raise InputError(f"flows.{index}.{('route', 'ack_route')[side]}: {error}") from None
    return np.array(pins, dtype_of(Pin)), pins_at, [np.array(path) for path in runs]


def _check_nodes(nodes: list[int], fabric: Fabric) -> None:
    for place, node in enumerate(nodes):
        if node in nodes[:place]:
            raise InputError(
                f"comes to {fabric.names[node]} twice; list only the nodes between the two hosts, once each"
            )
        if 0 < place < len(nodes) - 1 and node < fabric.hosts and not fabric.hosts_forward:
            raise InputError(f"{fabric.names[node]} is a host, and only switches forward here; name a switch")


def _cables(node: int, peer: int, fabric: Fabric) -> list[int]:
    if not len(found := fabric.ports.between(node, peer)):
        raise InputError(f"no link joins {fabric.names[node]} to {fabric.names[peer]}; list every node on the way")
    return found.tolist()


def _count_lanes_on(path: np.ndarray, fabric: Fabric, routes: Routes) -> int:
    return 1 + int((routes.turns["may_step"][fabric.ports.peer[path[:-1]]] & routes.turns["steps"][path[1:]]).sum())


def _is_in_order(path: np.ndarray, routes: Routes) -> bool:
    """On Tofu a pinned packet stays on the first leg, so it may cross a, b or c only in a path of one hop."""
    turns = routes.turns[path]
    return len(path) == 1 or bool(
        (np.diff(turns["axis"].astype(int)) >= 0).all() and not turns["second_leg_lane"].any()
    )
