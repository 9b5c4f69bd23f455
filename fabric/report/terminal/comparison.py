"""A comparison or a sweep for the terminal: one table, and sentences on what matters."""

import math
from collections.abc import Iterator
from itertools import groupby
from statistics import fmean

from rich.console import Group

from fabric.inputs.units import format_size
from fabric.inputs.words import printable
from fabric.report.cells import PERCENTILES, assumptions_of, time_text
from fabric.report.differences import failures_of, too_few_seeds, waits_of
from fabric.report.estimates import Setup, setups_of
from fabric.report.labels import Summary, point_of, policy_label, scenario_titles
from fabric.report.terminal.comparison_findings import findings_of
from fabric.report.terminal.parts import FEW_SAMPLES, bullets, page, sample_mark, text, titled_tables
from fabric.study.intervals import FEWEST_SEEDS

_LONGEST_HEADING = 15


def comparison_page(summary: Summary) -> Group:
    runs, setups = summary["runs"], setups_of(summary["runs"])
    interrupted = text(f"Interrupted, with {len(runs)} of {summary['planned_runs']} runs begun.", "bold red")
    return page(
        interrupted if summary["status"] == "interrupted" else Group(),
        _table(setups),
        Group(*(text(note, "dim") for note in _notes(setups, summary["confidence"]))),
        *(bullets(heading, paragraphs) for heading, paragraphs in findings_of(summary, setups).items()),
        bullets("What failed", list(failures_of(setups))),
        bullets("What waits on what", list(waits_of(setups))),
        bullets("Assumptions", assumptions_of(runs)),
    )


def _has_jobs(setup: Setup) -> bool:
    return any(run.get("jobs") for run in setup.runs)


def _table(setups: list[Setup]) -> Group:
    has_jobs = any(map(_has_jobs, setups))
    counter = "drops" if any(any(setup.values("drops")) for setup in setups) else "pauses"
    heading, places = _layout(setups)
    headings = [
        heading,
        *(["iteration", "turnaround"] if has_jobs else ["delivered", "makespan"]),
        *(f"latency\n{name}" for name in PERCENTILES.values()),
        counter,
    ]
    shown = 3 if all(setup.is_scheduled for setup in setups) else len(headings)
    rows = [
        (title, [name, *_figures(setup, has_jobs, counter)][:shown])
        for setup, (title, name) in zip(setups, places, strict=True)
    ]
    parts = [(title, [row for _, row in part]) for title, part in groupby(rows, key=lambda row: row[0])]
    return titled_tables(headings[:shown], parts)


def _layout(setups: list[Setup]) -> tuple[str, list[tuple[str, str]]]:
    """The first heading, and each setup's title and name. A sweep of one policy has a row for each point."""
    labels = [policy_label(setup.policy, max(setup.runs, key=lambda run: "flow_control" in run)) for setup in setups]
    keys = list(point_of(setups[0].runs[0]))
    if not keys or len({setup.title for setup in setups}) < len(setups):
        return "Policy\n(flow control)", [(setup.title, label) for setup, label in zip(setups, labels, strict=True)]
    scenarios = scenario_titles([setup.runs[0] for setup in setups])
    folded = (printable(key).replace(".", ".\n") if len(key) > _LONGEST_HEADING else printable(key) for key in keys)
    return ",\n".join(folded), [
        (f"{scenario}, {label}", ", ".join(point_of(setup.runs[0]).values()))
        for setup, scenario, label in zip(setups, scenarios, labels, strict=True)
    ]


def _figures(setup: Setup, shows_iteration: bool, counter: str) -> list[str]:
    if setup.troubles:  # a run that stopped early would look fast, so it gives no figures
        return ["-", setup.troubles[0], *"-" * (len(PERCENTILES) + 1)]
    work = [
        time_text(setup.mean("iteration_s"))
        if shows_iteration
        else format_size(fmean(setup.values("delivered_bytes"))),
        time_text(setup.mean("turnaround_s" if _has_jobs(setup) else "makespan_s")),
    ]
    if setup.is_scheduled:
        return [*work, *"-" * (len(PERCENTILES) + 1)]
    latencies = [_mark(setup, name) + time_text(setup.mean(f"latency_{name}_s")) for name in PERCENTILES]
    count = math.ceil(fmean(setup.values(counter)))  # up, so that zero means none with any seed
    return [*work, *latencies, f"{count:,}" if setup.has_packets else "-"]


def _mark(setup: Setup, percentile: str) -> str:
    return max(sample_mark(percentile, run["messages"]["latency_s"]) for run in setup.runs)


def _notes(setups: list[Setup], confidence: float) -> Iterator[str]:
    whole = [setup for setup in setups if not setup.troubles]
    if not whole:
        return
    jobs, seeds = {len(setup.runs[0]["jobs"]) for setup in whole}, max(len(setup.runs) for setup in whole)
    with_latencies = [setup for setup in whole if not setup.is_scheduled]
    if with_latencies:
        yield "Latency is a message's, from its posting to the arrival of its last byte."
    if seeds > 1:
        yield f"Each figure is a mean over {seeds} seeds."
    if len(setups) > 1 and seeds < FEWEST_SEEDS:
        yield too_few_seeds(seeds)
    elif len(setups) > 1:
        yield f"Ranges are {confidence:.0%} bootstrap intervals of the differences, paired by seed."
    if max(jobs) > 1:
        yield "Iteration and turnaround are means over the jobs."
    if 0 in jobs and max(jobs):
        yield "Where there are only flows, turnaround is their makespan."
    if any(setup.is_cut_short for setup in whole):
        yield "The duration cut some traffic short, so the tail may be longer."
    if any(_mark(setup, "p999") for setup in with_latencies):
        yield FEW_SAMPLES
