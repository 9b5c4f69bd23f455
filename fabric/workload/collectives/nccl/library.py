"""Runs each collective as NCCL would: the tuner's choice, cut into NCCL's pieces, at the hardware's costs."""

from functools import cache, partial
from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S
from fabric.scenario.collectives import Nccl
from fabric.scenario.section import rate_bps, time_ps
from fabric.workload.collectives.group import Group
from fabric.workload.collectives.library import Choice, Library, Team
from fabric.workload.collectives.machine import Machine
from fabric.workload.collectives.nccl.channels import Channels, find_channels, nvls, rings, trees
from fabric.workload.collectives.nccl.tuner import LATENCIES, can_reduce_in_nvswitch, estimate_us
from fabric.workload.collectives.tables import Costs
from fabric.workload.trace import Kind

_KIB = 1024
_SLOTS = 8
_PEER_PIECE_BYTES = 128 * _KIB
_MOST_PEERS_AT_ONCE = 32
_NVLS_CHANNELS = 16
_MOST_PINNED_NICS = 16  # of a GPU; with more, too few of the 2^16 paths would fit, and ECMP spreads the channels
_PS_PER_US = 10**6


class _Protocol(NamedTuple):
    label: str
    slot_bytes: int  # of data
    framing: float
    channel_bytes: int  # a small collective sheds channels until each has this much
    copy_share: float  # of the server's `copy_rate`


_PROTOCOLS = {
    "ll": _Protocol("LL", 32 * _KIB, 1.0, 4 * _KIB, 0.25),
    "ll128": _Protocol("LL128", 576_000, 8 / 120, 5 * _KIB, 0.8),
    "simple": _Protocol("Simple", 512 * _KIB, 0.0, 32 * _KIB, 1.0),
}


class NcclLibrary(Library):
    def __init__(self, keys: Nccl, machine: Machine) -> None:
        self._keys, self._machine, self._hardware = keys, machine, machine.hardware
        self._channels = cache(find_channels)
        if (keys.algorithm or "ring", keys.protocol or "simple") not in LATENCIES:
            raise InputError('nccl.algorithm = "nvls" has only the protocol "simple"; give that, or leave it out')

    def choose(self, team: Team, kind: Kind, size_bytes: int) -> Choice:
        channels = self._channels(team)
        if kind in (Kind.ALLTOALL, Kind.GATHER, Kind.SCATTER):
            return self._peer_to_peer(channels, kind)
        algorithm, protocol = self._tune(channels, kind, size_bytes)
        most = self._keys.channels or (_NVLS_CHANNELS if algorithm == "nvls" else 2 * channels.found)
        each_bytes = _PROTOCOLS[protocol].channel_bytes
        if (algorithm, protocol) == ("ring", "ll"):
            each_bytes *= channels.ranks
        count = min(max(size_bytes // each_bytes, 1), most)
        costs = self._costs(channels, algorithm, protocol, count)
        costs |= _pieces(channels, kind, algorithm, protocol, size_bytes // count)
        note = f"NCCL's {'NVLS' if algorithm == 'nvls' else algorithm} with {_PROTOCOLS[protocol].label}"
        note += f", on up to {most} channels"
        choice = partial(Choice, costs=costs, note=note, pins={"algorithm": algorithm, "protocol": protocol})
        if algorithm == "ring":
            return choice(lambda group: rings(group, kind, channels, count), ("ring", channels, count))
        if algorithm == "tree":
            return choice(lambda group: trees(group, channels, count), ("tree", channels, count), passes=2 * count)
        nvswitches = [int(self._machine.nvswitch[team.hosts[server[0]]]) for server in team.servers]
        return choice(lambda group: nvls(group, channels, count, nvswitches), (team, count), passes=2 * count)

    def send_costs(self, size_bytes: int) -> Costs:
        """A send does not wait for its receive, as a trace cannot show which of them NCCL was given together."""
        return self._peer_costs(self._machine.nvlink_bps(0)) | {"most_unacknowledged": _SLOTS}

    def _tune(self, channels: Channels, kind: Kind, size_bytes: int) -> tuple[str, str]:
        gpu, keys = self._hardware["gpu"], self._keys
        algorithms = ["ring", "tree"] if kind is Kind.ALLREDUCE else ["ring"]
        if kind is Kind.ALLREDUCE and can_reduce_in_nvswitch(gpu, channels):
            algorithms.append("nvls")
        if keys.algorithm in algorithms:  # a group or a collective that cannot use it is tuned as usual
            algorithms = [keys.algorithm]
        offered = [pair for pair in LATENCIES if pair[0] in algorithms and keys.protocol in (None, pair[1])]
        return min(offered, key=lambda pair: estimate_us(gpu, channels, kind, size_bytes, *pair))

    def _costs(self, channels: Channels, algorithm: str, protocol: str, count: int) -> Costs:
        """The server's times are LL's. The other protocols' stand to them as they do in the tuner."""
        hardware, own = self._hardware, _PROTOCOLS[protocol]
        quickest, latencies = LATENCIES["tree", "ll"], LATENCIES["ring" if algorithm == "ring" else "tree", protocol]
        if algorithm == "nvls":  # the tuner has no figure for one of its steps, which are light
            latencies = latencies._replace(nvlink=LATENCIES["tree", "ll128"].nvlink)
        nvlink_bps = channels.nvlink_bps * hardware["nvlink_efficiency"]
        if algorithm == "nvls":  # a GPU sends all its data to be summed, and its own share of the result
            nvlink_bps *= hardware["nvls_efficiency"] / (1 + channels.servers / channels.ranks)
        ways = 2 if algorithm == "tree" else 1  # up and down share the channel's processor, and NVLink
        return self._network_costs(channels.nics_per_gpu, protocol) | {
            "launch_ps": time_ps(hardware["launch_time"])
            + max(round((latencies.base - quickest.base) * _PS_PER_US), 0),
            "step_ps": round(time_ps(hardware["step_time"]) * latencies.nvlink / quickest.nvlink),
            "copy_ps_per_byte": _ps_per_byte(rate_bps(hardware["copy_rate"]) * own.copy_share),
            "least_ps_per_byte": _ps_per_byte(nvlink_bps / (count * ways)),
            "framing": own.framing,
            "is_streamed": protocol != "simple",
        }

    def _network_costs(self, nics: int, protocol: str) -> Costs:
        share = LATENCIES["tree", protocol].network / LATENCIES["tree", "ll"].network
        delay_ps = round(time_ps(self._hardware["proxy_latency"]) * share)
        nics = nics if nics <= _MOST_PINNED_NICS else 1
        return {"network_delay_ps": delay_ps, "keeps_to_rails": self._keys.pxn, "nics": nics}

    def _peer_costs(self, peer_bps: float, nics: int = 1) -> Costs:
        return self._network_costs(nics, "ll") | {
            "launch_ps": time_ps(self._hardware["launch_time"]),
            "piece_bytes": _PEER_PIECE_BYTES,
            "least_ps_per_byte": _ps_per_byte(peer_bps * self._hardware["nvlink_efficiency"]),
        }

    def _peer_to_peer(self, channels: Channels, kind: Kind) -> Choice:
        """NCCL makes these of sends and receives."""
        count = min(channels.ranks - 1, self._keys.channels or _MOST_PEERS_AT_ONCE)
        neighbours = min(count, max(channels.ranks // channels.servers - 1, 1))

        def write(group: Group) -> None:
            if kind is Kind.ALLTOALL:
                group._all_to_all(count)
                return
            for turn in range(group.size - 1):
                member = (group.root + 1 + turn) % group.size
                edge = (member, group.root) if kind is Kind.GATHER else (group.root, member)
                group.pipeline([edge], (member, group.size), turn % count)

        costs = self._peer_costs(channels.nvlink_bps / neighbours, channels.nics_per_gpu) | {"slots": _SLOTS}
        return Choice(write, count, costs, "NCCL's sends and receives")


def _pieces(channels: Channels, kind: Kind, algorithm: str, protocol: str, channel_bytes: int) -> Costs:
    piece_bytes = _PROTOCOLS[protocol].slot_bytes
    gpus = channels.ranks / channels.servers
    if (algorithm, protocol) == ("ring", "simple") and kind not in (Kind.BROADCAST, Kind.REDUCE):
        # A chunk fills four slots, and goes as two slices unless it is small.
        slices = 2 if channel_bytes > 32 * _KIB * channels.ranks else 1
        return {"chunk_bytes": 4 * piece_bytes, "slices": slices, "slots": _SLOTS // 2}
    if (algorithm, protocol) == ("tree", "ll128"):
        depth = channels.servers.bit_length() + 0.1 * gpus
        for pieces, least_bytes in ((64 * depth / gpus, 128 * _KIB), (16 * depth / gpus, 32 * _KIB)):
            while channel_bytes // piece_bytes < pieces and piece_bytes > least_bytes:
                piece_bytes //= 2
    if algorithm == "nvls":
        piece_bytes = (128 if channel_bytes >= 2048 * _KIB else 64 if channel_bytes >= 256 * _KIB else 32) * _KIB
    return {"piece_bytes": piece_bytes, "chunk_bytes": piece_bytes, "slots": _SLOTS}


def _ps_per_byte(rate_bps: float) -> float:
    """No rate is no limit."""
    return 8 * PS_PER_S / rate_bps if rate_bps else 0.0
