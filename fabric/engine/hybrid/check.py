"""Runs the start of a scenario at packet level too, and measures how far the hybrid engine is from it."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fabric.engine.fluid.engine import FluidEngine
from fabric.engine.hybrid.method import Method
from fabric.engine.outcome import Outcome
from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import Announce, Engine, EngineOptions, drive
from fabric.engine.timeline.engine import TimelineEngine
from fabric.inputs.units import PS_PER_S, format_time
from fabric.jit.records import NONE
from fabric.plan.plan import Plan
from fabric.workload.trace import Kind


class _Slice(NamedTuple):
    delivered_bytes: int
    end_ps: int
    mean_fct_ps: float | None
    collectives_ps: dict[tuple[int, int], int]  # each rank's time in each, by op and iteration


def check(
    plan: Plan, options: EngineOptions, announce: Announce, outcome: Outcome, method: Method
) -> Generator[None, None, dict[str, Any]]:
    """Yields after each slice. Only the start will do: elsewhere, packets would begin from what the hybrid had left."""
    start_ps, end_ps = plan.program.start_ps, method.check_until_ps(outcome)
    if end_ps < outcome.end_ps:
        plan = replace(plan, duration_ps=end_ps)
    announce("Checking a slice at packet level.")
    packets = PacketEngine(plan, options, announce)
    if isinstance(method, FluidEngine):
        ours = yield from _run(plan, FluidEngine(plan, options, packets, announce))
    else:
        ours = yield from _run(plan, TimelineEngine(plan, packets, announce).start())
    theirs = yield from _run(plan, PacketEngine(plan, options, announce))
    both = ours.collectives_ps.keys() & theirs.collectives_ps.keys()
    goodputs = [run.delivered_bytes / max(run.end_ps - start_ps, 1) for run in (ours, theirs)]
    return {
        "slice_s": (theirs.end_ps - start_ps) / PS_PER_S,
        "share": min(ours.delivered_bytes / max(outcome.delivered_bytes, 1), 1.0),
        "goodput_error": _error(*goodputs),
        "mean_fct_error": _error(ours.mean_fct_ps, theirs.mean_fct_ps),
        "collective_time_error": _error(*(sum(run.collectives_ps[key] for key in both) for run in (ours, theirs))),
    }


def describe_check(figures: dict[str, Any]) -> str:
    names = {"goodput_error": "goodput", "mean_fct_error": "mean FCT", "collective_time_error": "time in collectives"}
    errors = [f"{name} {figures[key]:+.2%}" for key, name in names.items() if figures[key] is not None]
    return (
        f"Against packets over the first {format_time(figures['slice_s'])} ({figures['share']:.0%} of the traffic), "
        f"the hybrid engine's error is: {', '.join(errors)}."
    )


def _run(plan: Plan, engine: Engine) -> Generator[None, None, _Slice]:
    count, total_ps = 0, 0.0
    collectives_ps: dict[tuple[int, int], int] = {}
    for messages, spans in drive(engine):
        yield
        count, total_ps = count + len(messages), total_ps + _fct_ps(messages).sum()
        spans = spans[(spans["op"] != NONE) & (plan.program.ops["kind"][spans["op"]] >= Kind.ALLREDUCE)]
        keys = zip(spans["op"].tolist(), spans["iteration"].tolist(), strict=True)
        collectives_ps.update(zip(keys, (spans["end_ps"] - spans["start_ps"]).tolist(), strict=True))
    outcome = engine.outcome()
    if outcome.repeats:
        messages, counts = outcome.repeats
        count, total_ps = count + int(counts.sum()), total_ps + (_fct_ps(messages) * counts).sum()
    return _Slice(outcome.delivered_bytes, outcome.end_ps, float(total_ps / count) if count else None, collectives_ps)


def _fct_ps(messages: np.ndarray) -> np.ndarray:
    return (messages["acknowledged_ps"] - messages["posted_ps"]).astype(float)


def _error(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs - 1 if ours and theirs else None
