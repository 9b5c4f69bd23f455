"""When flows arrive, and how large they are."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fabric.inputs.cdf import SizeDistribution, read_cdf
from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.limits import MAX_FLOWS, check_items
from fabric.inputs.memory import CONNECTION_BYTES, FLOW_BYTES
from fabric.inputs.units import PS_PER_S
from fabric.scenario.background import Background
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes, time_ps
from fabric.topology.fabric import Fabric
from fabric.workload.background import patterns
from fabric.workload.background.hosts import hosts_of, link_rates_bps

_STREAM = 2**32  # keeps these random numbers apart from the placements'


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

    def _pairs(self, bursts: int) -> patterns.Pairs:
        if self._table.pattern == "incast":
            return patterns.incast(bursts, self._burst, len(self._hosts), self._random)
        if self._table.pattern == "permutation":
            return patterns.permutation(None if self._table.load is None else bursts, self._shares, self._random)
        return patterns.poisson(bursts, self._shares, self._random)


def _sizes_of(table: Background) -> SizeDistribution:
    return read_cdf(table.cdf) if table.cdf else SizeDistribution(np.array([size_bytes(table.size)]), np.ones(1))
