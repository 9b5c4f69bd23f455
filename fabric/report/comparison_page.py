"""A comparison or a sweep for the terminal: one table, and sentences on what matters."""

import math
from collections.abc import Iterator
from itertools import groupby
from statistics import fmean

from rich.console import Group

from fabric.inputs.units import format_size
from fabric.report.estimates import Setup, setups_of
from fabric.report.findings import POLICY, findings_of
from fabric.report.labels import Summary, point_of, policy_label, printable, scenario_titles
from fabric.report.terminal import FEW_SAMPLES, PERCENTILES, bullets, page, sample_mark, text, time_text, titled_tables
from fabric.study.intervals import FEWEST_SEEDS

_SUBJECTS = {POLICY: "the policy", "scenario": "the scenario"}
_LONGEST_HEADING = 15


def comparison_page(summary: Summary) -> Group:
    runs, setups = summary["runs"], setups_of(summary["runs"])
    interrupted = text(f"Interrupted, with {len(runs)} of {summary['planned_runs']} runs begun.", "bold red")
    assumptions = dict.fromkeys(sentence for run in runs for sentence in run.get("assumptions", []))
    return page(
        interrupted if summary["status"] == "interrupted" else Group(),
        _table(setups),
        Group(*(text(note, "dim") for note in _notes(setups, summary["confidence"]))),
        *(
            bullets(f"Does {_SUBJECTS.get(key, key)} matter?", paragraphs)
            for key, paragraphs in findings_of(summary, setups).items()
        ),
        bullets("What failed", list(failures_of(setups))),
        bullets("What waits on what", list(waits_of(setups))),
        bullets("Assumptions", list(assumptions)),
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
    rows = [
        (title, [name, *_figures(setup, has_jobs, counter)])
        for setup, (title, name) in zip(setups, places, strict=True)
    ]
    parts = [(title, [row for _, row in part]) for title, part in groupby(rows, key=lambda row: row[0])]
    return titled_tables(headings, parts)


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
    return [
        time_text(setup.mean("iteration_s"))
        if shows_iteration
        else format_size(fmean(setup.values("delivered_bytes"))),
        time_text(setup.mean("turnaround_s" if _has_jobs(setup) else "makespan_s")),
        *(_mark(setup, name) + time_text(setup.mean(f"latency_{name}_s")) for name in PERCENTILES),
        f"{math.ceil(fmean(setup.values(counter))):,}",  # up, so that zero means none with any seed
    ]


def _mark(setup: Setup, percentile: str) -> str:
    return max(sample_mark(percentile, run["messages"]["latency_s"]) for run in setup.runs)


def _notes(setups: list[Setup], confidence: float) -> Iterator[str]:
    whole = [setup for setup in setups if not setup.troubles]
    if not whole:
        return
    jobs, seeds = {len(setup.runs[0]["jobs"]) for setup in whole}, max(len(setup.runs) for setup in whole)
    yield "Latency is a message's, from its posting to the arrival of its last byte."
    if seeds > 1:
        yield f"Each figure is a mean over {seeds} seeds."
    if len(setups) > 1 and seeds < FEWEST_SEEDS:
        subject = "One seed" if seeds == 1 else "That"
        yield f"{subject} is too few samples to show that a difference lasts; use --seeds {FEWEST_SEEDS}."
    elif len(setups) > 1:
        yield f"Ranges are {confidence:.0%} bootstrap intervals of the differences, paired by seed."
    if max(jobs) > 1:
        yield "Iteration and turnaround are means over the jobs."
    if 0 in jobs and max(jobs):
        yield "Where there are only flows, turnaround is their makespan."
    if any(setup.is_cut_short for setup in whole):
        yield "The duration cut some traffic short, so the tail may be longer."
    if any(_mark(setup, "p999") for setup in whole):
        yield FEW_SAMPLES


def failures_of(setups: list[Setup]) -> Iterator[str]:
    for setup in setups:
        if failed := [run for run in setup.runs if run["status"] == "failed"]:
            more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
            error = " ".join(failed[0]["error"].split())
            yield f"{setup.title}, {setup.policy}, seed {failed[0]['seed']}{more}: {error}"


def waits_of(setups: list[Setup]) -> Iterator[str]:
    for setup in setups:
        for run in [run for run in setup.runs if run.get("waiting")][:1]:
            yield f"{setup.title}, {setup.policy}, seed {run['seed']}: {' '.join(run['waiting'][:2])}"
