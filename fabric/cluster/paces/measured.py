"""What a sample shows of one of its jobs."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fabric.inputs.units import PS_PER_S
from fabric.results import tables
from fabric.results.record import RunRecord

CONFIDENCE = 0.95
_BATCHES = 8


@dataclass(eq=False)
class Sample:
    """One run of the timeline."""

    entry: dict[str, Any]  # its row in the table of samples
    network: dict[str, Any]  # of its summary


@dataclass(eq=False)
class Measured:
    """Times are of an iteration, or of a whole checkpoint."""

    sample: Sample
    times_s: np.ndarray
    mean_s: float
    busy_s: float  # of the mean: when a rank is not idle
    ideal_s: float  # the mean, if communication took no time
    error: float  # half the interval of the mean, as a share
    rows: dict[str, pl.DataFrame]  # of its messages and collectives

    def stretch(self, factor: float) -> None:
        self.times_s, self.mean_s = self.times_s * factor, self.mean_s * factor


def iteration_ends_s(record: RunRecord, job: int) -> np.ndarray:
    return record.every_iteration["end_ps"][record.every_iteration["job"] == job] / PS_PER_S


def measured_in(record: RunRecord, sample: Sample, counted: list[slice]) -> list[Measured]:
    """For each job, from those of its iterations. One that finished none took at least the whole run."""
    program, found = record.program, []
    owners = {"messages": program.ranks["job"][program.ops["rank"][record.messages["op"]]]}
    owners["collectives"] = record.collectives["job"]
    frames = {name: getattr(tables, name)(record) for name in owners}
    hybrid = record.summary.get("hybrid", {})
    errors = hybrid["job_errors"] if hybrid.get("skipped_share") else [0.0] * len(counted)
    for job, (which, error) in enumerate(zip(counted, errors, strict=True)):
        is_own = record.every_iteration["job"] == job
        start_s, end_s, idle_s, exposed_s = (
            record.every_iteration[f"{key}_ps"][is_own][which] / PS_PER_S for key in ("start", "end", "idle", "exposed")
        )
        rows = {name: frame.filter(owners[name] == job) for name, frame in frames.items()}
        rows["messages"] = rows["messages"].drop_nulls("slowdown")
        if not len(times_s := end_s - start_s):
            run_s = record.makespan_ps / PS_PER_S
            found.append(Measured(sample, np.array([run_s]), run_s, 0.0, 0.0, 1.0, rows))
            continue
        mean_s = max(float(times_s.mean()), 1 / PS_PER_S)
        busy_s, ideal_s = (max(mean_s - float(each_s.mean()), 0) for each_s in (idle_s, exposed_s))
        scatter = _relative_error(times_s) if which.start else 0.0  # a whole job's iterations stand for no others
        found.append(Measured(sample, times_s, mean_s, busy_s, ideal_s, float(np.hypot(error, scatter)), rows))
    return found


def traffic_of(record: RunRecord) -> Counter[tuple[str, str]]:
    """The counts of a run that are the same at any pace, by their keys in a summary."""
    keys = [(name, key) for name in ("messages", "fabric_messages") for key in ("count", "bytes")]
    keys += [("collectives", "count"), ("network", "data_packet_hops")]
    return Counter({(name, key): record.summary[name][key] for name, key in keys})


def _relative_error(times_s: np.ndarray) -> float:
    """Of their mean, by batch means."""
    from scipy.special import stdtrit

    if len(times_s) < _BATCHES:
        return 0.0
    means_s = np.array([batch.mean() for batch in np.array_split(times_s, _BATCHES)])
    spread_s = means_s.std(ddof=1) / np.sqrt(_BATCHES)
    return float(stdtrit(_BATCHES - 1, (1 + CONFIDENCE) / 2) * spread_s / means_s.mean()) if spread_s else 0.0
