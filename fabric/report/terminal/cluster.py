"""The terminal's sections for a run with a [scheduler]."""

from collections.abc import Callable
from typing import Any

from rich.console import Group

from fabric.inputs.words import counted
from fabric.report.cells import SCHEDULED_JOB_HEADINGS, scheduled_job_cells, time_text
from fabric.report.labels import Summary
from fabric.report.terminal.parts import FEW_SAMPLES, MOST_ROWS, left_out, pairs, sample_mark, table, text

_PERCENTILES = ("p50", "p95", "p99")
_MOST_PAIRS = 6


def scheduler_sections(run: Summary) -> list[Group]:
    own = run["scheduler"]
    return [_machine(own), _statistics(own), _jobs(run["jobs"]), _interference(own["interference"]), _sampling(run)]


def _machine(own: dict[str, Any]) -> Group:
    failures = f", after {counted(own['failures'], 'failure')}" * bool(own["failures"])
    rows = [
        ("jobs", f"{own['completed']:,} of {own['jobs']:,} completed{failures}"),
        ("hosts", f"{own['allocation']:.1%} allocated; {own['gpu_utilization']:.1%} computing (GPU utilisation)"),
    ]
    return pairs(f"Queue {own['queue']}, placement {own['placement']}", rows)


def _statistics(own: dict[str, Any]) -> Group:
    def row(label: str, key: str, shown: Callable[[float], str] = time_text) -> list[str]:
        stats = own[key]
        percentiles = [sample_mark(name, stats) + shown(stats[name]) for name in _PERCENTILES]
        return [label, shown(stats["mean"]), *percentiles, shown(stats["max"])]

    if not own["turnaround_s"]["count"]:
        return Group()
    rows = [
        row("wait", "wait_s"),
        row("run", "run_s"),
        row("turnaround", "turnaround_s"),
        row("exposed communication", "exposed_comm_s"),
        row("run, over run alone", "slowdown", _ratio),
    ]
    footnote = [text(FEW_SAMPLES, "dim")] if sample_mark("p99", own["turnaround_s"]) else []
    return Group(table(["Completed jobs", "mean", *_PERCENTILES, "max"], rows), *footnote)


def _jobs(jobs: list[dict[str, Any]]) -> Group:
    shown = jobs if len(jobs) <= MOST_ROWS else sorted(jobs, key=lambda job: -(job["slowdown"] or 0))[:MOST_ROWS]
    rows = [scheduled_job_cells(job, time_text, _ratio) for job in shown]
    return Group(table(SCHEDULED_JOB_HEADINGS, rows), *left_out(len(jobs), "jobs that were slowed most"))


def _interference(found: list[dict[str, Any]]) -> Group:
    rows = [
        [f"{pair['culprit']} hurt {pair['victim']}", time_text(pair["delay_s"]), f"{pair['share_of_run']:.1%}"]
        for pair in found[:_MOST_PAIRS]
    ]
    return (
        table(["Who hurt whom most", "delay", "of its run"], rows) if rows else Group(text("No job delayed another."))
    )


def _sampling(run: Summary) -> Group:
    sampling, mean_s = run["scheduler"]["sampling"], run["scheduler"]["run_s"]["mean"]
    simulated = f"{time_text(sampling['simulated_s'])} in {counted(sampling['samples'], 'sample')}"
    rows = [
        ("simulated", f"{simulated}, with {counted(sampling['reuses'], 'reuse')}"),
        ("sharing", f"changed {counted(sampling['changes'], 'time')}"),
        ("link model", f"for {sampling['modelled_share']:.1%} of the running time"),
    ]
    if mean_s and sampling["samples"]:
        error = f"{time_text(sampling['run_error_s'])} ({sampling['run_error_s'] / mean_s:.2%})"
        rows.append(("mean run", f"{time_text(mean_s)} +/- {error}, at {sampling['confidence']:.0%} confidence"))
    return pairs("Sampling", rows)


def _ratio(ratio: float) -> str:
    return f"{ratio:,.3f}x"
