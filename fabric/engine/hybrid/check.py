"""Runs the start of a scenario at packet level too, and measures how far the hybrid engine is from it."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fabric.engine.hybrid.switching import Switching
from fabric.engine.outcome import Outcome
from fabric.engine.packet import simulation as packets
from fabric.engine.packet.plan.model import Model
from fabric.inputs.units import PS_PER_S, format_time
from fabric.native.records import NONE

_SHARE, _FEWEST_HOPS = 0.1, 10**7


class _Slice(NamedTuple):
    delivered_bytes: int
    end_ps: int
    mean_fct_ps: float | None
    collectives_ps: dict[tuple[int, int], int]  # each rank's time in each, by op and iteration


def check(
    model: Model, tuning: packets.Tuning, announce: Callable[[str], None], outcome: Outcome, first_spell_ps: int
) -> Generator[None, None, dict[str, Any]]:
    """Yields after each slice. Only the start will do: elsewhere, packets would begin from what the fluid had left."""
    series = outcome.series
    sent_bytes = np.cumsum(series.ports["sent_bytes"].sum(axis=1))
    before_bytes = sent_bytes[min((first_spell_ps - series.start_ps) // series.bin_ps, len(sent_bytes) - 1)]
    share = max(_SHARE, _FEWEST_HOPS / outcome.counters["data_packet_hops"])
    bins = int(np.searchsorted(sent_bytes, before_bytes + share * sent_bytes[-1])) + 1
    if bins < len(sent_bytes):
        duration = f"{series.start_ps + bins * series.bin_ps}ps"
        model = replace(model, scenario=model.scenario.model_copy(update={"duration": duration}))
    announce("Checking a slice at packet level.")
    ours = yield from _run(Switching(model, tuning, announce))
    theirs = yield from _run(packets.Simulation(model, tuning, announce))
    both = ours.collectives_ps.keys() & theirs.collectives_ps.keys()
    goodputs = [run.delivered_bytes / max(run.end_ps - series.start_ps, 1) for run in (ours, theirs)]
    return {
        "slice_s": (theirs.end_ps - series.start_ps) / PS_PER_S,
        "share": float(sent_bytes[min(bins, len(sent_bytes)) - 1] / sent_bytes[-1]),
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


def _run(simulation: packets.Simulation) -> Generator[None, None, _Slice]:
    count, total_ps = 0, 0.0
    collectives_ps: dict[tuple[int, int], int] = {}
    while not simulation.is_over:
        yield
        messages, spans = simulation.advance()
        count += len(messages)
        total_ps += int((messages["acknowledged_ps"] - messages["posted_ps"]).sum())
        spans = spans[spans["op"] != NONE]
        keys = zip(spans["op"].tolist(), spans["iteration"].tolist(), strict=True)
        collectives_ps.update(zip(keys, (spans["end_ps"] - spans["start_ps"]).tolist(), strict=True))
    end_ps = simulation.outcome().end_ps
    return _Slice(simulation.delivered_bytes, end_ps, total_ps / count if count else None, collectives_ps)


def _error(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs - 1 if ours and theirs else None
