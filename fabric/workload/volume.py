"""How much traffic a program makes: for progress, to foresee its cost, and to refuse what could never finish."""

from typing import NamedTuple

import numpy as np

from fabric.inputs.units import PS_PER_S
from fabric.topology.fabric import Fabric
from fabric.workload.program import UNBOUNDED_BYTES, Program
from fabric.workload.trace import Kind


class Volume(NamedTuple):
    """By rank, over all its iterations."""

    size_bytes: np.ndarray
    messages: np.ndarray
    meetings: np.ndarray  # collectives
    fan_out: np.ndarray  # connections


def estimate_volume(program: Program, fabric: Fabric) -> Volume:
    ops, ranks = program.ops, program.ranks
    seats, protocols = program.schedules.seats, program.schedules.protocols
    sends = np.flatnonzero(ops["kind"] >= Kind.SEND)
    rank, seat, protocol = ops["rank"][sends], ops["seat"][sends], ops["protocol"][sends]
    size_bytes, whole = seats["sent_share"][seat] * ops["size_bytes"][sends], seats["messages"][seat]
    piece_bytes = np.minimum(protocols["piece_bytes"], protocols["chunk_bytes"] / protocols["slices"])
    messages = np.clip(size_bytes / piece_bytes[protocol], whole, whole * protocols["most_pieces"][protocol])
    size_bytes *= (1 + protocols["framing"])[protocol]

    def by_rank(by_send: np.ndarray) -> np.ndarray:
        return np.bincount(rank, by_send, len(ranks)) * ranks["iterations"]

    line_bps = np.bincount(fabric.ports.node, fabric.ports.rate_bps, fabric.nodes)[ranks["host"]]
    until_stop_bytes = np.where(
        ranks["stop_ps"], (ranks["stop_ps"] - ranks["start_ps"]) / PS_PER_S * line_bps / 8, np.inf
    )
    sent_bytes = np.minimum(by_rank(size_bytes), until_stop_bytes)
    fan_out = np.ones(len(ranks), np.int32)
    np.maximum.at(fan_out, rank, seats["peers"][seat])
    return Volume(
        np.where(sent_bytes < UNBOUNDED_BYTES, sent_bytes, np.inf),
        by_rank(messages),
        by_rank((ops["kind"][sends] >= Kind.ALLREDUCE) / ops["members"][sends]),
        fan_out.astype(float),
    )
