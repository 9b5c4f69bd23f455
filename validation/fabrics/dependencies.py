"""Freedom from deadlock, by channel dependencies (Dally and Seitz, 1987), from the engine's own routing kernels."""

from collections.abc import Hashable, Iterator
from graphlib import CycleError, TopologicalSorter
from types import SimpleNamespace
from typing import Any

import numpy as np

import fabric
from fabric.engine.core.routing import cell_of, is_switch, route
from fabric.engine.core.state import DETOURED
from fabric.engine.packet.kernels.switch import next_lane
from fabric.engine.packet.layout import lay_out
from fabric.engine.packet.partitions import partition
from fabric.jit.records import NONE
from fabric.plan.prepare import prepare
from fabric.scenario.files import load_scenario
from fabric.scenario.presets import bundled_presets
from fabric.topology.routes import TOFU_UNIT_NODES, Method
from validation.markdown import paragraphs, table

SETUP = """
    A channel is a port's lane, and it depends on each that a packet in it may take next, to any destination. With no
    cycle of these, there can be no deadlock. The graphs come from the engine's own routing code, and cover every choice
    of ECMP and adaptive routing. Fugaku is too large to walk, so its row is for 4 x 3 x 4 units with the same axes
    wrapped. The all-to-all sends 32 kB between all pairs at once, under the preset's own technology and then under PFC
    alone, pausing at 20 kB.
"""
_TABLES = ("nodes", "ports", "services", "axes", "attachments", "forwarders")
_NUMBERS = ("packed_coordinates", "axis_ports", "bit_axes", "host_groups", "distances", "hop_sets", "hop_ports")
_SMALL_FUGAKU = {"kind": "tofu", "shape": [4, 3, 4], "wrap": [True, False, True]}
_NODES_FOR_512_HOSTS = {"ai-factory": 64, "fugaku": 504, "juwels": 300, "juwels-booster": 128, "nec": 64}
Channel = tuple[int, int]  # port and lane


class Dependencies:
    def __init__(self, topology: dict[str, Any], **network: Any) -> None:
        scenario = {"topology": topology, "network": network, "flows": [{"src": 0, "dst": 1, "size": 1}]}
        self.model = prepare(load_scenario(scenario)).plan
        arrays = lay_out(self.model, partition(self.model.fabric), [0])
        tables = {name: _rows(arrays[name]) for name in _TABLES} | {name: arrays[name].tolist() for name in _NUMBERS}
        self.sim: Any = SimpleNamespace(settings=_rows(arrays["settings"])[0], **tables)
        # A channel leads to sets of channels, and those to their members, which keeps the graph small.
        self.graph: dict[Hashable, set[Any]] = {}
        for dst in self._destinations():
            for path in self._paths():
                self._walk(dst, path)

    @property
    def channels(self) -> int:
        return sum(isinstance(node, tuple) for node in self.graph)

    def has_cycle(self) -> bool:
        try:
            TopologicalSorter(self.graph).prepare()
        except CycleError:
            return True
        return False

    def _destinations(self) -> list[int]:
        """The hosts of a group differ only in the last hop, which leads to no other channel."""
        if self.model.fabric.hosts_forward:
            return list(range(self.model.fabric.hosts))
        return np.unique(self.model.paths.routes.host_groups.reshape(-1, 2), axis=0, return_index=True)[1].tolist()

    def _paths(self) -> range:
        is_spread = self.sim.settings.routing == Method.TOFU and self.sim.settings.spreads_waypoints
        return range(1 + TOFU_UNIT_NODES * is_spread)

    def _walk(self, dst: int, path: int) -> None:
        stack, seen, onward = list(self._first_hops(dst, path)), set(), {}
        while stack:
            state = port, lane, flags = stack.pop()
            if state in seen:
                continue
            seen.add(state)
            came_in = self.sim.ports[self.sim.ports[port].peer]
            kind = came_in.node, came_in.axis, came_in.may_step, lane, flags
            if kind not in onward:
                hops = list(self._next_hops(self.sim.ports[port].peer, lane, flags, dst, path))
                onward[kind] = frozenset(hop[:2] for hop in hops)
                self.graph[onward[kind]] = set(onward[kind])
                stack += hops
            self.graph.setdefault((port, lane), set()).add(onward[kind])

    def _first_hops(self, dst: int, path: int) -> Iterator[tuple[int, int, int]]:
        sim, most = self.sim, self.model.lanes.channels - 1
        if not self.model.fabric.hosts_forward:
            yield from ((port, 0, 0) for port in range(self.model.fabric.ports.first[sim.settings.hosts]))
            return
        for src in range(sim.settings.hosts):
            own_path = 0 if path - 1 == src % TOFU_UNIT_NODES else path
            packet: Any = SimpleNamespace(node=src, dst=dst, path=own_path, flags=0)
            if (index := route(sim, packet)) != NONE:
                port = sim.ports[index]
                yield index, min(max(port.first_lane, port.second_leg_lane * (own_path == 0)), most), packet.flags

    def _next_hops(self, came_in: int, lane: int, flags: int, dst: int, path: int) -> Iterator[tuple[int, int, int]]:
        sim = self.sim
        packet: Any = SimpleNamespace(
            subject=came_in, node=sim.ports[came_in].node, dst=dst, path=path, flags=flags, lane=lane
        )
        for port, new_flags in self._choices(packet):
            yield port, next_lane(sim, packet, sim.ports[port]), new_flags

    def _choices(self, packet: Any) -> Iterator[tuple[int, int]]:
        sim = self.sim
        if self.model.fabric.hosts_forward:
            if (port := route(sim, packet)) != NONE:
                yield port, packet.flags
        elif is_switch(sim, packet.node):
            cell = cell_of(sim, packet.node, packet.dst)
            at = sim.hop_sets[cell]
            yield from ((port, packet.flags) for port in sim.hop_ports[at + 1 : at + 1 + sim.hop_ports[at]])
            if self.model.paths.sidesteps and sim.hop_ports[at] and not packet.flags & DETOURED:
                for port in self.model.fabric.ports.of(packet.node).tolist():
                    peer = sim.ports[port].peer_node
                    if is_switch(sim, peer) and sim.distances[cell_of(sim, peer, packet.dst)] == sim.distances[cell]:
                        yield port, DETOURED
        elif packet.node >= sim.settings.hosts and sim.forwarders[packet.node - sim.settings.hosts].uplink != NONE:
            yield sim.forwarders[packet.node - sim.settings.hosts].uplink, 0


def _rows(records: np.ndarray) -> list[Any]:
    return [SimpleNamespace(**dict(zip(records.dtype.names or (), row, strict=True))) for row in records.tolist()]


def _all_to_all(preset: str, **keys: Any) -> dict[str, Any]:
    topology = {"preset": preset} | ({"nodes": _NODES_FOR_512_HOSTS[preset]} if preset in _NODES_FOR_512_HOSTS else {})
    flow = {"src": 0, "dst": 1, "size": 1}
    ranks = min(prepare(load_scenario({"topology": topology, "flows": [flow]})).plan.fabric.compute_hosts, 512)
    job = {"ranks": ranks, "collective": "alltoall", "size": ranks * 32_000, "algorithm": "ring"}
    return fabric.run({"topology": topology, "jobs": [job], **keys}).summary


def section() -> str:
    rows = []
    for preset in bundled_presets():
        found = Dependencies(_SMALL_FUGAKU if preset == "fugaku" else {"preset": preset})
        runs = _all_to_all(preset), _all_to_all(preset, policy="pfc", network={"pfc": {"xoff": "20kB"}})
        graph = [str(found.model.lanes.channels), f"{found.channels:,}", "**yes**" if found.has_cycle() else "no"]
        ends = [f"{run['status']}, {run['network']['drops']} drops" for run in runs]
        rows.append(
            [f"`{preset}`", *graph, str(runs[0]["jobs"][0]["ranks"]), *ends, f"{runs[1]['network']['pauses']:,}"]
        )
    header = ["Preset", "Lanes", "Channels", "Cycle", "Ranks", "All-to-all", "Under PFC", "Pauses"]
    return f"## The presets cannot deadlock\n\n{paragraphs(SETUP)}\n\n{table(header, rows)}\n"
