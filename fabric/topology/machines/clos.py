"""Spine-leaf and rail fabrics of servers, with their storage, at one site or several."""

import math
from dataclasses import replace

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.units import MIN_RATE_BPS, format_rate
from fabric.scenario.section import rate_bps, time_ps
from fabric.scenario.topologies import Rail, Sites, SpineLeaf, Storage
from fabric.topology.fabric import Fabric, Medium
from fabric.topology.machines.servers import Servers
from fabric.topology.machines.wiring import STORAGE, UpperTiers, Wiring, leaf_of_each
from fabric.topology.trees import uplinks

Top = tuple[np.ndarray, float]  # a site's top switches, and the rate of their links

_SWITCH_PORTS = 64  # of a separate network


def clos(spec: SpineLeaf | Rail) -> Fabric:
    wiring = Wiring(time_ps(spec.link_delay))
    tops = []
    for site in range(spec.sites.count if spec.sites else 1):
        gpus = spec.server.in_force["gpus"] if spec.server else 1
        count = spec.servers if isinstance(spec, Rail) else spec.hosts // gpus
        servers = Servers(wiring, spec.server, count, spec.link_rate, spec.planes)
        for plane in range(spec.planes):
            storage = None if site or plane else spec.storage
            if isinstance(spec, Rail):
                top = _rails(wiring, spec, servers, storage)
            else:
                top = _spine_leaf(wiring, spec, servers, storage)
        tops.append((top, servers.link_bps))
    if spec.sites and len(tops) > 1:
        _join_sites(wiring, spec.sites, tops)
    return replace(wiring.fabric(), planes=spec.planes)


def _spine_leaf(wiring: Wiring, spec: SpineLeaf, servers: Servers, storage: Storage | None) -> np.ndarray:
    """Returns the top switches, as the next does."""
    down = spec.hosts_per_leaf * servers.nics // servers.gpus
    leaves, leaf_of = leaf_of_each(wiring, "leaf", servers.count * servers.nics, down)
    servers.plug_into(leaf_of, servers.link_bps)
    if storage:
        leaves = np.append(leaves, add_storage(wiring, storage, servers, down, spec.planes))
    count, uplink_bps = uplinks(down, servers.link_bps, spec.oversubscription, spec.spines)
    spines = wiring.add("spine", count)
    wiring.link(leaves[:, None], spines, uplink_bps)
    return spines


def _rails(wiring: Wiring, spec: Rail, servers: Servers, storage: Storage | None) -> np.ndarray:
    rails, nics_per_rail = servers.rails, servers.nics // servers.rails
    per_unit = min(spec.switch_ports // 2 // nics_per_rail, servers.count)
    if not per_unit:
        raise InputError(f"half a leaf cannot take a server's {nics_per_rail} NICs on one rail; raise switch_ports")
    units = wiring.add("leaf", -(-servers.count // per_unit) * rails).reshape(-1, rails)
    rail_of = np.arange(servers.nics) // max(servers.nics // servers.gpus, 1) % rails  # a GPU's NICs share its rail
    servers.plug_into(units[np.arange(servers.count) // per_unit][:, rail_of], servers.link_bps)
    leaves, down = units.ravel(), per_unit * nics_per_rail
    if storage:
        leaves = np.append(leaves, add_storage(wiring, storage, servers, down, spec.planes))
    count, uplink_bps = uplinks(down, servers.link_bps, spec.oversubscription)
    if not spec.rail_only:
        return UpperTiers(spec.switch_ports, count, uplink_bps, leaves_together=rails).add_above(wiring, leaves)
    for rail in units.T if len(units) > 1 else ():
        UpperTiers(spec.switch_ports, count, uplink_bps).add_above(wiring, rail)
    return leaves


def _join_sites(wiring: Wiring, spec: Sites, tops: list[Top]) -> None:
    """A site's border switch has enough links to each of its top switches to fill the long ones."""
    borders = wiring.add("border", len(tops))
    long_bps = rate_bps(spec.link_rate) if spec.link_rate else tops[0][1]
    for border, (switches, link_bps) in zip(borders, tops, strict=True):
        needed = math.ceil((len(tops) - 1) * spec.links * long_bps / (len(switches) * link_bps))
        wiring.link(switches, border, link_bps, parallel=needed)
    one, other = np.triu_indices(len(tops), 1)
    wiring.link(borders[one], borders[other], long_bps, parallel=spec.links, delay_ps=time_ps(spec.link_delay))


def add_storage(wiring: Wiring, spec: Storage, servers: Servers, links_per_leaf: int, planes: int) -> np.ndarray:
    """Returns the leaves that are still to be joined to the fabric: none if the network is separate."""
    link_bps = rate_bps(spec.link_rate) if spec.link_rate else servers.link_bps * planes
    if spec.network == "shared":
        leaves, leaf_of = leaf_of_each(wiring, "leaf", spec.targets, links_per_leaf)
        _add_targets(wiring, spec, leaf_of, link_bps, Medium.NETWORK)
        return leaves
    nics = servers.count * servers.storage_nics
    links = nics + spec.targets
    per_leaf = _SWITCH_PORTS if links <= _SWITCH_PORTS else _SWITCH_PORTS // 2
    leaves, leaf_of = leaf_of_each(wiring, "storage-leaf", links, per_leaf)
    servers.plug_into(leaf_of[:nics], link_bps, Medium.STORAGE)
    _add_targets(wiring, spec, leaf_of[nics:], link_bps, Medium.STORAGE)
    if len(leaves) > 1:
        UpperTiers(_SWITCH_PORTS, per_leaf, link_bps, Medium.STORAGE, "storage-").add_above(wiring, leaves)
    return leaves[:0]


def _add_targets(wiring: Wiring, spec: Storage, leaf_of: np.ndarray, link_bps: float, medium: Medium) -> None:
    """A target's one link runs at its share of the read rate outwards, and of the write rate inwards."""

    def share_bps(key: str) -> float:
        total_bps = rate_bps(getattr(spec, key)) if getattr(spec, key) else link_bps * spec.targets
        if total_bps > link_bps * spec.targets:
            raise InputError(
                f"storage.{key} is more than {spec.targets:,} links of {format_rate(link_bps)} carry; "
                f"give at least {math.ceil(total_bps / link_bps):,} targets"
            )
        if total_bps < MIN_RATE_BPS * spec.targets:
            raise InputError(f"storage.{key} leaves each target under {format_rate(MIN_RATE_BPS)}; check its unit")
        return total_bps / spec.targets

    wiring.link(
        wiring.add(STORAGE, spec.targets), leaf_of, share_bps("read_rate"), medium, down_bps=share_bps("write_rate")
    )
