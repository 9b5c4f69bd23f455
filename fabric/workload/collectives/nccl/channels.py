"""The channels that NCCL's search finds for a group, and its rings and trees on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

from fabric.native.records import NONE
from fabric.topology.fabric import Medium
from fabric.workload.collectives.group import Group, Place
from fabric.workload.collectives.library import Team
from fabric.workload.collectives.textbook import round_ring
from fabric.workload.collectives.trees import DOWN, along_tree, binary_trees, up_and_down
from fabric.workload.trace import Kind

GB_PER_S = 8e9  # in bits
_PLANNED_NIC_SHARE, _PLANNED_NVLINK_SHARE = 0.96, 0.8  # 24 GB/s for 200 Gb/s, and 20 for a link of 25
_MOST_FOUND = 32
_FAST_CHANNEL_BPS = 25 * GB_PER_S  # a faster one is split
_MOST_FOUND_IN_A_SERVER = 12
_MOST_PERMUTED = 4


@dataclass(frozen=True)
class Channels:
    found: int  # each runs twice
    planned_bps: float  # of each that was found
    ranks: int
    servers: int
    nics: int  # that each server uses
    nics_per_gpu: int
    nvlink_bps: float  # 0 if the members use none
    has_nvswitch: bool


def find_channels(team: Team) -> Channels:
    machine, hosts = team.machine, team.hosts
    fullest = max(team.servers, key=len)
    host = int(hosts[fullest[0]])
    nvlink_bps = machine.nvlink_bps(host) if len(set(hosts[list(fullest)].tolist())) > 1 else 0.0
    per_gpu = max(machine.count_ports(host, Medium.NETWORK), 1)
    nics = per_gpu * min(len(set(machine.nic[hosts[list(server)]].tolist())) for server in team.servers)
    total_bps = _PLANNED_NVLINK_SHARE * nvlink_bps or math.inf
    if len(team.servers) > 1:
        nic_bps = _PLANNED_NIC_SHARE * machine.fabric.ports.rate_bps[machine.nic[hosts]].min()
        total_bps = min(total_bps, nics * nic_bps)
        stays_whole = machine.hardware["gpu"] in ("h100", "b200") and nics > 4 and nic_bps < 2 * _FAST_CHANNEL_BPS
        found = min(nics * (1 if stays_whole else math.ceil(total_bps / nics / _FAST_CHANNEL_BPS)), _MOST_FOUND)
    else:
        found = min(math.ceil(nvlink_bps / _FAST_CHANNEL_BPS), _MOST_FOUND_IN_A_SERVER) or 1
    has_nvswitch = bool((machine.nvswitch[hosts] != NONE).all())
    return Channels(found, total_bps / found, len(hosts), len(team.servers), nics, per_gpu, nvlink_bps, has_nvswitch)


def rings(group: Group, kind: Kind, channels: Channels, count: int) -> None:
    for channel in range(count):
        order = [member for server in group.servers for member in _chain(server, channels, channel)]
        round_ring(group, kind, order, (channel, count), channel)


def trees(group: Group, channels: Channels, count: int) -> None:
    """Trees join the servers' heads, and the others of a server hang from its head in a chain."""
    for channel in range(count):
        chains = [_chain(server, channels, channel) for server in group.servers]
        parents = binary_trees([chain[0] for chain in chains])[channel // channels.found % 2]
        parents |= {child: parent for chain in chains for parent, child in pairwise(chain)}
        along_tree(group, Kind.ALLREDUCE, parents, (channel, count), channel)


def nvls(group: Group, channels: Channels, count: int, nvswitches: Sequence[int]) -> None:
    """Each channel's head has its NVSwitch sum the server's data, joins the trees, and has the switch copy it back."""
    for channel in range(count):
        heads = [_chain(server, channels, channel)[0] for server in group.servers]
        parents = binary_trees(heads)[channel // (count // 2 or 1) % 2]
        edges = up_and_down(parents)
        for server, head, nvswitch in zip(group.servers, heads, nvswitches, strict=True):
            reducer = group._reducer(nvswitch)
            result: Place = (head, DOWN) if head in parents else head
            edges += [((member, "in"), reducer) for member in server]
            edges += [(reducer, head), (result, (reducer, DOWN))]
            edges += [((reducer, DOWN), (member, "out")) for member in server]
        group.pipeline(edges, (channel, count), channel)


def _chain(server: Sequence[int], channels: Channels, channel: int) -> list[int]:
    """A server's members in the channel's order. The first is beside the NIC that the channel uses."""
    size, heads = len(server), channels.nics // channels.nics_per_gpu
    turn = channel // channels.nics_per_gpu if channels.servers > 1 else channel
    first = turn % heads * size // heads if channels.servers > 1 else turn % size
    others = [*server[first + 1 :], *server[:first]]
    if not channels.has_nvswitch and size <= _MOST_PERMUTED:  # each pair has its own link, so vary the order
        orders = list(permutations(server[1:]))
        cycle = [server[0], *orders[channel % len(orders)]]
        at = cycle.index(server[first])
        others = [*cycle[at + 1 :], *cycle[:at]]
    elif not channels.has_nvswitch:
        strides = [stride for stride in range(1, size) if math.gcd(stride, size) == 1]
        others = [server[(first + step * strides[channel % len(strides)]) % size] for step in range(1, size)]
    return [server[first], *others]
