"""Real machines. A preset's file lists `published` facts and what is `assumed`, each with the keys that it sets.

An entry may hold only `under` one technology. A file that `includes` another starts from that one's entries, and one
that `grows` may be given more nodes than it has.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import permutations
from typing import TYPE_CHECKING, Any

import tomli

from fabric.scenario.errors import BadKey
from fabric.scenario.network import Network
from fabric.scenario.overrides import as_keys, flattened, overridden
from fabric.scenario.section import Section, checked, refuse_unknown
from fabric.scenario.topologies import (
    KINDS,
    TOFU_UNIT,
    DragonflyPlus,
    Preset,
    PresetName,
    Tofu,
    Topology,
    bundled_presets,
)
from fabric.scenario.values import Count

if TYPE_CHECKING:
    from fabric.scenario.scenario import Scenario

Keys = dict[str, Any]  # dotted, from the top of a scenario
SIZE_KEYS = ("topology.servers", "topology.leaves", "topology.shape", "topology.cluster.hosts")


class FromPreset(Section):
    """The preset that a stored scenario spells out. It sets nothing: the summary repeats those of its assumptions that
    the scenario's keys still hold to."""

    name: PresetName
    """The machine."""
    nodes: Count | None = None
    """How many of its nodes were asked for."""


def apply_preset(scenario: "Scenario") -> "Scenario":
    """The scenario with its preset spelled out under its own keys, and the preset's assumptions among its notes."""
    if isinstance(scenario.topology, Preset):
        scenario = _spelled_out(scenario, scenario.topology)
    if scenario.from_preset is None:
        return scenario
    noted = scenario.model_copy()
    noted._notes = tuple(dict.fromkeys([*scenario._notes, *_notes(scenario, scenario.from_preset)]))
    return noted


def _spelled_out(scenario: "Scenario", preset: Preset) -> "Scenario":
    topology = topology_of(preset, [job.shape for job in scenario.jobs if job.shape])
    own = {"network": as_keys(scenario.network)}
    given, machine = dict(flattened(own)), _read(preset.preset)
    keys = _keys_of(_in_force(machine, _entries(machine), scenario))
    defaults = {key: value for key, value in keys.items() if not _is_replaced(key, given)}
    network = checked(Network, overridden(own, defaults)["network"], "network")
    origin = FromPreset(name=preset.preset, nodes=preset.nodes)
    return scenario.model_copy(update={"topology": topology, "network": network, "from_preset": origin})


def topology_of(preset: Preset, job_shapes: Sequence[list[int]] = ()) -> Topology:
    """A part of a Tofu machine takes the shape of a job that fills it."""
    machine, given = _read(preset.preset), _given(preset)
    whole = _keys_of(_entries(machine))
    keys = {key: value for key, value in whole.items() if not _is_replaced(key, given)}
    if preset.nodes is not None:
        for key in sorted(given.keys() & SIZE_KEYS):
            raise BadKey(key, "sets the size, as nodes does; keep just one of the two")
        if preset.nodes > (nodes := count_nodes(whole)) and not machine.get("grows"):
            raise BadKey("topology.nodes", f"{preset.preset} has {nodes:,} nodes; give at most that, or leave it out")
        keys |= part_of(whole, preset.nodes, job_shapes)
    kind = KINDS[whole["topology.kind"]]
    refuse_unknown(preset.model_extra or {}, ["nodes", *kind.model_fields], "topology.")
    topology: Any = checked(kind, overridden({}, keys | given)["topology"], "topology")
    if isinstance(topology, Tofu) and "topology.wrap" not in given:
        return topology.model_copy(update={"wrap": _wrap_of(whole, topology.shape)})
    return topology


def _wrap_of(whole: Keys, shape: Sequence[int]) -> list[bool]:
    """An axis wraps only if it spans the machine."""
    axes = zip(whole["topology.wrap"], shape, whole["topology.shape"], strict=True)
    return [wraps and size >= full for wraps, size, full in axes]


@cache
def _read(name: str) -> dict[str, Any]:
    machine = tomli.loads(bundled_presets()[name].read_text(encoding="utf-8"))
    if "includes" in machine:
        machine |= {part: _read(machine["includes"])[part] + machine[part] for part in ("published", "assumed")}
    return machine


def _entries(machine: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [*machine["published"], *machine["assumed"]]


def _in_force(machine: Mapping[str, Any], entries: list[dict[str, Any]], scenario: "Scenario") -> list[dict[str, Any]]:
    technology = scenario.network.technology or _keys_of(_entries(machine))["network.technology"]
    return [entry for entry in entries if entry.get("under", technology) == technology]


def _keys_of(entries: Iterable[Mapping[str, Any]]) -> Keys:
    return {key: value for entry in entries for key, value in flattened(entry) if "." in key}


def _given(preset: Preset) -> Keys:
    keys = dict(preset.model_extra or {})
    if isinstance(keys.get("server"), str):
        keys["server"] = {"name": keys["server"]}
    return dict(flattened(keys, "topology."))


def _is_replaced(key: str, given: Keys) -> bool:
    """Whether the user sets a preset's key, or another that takes its place."""
    return (
        key in given
        or (key.startswith("topology.server.") and "topology.server.name" in given)
        or (key.startswith("network.tiers.") and f"network.{key.rpartition('.')[2]}" in given)
        or (key == "topology.servers" and "topology.leaves" in given)
        or (key == "topology.oversubscription" and "topology.spines" in given)
    )


def _notes(scenario: "Scenario", origin: FromPreset) -> list[str]:
    """Each assumption with those of its keys that the scenario holds to; and none of which it has changed them all."""
    machine, topology = _read(origin.name), scenario.topology
    whole = _keys_of(_entries(machine))
    actual = dict(flattened({"topology": as_keys(topology), "network": as_keys(scenario.network)}))
    if "topology.wrap" in whole and isinstance(topology, Tofu) and topology.wrap == _wrap_of(whole, topology.shape):
        actual["topology.wrap"] = whole["topology.wrap"]
    notes = []
    if origin.nodes and is_part(actual, whole, origin.nodes):
        notes.append(part_note(origin.nodes, topology))
    for assumption in _in_force(machine, machine["assumed"], scenario):
        keys = _keys_of([assumption])
        held = ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items() if actual.get(key) == value)
        if held or not keys:
            notes.append(f"{assumption['says']} ({held})" if held else assumption["says"])
    return [f"Preset {origin.name}: {note}." for note in notes if note]


def count_nodes(whole: Keys) -> int:
    if "topology.shape" in whole:
        return math.prod([*whole["topology.shape"], *TOFU_UNIT])
    return whole["topology.servers"] + whole.get("topology.cluster.hosts", 0)


def part_of(whole: Keys, nodes: int, job_shapes: Sequence[list[int]]) -> Keys:
    if "topology.shape" in whole:
        return {"topology.shape": _box_of_units(whole["topology.shape"], nodes, job_shapes)}
    if "topology.cluster.hosts" in whole:
        if nodes < 2:
            raise BadKey("topology.nodes", "the machine has two modules, so give at least 2")
        servers = max(round(nodes * whole["topology.servers"] / count_nodes(whole)), 1)
        return {"topology.servers": servers, "topology.cluster.hosts": nodes - servers}
    return {"topology.servers": nodes}


def is_part(keys: Keys, whole: Keys, nodes: int) -> bool:
    """Whether a topology is of the size that `nodes` gives, which it may no longer be if its keys were changed."""
    sizes = [key for key in SIZE_KEYS if key in whole]
    if keys["topology.kind"] != whole["topology.kind"] or not all(key in keys for key in sizes):
        return False
    if "topology.shape" in whole and nodes <= count_nodes(whole):
        nodes = count_nodes(part_of(whole, nodes, ()))  # rounded up to a box
    return count_nodes(keys) == nodes


def _box_of_units(full: list[int], nodes: int, job_shapes: Sequence[list[int]]) -> list[int]:
    """The smallest box that holds the nodes; of those, one that a job's shape folds onto, and then the most compact."""
    units = -(-nodes // math.prod(TOFU_UNIT))
    boxes = [(x, y, -(-units // (x * y))) for x in range(1, full[0] + 1) for y in range(1, full[1] + 1)]
    # Each axis of a 3-D job runs through one long and one short axis.
    suited = {
        box
        for shape in job_shapes
        if len(shape) == len(TOFU_UNIT)
        for shorts in permutations(TOFU_UNIT)
        for box in permutations(size / short for size, short in zip(shape, shorts, strict=True))
    }
    whole_rings = {box: (box[0] == full[0]) + (box[2] == full[2]) for box in suited}
    return list(
        min(
            (box for box in boxes if box[2] <= full[2]),
            key=lambda box: (math.prod(box), -whole_rings.get(box, -1), sum(box), box[1], box[0]),
        )
    )


def part_note(nodes: int, topology: Topology) -> str | None:
    if isinstance(topology, Tofu):
        held, box = math.prod([*topology.shape, *TOFU_UNIT]), "x".join(map(str, topology.shape))
        rounded = f"are rounded up to {held:,}," if held > nodes else "are"
        return f"{nodes:,} nodes {rounded} a box of {box} units; a partial axis does not wrap"
    if isinstance(topology, DragonflyPlus) and topology.cluster:
        shares = f"servers = {topology.servers}, cluster.hosts = {topology.cluster.hosts}"
        return f"the nodes are taken from both modules, in proportion ({shares})"
    return None
