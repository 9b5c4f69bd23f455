"""From a scenario's [topology] to a fabric."""

from dataclasses import replace

from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import MAX_LINK_DELAY_PS
from fabric.inputs.reads import reused
from fabric.inputs.units import PS_PER_S, format_time
from fabric.scenario.presets import topology_of
from fabric.scenario.topologies import (
    DragonflyPlus,
    FatTree,
    Graph,
    Preset,
    Rail,
    SpineLeaf,
    Star,
    Tofu,
    Topology,
    TopologyFile,
    Torus,
)
from fabric.topology.fabric import Fabric
from fabric.topology.graphs import named_graph
from fabric.topology.machines.clos import clos
from fabric.topology.machines.dragonfly import dragonfly_plus
from fabric.topology.torus import tofu, torus
from fabric.topology.trees import fat_tree, spine_leaf, star


def build_fabric(spec: Topology) -> Fabric:
    with located("topology.path" if isinstance(spec, TopologyFile) else "topology"):
        key = repr((type(spec), spec.model_dump(exclude_unset=True)))
        fabric = reused("fabric", key, lambda: _build(spec), lambda built: len(built.ports))
        if fabric.ports.delay_ps.max(initial=0) > MAX_LINK_DELAY_PS:
            limit = format_time(MAX_LINK_DELAY_PS / PS_PER_S)
            raise InputError(f"a link's delay is over the limit of {limit}; check the unit of link_delay")
    return fabric


def _build(spec: Topology) -> Fabric:
    match spec:
        case Star():
            return star(spec)
        case SpineLeaf(server=None, storage=None, sites=None, planes=1):
            return spine_leaf(spec)
        case SpineLeaf() | Rail():
            return _with_gpus(clos(spec), spec)
        case DragonflyPlus():
            return _with_gpus(dragonfly_plus(spec), spec)
        case FatTree():
            return fat_tree(spec)
        case Torus():
            return torus(spec)
        case Tofu():
            return replace(tofu(spec), processor="a64fx")
        case TopologyFile():
            from fabric.topology.files import read_topology  # its readers are slow to import

            return read_topology(spec)
        case Graph():
            return named_graph(spec)
        case Preset():
            return _build(topology_of(spec))


def _with_gpus(fabric: Fabric, spec: SpineLeaf | Rail | DragonflyPlus) -> Fabric:
    if spec.server is None:
        return fabric
    module_hosts = spec.cluster.hosts if isinstance(spec, DragonflyPlus) and spec.cluster else 0
    return replace(fabric, gpus=fabric.compute_hosts - module_hosts, processor=spec.server.in_force.get("gpu"))
