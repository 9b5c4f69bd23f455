"""Algorithms for tori. They take a grid of members, whose last axis is the ranks of one host."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fabric.topology.fabric import Fabric
from fabric.workload.collectives.group import Group, Rings
from fabric.workload.collectives.machine import alike
from fabric.workload.collectives.trees import along_tree
from fabric.workload.trace import Kind

_MOST_GUESSED_AXES = 3


def grid_of(hosts: np.ndarray, fabric: Fabric, job_hosts: np.ndarray, shape: Sequence[int] | None) -> np.ndarray:
    """The members' box in the job's shape, or else in the fabric; failing both, the squarest that holds them."""
    by_host = alike(hosts.tolist())
    rows = np.array(by_host) if len(set(map(len, by_host))) == 1 else np.arange(len(hosts))[:, None]
    own, systems = hosts[rows[:, 0]], []
    if shape:
        places = np.zeros(fabric.hosts, int)
        in_order = list(dict.fromkeys(job_hosts.tolist()))
        places[in_order] = np.arange(len(in_order))
        systems.append(np.unravel_index(places[own], shape))
    if len(fabric.routes.axes):
        systems.append(np.unravel_index(own, fabric.routes.axes["size"]))
    for coordinates in systems:
        sizes = [len(np.unique(along)) for along in coordinates]
        if math.prod(sizes) == len(rows) == len(set(own.tolist())):
            rows = rows[np.lexsort(coordinates[::-1])]
            break
    else:
        sizes = _squarest(len(rows), _MOST_GUESSED_AXES)
    return rows.reshape(*([size for size in sizes if size > 1] or [1]), -1)


def _squarest(count: int, axes: int) -> list[int]:
    if axes == 1:
        return [count]
    first = max(size for size in range(1, int(count ** (1 / axes) + 1e-9) + 1) if count % size == 0)
    return [first, *_squarest(count // first, axes - 1)]


def torus(group: Group, kind: Kind, grid: np.ndarray) -> None:
    """Rings along each axis in turn. Two shares of the buffer start on each axis, one in either direction."""
    axes = grid.ndim - 1
    for share in range(2 * axes):
        turned = np.flip(grid) if share % 2 else grid
        turned = turned.transpose(axes, *np.roll(np.arange(axes), -(share // 2)))
        levels = []
        for axis, length in enumerate(turned.shape):
            parts = math.prod(turned.shape[:axis])  # that the axes before have scattered
            lines = turned.reshape(parts, length, -1).transpose(0, 2, 1).reshape(-1, length)
            own_parts = share * parts + np.arange(len(lines)) // (len(lines) // parts)
            if length > 1:
                levels.append(Rings(lines, own_parts, 2 * axes * parts, "reducescatter", share))
        group._rings += [*levels, *(level._replace(half="allgather") for level in reversed(levels))]


def trinary(group: Group, kind: Kind, grid: np.ndarray) -> None:
    """A spanning tree for each axis, of neighbours only. No two share a link: sums go down the axes, results up."""
    axes = grid.ndim - 1
    root = np.argwhere(grid == group.root)[0]
    grid = np.roll(grid, -root, range(grid.ndim))
    coordinates = np.indices(grid.shape[:-1])
    for tree in range(axes):
        # A host's ranks form a chain. Unless there is a root, each tree has another at its head, to spread the work.
        chains = np.roll(grid, -tree if kind is Kind.ALLREDUCE else 0, -1)
        leaders = chains[..., 0]
        followers = {b: a for chain in chains.reshape(leaders.size, -1).tolist() for a, b in pairwise(chain)}
        # A host hangs from the last axis on which it is off the root, counting from the tree's own. Those level with
        # the root on that first axis are left for last, and reached by the link that wraps.
        parents = np.roll(leaders, 1, tree)
        for axis in np.roll(np.arange(axes), -tree)[1:]:
            is_off = (coordinates[tree] > 0) & (coordinates[axis] > 0)
            parents = np.where(is_off, np.roll(leaders, 1, axis), parents)
        between = dict(zip(leaders.ravel()[1:].tolist(), parents.ravel()[1:].tolist(), strict=True))
        along_tree(group, kind, between | followers, (tree, axes), tree)
