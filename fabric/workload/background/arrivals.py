"""When flows arrive, and how large they are."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fabric.inputs.cdf import SizeDistribution, read_cdf
from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.limits import check_memory
from fabric.inputs.units import PS_PER_S
from fabric.scenario.background import Background
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes, time_ps
from fabric.topology.fabric import Fabric
from fabric.workload.background import patterns
from fabric.workload.background.hosts import hosts_of, link_rates_bps

_BYTES_PER_FLOW = 2000  # from set-up to results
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


def background_flows(index: int, scenario: Scenario, fabric: Fabric) -> list[Arrival]:
    """In order of arrival. They depend on the seed, the table and the hosts' rates, and on nothing else."""
    table, place = scenario.background[index], f"background.{index}"
    if table.traffic_class not in (None, *(known := scenario.network.class_names)):
        fix = f"{suggest(table.traffic_class, known)} (or add it to [network.classes])"
        raise InputError(f"{place}.traffic_class: there is no class {table.traffic_class!r}; {fix}")
    with located(f"{place}.hosts"):
        hosts = hosts_of(table, fabric)
    with located(f"{place}.cdf"):
        sizes = read_cdf(table.cdf) if table.cdf else SizeDistribution(np.array([size_bytes(table.size)]), np.ones(1))
    burst = (table.senders or len(hosts) - 1) if table.pattern == "incast" else 1
    if burst >= len(hosts):
        raise InputError(
            f"{place}.senders: {burst:,} and a receiver are more than the {len(hosts):,} hosts; give fewer"
        )

    random = np.random.default_rng([scenario.seed, _STREAM + index])
    rates_bps = link_rates_bps(fabric)[hosts]
    with located(f"{place}.load"):
        starts_ps = _starts_ps(table, scenario, rates_bps.sum() / (8 * sizes.mean_bytes), burst, random)
    if table.pattern == "incast":
        src, dst = patterns.incast(len(starts_ps), burst, len(hosts), random)
    elif table.pattern == "permutation":
        src, dst = patterns.permutation(
            None if table.load is None else len(starts_ps), rates_bps / rates_bps.sum(), random
        )
    else:
        src, dst = patterns.poisson(len(starts_ps), rates_bps / rates_bps.sum(), random)
    # Rounding at random keeps the mean, and so the load, however small the sizes.
    drawn_bytes = sizes.quantiles_bytes(1 - random.random(len(src)))
    whole_bytes = drawn_bytes.astype(np.int64) + (random.random(len(src)) < drawn_bytes % 1)
    columns = hosts[src], hosts[dst], whole_bytes, np.repeat(starts_ps, len(src) // max(len(starts_ps), 1))
    arrival = partial(Arrival, f"background{index}" if table.tag is None else table.tag, table.traffic_class)
    return list(map(arrival, *(column.tolist() for column in columns)))


def _starts_ps(
    table: Background, scenario: Scenario, full_flows_per_s: float, burst: int, random: np.random.Generator
) -> np.ndarray:
    """Of each burst of flows: a Poisson process, or with no load just one."""
    start_ps = time_ps(table.start)
    if table.load is None:
        return np.array([start_ps])
    span_ps = max(min(time_ps(end) for end in (table.stop, scenario.duration) if end is not None) - start_ps, 0)
    flows = table.load * full_flows_per_s * span_ps / PS_PER_S
    check_memory(flows * _BYTES_PER_FLOW, f"{flows:,.0f} flows", "lower it, stop sooner, or give larger sizes")
    return start_ps + np.sort(random.integers(max(span_ps, 1), size=random.poisson(flows / burst)))
