"""NCCL's estimate of each algorithm's and protocol's time. It only ranks them; the figures are its `tuning.cc`'s."""

from typing import NamedTuple

from fabric.workload.collectives.nccl.channels import GB_PER_S, Channels
from fabric.workload.trace import Kind

PROTOCOLS = ("ll", "ll128", "simple")


class Latencies(NamedTuple):
    """In microseconds."""

    base: float
    nvlink: float
    network: float


LATENCIES = {
    ("ring", "ll"): Latencies(6.6, 0.6, 2.7),
    ("ring", "ll128"): Latencies(14, 1.9, 4),
    ("ring", "simple"): Latencies(8.4, 3.4, 14),
    ("tree", "ll"): Latencies(6.8, 0.6, 5),
    ("tree", "ll128"): Latencies(14, 1.25, 8.5),
    ("tree", "simple"): Latencies(8.4, 4, 14),
    ("nvls", "simple"): Latencies(0, 25, 20.9),
    ("pat", "simple"): Latencies(8, 2.8, 14 / 3.5),  # for each rank, and for each level of its trees
}


class _Limits(NamedTuple):
    """In GB/s. Triples are for one server, two, and more. All but the first are for each channel found."""

    ll: tuple[float, ...]
    ring_ll128: float
    tree_ll128: tuple[float, ...]
    tree: tuple[float, ...]
    nvls: tuple[float, ...] = ()
    nvls_share: float = 0
    post_us: float = 1  # 2 on AMD processors, which the DGX A100 has


_LIMITS = {
    "v100": _Limits((39, 39, 20.4), 20, (20, 20, 20), (26.5, 18.5, 10)),
    "a100": _Limits((87.7, 22.5, 19), 20, (20, 20, 20), (24, 23.6, 17.8), post_us=2),
    "h100": _Limits((141, 39, 20.4), 36.7, (36.7, 36.7, 29), (38.7, 41.4, 36), (float("inf"), 57.7, 45.5), 0.85),
    "b200": _Limits((282, 39, 20.4), 40, (55.6, 31.67, 20), (70, 42.8, 24), (float("inf"), 96, 80), 0.74),
}
# How much of its bandwidth a tree gets, in tenths, for each power of two from 64 bytes.
_TREE_TENTHS = {
    "ll": (10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9),
    "ll128": (10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9),
    "simple": (9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9),
}


def algorithms_for(channels: Channels, kind: Kind) -> list[str]:
    """NCCL has NVLS for an allgather and a reduce-scatter too, but on eight GPUs it always ranks below a ring."""
    if kind is Kind.ALLREDUCE:
        has_nvls = _LIMITS[channels.gpu].nvls and channels.has_nvlink and channels.has_nvswitch and channels.heads > 1
        return ["ring", "tree", "nvls"] if has_nvls else ["ring", "tree"]
    has_pat = kind in (Kind.ALLGATHER, Kind.REDUCESCATTER) and channels.ranks == channels.servers
    return ["ring", "pat"] if has_pat else ["ring"]


def estimate_us(channels: Channels, kind: Kind, size_bytes: int, algorithm: str, protocol: str) -> float:
    bytes_per_us = 1000 * _bandwidth(channels, kind, algorithm, protocol)
    latency_us = _latency_us(channels, kind, algorithm, protocol)
    power, has_network = size_bytes.bit_length() - 7, channels.servers > 1
    is_tree = algorithm == "tree" or (algorithm == "nvls" and has_network and channels.gpu == "b200")
    if is_tree and 0 <= power < len(_TREE_TENTHS[protocol]):
        bytes_per_us *= _TREE_TENTHS[protocol][power] / 10
    is_plateau = kind is Kind.ALLREDUCE and has_network and size_bytes >= 64 * channels.running * channels.ranks
    if (algorithm, protocol) == ("ring", "simple") and is_plateau:
        latency_us *= 1.9 if channels.gpu == "v100" else 1.4
    return latency_us + size_bytes / bytes_per_us


def _count_steps(kind: Kind, members: int) -> int:
    return {Kind.ALLREDUCE: 2 * (members - 1), Kind.BROADCAST: members, Kind.REDUCE: members}.get(kind, members - 1)


def _bandwidth(channels: Channels, kind: Kind, algorithm: str, protocol: str) -> float:
    """The buffer's size over the time, in GB/s."""
    limits, found, scale = _LIMITS[channels.gpu], channels.found, min(channels.servers, 3) - 1
    bus = found * min(channels.planned_bps, channels.fastest_bps) / GB_PER_S
    ring_share = channels.ranks / _count_steps(kind, channels.ranks)
    if algorithm == "ring":
        by_protocol = min(bus / 2, limits.ll[scale]), min(0.92 * bus, found * limits.ring_ll128), bus
        return by_protocol[PROTOCOLS.index(protocol)] * ring_share
    if algorithm == "nvls":
        heads, nic = channels.heads, min(channels.planned_nic_bps, channels.fastest_bps) / GB_PER_S
        inside = min(nic, channels.planned_nvlink_bps / GB_PER_S / (heads + 1))
        inside *= 2 * limits.nvls_share * (heads - 1) / heads
        return heads * min(inside, (inside, 2 * nic, nic)[scale], limits.nvls[scale]) * ring_share
    if channels.servers == 2:  # each tree then crosses once, so NCCL counts on up to twice the NICs' speed
        bus = max(bus, min(2 * bus, min(found * channels.fastest_bps, channels.planned_nvlink_bps) / GB_PER_S))
    if algorithm == "pat":
        return 0.75 * bus
    bus = min(0.92 * bus, found * limits.tree[scale])
    ll128 = min(bus * (120 / 128 if scale else 7 / 9), found * limits.tree_ll128[scale])
    lone_share = 0.85 if channels.ranks == channels.servers else 1
    return (min(bus / 3.8, limits.ll[scale]), ll128, bus)[PROTOCOLS.index(protocol)] * lone_share / 2


def _latency_us(channels: Channels, kind: Kind, algorithm: str, protocol: str) -> float:
    (base, inside, between), ranks, servers = LATENCIES[algorithm, protocol], channels.ranks, channels.servers
    levels = servers.bit_length() - 1
    if algorithm == "nvls":
        return inside + 2 * levels * between
    if algorithm == "pat":
        return base + ranks * inside + levels * between
    if algorithm == "tree":
        return base + 2 * ((ranks // servers - 1) * inside + levels * between)
    if kind in (Kind.BROADCAST, Kind.REDUCE):
        hop = LATENCIES["tree" if protocol == "simple" and not channels.are_alike else "ring", protocol]
        return base + (1 if channels.are_alike else ranks) * (hop.network if servers > 1 else hop.nvlink)
    if ranks == servers:
        between = LATENCIES["tree", protocol].network
    if servers > 1:
        inside = max(inside, _LIMITS[channels.gpu].post_us * (3 if protocol == "simple" else 1))
    crossings = _count_steps(kind, servers)
    return base + (_count_steps(kind, ranks) - crossings) * inside + crossings * between
