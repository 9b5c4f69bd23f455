"""What a sampled run says of itself: its intervals, and when it was simulated."""

from typing import Any

import numpy as np

from fabric.engine.timeline.tables import Tables
from fabric.inputs.units import PS_PER_S
from fabric.plan.plan import Plan
from fabric.workload.program import Program

_MOST_SPANS = 200
_WIDENING = 1.5  # for what no scatter shows; without it, the interval held 87% of the time in benchmarks.feature_pairs


def sampling_figures(program: Program, tables: Tables, end_ps: int) -> dict[str, Any]:
    boundaries = tables["vertices"][tables["boundaries"]["vertex"]]
    errors_ps, job_errors, patterns = [0.0], [], tables["patterns"]
    for job in program.jobs:
        own = boundaries[job.first_rank :][: job.ranks]
        last = own[own["ready_ps"].argmax()]
        is_done = (own["iteration"] == program.ranks["iterations"][job.first_rank]).all()
        job_end_ps = last["ready_ps"] if is_done else end_ps
        job_errors.append(float(_WIDENING * last["error_ps"] / max(last["ready_ps"] - job.arrival_ps, 1)))
        # A job that ends near the last could be the last.
        errors_ps.append(job_errors[-1] * (job_end_ps - job.arrival_ps) - (end_ps - job_end_ps))
    return {
        "error": float(max(errors_ps) / max(end_ps - program.start_ps, 1)),
        "job_errors": job_errors,
        "sample_hops": round(float((tables["paces"]["cost"][patterns["pace"]] * patterns["simulated"]).sum())),
        "samples": len(tables["samples"]),
        "measured_spans_s": _measured_spans_s(tables, end_ps),
    }


def describe(plan: Plan, figures: dict[str, Any]) -> str:
    whole_run = ' output.max_rows = "all" simulates every one.' if plan.engine == "flow" else ""
    return (
        f"The {plan.engine} engine simulated {1 - figures['skipped_share']:.2%} of the traffic, in "
        f"{figures['samples']:,} samples, and replayed the rest at the paces that those showed. The makespan is "
        f"within {max(figures['error'], 0.001):.1%} of a whole run's, with 95% confidence. Statistics and counters are "
        "weighted to stand for all the messages. Series, queues, logs and the explained tail show only the samples."
    ) + whole_run


def _measured_spans_s(tables: Tables, end_ps: int) -> list[list[float]]:
    """When the fabric was simulated or idle, with the shortest gaps closed if there are many."""
    samples = tables["samples"]
    patterns = tables["patterns"][samples["pattern"]]
    ends_ps = np.where(samples["finished"] == patterns["members"], samples["end_ps"], end_ps)
    is_shown = ~patterns["is_sheltered"] | patterns["is_sheltered"].all()
    starts_ps, ends_ps = samples["opened_ps"][is_shown], np.maximum.accumulate(ends_ps[is_shown])
    has_replay = (samples["replayed_ps"] + end_ps * patterns["is_sheltered"])[is_shown][1:] > ends_ps[:-1]
    gaps_ps = (starts_ps[1:] - ends_ps[:-1]) * has_replay
    cuts = np.sort(np.argsort(-gaps_ps, kind="stable")[: min(_MOST_SPANS - 1, np.count_nonzero(gaps_ps > 0))])
    spans_ps = np.append(starts_ps[:1], starts_ps[cuts + 1]), np.append(ends_ps[cuts], ends_ps[-1:])
    return (np.stack(spans_ps, axis=1) / PS_PER_S).tolist()
