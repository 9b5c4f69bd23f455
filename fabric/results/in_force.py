"""The settings that decide a result most, which a summary states first since most come by default."""

from typing import Any

import numpy as np

from fabric.jit.records import NONE
from fabric.plan.chips import CHIPS
from fabric.plan.plan import Plan
from fabric.topology.fabric import Fabric, Medium


def settings_in_force(plan: Plan) -> dict[str, Any]:
    algorithms = dict.fromkeys((job.algorithm, job.library) for job in plan.program.jobs)
    return {
        "algorithms": [{"algorithm": algorithm, "library": library} for algorithm, library in algorithms],
        "routing": plan.routing.name,
        "buffers": _buffers(plan),
        "gpu": plan.fabric.processor,
        "fabric": _network(plan.fabric),
    }


def _network(fabric: Fabric) -> dict[str, Any]:
    """Less storage and the insides of servers."""
    ports, nodes = fabric.ports, fabric.nodes
    is_link = (ports.medium == Medium.NETWORK) & ~fabric.is_reducer(ports.node) & ~fabric.is_reducer(ports.peer_node)
    at_switch = is_link & (ports.node >= fabric.hosts) & ~np.isin(ports.node, ports.node[ports.is_in_server])
    up_bps, down_bps = (
        np.bincount(ports.node[chosen], ports.rate_bps[chosen], nodes)
        for chosen in (at_switch & fabric.joins_switches, at_switch & ~fabric.joins_switches)
    )
    oversubscription = float((down_bps[up_bps > 0] / up_bps[up_bps > 0]).max(initial=0))  # of the worst leaf
    if (at_switch & fabric.joins_switches & (down_bps[ports.node] + down_bps[ports.peer_node] == 0)).any():
        from fabric.topology.measures import Network  # which is slow to import, and two tiers have no pods

        oversubscription = cut.ratio if (cut := Network(fabric).tightest_cut()) else oversubscription
    return {
        "hosts": fabric.compute_hosts,
        "switches": len(np.unique(ports.node[at_switch])),
        "links": int(is_link.sum()) // 2,
        "rates_bps": np.unique(ports.rate_bps[is_link]).tolist(),
        "oversubscription": oversubscription or None,
    }


def _buffers(plan: Plan) -> list[dict[str, Any]]:
    """For each tier that forwards between servers, its largest."""
    fabric, thresholds, found = plan.fabric, plan.thresholds, []
    is_switch = np.bincount(fabric.ports.node, thresholds.limits["at_switch"], fabric.nodes) > 0
    tier_of = np.repeat(np.arange(len(fabric.tiers)), list(fabric.tiers.values()))
    for number, tier in enumerate(fabric.tiers):
        if (nodes := np.flatnonzero(is_switch & (tier_of == number))).size:
            node = nodes[thresholds.buffer_bytes[nodes].argmax()]
            chip = None if thresholds.chips[node] == NONE else CHIPS[thresholds.chips[node]].name
            found.append({"tier": tier, "size_bytes": int(thresholds.buffer_bytes[node]), "chip": chip})
    return found
