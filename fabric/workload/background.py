"""Open-loop traffic: the flows that [[background]] tables make."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fabric.inputs.cdf import SizeDistribution, read_cdf
from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.limits import CONNECTION_BYTES, FLOW_BYTES, MAX_FLOWS, check_items
from fabric.inputs.units import PS_PER_S
from fabric.scenario.background import Background
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes, time_ps
from fabric.topology.fabric import Fabric, Medium

_STREAM = 2**32  # keeps these random numbers apart from the placements'

Pairs = tuple[np.ndarray, np.ndarray]


class Arrival(NamedTuple):
    """Reads as a `Flow` does, and costs a fifth as much: there may be millions."""

    tag: str
    traffic_class: str | None
    src: int
    dst: int
    size: int
    start_ps: int
    stop: None = None
    route: None = None
    ack_route: None = None


def background_flows(scenario: Scenario, fabric: Fabric) -> list[list[Arrival]]:
    """Of each table, in order of arrival. They depend on the seed, the table and the hosts' rates, and nothing else."""
    sources = [_Source(index, scenario, fabric) for index in range(len(scenario.background))]
    if sources:
        counts = [source.expected_flows for source in sources]
        # Only the packet engine, and so the hybrid, uses a finished flow's connection again.
        flow_bytes = FLOW_BYTES + CONNECTION_BYTES * scenario.network.queue_pairs * (scenario.engine == "flow")
        with located(f"background.{np.argmax(counts)}.load"):
            check_items(sum(counts), MAX_FLOWS, flow_bytes, "flows", "lower it, stop sooner, or give larger sizes")
    return [source.flows() for source in sources]


class _Source:
    def __init__(self, index: int, scenario: Scenario, fabric: Fabric) -> None:
        table, place = scenario.background[index], f"background.{index}"
        if table.traffic_class not in (None, *(known := scenario.network.class_names)):
            fix = f"{suggest(table.traffic_class, known)} (or add it to [network.classes])"
            raise InputError(f"{place}.traffic_class: there is no class {table.traffic_class!r}; {fix}")
        with located(f"{place}.hosts"):
            self._hosts = hosts = hosts_of(table, fabric)
        with located(f"{place}.cdf"):
            self._sizes = _sizes_of(table)
        self._burst = (table.senders or len(hosts) - 1) if table.pattern == "incast" else 1
        if self._burst >= len(hosts):
            raise InputError(
                f"{place}.senders: {self._burst:,} and a receiver are more than the {len(hosts):,} hosts; give fewer"
            )
        self._table, self._tag = table, f"background{index}" if table.tag is None else table.tag
        self._random = np.random.default_rng([scenario.seed, _STREAM + index])
        rates_bps = link_rates_bps(fabric)[hosts]
        self._shares = rates_bps / rates_bps.sum()
        if table.load is None:
            self.expected_flows: float = self._burst if table.pattern == "incast" else len(hosts)
        else:
            end_ps = min(time_ps(end) for end in (table.stop, scenario.duration) if end is not None)
            self._span_ps = max(end_ps - time_ps(table.start), 0)
            full_flows_per_s = rates_bps.sum() / (8 * self._sizes.mean_bytes)
            self.expected_flows = table.load * full_flows_per_s * self._span_ps / PS_PER_S

    def flows(self) -> list[Arrival]:
        starts_ps, random = self._starts_ps(), self._random
        src, dst = self._pairs(len(starts_ps))
        # Rounding at random keeps the mean, and so the load, however small the sizes.
        drawn_bytes = self._sizes.quantiles_bytes(1 - random.random(len(src)))
        whole_bytes = drawn_bytes.astype(np.int64) + (random.random(len(src)) < drawn_bytes % 1)
        starts_ps = np.repeat(starts_ps, len(src) // max(len(starts_ps), 1))
        columns = self._hosts[src], self._hosts[dst], whole_bytes, starts_ps
        return list(map(partial(Arrival, self._tag, self._table.traffic_class), *(each.tolist() for each in columns)))

    def _starts_ps(self) -> np.ndarray:
        """Of each burst of flows: a Poisson process, or with no load just one."""
        start_ps = time_ps(self._table.start)
        if self._table.load is None:
            return np.array([start_ps])
        bursts = self._random.poisson(self.expected_flows / self._burst)
        return start_ps + np.sort(self._random.integers(max(self._span_ps, 1), size=bursts))

    def _pairs(self, bursts: int) -> Pairs:
        if self._table.pattern == "incast":
            return incast(bursts, self._burst, len(self._hosts), self._random)
        if self._table.pattern == "permutation":
            return permutation(None if self._table.load is None else bursts, self._shares, self._random)
        return poisson(bursts, self._shares, self._random)


def _sizes_of(table: Background) -> SizeDistribution:
    return read_cdf(table.cdf) if table.cdf else SizeDistribution(np.array([size_bytes(table.size)]), np.ones(1))


def hosts_of(table: Background, fabric: Fabric) -> np.ndarray:
    if table.hosts is None:
        if fabric.compute_hosts < 2:
            raise InputError("the fabric has one host, which has no other to send to; enlarge the topology")
        return np.arange(fabric.compute_hosts)
    hosts = np.array([fabric.host_number(host) for host in table.hosts])
    for host in np.flatnonzero(np.bincount(hosts) > 1)[:1]:
        raise InputError(f"host {host} is there twice; list each once")
    return hosts


def link_rates_bps(fabric: Fabric) -> np.ndarray:
    """By host: its fastest link to the network, or its share of the NIC that it has in common with others."""
    ports = fabric.ports

    def fastest(offered_bps: np.ndarray) -> np.ndarray:
        rates_bps = np.zeros(fabric.nodes)
        np.maximum.at(rates_bps, ports.node, offered_bps)
        return rates_bps

    is_pcie = ports.medium == Medium.PCIE
    own_bps = fastest(ports.rate_bps * (ports.medium == Medium.NETWORK)) * fabric.planes
    sharers = np.maximum(np.bincount(ports.node, is_pcie, fabric.nodes), 1)
    shared_bps = fastest(is_pcie * (own_bps / sharers)[ports.peer_node])
    return np.select([own_bps > 0, shared_bps > 0], [own_bps, shared_bps], fastest(ports.rate_bps))[: fabric.hosts]


def poisson(flows: int, shares: np.ndarray, random: "np.random.Generator") -> Pairs:
    """Each flow goes to any other host."""
    hosts = len(shares)
    src = random.choice(hosts, flows, p=shares)
    return src, (src + random.integers(1, hosts, flows)) % hosts


def permutation(flows: int | None, shares: np.ndarray, random: "np.random.Generator") -> Pairs:
    """Each host has one partner, and is the partner of one. With no number of `flows`, each sends one."""
    hosts = np.arange(len(shares))
    partners = random.permutation(hosts)
    while (partners == hosts).any():  # e tries, on average
        partners = random.permutation(hosts)
    src = hosts if flows is None else random.choice(hosts, flows, p=shares)
    return src, partners[src]


def incast(bursts: int, senders: int, hosts: int, random: "np.random.Generator") -> Pairs:
    """Each burst has a receiver and senders of its own."""
    chosen = np.zeros((bursts, 1 + senders), np.int64)
    for burst in chosen:
        burst[:] = random.choice(hosts, 1 + senders, replace=False)
    return chosen[:, 1:].ravel(), np.repeat(chosen[:, 0], senders)
