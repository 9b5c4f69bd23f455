"""Nodes, links, routes and lanes."""

import itertools
import math
from collections import namedtuple
from fractions import Fraction
from functools import cache

from tests.oracle.numbers import mix, quantity, top

# One direction of a link. `place` is its position among the node's ports.
Channel = namedtuple("Channel", "node place peer peer_place rate_bps delay_ps")


def build_topology(keys):
    builders = {"star": _star, "spine-leaf": _spine_leaf, "fat-tree": _fat_tree, "graph": _graph}
    rate_bps, delay_ps = quantity(keys.get("link_rate", "100Gbps")), quantity(keys.get("link_delay", "1us"))
    return builders.get(keys["kind"], Torus)(keys, rate_bps, delay_ps)


class Topology:
    def __init__(self, hosts, links):
        """Links are (node, node, rate, delay), in the order that their ports take on each node."""
        self.hosts = hosts
        self.channels = [[] for _ in range(1 + max(max(link[:2]) for link in links))]
        for one, other, rate_bps, delay_ps in links:
            here, there = len(self.channels[one]), len(self.channels[other])
            self.channels[one].append(Channel(one, here, other, there, rate_bps, delay_ps))
            self.channels[other].append(Channel(other, there, one, here, rate_bps, delay_ps))
        self.routes = cache(self._routes)

    def next_channel(self, node, dst, path):
        choices = self.choices(node, dst)
        # Over parallel links to a host, packets come in by the link that the host itself would pick.
        chooser = dst if choices[0].peer == dst and self.forwards(node) else node
        return choices[top(mix(path << 32, chooser), 32) * len(choices) >> 32]

    def _routes(self, node, dst):
        if node == dst:
            return [[]]
        return [[first, *rest] for first in self.choices(node, dst) for rest in self.routes(first.peer, dst)]

    def all_routes(self):
        """To each host, from each node where a packet can first be forwarded."""
        hosts = range(self.hosts)
        starts = {channel.peer for host in hosts for channel in self.channels[host] if self.forwards(channel.peer)}
        return [route for start in starts for dst in hosts for route in self.routes(start, dst)]

    def lanes_needed(self):
        highest = 0
        for route in self.all_routes():
            lane = 0
            for came_by, leaves_by in itertools.pairwise([None, *route]):
                lane = self.next_lane(lane, came_by, leaves_by)
                highest = max(highest, lane)
        return highest + 1


class Switched(Topology):
    """Shortest paths through switches."""

    def __init__(self, hosts, links):
        super().__init__(hosts, links)
        self._hops_to = [self._hops_from(host) for host in range(hosts)]

    def forwards(self, node):
        return node >= self.hosts

    def choices(self, node, dst):
        hops = self._hops_to[dst]
        return [
            channel
            for channel in self.channels[node]
            if hops.get(channel.peer) == hops[node] - 1 and (channel.peer == dst or self.forwards(channel.peer))
        ]

    def next_lane(self, lane, came_by, leaves_by):
        is_valley = came_by and self._height(came_by.node) > self._height(came_by.peer) < self._height(leaves_by.peer)
        return lane + bool(is_valley)

    def longest_path(self):
        return 1 + max(hops for to_host in self._hops_to for node, hops in to_host.items() if self.forwards(node))

    def _height(self, node):
        return min(hops.get(node, math.inf) for hops in self._hops_to), node

    def _hops_from(self, host):
        hops, frontier = {host: 0}, [host]
        for node in frontier:
            for channel in self.channels[node]:
                if channel.peer not in hops:
                    hops[channel.peer] = hops[node] + 1
                    if self.forwards(channel.peer):
                        frontier.append(channel.peer)
        return hops


class Torus(Topology):
    """Hosts that forward in dimension order."""

    def __init__(self, keys, rate_bps, delay_ps):
        self._shape = keys["shape"]
        wraps = keys.get("wrap", [keys["kind"] == "torus"] * len(self._shape))
        self._is_ring = [wrap and length > 2 for wrap, length in zip(wraps, self._shape, strict=True)]
        self._points = list(itertools.product(*map(range, self._shape)))
        links = [
            (node, self._neighbour(node, axis, 1), rate_bps, delay_ps)
            for node, point in enumerate(self._points)
            for axis, length in enumerate(self._shape)
            if point[axis] < length - 1 or self._is_ring[axis]
        ]
        super().__init__(len(self._points), links)

    def forwards(self, node):
        return True

    def choices(self, node, dst):
        axis = self._axis(node, dst)
        here, there, length = self._points[node][axis], self._points[dst][axis], self._shape[axis]
        upwards, downwards = (there - here) % length, (here - there) % length
        if not self._is_ring[axis]:
            goes_up = there > here
        elif upwards == downwards:
            goes_up = here % 2 == 0
        else:
            goes_up = upwards < downwards
        peer = self._neighbour(node, axis, 1 if goes_up else -1)
        return [channel for channel in self.channels[node] if channel.peer == peer]

    def next_lane(self, lane, came_by, leaves_by):
        axis = self._axis(leaves_by.node, leaves_by.peer)
        wraps = abs(self._points[leaves_by.node][axis] - self._points[leaves_by.peer][axis]) > 1
        if wraps and self._shape[axis] > 3:
            return 1
        return lane if came_by and self._axis(came_by.node, came_by.peer) == axis else 0

    def longest_path(self):
        return max(map(len, self.all_routes()))

    def _axis(self, node, other):
        """The first on which they differ."""
        return [a == b for a, b in zip(self._points[node], self._points[other], strict=True)].index(False)

    def _neighbour(self, node, axis, step):
        point = list(self._points[node])
        point[axis] = (point[axis] + step) % self._shape[axis]
        return self._points.index(tuple(point))


def _star(keys, rate_bps, delay_ps):
    hosts = keys["hosts"]
    return Switched(hosts, [(host, hosts, rate_bps, delay_ps) for host in range(hosts)])


def _spine_leaf(keys, rate_bps, delay_ps):
    leaves, per_leaf, spines = keys["leaves"], keys["hosts_per_leaf"], keys["spines"]
    hosts = leaves * per_leaf
    up_bps = rate_bps
    if "oversubscription" in keys:
        up_bps = Fraction(rate_bps * per_leaf, spines) / Fraction(keys["oversubscription"])
    links = [(host, hosts + host // per_leaf, rate_bps, delay_ps) for host in range(hosts)]
    links += [
        (hosts + leaf, hosts + leaves + spine, up_bps, delay_ps) for leaf in range(leaves) for spine in range(spines)
    ]
    return Switched(hosts, links)


def _fat_tree(keys, rate_bps, delay_ps):
    k, half = keys["k"], keys["k"] // 2
    hosts = first_edge = k * half * half
    first_aggregation = first_edge + k * half
    first_core = first_aggregation + k * half
    triples = list(itertools.product(range(k), range(half), range(half)))
    pairs = [(host, first_edge + host // half) for host in range(hosts)]
    pairs += [(first_edge + pod * half + edge, first_aggregation + pod * half + a) for pod, edge, a in triples]
    pairs += [(first_aggregation + pod * half + a, first_core + a * half + core) for pod, a, core in triples]
    return Switched(hosts, [(*pair, rate_bps, delay_ps) for pair in pairs])


def _graph(keys, rate_bps, delay_ps):
    names = list(dict.fromkeys(keys["hosts"] + [end for link in keys["links"] for end in link["ends"]]))
    links = [
        (
            *map(names.index, link["ends"]),
            quantity(link["rate"]) if "rate" in link else rate_bps,
            quantity(link["delay"]) if "delay" in link else delay_ps,
        )
        for link in keys["links"]
    ]
    return Switched(len(keys["hosts"]), links)
