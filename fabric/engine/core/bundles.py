"""Bundles the links that an even split must load alike, such as a leaf's uplinks, so that a flow crosses each once.

Switches are alike if they have as many like links to like nodes; hosts, and links that a fault touches, are like no
other. That is colour refinement. A bundle's first port stands for it, with the rate of them all.
"""

from dataclasses import dataclass

import numpy as np

from fabric.engine.core.hashing import mix_all
from fabric.plan.plan import Plan


@dataclass(frozen=True)
class Bundles:
    nodes: np.ndarray  # by node: the first that is like it
    links: np.ndarray  # by port: the first of its bundle; and how many that has, and its place among them
    sizes: np.ndarray
    places: np.ndarray

    def by_port(self, counts: np.ndarray) -> np.ndarray:
        """Shares out whole counts, which the last axis has at each bundle's first port."""
        each, left_over = np.divmod(counts[..., self.links], self.sizes)
        return each + (self.places < left_over)


def find_bundles(plan: Plan, spreads: bool) -> Bundles | None:
    """None unless every connection spreads its packets, and over switches."""
    fabric, ports = plan.fabric, plan.fabric.ports
    if not spreads or fabric.hosts_forward:
        return None
    is_unique = (ports.node < fabric.hosts) | plan.wires.is_own_ethernet | bool(plan.paths.pins_at.any())
    is_unique[[port for change in plan.paths.timeline.values() for port in change.conditions]] = True
    kinds = mix_all(mix_all(ports.rate_bps.view(np.int64), ports.medium), (1 + np.arange(len(ports))) * is_unique)
    kinds = mix_all(mix_all(kinds, plan.wires.loss_rate.view(np.int64)), kinds[ports.peer] >> 1)
    nodes = np.minimum(np.arange(fabric.nodes), fabric.hosts)
    while True:
        colours = mix_all(nodes, nodes)
        np.add.at(colours, ports.node, mix_all(kinds, nodes[ports.peer_node]))
        nodes, before = _first_alike(colours), nodes
        if (nodes == before).all():
            break
    links = _first_alike(mix_all(mix_all(kinds, nodes[ports.node]), nodes[ports.peer_node]))
    order, places = np.argsort(links, kind="stable"), np.empty_like(links)
    places[order] = np.arange(len(links)) - np.searchsorted(links[order], links[order])
    return Bundles(nodes.astype(np.int32), links.astype(np.int32), np.bincount(links)[links], places)


def _first_alike(colours: np.ndarray) -> np.ndarray:
    _, firsts, numbers = np.unique(colours, return_index=True, return_inverse=True)
    return firsts[numbers]
