"""Spine-leaf and rail fabrics of servers, with their storage, at one site or several."""

import math

import numpy as np

from fabric.inputs.errors import InputError
from fabric.scenario.section import rate_bps, time_ps
from fabric.scenario.topologies import Rail, Sites, SpineLeaf, Storage
from fabric.topology.fabric import Fabric
from fabric.topology.machines.servers import Servers
from fabric.topology.machines.storage import add_storage
from fabric.topology.machines.tiers import UpperTiers, leaf_of_each
from fabric.topology.machines.wiring import Wiring
from fabric.topology.trees import uplinks

Top = tuple[np.ndarray, float]  # a site's top switches, and the rate of their links


def clos(spec: SpineLeaf | Rail) -> Fabric:
    wiring = Wiring(time_ps(spec.link_delay))
    tops = []
    for site in range(spec.sites.count if spec.sites else 1):
        storage = None if site else spec.storage
        tops.append(_rails(wiring, spec, storage) if isinstance(spec, Rail) else _spine_leaf(wiring, spec, storage))
    if spec.sites and len(tops) > 1:
        _join_sites(wiring, spec.sites, tops)
    return wiring.fabric()


def _spine_leaf(wiring: Wiring, spec: SpineLeaf, storage: Storage | None) -> Top:
    gpus = spec.server.in_force["gpus"] if spec.server else 1
    servers = Servers(wiring, spec.server, spec.hosts // gpus, spec.link_rate)
    down = spec.hosts_per_leaf * servers.nics // gpus
    leaves, leaf_of = leaf_of_each(wiring, "leaf", servers.count * servers.nics, down)
    servers.plug_into(leaf_of, servers.link_bps)
    if storage:
        leaves = np.append(leaves, add_storage(wiring, storage, servers, down))
    count, uplink_bps = uplinks(down, servers.link_bps, spec.oversubscription, spec.spines)
    spines = wiring.add("spine", count)
    wiring.link(leaves[:, None], spines, uplink_bps)
    return spines, servers.link_bps


def _rails(wiring: Wiring, spec: Rail, storage: Storage | None) -> Top:
    servers = Servers(wiring, spec.server, spec.servers, spec.link_rate)
    rails = min(servers.nics, servers.gpus)
    nics_per_rail = servers.nics // rails  # a GPU's NICs share its rail
    per_unit = min(spec.switch_ports // 2 // nics_per_rail, servers.count)
    if not per_unit:
        raise InputError(f"half a leaf cannot take a GPU's {nics_per_rail} NICs; raise switch_ports")
    units = wiring.add("leaf", -(-servers.count // per_unit) * rails).reshape(-1, rails)
    servers.plug_into(units[np.arange(servers.count) // per_unit].repeat(nics_per_rail, axis=1), servers.link_bps)
    leaves, down = units.ravel(), per_unit * nics_per_rail
    if storage:
        leaves = np.append(leaves, add_storage(wiring, storage, servers, down))
    count, uplink_bps = uplinks(down, servers.link_bps, spec.oversubscription)
    upper = UpperTiers(spec.switch_ports, count, uplink_bps, leaves_together=rails)
    return upper.add_above(wiring, leaves), servers.link_bps


def _join_sites(wiring: Wiring, spec: Sites, tops: list[Top]) -> None:
    """A site's border switch has enough links to each of its top switches to fill the long ones."""
    borders = wiring.add("border", len(tops))
    long_bps = rate_bps(spec.link_rate) if spec.link_rate else tops[0][1]
    for border, (switches, link_bps) in zip(borders, tops, strict=True):
        needed = math.ceil((len(tops) - 1) * spec.links * long_bps / (len(switches) * link_bps))
        wiring.link(switches, border, link_bps, parallel=needed)
    one, other = np.triu_indices(len(tops), 1)
    wiring.link(borders[one], borders[other], long_bps, parallel=spec.links, delay_ps=time_ps(spec.link_delay))
