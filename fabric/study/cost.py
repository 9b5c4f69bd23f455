"""What a run will cost. It refuses one that would take days, or not fit in memory, and warns of a long one."""

from bisect import bisect_right
from functools import partial

import numpy as np

from fabric.engine.flow.limits import refuse_what_needs_packets
from fabric.engine.flow.symmetry import count_copies
from fabric.engine.packet.plan.model import Model
from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_memory
from fabric.inputs.units import PS_PER_S
from fabric.scenario.section import size_bytes, time_ps
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.volume import Volume, estimate_volume

_MOST_PACKETS = 10**11  # days of CPU time
_MOST_MESSAGES = 10**11  # likewise, for the engines that need not follow each packet
_BYTES_PER_CONNECTION = 1200  # with a message in progress, and room for the pools to grow
_MOST_MEETINGS = 10**8
_OTHER_ENGINES = ', or use engine = "flow" or "hybrid"'
# Rough, and for one core.
_HOP_S, _MESSAGE_S, _OPERATION_S = 2e-7, 1.5e-6, 5e-7
_USUAL_HOPS = 4
_WORTH_SAYING_S, _HOUR_S = 60, 3600


def forecast(model: Model, volume: Volume) -> str | None:
    """A sentence or two, if the run will be long."""
    scenario, ranks, ports = model.scenario, model.program.ranks, model.fabric.ports
    shares, volume = np.ones(len(ranks)), _simulated(model, volume)
    if scenario.duration:  # as much as the host's links can carry until then
        line_bps = np.bincount(ports.node, ports.rate_bps, model.fabric.nodes)
        most_bytes = line_bps * time_ps(scenario.duration) / (8 * PS_PER_S)
        volume = volume._replace(size_bytes=np.minimum(volume.size_bytes, UNBOUNDED_BYTES))
        wanted_bytes = np.bincount(ranks["host"], volume.size_bytes, model.fabric.nodes)
        shares = np.minimum(most_bytes / np.maximum(wanted_bytes, 1), 1)[ranks["host"]]
    flow_s = (shares * (volume.messages * _MESSAGE_S + ranks["ops"] * _OPERATION_S * ranks["iterations"])).sum()
    hops = (shares * _count_packets(model, volume)).sum() * min(model.fabric.longest_path, _USUAL_HOPS)
    packet_s = flow_s + hops * _HOP_S
    if scenario.engine == "flow":
        less = "less where collectives share no link, and more where many connections contend"
        return f"This run may take {_roughly(flow_s)} of CPU time: {less}." if flow_s >= _WORTH_SAYING_S else None
    if scenario.engine == "hybrid":
        return f"If it must stay with packets, this run may take {_roughly(packet_s)}." if packet_s >= _HOUR_S else None
    notice = f"This run may take {_roughly(packet_s)} of CPU time."
    if packet_s >= _HOUR_S and flow_s < packet_s / 2:
        notice += (
            f" --engine flow would take {_roughly(flow_s)}, but sees no queues or policy; "
            "--engine hybrid sees them, and is ten or more times sooner on long transfers."
        )
    return notice if packet_s >= _WORTH_SAYING_S else None


def _roughly(time_s: float) -> str:
    for unit, unit_s in (("days", 24 * _HOUR_S), ("hours", _HOUR_S), ("minutes", 60)):
        if time_s >= 1.5 * unit_s:
            return f"about {float(f'{time_s / unit_s:.1g}'):,.0f} {unit}"
    return "a minute or so" if time_s >= 30 else "seconds"


def _simulated(model: Model, volume: Volume) -> Volume:
    copies = count_copies(model, volume) if model.scenario.engine == "flow" else 1
    return volume._replace(messages=volume.messages / copies, fan_out=volume.fan_out / copies)


def _count_packets(model: Model, volume: Volume) -> np.ndarray:
    return volume.size_bytes / size_bytes(model.scenario.network.mtu) + volume.messages


def check_volume(model: Model, background_firsts: list[int]) -> None:
    key_of = partial(_key, model, background_firsts)
    volume = _simulated(model, estimate_volume(model.program, model.fabric))
    engine, packets, is_cut = model.scenario.engine, _count_packets(model, volume), bool(model.scenario.duration)
    if engine == "flow":
        refuse_what_needs_packets(model)
    is_vast = volume.messages.sum() > _MOST_MESSAGES
    if engine == "packet" and packets.sum() > _MOST_PACKETS and not is_cut:
        raise InputError(
            f"{key_of(packets, 'size')}: the traffic comes to {packets.sum():.2g} packets, which would take days; "
            f"check the size's unit and the iterations, or set a duration{'' if is_vast else _OTHER_ENGINES}"
        )
    if is_vast and not is_cut:
        raise InputError(
            f"{key_of(volume.messages, 'iterations')}: the traffic comes to {volume.messages.sum():.2g} messages, "
            "which would take days on any engine; give fewer iterations or ranks, or set a duration"
        )
    connections = volume.fan_out.sum() * model.scenario.network.queue_pairs
    ring_bytes = model.transport.ring_packets if model.transport.is_selective and engine != "flow" else 0
    needed_bytes = connections * (_BYTES_PER_CONNECTION + ring_bytes)
    could_fold = engine != "flow" and count_copies(model, volume) > 1
    fix = "use fewer ranks" + ', or engine = "flow"' * could_fold
    check_memory(needed_bytes, f"{key_of(volume.fan_out, 'ranks')}: {connections:,.0f} connections", fix)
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
