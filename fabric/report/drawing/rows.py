"""A fabric as rows of nodes, from the top of a drawing down, and the links between the rows."""

from typing import Any, NamedTuple

import numpy as np

from fabric.scenario.topologies import TOFU_UNIT, Tofu, Torus
from fabric.topology.fabric import HOST_TIER, Medium
from fabric.topology.measures import UNREACHED, Network, Wired, graph_of, has_link, hops_from

_STORAGE_ROW = "storage"
_MOST_LEVELS = 6


class Row(NamedTuple):
    name: str
    nodes: np.ndarray
    level: int | None = None  # in the network; rows of one level can stand side by side


def rows_of(fabric: Wired, network: Network) -> list[Row]:
    """The network stands above the hosts, by level. NVSwitches and a separate storage network hang below them."""
    ports, nodes = fabric.ports, np.arange(len(fabric.ports.first) - 1)
    tiers = dict(zip(fabric.tiers, np.split(nodes, np.cumsum(list(fabric.tiers.values()))), strict=False))
    hosts, storage = np.split(tiers.pop(HOST_TIER), [fabric.compute_hosts])
    is_above, on_storage = network.is_switch | network.is_endpoint, has_link(ports, Medium.STORAGE)
    above, below = [], []
    for name, members in tiers.items():
        above += _by_level(name, members[is_above[members]], network.levels)
        rest = members[~is_above[members]]
        below.append(Row(name, rest[~on_storage[rest]]))
        below.append(Row(name if name.startswith(_STORAGE_ROW) else f"{_STORAGE_ROW}-{name}", rest[on_storage[rest]]))
    if on_storage[storage].any():
        below.append(Row(_STORAGE_ROW, storage))
    else:
        above.append(Row(_STORAGE_ROW, storage, level=0))
    above.sort(key=lambda row: np.inf if row.level == UNREACHED else row.level or 0)
    if len(below := [row for row in below if len(row.nodes)]) > 1:
        hops = hops_from(graph_of(ports, np.ones(len(ports), bool)), hosts)
        below.sort(key=lambda row: (row.name == _STORAGE_ROW, np.median(hops[row.nodes])))
    host_row = Row(HOST_TIER, hosts, level=0 if network.is_endpoint[hosts].all() else None)
    return [row for row in (*reversed(above), host_row, *below) if len(row.nodes)]


def _by_level(name: str, nodes: np.ndarray, levels: np.ndarray) -> list[Row]:
    """A file's switches are all one tier, and are split. Any other is as low as its lowest, as leaves may be idle."""
    own = np.minimum(levels[nodes], _MOST_LEVELS)
    if name != "switch" or len(found := np.unique(own)) < 2:
        return [Row(name, nodes, min(own[own != UNREACHED].tolist(), default=UNREACHED))] if len(nodes) else []
    names = {UNREACHED: "stray switch", _MOST_LEVELS: f"level {_MOST_LEVELS}+ switch"}
    return [Row(names.get(level, f"level {level} switch"), nodes[own == level], level) for level in found.tolist()]


def torus_axes(spec: Torus | Tofu) -> dict[str, int]:
    """The length of each, by its name."""
    if isinstance(spec, Tofu):
        return dict(zip("XYZabc", [*spec.shape, *TOFU_UNIT], strict=True))
    return {"xyz"[at] if len(spec.shape) <= 3 else f"x{at}": size for at, size in enumerate(spec.shape)}


def row_of_each(rows: list[Row]) -> np.ndarray:
    row_of = np.empty(sum(len(row.nodes) for row in rows), np.int64)
    for index, row in enumerate(rows):
        row_of[row.nodes] = index
    return row_of


def one_port_each(fabric: Wired) -> tuple[np.ndarray, np.ndarray]:
    """A port of each link, and the link's rate: the faster way's, if they differ."""
    ports = fabric.ports
    chosen = np.flatnonzero(np.arange(len(ports)) < ports.peer)
    return chosen, np.maximum(ports.rate_bps[chosen], ports.rate_bps[ports.peer[chosen]])


def link_groups(fabric: Wired, rows: list[Row]) -> list[dict[str, Any]]:
    """How many links of each medium and rate join each two rows, the upper one first."""
    ports, (chosen, link_bps), row_of = fabric.ports, one_port_each(fabric), row_of_each(rows)
    one, other = row_of[ports.node[chosen]], row_of[ports.peer_node[chosen]]
    rates_bps, rate = np.unique(link_bps, return_inverse=True)
    shape = len(rows), len(rows), len(Medium), max(len(rates_bps), 1)
    keys = np.ravel_multi_index((np.minimum(one, other), np.maximum(one, other), ports.medium[chosen], rate), shape)
    groups, counts = np.unique(keys, return_counts=True)
    return [
        {
            "between": [rows[upper].name, rows[lower].name],
            "medium": Medium(medium).name.lower(),
            "rate_bps": float(rates_bps[rate]),
            "links": int(count),
        }
        for upper, lower, medium, rate, count in zip(*np.unravel_index(groups, shape), counts, strict=True)
    ]
