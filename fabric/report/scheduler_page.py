"""The terminal's sections for a run with a [scheduler]."""

from collections.abc import Callable
from typing import Any

from rich.console import Group

from fabric.inputs.units import format_time
from fabric.report.labels import Summary, counted
from fabric.report.terminal import FEW_SAMPLES, MOST_ROWS, left_out, pairs, sample_mark, table, text

_LONG_UNITS = {"d": (86_400, 2), "h": (3600, 2), "min": (60, 2)}  # each with the fewest that are shown in it
_PERCENTILES = ("p50", "p95", "p99")
_MOST_PAIRS = 6


def long_time_unit(time_s: float) -> tuple[str, float] | None:
    return next(((unit, unit_s) for unit, (unit_s, fewest) in _LONG_UNITS.items() if time_s >= fewest * unit_s), None)


def long_time_text(time_s: float | None) -> str:
    if time_s is None:
        return "-"
    unit = long_time_unit(time_s)
    return f"{time_s / unit[1]:,.4g} {unit[0]}" if unit else format_time(time_s)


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
    def row(label: str, key: str, shown: Callable[[float], str] = long_time_text) -> list[str]:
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
    rows = [
        [
            job["name"],
            f"{job['ranks']:,}",
            long_time_text(job["wait_s"]),
            long_time_text(job["run_s"]),
            "unfinished" if job["end_s"] is None else long_time_text(job["turnaround_s"]),
            "-" if job["end_s"] is None else _ratio(job["slowdown"]),
            f"{job['gpu_utilization']:.0%}",
            f"{job['failures']:,}",
        ]
        for job in shown
    ]
    headings = ["Job", "ranks", "wait", "run", "turnaround", "slowdown", "GPU", "failed"]
    return Group(table(headings, rows), *left_out(len(jobs), "jobs that were slowed most"))


def _interference(found: list[dict[str, Any]]) -> Group:
    rows = [
        [f"{pair['culprit']} hurt {pair['victim']}", long_time_text(pair["delay_s"]), f"{pair['share_of_run']:.1%}"]
        for pair in found[:_MOST_PAIRS]
    ]
    return (
        table(["Who hurt whom most", "delay", "of its run"], rows) if rows else Group(text("No job delayed another."))
    )


def _sampling(run: Summary) -> Group:
    sampling, mean_s = run["scheduler"]["sampling"], run["scheduler"]["run_s"]["mean"]
    simulated = f"{long_time_text(sampling['simulated_s'])} in {counted(sampling['samples'], 'sample')}"
    rows = [
        ("simulated", f"{simulated}, with {counted(sampling['reuses'], 'reuse')}"),
        ("sharing", f"changed {counted(sampling['changes'], 'time')}"),
        ("link model", f"for {sampling['modelled_share']:.1%} of the running time"),
    ]
    if mean_s:
        error = f"{long_time_text(sampling['run_error_s'])} ({sampling['run_error_s'] / mean_s:.2%})"
        rows.append(("mean run", f"{long_time_text(mean_s)} +/- {error}, at {sampling['confidence']:.0%} confidence"))
    return pairs("Sampling", rows)


def _ratio(ratio: float) -> str:
    return f"{ratio:,.3f}x"
