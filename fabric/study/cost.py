"""Refuses a run that would take days, or not fit in memory."""

from bisect import bisect_right
from functools import partial

import numpy as np

from fabric.engine.packet.plan.model import Model
from fabric.inputs.errors import InputError
from fabric.scenario.section import size_bytes
from fabric.workload.limits import check_memory
from fabric.workload.volume import estimate_volume

_MOST_PACKETS = 10**11  # days of CPU time
_BYTES_PER_CONNECTION = 1200  # with a message in progress, and room for the pools to grow
_MOST_MEETINGS = 10**8


def check_volume(model: Model, background_firsts: list[int]) -> None:
    key_of = partial(_key, model, background_firsts)
    volume = estimate_volume(model.program, model.fabric)
    packets = volume.size_bytes / size_bytes(model.scenario.network.mtu) + volume.messages
    if packets.sum() > _MOST_PACKETS and model.scenario.duration is None:
        raise InputError(
            f"{key_of(packets, 'size')}: the traffic comes to {packets.sum():.2g} packets, which would take days; "
            "check the size's unit and the iterations, or set a duration"
        )
    connections = volume.fan_out.sum() * model.scenario.network.queue_pairs
    ring_bytes = model.transport.ring_packets if model.transport.is_selective else 0
    needed_bytes = connections * (_BYTES_PER_CONNECTION + ring_bytes)
    check_memory(needed_bytes, f"{key_of(volume.fan_out, 'ranks')}: {connections:,.0f} connections", "use fewer ranks")
    if volume.meetings.sum() > _MOST_MEETINGS:
        raise InputError(
            f"{key_of(volume.meetings, 'iterations')}: {volume.meetings.sum():,.0f} collectives are too many to "
            "record; give fewer"
        )


def _key(model: Model, background_firsts: list[int], by_rank: np.ndarray, key: str) -> str:
    """The key in the job or flow that has the most."""
    jobs, which = np.unique(model.program.ranks["job"], return_inverse=True)
    job = int(jobs[np.bincount(which, by_rank).argmax()])
    if table := bisect_right(background_firsts, -1 - job):
        return f"background.{table - 1}"
    if job < 0:
        return f"flows.{-1 - job}.{key if model.scenario.flows[-1 - job].size else 'stop'}"
    given = model.scenario.jobs[job]
    source = "trace" if given.trace else "model" if given.model else None
    return f"jobs.{job}.{source if source and key != 'iterations' and not (key == 'ranks' and given.ranks) else key}"
