"""What `nodes` makes of a preset."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import Any

from fabric.scenario.refusals import Refusal
from fabric.scenario.topologies import TOFU_UNIT, DragonflyPlus, Tofu, Topology

Keys = dict[str, Any]  # dotted, from the top of a scenario
SIZE_KEYS = ("topology.servers", "topology.leaves", "topology.shape", "topology.cluster.hosts")


def count_nodes(whole: Keys) -> int:
    if "topology.shape" in whole:
        return math.prod([*whole["topology.shape"], *TOFU_UNIT])
    return whole["topology.servers"] + whole.get("topology.cluster.hosts", 0)


def part_of(whole: Keys, nodes: int, job_shapes: Sequence[list[int]]) -> Keys:
    if "topology.shape" in whole:
        return {"topology.shape": _box_of_units(whole["topology.shape"], nodes, job_shapes)}
    if "topology.cluster.hosts" in whole:
        if nodes < 2:
            raise Refusal("topology.nodes", "the machine has two modules, so give at least 2")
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
