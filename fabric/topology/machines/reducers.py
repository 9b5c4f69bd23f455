"""Aggregation engines: each is one more host, on a wide link to its switch."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fabric.topology.fabric import HOST_TIER, Fabric, join
from fabric.topology.graphs import any_graph


def with_reducers(fabric: Fabric, rates_bps: Mapping[int, float]) -> Fabric:
    """`rates_bps` is by switch. The new hosts come last, and run no ranks. A link is like its switch's first."""
    if not rates_bps:
        return fabric
    old, count, switches = fabric.ports, len(rates_bps), np.array(list(rates_bps))
    renumbered = np.arange(fabric.nodes) + count * (np.arange(fabric.nodes) >= fabric.hosts)
    one_end = np.unique(old.link, return_index=True)[1]
    ends = renumbered[np.stack([old.node[one_end], old.peer_node[one_end]], axis=1)]
    new_ends = np.stack([fabric.hosts + np.arange(count), renumbered[switches]], axis=1)
    like = np.concatenate([one_end, old.first[switches]])
    ports = join(
        fabric.nodes + count,
        np.concatenate([ends, new_ends]),
        np.concatenate([old.rate_bps[one_end], list(rates_bps.values())]),
        old.delay_ps[like],
        medium=old.medium[like],
    )
    kept = np.flatnonzero(ports.link < len(ends))  # the old ports, in their old order; their two ways may differ
    ports.rate_bps[kept], ports.loss_rate[kept] = old.rate_bps, old.loss_rate
    names = list(fabric.names)
    names[fabric.hosts : fabric.hosts] = [f"{names[switch]}-reducer" for switch in rates_bps]
    tiers = {tier: nodes for tier, nodes in fabric.tiers.items() if tier != HOST_TIER}
    larger = any_graph(fabric.hosts + count, names, ports, tiers, fabric.storage_hosts + count)
    kept_traits = {name: getattr(fabric, name) for name in ("planes", "gpus", "processor", "notes")}
    return replace(larger, reducers=count, **kept_traits)
