"""What algorithms need to know of the fabric: servers, switches, and where a job lies on a torus."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from fabric.jit.records import NONE, new_table
from fabric.scenario.scenario import Scenario
from fabric.scenario.servers import GPUS, likely_gpu
from fabric.scenario.topologies import Tofu
from fabric.topology.fabric import Fabric, Medium
from fabric.topology.faults import plan_faults
from fabric.workload.schedule import Home


def alike(labels: Iterable[int]) -> list[list[int]]:
    """The positions that share each label, in the order in which the labels first come."""
    positions = defaultdict(list)
    for position, label in enumerate(labels):
        positions[label].append(position)
    return list(positions.values())


class Machine:
    def __init__(self, scenario: Scenario, fabric: Fabric) -> None:
        self.fabric, self._scenario = fabric, scenario
        self.reducers: dict[int, float] = {}  # as in `Program`
        self.trees_rooted: Counter[int] = Counter()  # by switch

    def reducer_host(self, switch: int) -> int:
        """Its link is as fast as all the switch's others together."""
        ports = self.fabric.ports
        self.reducers.setdefault(switch, float(ports.rate_bps[ports.of(switch)].sum()))
        return self.fabric.hosts + list(self.reducers).index(switch)

    def homes(self) -> np.ndarray:
        """By host, reducers included. That of an NVSwitch belongs to its server, but to no rail."""
        hosts = self.fabric.hosts
        homes = new_table(Home, hosts + len(self.reducers))
        homes["first_host"] = np.append(self.server[:hosts], self.server[list(self.reducers)])
        in_switch = np.flatnonzero(homes["first_host"] >= hosts)
        homes["first_host"][in_switch] = in_switch
        first = self.server[:hosts]
        count, last = np.bincount(first), np.zeros(hosts, int)
        np.maximum.at(last, first, np.arange(hosts))
        homes["rails"][:hosts] = np.where(last[first] - first + 1 == count[first], count[first], 0)
        homes["is_rail_only"] = self.fabric.is_rail_only
        return homes

    def is_on_same_rails(self, hosts: np.ndarray) -> bool:
        """Whether they take the same places in every server, so that each has one of them on any other's rail."""
        hosts = np.unique(hosts)
        servers, places = self.server[hosts], hosts - self.server[hosts]
        return len(hosts) == len(np.unique(servers)) * len(np.unique(places))

    @cached_property
    def ports_down_at_start(self) -> list[int]:
        first = plan_faults(self._scenario.faults, self.fabric, 0).get(0)
        return sorted(first.withdrawn or ()) if first else []

    @cached_property
    def server(self) -> np.ndarray:
        """By node: the first of those that NVLink joins it to."""
        ports, first = self.fabric.ports, np.arange(self.fabric.nodes)
        is_nvlink = ports.medium == Medium.NVLINK
        here, there = ports.node[is_nvlink], ports.peer_node[is_nvlink]
        while (first[here] != first[there]).any():
            np.minimum.at(first, here, first[there])
        return first

    @cached_property
    def nvswitch(self) -> np.ndarray:
        """By host, or none."""
        ports = self.fabric.ports
        return self._by_host(ports.peer_node, (ports.medium == Medium.NVLINK) & (ports.peer_node >= self.fabric.hosts))

    @cached_property
    def nic(self) -> np.ndarray:
        """By host: its first port to the network, which is a NIC's if it shares one; or none."""
        ports, numbers = self.fabric.ports, np.arange(len(self.fabric.ports))
        is_network = ports.medium == Medium.NETWORK
        outward = np.full(self.fabric.nodes, NONE)
        outward[ports.node[is_network][::-1]] = numbers[is_network][::-1]
        beyond = outward[ports.peer_node]
        shared = self._by_host(beyond, (ports.medium == Medium.PCIE) & (beyond != NONE))
        return np.where(shared == NONE, outward[: self.fabric.hosts], shared)

    @cached_property
    def leaf(self) -> np.ndarray:
        """By host: its first switch, or none."""
        beyond = self.fabric.ports.peer_node[self.nic]
        return np.where((self.nic != NONE) & (beyond >= self.fabric.hosts), beyond, NONE)

    def count_nics(self, host: int) -> int:
        ports = self.fabric.ports
        return max(int((ports.medium[ports.of(host)] == Medium.NETWORK).sum()) // self.fabric.planes, 1)

    def nvlink_bps(self, host: int) -> float:
        own = self.fabric.ports.of(host)
        return float(self.fabric.ports.rate_bps[own][self.fabric.ports.medium[own] == Medium.NVLINK].sum())

    @cached_property
    def hardware(self) -> dict[str, Any]:
        """The server's keys that NCCL's speed depends on."""
        ports, server = self.fabric.ports, getattr(self._scenario.topology, "server", None)
        nic_bps = ports.rate_bps[self.nic[0]] * self.fabric.planes if len(ports) else 0.0
        keys = server.in_force if server else {}
        has_nvlink = not server or "nvlink_rate" in keys
        gpu = (
            self.fabric.processor
            if self.fabric.processor in GPUS
            else likely_gpu(self.nvlink_bps(0) * has_nvlink, nic_bps)
        )
        return GPUS[gpu] | keys | {"gpu": gpu, "has_nvlink": has_nvlink}

    def has_library(self, hosts: np.ndarray) -> bool:
        """Whether the machine says what runs their collectives: they are Tofu's nodes, or GPUs in servers."""
        return isinstance(self._scenario.topology, Tofu) or bool(hosts.min() < self.fabric.gpus)

    def _by_host(self, values: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
        found = np.full(self.fabric.nodes, NONE)
        found[self.fabric.ports.node[is_chosen]] = values[is_chosen]
        return found[: self.fabric.hosts]
