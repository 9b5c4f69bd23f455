"""How much traffic a program makes: for progress, to foresee its cost, and to refuse what could never finish."""

from typing import NamedTuple

import numpy as np

from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NONE
from fabric.topology.fabric import Fabric
from fabric.workload.program import UNBOUNDED_BYTES, Program, count_runs
from fabric.workload.trace import Kind

_OPS_IN_CACHE = 2**14


class Volume(NamedTuple):
    """By rank, over all its iterations."""

    size_bytes: np.ndarray
    messages: np.ndarray
    collectives: np.ndarray
    fan_out: np.ndarray  # connections


def estimate_volume(program: Program, fabric: Fabric, counted: np.ndarray | None = None) -> Volume:
    """`counted` is the share of each meeting's messages to count, by `members_at`."""
    ranks = program.ranks
    volume = Volume(np.zeros(len(ranks)), np.zeros(len(ranks)), np.zeros(len(ranks)), np.ones(len(ranks)))
    for first in range(0, len(program.ops), _OPS_IN_CACHE):
        _add_pass(volume, program.ops[first : first + _OPS_IN_CACHE], program, counted)
    size_bytes, messages, collectives = (each * ranks["iterations"] for each in volume[:3])
    line_bps = total_rates_bps(fabric)[ranks["host"]]
    until_stop_bytes = np.where(
        ranks["stop_ps"], (ranks["stop_ps"] - ranks["start_ps"]) / PS_PER_S * line_bps / 8, np.inf
    )
    sent_bytes = np.minimum(size_bytes, until_stop_bytes)
    return Volume(np.where(sent_bytes < UNBOUNDED_BYTES, sent_bytes, np.inf), messages, collectives, volume.fan_out)


def total_rates_bps(fabric: Fabric) -> np.ndarray:
    """By node: of all its links together."""
    return np.bincount(fabric.ports.node, fabric.ports.rate_bps, fabric.nodes)


def _add_pass(volume: Volume, ops: np.ndarray, program: Program, counted: np.ndarray | None) -> None:
    """One iteration of these ops, on average."""
    schedules = program.schedules
    roles, protocols, ops = schedules.roles, schedules.protocols, ops.compress(ops["kind"] >= Kind.SEND)
    rank, role, protocol = (ops[name].astype(np.int64) for name in ("rank", "role", "protocol"))
    size_bytes, whole = roles["sent_share"][role] * ops["size_bytes"], roles["messages"][role]
    piece_bytes = np.minimum(protocols["piece_bytes"], protocols["chunk_bytes"] / protocols["slices"])[protocol]
    pieces = roles["cut_share"][role] * ops["size_bytes"] / piece_bytes
    messages = np.clip(pieces, whole, whole * protocols["most_pieces"][protocol])
    if ops["period"].any():
        shares = count_runs(ops, program.ranks) / program.ranks["iterations"][rank]
        size_bytes, messages = size_bytes * shares, messages * shares
    if counted is not None:
        messages *= np.where(ops["members_at"] == NONE, 1, counted[ops["members_at"]])
    collectives, first = (ops["kind"] >= Kind.ALLREDUCE) / ops["members"], rank.min(initial=len(volume.fan_out))
    for totals, by_op in zip(
        volume, (size_bytes * (1 + protocols["framing"][protocol]), messages, collectives), strict=False
    ):
        sums = np.bincount(rank - first, by_op)
        totals[first : first + len(sums)] += sums
    np.maximum.at(volume.fan_out, rank, roles["peers"][role].astype(float) * protocols["connections"][protocol])
