"""A fabric: nodes, and the ports that join them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.limits import PORT_BYTES, check_memory
from fabric.topology.routes import Routes

HOST_TIER = "host"
MAX_HOSTS, MAX_LINKS = 2**20, 2**23


class Medium(IntEnum):
    """What a link is. A node other than a host that has a link inside a server is an NVSwitch, or a shared NIC."""

    NETWORK = 0
    STORAGE = 1  # a separate Ethernet, for traffic to and from storage only
    NVLINK = 2
    PCIE = 3


def check_size(hosts: int, links: int) -> None:
    if hosts > MAX_HOSTS or links > MAX_LINKS:
        limits = f"{MAX_HOSTS:,} hosts and {MAX_LINKS:,} links"
        raise InputError(f"{hosts:,} hosts and {links:,} links are over the limit of {limits}; make it smaller")


@dataclass(frozen=True)
class Ports:
    """Each link gives a port at either end. A port stands for the one-way channel that leaves it."""

    first: np.ndarray  # by node, and one more: a node's ports are consecutive
    node: np.ndarray
    peer: np.ndarray  # the port at the far end
    link: np.ndarray
    rate_bps: np.ndarray
    delay_ps: np.ndarray
    loss_rate: np.ndarray
    medium: np.ndarray

    def __len__(self) -> int:
        return len(self.node)

    @cached_property
    def peer_node(self) -> np.ndarray:
        return self.node[self.peer]

    @cached_property
    def is_in_server(self) -> np.ndarray:
        return self.medium >= Medium.NVLINK

    def of(self, node: int) -> np.ndarray:
        return np.arange(self.first[node], self.first[node + 1])

    def between(self, node: int, peer_node: int) -> np.ndarray:
        own = self.of(node)
        return own[self.peer_node[own] == peer_node]


def join(
    nodes: int,
    ends: np.ndarray,
    rate_bps: ArrayLike,
    delay_ps: ArrayLike,
    loss_rate: ArrayLike = 0.0,
    medium: ArrayLike = Medium.NETWORK,
) -> Ports:
    """Ports for links given as rows of two nodes. Each node numbers its ports in the order of its links."""
    order = np.argsort(ends.ravel(), kind="stable")
    port_of_end = np.empty_like(order)
    port_of_end[order] = np.arange(len(order))
    node, link = ends.ravel()[order], order // 2

    def by_port(values: ArrayLike, dtype: type) -> np.ndarray:
        return np.broadcast_to(np.asarray(values, dtype), len(ends))[link]

    return Ports(
        first=np.searchsorted(node, np.arange(nodes + 1)),
        node=node,
        peer=port_of_end[order ^ 1],
        link=link,
        rate_bps=by_port(rate_bps, np.float64),
        delay_ps=by_port(delay_ps, np.int64),
        loss_rate=by_port(loss_rate, np.float64),
        medium=by_port(medium, np.uint8),
    )


@dataclass(frozen=True)
class Fabric:
    """Nodes are numbered tier by tier, hosts first, so a host's number is its node's."""

    tiers: dict[str, int]  # how many nodes each has
    ports: Ports
    routes: Routes
    longest_path: int  # in links
    hosts_forward: bool = False
    given_names: Sequence[str] | None = None
    storage_hosts: int = 0  # the last hosts; they run no ranks
    reducers: int = 0  # the last of those, which sum for their switches
    interfaces: int = 0  # how many packets a host can send, and take in, at once; 0 for one on each port
    planes: int = 1  # separate copies of the network, each with a port of every NIC
    is_rail_only: bool = False  # only NVLink leads from one rail to another
    gpus: int = 0  # the first hosts, which are in servers
    processor: str | None = None  # the hosts' GPU or CPU, where the topology names it
    notes: Sequence[str] = ()  # what building it assumed, for the summary

    @property
    def hosts(self) -> int:
        return self.tiers[HOST_TIER]

    @property
    def compute_hosts(self) -> int:
        return self.hosts - self.storage_hosts

    @property
    def nodes(self) -> int:
        return sum(self.tiers.values())

    @cached_property
    def names(self) -> Sequence[str]:
        return self.given_names or [f"{tier}{i}" for tier, count in self.tiers.items() for i in range(count)]

    @cached_property
    def joins_switches(self) -> np.ndarray:
        """By port. Hosts, NVSwitches and shared NICs are no switches."""
        is_switch = np.arange(self.nodes) >= self.hosts
        is_switch[self.ports.node[self.ports.is_in_server]] = False
        return is_switch[self.ports.node] & is_switch[self.ports.peer_node]

    @cached_property
    def gpus_per_server(self) -> int:
        """In the first host's NVLink domain."""
        ports = self.ports
        is_nvlink = ports.medium == Medium.NVLINK
        peers = ports.peer_node[is_nvlink & (ports.node == 0)]
        near = np.unique([0, *peers, *ports.peer_node[is_nvlink & np.isin(ports.node, peers)]])
        return int((near < self.hosts).sum())

    def is_reducer(self, nodes: np.ndarray) -> np.ndarray:
        return (self.hosts - self.reducers <= nodes) & (nodes < self.hosts)

    def host_number(self, host: int | str) -> int:
        if isinstance(host, str) and host not in self._host_numbers:
            if not self._is_number(host):
                raise InputError(f"there is no host {host!r}; {suggest(host, self._host_numbers)}")
            host = int(host)
        count = self.hosts - self.reducers
        if isinstance(host, int) and not 0 <= host < count:
            raise InputError(f"there is no host {host}; this fabric's hosts are 0 to {count - 1}")
        return self._host_numbers[host] if isinstance(host, str) else host

    def _is_number(self, name: str) -> bool:
        """One that was put in quotes; unless hosts have numbers for names, when it is a name that is missing."""
        return name.isascii() and name.isdigit() and len(name) < 10 and not self._has_numbers_for_names

    @cached_property
    def _has_numbers_for_names(self) -> bool:
        return any(map(str.isdigit, self._node_numbers))

    @cached_property
    def _host_numbers(self) -> dict[str, int]:
        return {name: host for host, name in enumerate(self.names[: self.hosts])}

    def node_number(self, node: int | str) -> int:
        """Of any node by its name, or of a host by its number."""
        if isinstance(node, int) or (node not in self._node_numbers and self._is_number(node)):
            return self.host_number(node)
        if node not in self._node_numbers:
            raise InputError(f"there is no node {node!r}; {suggest(node, self._node_numbers)}")
        return self._node_numbers[node]

    @cached_property
    def _node_numbers(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.names)}

    def port_name(self, port: int) -> str:
        return f"{self.names[self.ports.node[port]]}->{self.names[self.ports.peer_node[port]]}"


def check_fabric_fits(hosts: int, links: int) -> None:
    check_size(hosts, links)
    check_memory(2 * links * PORT_BYTES, f"{hosts:,} hosts and {links:,} links", "make it smaller")
