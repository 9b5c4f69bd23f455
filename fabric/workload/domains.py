"""Placement that follows the topology: whole servers under the fewest switches, or a box on a torus."""

import math
from functools import cached_property
from itertools import islice, product

import numpy as np

from fabric.topology.fabric import Fabric, Medium
from fabric.topology.folding import free_corner

_MOST_BOXES = 64
_SLACK = 1.5  # a box may have this many times the hosts that are needed


class Domains:
    """The nested groups of hosts that can talk without going any higher in the fabric."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric

    @cached_property
    def servers(self) -> np.ndarray:
        return self._joined_by(self._fabric.ports.is_in_server)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """By host, its group at each level: its server; its leaf, or its set of rails; its cell or pod; and so on."""
        ports, levels = self._fabric.ports, [self.servers]
        is_within = np.zeros(self._fabric.nodes, bool)
        is_within[: self._fabric.compute_hosts] = True
        is_within[ports.node[ports.is_in_server]] = True
        is_joined = ports.is_in_server.copy()
        # Links between switches of one tier, such as those between cells, do not make a group.
        while (up := is_within[ports.node] & ~is_within[ports.peer_node] & (ports.medium == Medium.NETWORK)).any():
            is_joined |= up
            is_within[ports.peer_node[up]] = True
            levels.append(self._joined_by(is_joined))
        return [*levels, np.zeros(self._fabric.compute_hosts, int)]

    def compact(self, count: int, is_free: np.ndarray) -> np.ndarray | None:
        """None if the free hosts would take more servers than need be, or hold no box."""
        if len(self._fabric.routes.axes):
            return _box(count, is_free.reshape(self._fabric.routes.axes["size"]))
        sizes, free = np.bincount(self.servers), np.bincount(self.servers, is_free).astype(int)
        whole, rest = divmod(count, sizes.max())
        if whole > (free == sizes.max()).sum():  # as where servers differ in size
            return np.flatnonzero(is_free)[:count] if (sizes != sizes.max()).any() else None
        is_whole, has_rest = free == sizes.max(), free >= rest
        for level, groups in enumerate(self.levels):
            group_of = np.zeros(len(sizes), int)
            group_of[self.servers] = groups
            wholes = np.bincount(group_of, is_whole)
            fits = (wholes >= whole) & (np.bincount(group_of, has_rest) >= whole + bool(rest))
            if fits.any():
                tightest = np.flatnonzero(fits)[np.bincount(group_of, free)[fits].argmin()]
                return self._within(
                    level, groups == tightest, is_free, is_whole[self.servers], whole * sizes.max(), rest
                )
        return None

    def _within(
        self, level: int, is_inside: np.ndarray, is_free: np.ndarray, is_whole: np.ndarray, whole: int, rest: int
    ) -> np.ndarray:
        """That many hosts of whole servers, which so have the same rails; the rest from the fullest server near by."""
        hosts = self._fewest_groups(level, np.flatnonzero(is_inside & is_whole), whole)
        if not rest:
            return hosts
        left = np.setdiff1d(np.flatnonzero(is_inside & is_free), hosts)
        room = np.bincount(self.servers[left])[self.servers[left]]
        distance = np.sum([~np.isin(groups[left], groups[hosts]) for groups in self.levels], axis=0)
        order = np.lexsort([self.servers[left], room, distance, room < rest])
        return np.sort(np.append(hosts, left[order[:rest]]))

    def _fewest_groups(self, level: int, hosts: np.ndarray, count: int) -> np.ndarray:
        """The emptiest groups of the level below, and last the fullest that will do."""
        if level <= 1 or count in (0, len(hosts)):
            return hosts[np.argsort(self.servers[hosts], kind="stable")][:count]
        groups, chosen = self.levels[level - 1][hosts], []
        room = np.bincount(groups)
        while room.max() < count:
            chosen.append(hosts[groups == (emptiest := room.argmax())])
            count, room[emptiest] = count - room[emptiest], 0
        last = np.where(room >= count, room, np.inf).argmin()
        return np.sort(np.concatenate([*chosen, self._fewest_groups(level - 1, hosts[groups == last], count)]))

    def _joined_by(self, is_used: np.ndarray) -> np.ndarray:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ports, nodes = self._fabric.ports, self._fabric.nodes
        graph = coo_array((np.ones(is_used.sum()), (ports.node[is_used], ports.peer_node[is_used])), (nodes, nodes))
        labels = connected_components(graph, directed=False)[1][: self._fabric.compute_hosts]
        return np.unique(labels, return_inverse=True)[1]


def _box(count: int, is_free: np.ndarray) -> np.ndarray | None:
    """The first hosts of the smallest free box, and of those the most like a cube."""
    boxes = set()
    longest = int(np.argmax(is_free.shape))
    ranges = [range(1, min(size, count) + 1) for size in is_free.shape]
    for others in product(*ranges[:longest], *ranges[longest + 1 :]):
        if (extent := -(-count // math.prod(others))) <= is_free.shape[longest]:
            boxes.add((*others[:longest], extent, *others[longest:]))
    ordered = sorted(boxes, key=lambda box: (math.prod(box), sum(box), box))
    for box in islice(ordered, _MOST_BOXES):
        if math.prod(box) > _SLACK * math.prod(ordered[0]):
            break
        if (corner := free_corner(is_free, box)) is not None:
            places = np.indices(box).reshape(len(box), -1)[:, :count] + corner[:, None]
            return np.asarray(np.ravel_multi_index(tuple(places), is_free.shape))
    return None
