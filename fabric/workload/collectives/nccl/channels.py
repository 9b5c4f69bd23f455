"""The channels that NCCL's search finds for a group."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fabric.jit.records import NONE
from fabric.workload.collectives.library import Communicator
from fabric.workload.collectives.machine import alike

GB_PER_S = 8e9  # in bits
_PLANNED_NIC_SHARE, _PLANNED_NVLINK_SHARE = 0.96, 0.8  # 24 GB/s for 200 Gb/s, and 20 for a link of 25
_MOST_FOUND = 32
_MOST_HEADS = 32
_FAST_CHANNEL_BPS = 25 * GB_PER_S  # a faster one is split


class Search(NamedTuple):
    """What a generation's search allows one channel."""

    fastest_inside_bps: float  # in a group of one server
    fastest_bps: float
    splits_less: bool  # a channel needs twice the speed, unless there are few


_SEARCHES = {
    "v100": Search(40 * GB_PER_S, 48 * GB_PER_S, False),
    "a100": Search(40 * GB_PER_S, 48 * GB_PER_S, False),
    "h100": Search(60 * GB_PER_S, 48 * GB_PER_S, True),
    "b200": Search(90 * GB_PER_S, 96 * GB_PER_S, True),
}


@dataclass(frozen=True)
class Channels:
    gpu: str
    found: int
    running: int  # each that was found runs twice or more
    planned_bps: float  # of each that was found
    ranks: int
    servers: int
    heads: int  # the GPUs of a server at which channels can enter it
    nics_per_gpu: int
    nic_bps: float  # of a GPU's NICs together
    nvlink_bps: float  # 0 if the members use none
    has_nvswitch: bool
    has_nvlink: bool  # and not PCIe in its place
    has_pxn: bool
    by_nic: tuple[tuple[tuple[int, ...], ...], ...]  # members, by server and by the NIC beside them

    @property
    def fastest_bps(self) -> float:
        search = _SEARCHES[self.gpu]
        return search.fastest_bps if self.servers > 1 else search.fastest_inside_bps

    @property
    def planned_nic_bps(self) -> float:
        return _PLANNED_NIC_SHARE * self.nic_bps if self.servers > 1 else math.inf

    @property
    def planned_nvlink_bps(self) -> float:
        return _PLANNED_NVLINK_SHARE * self.nvlink_bps or math.inf

    @property
    def are_alike(self) -> bool:
        """Whether all go through the GPUs in one order."""
        return self.heads == 1 if self.servers > 1 else self.has_nvswitch or self.ranks <= 2


def find_channels(communicator: Communicator, pxn: bool) -> Channels:
    machine, hosts, servers = communicator.machine, communicator.hosts, communicator.servers
    gpu, fullest = machine.hardware["gpu"], max(servers, key=len)
    search, host = _SEARCHES[gpu], int(hosts[fullest[0]])
    nvlink_bps = machine.nvlink_bps(host) if len(set(hosts[list(fullest)].tolist())) > 1 else 0.0
    nic_of, per_gpu = machine.nic[hosts].tolist(), machine.count_nics(host)
    by_nic = tuple(
        tuple(tuple(server[at] for at in sharing) for sharing in alike(nic_of[member] for member in server))
        for server in servers
    )
    total_bps, port_bps = _PLANNED_NVLINK_SHARE * nvlink_bps or math.inf, 0.0
    if len(servers) > 1:
        heads = min(*map(len, by_nic), _MOST_HEADS)
        port_bps = float(machine.fabric.ports.rate_bps[nic_of].min()) * machine.fabric.planes
        nics = heads * per_gpu
        total_bps = min(total_bps, nics * _PLANNED_NIC_SHARE * port_bps)
        found = _split(search, nics * math.ceil(total_bps / nics / search.fastest_bps), total_bps)
    else:
        heads = min(len(hosts), _MOST_HEADS)
        found = _split(search, math.ceil(total_bps / search.fastest_inside_bps), total_bps) if nvlink_bps else 1
    is_short = search.splits_less and len(servers) > 1 and found < 8 and total_bps / found > 45 * GB_PER_S
    return Channels(
        gpu=gpu,
        found=found,
        running=found * (4 if is_short else 2),
        planned_bps=total_bps / found,
        ranks=len(hosts),
        servers=len(servers),
        heads=heads,
        nics_per_gpu=per_gpu,
        nic_bps=per_gpu * port_bps,
        nvlink_bps=nvlink_bps,
        has_nvswitch=bool((machine.nvswitch[hosts] != NONE).all()),
        has_nvlink=bool(nvlink_bps) and machine.hardware["has_nvlink"],
        has_pxn=pxn and machine.is_on_same_rails(hosts),
        by_nic=by_nic,
    )


def _split(search: Search, found: int, total_bps: float) -> int:
    least_bps = _FAST_CHANNEL_BPS * (2 if search.splits_less and found > 4 else 1)
    return min(found * (2 if total_bps / found >= least_bps else 1), _MOST_FOUND)
