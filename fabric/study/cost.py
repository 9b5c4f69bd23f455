"""Warns of a run that will be long."""

from fabric.engine.packet.plan.model import Model
from fabric.study.effort import estimate_effort, messages_as_flows
from fabric.workload.volume import Volume

# Rough, and for one core.
_HOP_S, _MESSAGE_S, _OPERATION_S = 2e-7, 1.5e-6, 5e-7
_USUAL_HOPS = 4
_WORTH_SAYING_S, _HOUR_S = 60, 3600


def forecast(model: Model, volume: Volume) -> str | None:
    """A sentence or two, if the run will be long."""
    engine, ranks, effort = model.scenario.engine, model.program.ranks, estimate_effort(model, volume)
    operations_s = (effort.share * ranks["ops"] * ranks["iterations"]).sum() * _OPERATION_S
    flow_s = operations_s + effort.messages.sum() * _MESSAGE_S
    packet_s = flow_s + effort.packets.sum() * min(model.fabric.longest_path, _USUAL_HOPS) * _HOP_S
    if flow_s >= _WORTH_SAYING_S and (engine == "flow" or (engine == "packet" and packet_s >= _HOUR_S)):
        flow_s = operations_s + messages_as_flows(model, volume, effort).sum() * _MESSAGE_S
    if engine == "flow":
        notice = f"This run may take {_roughly(flow_s)} of CPU time, and more where many connections contend."
        return notice if flow_s >= _WORTH_SAYING_S else None
    if engine == "hybrid":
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
