"""A comparison's statistics: each setup's means over its seeds, and the paired differences between setups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from fabric.report.labels import Summary, panels, point_of, scenario_titles
from fabric.report.table import mean_of_all, table_rows
from fabric.results.statistics import has_enough_samples
from fabric.study.intervals import CONFIDENCE, TOO_FEW, intervals_of, verdict_on

# Columns of the table; for a percentile, its name and the samples that it is taken from.
MEASURES: dict[str, tuple[str, str] | None] = {
    "makespan_s": None,
    "iteration_s": None,
    "turnaround_s": None,
    "delivered_bytes": None,
    "latency_p50_s": ("p50", "latency_s"),
    "latency_p99_s": ("p99", "latency_s"),
    "latency_p999_s": ("p999", "latency_s"),
    "slowdown_p99": ("p99", "slowdown"),
    "collective_mean_s": None,
}
HEADLINES, TAILS = ("turnaround_s", "iteration_s", "makespan_s"), ("latency_p999_s", "latency_p99_s")  # the best first
POLICY, SCENARIO = "policy.name", "scenario"  # keys that setups differ in, beside those of a sweep
_SOUND_IF_CUT_SHORT = ("iteration_s", "turnaround_s", "delivered_bytes")  # the rest leave out whatever was slowest


@dataclass(frozen=True)
class Setup:
    """The runs that differ by seed alone: their numbers, their summaries and their rows of the table."""

    title: str
    numbers: list[int]
    runs: list[Summary]
    rows: list[dict[str, Any]]

    @property
    def policy(self) -> str:
        return self.rows[0]["policy"]

    @property
    def troubles(self) -> list[str]:
        return sorted({run["status"] for run in self.runs} - {"completed"})

    @property
    def is_scheduled(self) -> bool:
        """If so, its messages and counters are only those of its samples."""
        return any("scheduler" in run for run in self.runs)

    @property
    def has_packets(self) -> bool:
        return self.runs[0]["engine"] != "flow"

    @property
    def is_cut_short(self) -> bool:
        has_open_job = any(job["end_s"] is None for run in self.runs for job in run["jobs"])
        return has_open_job or self.values("messages") != self.values("completed_messages")

    def values(self, column: str) -> list[Any]:
        return [row[column] for row in self.rows]

    def mean(self, column: str) -> float | None:
        """None if any run was in trouble: one that stopped early would look fast, and so would the rest without it."""
        return None if self.troubles else mean_of_all(self.values(column))

    def has_samples_for(self, measure: str) -> bool:
        basis = MEASURES[measure]
        return not basis or all(has_enough_samples(basis[0], run["messages"][basis[1]]["count"]) for run in self.runs)

    def can_compare(self, measure: str) -> bool:
        return self.mean(measure) is not None and (measure in _SOUND_IF_CUT_SHORT or not self.is_cut_short)


def setups_of(runs: Sequence[Summary]) -> list[Setup]:
    rows = table_rows(runs)
    return [
        Setup(title, line, [runs[index] for index in line], [rows[index] for index in line])
        for title, lines in panels(runs)
        for line in lines
    ]


def statistics_of(runs: Sequence[Summary]) -> dict[str, Any]:
    """docs/studies.md describes these keys."""
    setups = setups_of(runs)
    return {"confidence": CONFIDENCE, "setups": _estimates(setups), "differences": _differences(setups)}


def _estimates(setups: list[Setup]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [
        {key: setup.runs[0][key] for key in ("scenario", "variant")}
        | {"varied": {key: value for key, value in setup.runs[0]["varied"].items() if key != "seed"}}
        | {"policy": setup.policy, "runs": setup.numbers, "estimates": {}}
        for setup in setups
    ]
    wanted = [
        (at, measure) for at, setup in enumerate(setups) for measure in MEASURES if setup.mean(measure) is not None
    ]
    samples = [setups[at].values(measure) if setups[at].has_samples_for(measure) else [] for at, measure in wanted]
    for (at, measure), interval in zip(wanted, intervals_of(samples), strict=True):
        low, high = interval or (None, None)
        estimate = {"mean": setups[at].mean(measure), "low": low, "high": high, "note": None if interval else TOO_FEW}
        found[at]["estimates"][measure] = estimate
    return found


def _differences(setups: list[Setup]) -> list[dict[str, Any]]:
    found, samples = [], []
    for key, first, other in _contrasts(setups):
        baseline, setup = setups[first], setups[other]
        for measure in MEASURES:
            if baseline.can_compare(measure) and setup.can_compare(measure):
                before, after = _paired(baseline, setup, measure)
                differences = [new - old for old, new in zip(before, after, strict=True)]
                about = {"key": key, "baseline": first, "setup": other, "measure": measure, "seeds": len(differences)}
                relative = fmean(differences) / fmean(before) if any(before) else None
                found.append(about | {"difference": fmean(differences), "relative": relative})
                samples.append(
                    differences if baseline.has_samples_for(measure) and setup.has_samples_for(measure) else []
                )
    for entry, sample, interval in zip(found, samples, intervals_of(samples), strict=True):
        low, high = interval or (None, None)
        entry |= {"low": low, "high": high, "verdict": verdict_on(sample, interval) if sample else TOO_FEW}
    return found


def _contrasts(setups: list[Setup]) -> Iterator[tuple[str, int, int]]:
    """Along each key, with all else the same: the first setup that completed, against each later one."""
    has_policies = len({setup.title for setup in setups}) < len(setups)  # otherwise each has whichever is its own
    places = [
        {POLICY: has_policies and setup.policy}
        | point_of(setup.runs[0])
        | {SCENARIO: (setup.runs[0]["scenario"], setup.runs[0]["variant"])}
        for setup in setups
    ]
    for key in places[0]:
        groups = defaultdict(list)
        for index, place in enumerate(places):
            if not setups[index].troubles:
                groups[tuple(value for name, value in place.items() if name != key)].append(index)
        yield from ((key, first, other) for first, *others in groups.values() for other in others)


def _paired(baseline: Setup, setup: Setup, measure: str) -> tuple[list[float], list[float]]:
    """By seed. Two scenarios that start from different seeds are paired in order, which is valid but gains nothing."""
    one, other = (dict(zip(each.values("seed"), each.values(measure), strict=True)) for each in (baseline, setup))
    seeds = [seed for seed in one if seed in other]
    count = min(len(one), len(other))
    if len(seeds) < count:
        return list(one.values())[:count], list(other.values())[:count]
    return [one[seed] for seed in seeds], [other[seed] for seed in seeds]


def headline_measure(setups: list[Setup]) -> str:
    whole = [setup for setup in setups if not setup.troubles]
    return next((each for each in HEADLINES if all(setup.can_compare(each) for setup in whole)), "delivered_bytes")


def panel_titles(setups: list[Setup], along: str | None) -> list[str]:
    runs = [setup.runs[0] for setup in setups]
    return [
        ", ".join([title, *(f"{key}={value}" for key, value in point_of(run).items() if key != along)])
        for run, title in zip(runs, scenario_titles(runs), strict=True)
    ]


def tail_measure(setups: list[Setup]) -> str | None:
    """The furthest percentile of latency that every setup supports."""
    whole = [setup for setup in setups if not setup.troubles]
    if not whole or any(setup.is_scheduled for setup in whole):
        return None
    return next((it for it in TAILS if all(each.can_compare(it) and each.has_samples_for(it) for each in whole)), None)
