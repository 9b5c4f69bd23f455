"""Tells an ECMP collision from a queue that no choice of paths could have avoided."""

import numpy as np

from fabric.engine.outcome import Evidence, Series
from fabric.engine.packet.plan.model import Model
from fabric.topology.fabric import Fabric

_MOST_TRIED = 4  # of a port's flows, the heaviest first
_SPARE_LOAD = 0.75  # of what the port carried: an alternative with less had room


def spare_port(model: Model, evidence: Evidence, series: Series, port: int, rows: np.ndarray) -> int | None:
    """An equally short way that had room while hashing had these flows share the port. `rows` are of its flows."""
    fabric, ports = model.fabric, model.fabric.ports
    ranks, dsts = model.program.ranks[evidence.flows["rank"][rows]], evidence.flows["dst"][rows]
    is_hashed = model.scenario.network.routing in ("ecmp", "flowlet") and not fabric.hosts_forward
    if not is_hashed or len(set(dsts)) < 2 or len(set(ranks["host"])) < 2:
        return None
    is_pinned = np.zeros(len(model.program.ranks), bool)
    is_pinned[len(is_pinned) - len(model.paths.pins_at) :] = model.paths.pins_at[:, 0] != 0
    is_free = ~is_pinned[evidence.flows["rank"][rows]]
    peaks = series.ports["peak_bytes"][:, port]
    sent_bytes = series.ports["sent_bytes"][2 * peaks >= peaks.max()].sum(axis=0)
    has_room = (sent_bytes < _SPARE_LOAD * sent_bytes[port]) & ~evidence.ever_withdrawn & ~ports.is_in_server
    has_room &= (ports.medium == ports.medium[port]) & (ports.rate_bps >= ports.rate_bps[port])
    for src, dst in list(zip(ranks["host"][is_free], dsts[is_free], strict=True))[:_MOST_TRIED]:
        before, after = _distances(fabric, src)[ports.node], _distances(fabric, dst)[ports.peer_node]
        spare = np.flatnonzero(has_room & (before == before[port]) & (after == after[port]))
        if len(spare) and min(before[port], after[port]) >= 0:
            return int(spare[np.lexsort([sent_bytes[spare], ports.node[spare] != ports.node[port]])[0]])
    return None


def _distances(fabric: Fabric, host: int) -> np.ndarray:
    """In links from the host, through switches only; -1 where it does not reach."""
    distances, ports = np.full(fabric.nodes, -1), fabric.ports
    distances[host], distance = 0, 0
    while True:
        reached = ports.peer_node[distances[ports.node] == distance]
        reached = reached[(distances[reached] < 0) & (reached >= fabric.hosts)]
        if not len(reached):
            return distances
        distances[reached] = distance = distance + 1
