"""The page of a comparison or a sweep, from its summary."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from fabric.inputs.units import format_rate, format_size, time_text
from fabric.inputs.words import counted, listed
from fabric.report.cells import (
    ENDLESS_HEADINGS,
    FEW_SAMPLES,
    SIZE_HEADINGS,
    assumptions_of,
    describe_in_force,
    endless_cells,
    size_cells,
    size_text,
)
from fabric.report.comparison_findings import failures_of, findings_of, shortfalls_of, waits_of, warnings_of
from fabric.report.page import Page, Section, Table
from fabric.results.shown import has_only_endless_flows
from fabric.study.estimates import Setup, judged_anew, setups_of, tail_prefix
from fabric.study.intervals import FEWEST_SEEDS
from fabric.study.labels import Summary, point_of, policy_label, policy_names, scenario_titles
from fabric.study.measures import PERCENTILES

SIDES, RESULTS, STEP = "What is compared", "Results", "Where the step goes"
TAILS, DIFFERENCES = "Tails and queues", "Differences"
_MOST_TITLES = 3


def comparison_page(summary: Summary) -> Page:
    summary, runs = judged_anew(summary), summary["runs"]
    if not runs:
        return Page("A comparison", [], ["Interrupted before any run began."], [], {})
    setups, scenarios = setups_of(runs), list(dict.fromkeys(run["scenario"] for run in runs))
    kind = f"A sweep of {listed(runs[0]['varied'])}" if runs[0]["varied"] else "A comparison"
    return Page(
        title=listed(scenarios) if len(scenarios) <= _MOST_TITLES else counted(len(scenarios), "scenario"),
        setting=[f"{kind}: {counted(len(runs), 'run')} of {counted(len(setups), 'setup')}", *describe_in_force(*runs)],
        warnings=list(warnings_of(summary, setups)),
        findings=[*shortfalls_of(setups), *findings_of(summary, setups)],
        sections={
            SIDES: Section(tables=[_sides(setups)]),
            RESULTS: Section(
                tables=[_times(setups), _by_size(setups), _goodputs(setups)], notes=list(_notes(summary, setups))
            ),
            STEP: Section(),
            TAILS: Section(),
            DIFFERENCES: Section(),
            "What failed": Section(list(failures_of(setups))),
            "What waits on what": Section(list(waits_of(setups))),
            "Assumptions": Section(list(_without_repeats(assumptions_of(runs)))),
        },
    )


def _without_repeats(sentences: list[str]) -> Iterator[str]:
    """Of many runs' notes on their samples, which differ only in their figures, the first stands for all."""
    alike = defaultdict(list)
    for sentence in sentences:
        alike[re.sub(r"\d[\d.,]*", "", sentence) if re.search(r"\d samples", sentence) else sentence].append(sentence)
    for first, *others in alike.values():
        yield from (
            [first, *others] if len(others) < 2 else [f"{first} {len(others)} more notes differ only in their figures."]
        )


def _sides(setups: list[Setup]) -> Table:
    """Each fabric once, if they differ. Earlier versions did not describe it."""
    runs = [run for setup in setups for run in setup.runs[:1] if "fabric" in run.get("in_force", {})]
    policies: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for run, title, policy in zip(runs, scenario_titles(runs), policy_names(runs), strict=True):
        fabric = run["in_force"]["fabric"]
        rates = ", ".join(map(format_rate, fabric["rates_bps"]))
        counts = [f"{fabric[key]:,}" for key in ("hosts", "switches", "links")]
        ratio = f"{fabric['oversubscription']:.3g}:1" if fabric["oversubscription"] else "-"
        policies[title, run["in_force"]["routing"], rates, ratio, *counts][policy] = None
    rows = [[title, ", ".join(names), *facts] for (title, *facts), names in policies.items()]
    headings = ["Fabric", "policy", "routing", "link rates", "oversub.", "hosts", "switches", "links"]
    return Table(headings, rows * (len(rows) > 1), text_columns=4, is_grouped=True)


def _has_jobs(setup: Setup) -> bool:
    return any(run.get("jobs") for run in setup.runs)


def _has_times(setup: Setup) -> bool:
    return not all(map(has_only_endless_flows, setup.runs))


def _counter(setups: list[Setup]) -> str:
    return "drops" if any(any(setup.values("drops")) for setup in setups) else "pauses"


def _times(setups: list[Setup]) -> Table:
    if not any(map(_has_times, setups)):
        return Table([], [])
    has_jobs, prefix, counter = any(map(_has_jobs, setups)), tail_prefix(setups), _counter(setups)
    headings = [
        *(["iteration", "turnaround"] if has_jobs else ["delivered", "makespan"]),
        *(f"{prefix.replace('_', ' ')}latency {name}" for name in PERCENTILES.values()),
        counter,
    ]
    return _table(setups, headings, [_figures(setup, has_jobs, prefix, counter) for setup in setups])


def _by_size(setups: list[Setup]) -> Table:
    """Small jobs are many, and hide what happens to the large ones."""
    rows = [
        [title, name, size_text(size), *size_cells(size)]
        for setup, (title, name) in zip(setups, _layout(setups)[1], strict=True)
        if len(sizes := setup.by_size()) > 1
        for size in sizes
    ]
    return Table(["Setup", _layout(setups)[0], "ranks", *SIZE_HEADINGS], rows, text_columns=3, is_grouped=True)


def _goodputs(setups: list[Setup]) -> Table:
    if not any(setup.endless_flows for setup in setups):
        return Table([], [])
    counter = _counter(setups)
    cells = [
        [setup.troubles[0], *"-" * len(ENDLESS_HEADINGS)]
        if setup.troubles
        else [*endless_cells(setup.endless_means()), _count(setup, counter)]
        for setup in setups
    ]
    headings = [*(f"goodput {heading}" for heading in ENDLESS_HEADINGS[:-1]), "Jain's index", counter]
    return _table(setups, headings, cells)


def _table(setups: list[Setup], headings: list[str], cells: list[list[str]]) -> Table:
    heading, places = _layout(setups)
    rows = [[*place, *own] for own, place in zip(cells, places, strict=True)]
    return Table(["Setup", heading, *headings], rows, text_columns=2, is_grouped=True)


def _layout(setups: list[Setup]) -> tuple[str, list[tuple[str, str]]]:
    """The first heading, and each setup's title and name. A sweep of one policy has a row for each point."""
    labels = [policy_label(setup.policy, max(setup.runs, key=lambda run: "flow_control" in run)) for setup in setups]
    keys = list(point_of(setups[0].runs[0]))
    if not keys or len({setup.title for setup in setups}) < len(setups):
        return "Policy (flow control)", [(setup.title, label) for setup, label in zip(setups, labels, strict=True)]
    scenarios = scenario_titles([setup.runs[0] for setup in setups])
    return ", ".join(keys), [
        (f"{scenario}, {label}", ", ".join(point_of(setup.runs[0]).values()))
        for setup, scenario, label in zip(setups, scenarios, labels, strict=True)
    ]


def _figures(setup: Setup, shows_iteration: bool, prefix: str, counter: str) -> list[str]:
    if setup.troubles:  # a run that stopped early would look fast, so it gives no figures
        return ["-", setup.troubles[0], *"-" * (len(PERCENTILES) + 1)]
    ending = "turnaround_s" if _has_jobs(setup) else "makespan_s"
    work = [
        _time(setup, "iteration_s") if shows_iteration else format_size(fmean(setup.values("delivered_bytes"))),
        _time(setup, ending) if setup.can_compare(ending) else "unfinished" if setup.is_cut_short else "-",
    ]
    if setup.has_only_samples:
        return [*work, *"-" * (len(PERCENTILES) + 1)]
    return [*work, *(_time(setup, f"{prefix}latency_{name}_s") for name in PERCENTILES), _count(setup, counter)]


def _time(setup: Setup, measure: str) -> str:
    if (time_s := setup.shown(measure)) is None:
        return "-"
    return "*" * (not setup.has_samples_for(measure)) + ">" * setup.is_lower_bound(measure) + time_text(time_s)


def _count(setup: Setup, counter: str) -> str:
    count = math.ceil(fmean(setup.values(counter)))  # up, so that zero means none with any seed
    return f"{count:,}" if setup.has_packets else "-"


def _notes(summary: Summary, setups: list[Setup]) -> Iterator[str]:
    whole, prefix = [setup for setup in setups if not setup.troubles], tail_prefix(setups)
    if not whole:
        return
    jobs, seeds = {len(setup.runs[0]["jobs"]) for setup in whole}, max(len(setup.runs) for setup in whole)
    with_latencies = [setup for setup in whole if not setup.has_only_samples and _has_times(setup)]
    if with_latencies:
        yield "Latency is a message's, from its posting to the arrival of its last byte."
    if with_latencies and prefix:
        yield "Messages that stay in their NVLink domain are left out."
    if any(setup.endless_flows for setup in whole):
        yield "Goodput is that of the endless flows, after the warmup."
    if seeds > 1:
        yield f"Each figure is a mean over {seeds} seeds."
    if summary["differences"] and seeds >= FEWEST_SEEDS:
        yield (
            f"Ranges are {summary['confidence']:.0%} bootstrap intervals of the differences, paired by seed. About one "
            "difference in twenty passes by chance alone."
        )
    if max(jobs) > 1:
        yield "Iteration and turnaround are means over the jobs."
    if 0 in jobs and max(jobs):
        yield "Where there are only flows, turnaround is their makespan."
    if any(setup.is_cut_short for setup in whole):
        yield "> Some work was cut short, and counts only with the time that it had taken."
    if any("*" in _time(setup, f"{prefix}latency_p999_s") for setup in with_latencies):
        yield FEW_SAMPLES
