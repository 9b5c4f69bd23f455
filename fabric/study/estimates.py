"""A comparison's statistics: each setup's means over its seeds, and the paired differences between setups."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from fabric.results.shown import censored_latency, has_fabric_tail, has_stalled
from fabric.results.statistics import PERCENTILES, has_enough_samples
from fabric.study.intervals import CONFIDENCE, NOISE, TOO_FEW, intervals_of, verdict_on
from fabric.study.labels import Summary, panels, point_of, scenario_titles
from fabric.study.measures import FABRIC, HEADLINES, MEASURES, OF_LARGEST_JOBS, SHORTFALLS, TAILS
from fabric.study.table import GOODPUTS, mean_of_all, table_rows
from fabric.study.unseen import unseen_differences

POLICY, SCENARIO = "policy.name", "scenario"  # keys that setups differ in, beside those of a sweep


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
        return any("scheduler" in run for run in self.runs)

    @property
    def has_only_samples(self) -> bool:
        """Earlier versions gave a scheduler's messages and counters no weights."""
        return any("scheduler" in run and "by_size" not in run["scheduler"] for run in self.runs)

    def by_size(self) -> list[dict[str, Any]]:
        """As in a scheduler's summary, over the jobs of all its seeds."""
        sizes = defaultdict(list)
        for run in [] if self.troubles else self.runs:
            for size in run.get("scheduler", {}).get("by_size", []):
                sizes[(size["max_ranks"] - 1).bit_length()].append(size)
        return [_pooled(own) for _, own in sorted(sizes.items())]

    @property
    def has_caveats(self) -> bool:
        """Whether a job's trace leaves the fabric little or nothing to change."""
        return any("caveat" in job for run in self.runs for job in run.get("jobs", []))

    @property
    def has_packets(self) -> bool:
        return self.runs[0]["engine"] != "flow"

    @property
    def is_cut_short(self) -> bool:
        """Whether any job, or any flow that has a size, is unfinished. Earlier versions counted only messages."""
        counts = [run.get("flows") or run["messages"] for run in self.runs]
        return any(self.values("unfinished_jobs")) or any(each["completed"] < each["count"] for each in counts)

    @property
    def endless_flows(self) -> int:
        return (self.runs[0].get("endless_flows") or {}).get("count", 0)

    def endless_means(self) -> dict[str, Any]:
        return {"count": self.endless_flows} | {column: self.mean(column) for column in GOODPUTS}

    def values(self, column: str) -> list[Any]:
        return [row[column] for row in self.rows]

    def mean(self, column: str) -> float | None:
        """None if any run was in trouble: one that stopped early would look fast, and so would the rest without it."""
        return None if self.troubles else mean_of_all(self.values(column))

    def sampling_error(self, measure: str) -> float:
        """As a share. Seeds cannot show all of it, as their samples may all lean the same way."""
        errors = [
            max([hybrid.get("error", 0), *hybrid.get("job_errors", ())])
            for hybrid in (run.get("hybrid", {}) for run in self.runs)
        ]
        for at, own in enumerate(run.get("scheduler") for run in self.runs):
            if own and own["run_s"]["mean"]:
                errors[at] = own["sampling"]["run_error_s"] / own["run_s"]["mean"]
        return fmean(errors) * (
            measure in (*HEADLINES, *OF_LARGEST_JOBS) or measure == "collective_mean_s" or bool(MEASURES[measure].tail)
        )

    def has_samples_for(self, measure: str) -> bool:
        tail = MEASURES[measure].tail
        return not tail or all(
            has_enough_samples(tail.percentile, run[tail.messages][tail.stats]["count"]) for run in self.runs
        )

    def is_lower_bound(self, measure: str) -> bool:
        """A stalled iteration counts with the time that it had taken, and so does a message in `shown`."""
        if measure == "iteration_s":
            return any(has_stalled(job) for run in self.runs for job in run["jobs"])
        is_of_time = measure == "makespan_s" or ("turnaround" if self.is_scheduled else "latency") in measure
        return self.is_cut_short and is_of_time

    def is_flattered_by(self, measure: str) -> bool:
        return self.is_lower_bound(measure) or (self.is_cut_short and MEASURES[measure].leaves_out_unfinished)

    def shown(self, measure: str) -> float | None:
        """The mean, for tables. Unlike the messages that arrived, all of them cannot make a stall look fast."""
        tail = MEASURES[measure].tail
        if self.troubles or not tail or tail.stats != "latency_s" or tail.messages not in self.runs[0]:
            return self.mean(measure)
        return mean_of_all([censored_latency(run[tail.messages])[tail.percentile] for run in self.runs])

    def can_compare(self, measure: str) -> bool:
        if self.mean(measure) is None or (self.is_cut_short and MEASURES[measure].leaves_out_unfinished):
            return False
        if measure == "iteration_s":  # earlier versions kept nothing of an unfinished one, so a stall would not show
            jobs = [job for run in self.runs for job in run["jobs"] if job["end_s"] is None]
            return self.is_scheduled or all("open_iteration_s" in job for job in jobs)
        if measure in ("least_goodput_bps", "jain_index"):
            return self.endless_flows > 1
        tail = MEASURES[measure].tail
        is_partial = tail and not self.has_packets and any(run[tail.messages].get("skipped") for run in self.runs)
        return not is_partial and not self._is_set_by_stops(measure)

    def _is_set_by_stops(self, measure: str) -> bool:
        """An endless flow lasts as long as the scenario says, whatever the network does."""
        tail = MEASURES[measure].tail
        if not self.endless_flows or not tail or tail.stats != "latency_s":
            return bool(self.endless_flows) and measure == "makespan_s"
        beyond = 1 - PERCENTILES[tail.percentile]
        return any(
            run["endless_flows"]["completed"] > beyond * run[tail.messages][tail.stats]["count"] for run in self.runs
        )


def _pooled(sizes: list[dict[str, Any]]) -> dict[str, Any]:
    def mean(key: str) -> float | None:
        known = [size for size in sizes if size[key] is not None]
        return fmean([size[key] for size in known], [size["jobs"] for size in known]) if known else None

    ranks = [size[key] for size in sizes for key in ("min_ranks", "max_ranks")]
    counts = {"min_ranks": min(ranks), "max_ranks": max(ranks), "unfinished": sum(size["unfinished"] for size in sizes)}
    return counts | {key: mean(key) for key in ("iteration_s", "wait_s", "turnaround_s")}


def setups_of(runs: Sequence[Summary]) -> list[Setup]:
    rows = table_rows(runs)
    return [
        Setup(title, line, [runs[index] for index in line], [rows[index] for index in line])
        for title, lines in panels(runs)
        for line in lines
    ]


def statistics_of(runs: Sequence[Summary]) -> dict[str, Any]:
    """docs/reference/outputs.md describes these keys."""
    setups = setups_of(runs)
    contrasts, uncompared = [], []
    for key, first, other in _contrasts(setups):
        unseen = unseen_differences(setups[first].runs[0], setups[other].runs[0])
        if unseen or setups[first].has_caveats or setups[other].has_caveats:
            uncompared.append({"key": key, "baseline": first, "setup": other, "unseen": unseen})
        else:
            contrasts.append((key, first, other))
    found = {"setups": _estimates(setups), "differences": _differences(setups, contrasts), "uncompared": uncompared}
    return {"confidence": CONFIDENCE} | found


def judged_anew(summary: Summary) -> Summary:
    """A comparison that an earlier version stored may hold verdicts with no evidence, which no page may repeat."""
    return summary if "uncompared" in summary or not summary["runs"] else summary | statistics_of(summary["runs"])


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
        note = "cut short" if setups[at].is_flattered_by(measure) else None if interval else TOO_FEW
        found[at]["estimates"][measure] = {"mean": setups[at].mean(measure), "low": low, "high": high, "note": note}
    return found


def _differences(setups: list[Setup], contrasts: list[tuple[str, int, int]]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    samples = []
    for key, first, other in contrasts:
        baseline, setup = setups[first], setups[other]
        for measure in MEASURES:
            if baseline.can_compare(measure) and setup.can_compare(measure):
                before, after = _paired(baseline, setup, measure)
                differences = [new - old for old, new in zip(before, after, strict=True)]
                if measure in SHORTFALLS and not (fmean(differences) and (baseline.is_cut_short or setup.is_cut_short)):
                    continue
                about = {"key": key, "baseline": first, "setup": other, "measure": measure, "seeds": len(differences)}
                relative = fmean(differences) / fmean(before) if any(before) else None
                found.append(about | {"difference": fmean(differences), "relative": relative})
                samples.append(
                    differences if baseline.has_samples_for(measure) and setup.has_samples_for(measure) else []
                )
    for entry, sample, interval in zip(found, samples, intervals_of(samples), strict=True):
        sides, measure = (setups[entry[side]] for side in ("baseline", "setup")), entry["measure"]
        error = math.hypot(*(side.sampling_error(measure) * (side.mean(measure) or 0) for side in sides))
        if interval and error:
            interval = min(interval[0], entry["difference"] - error), max(interval[1], entry["difference"] + error)
        low, high = interval or (None, None)
        entry |= {"low": low, "high": high, "verdict": verdict_on(sample, interval) if sample else TOO_FEW}
    return [entry for entry in found if _holds_despite_stalls(entry, setups)]


def _holds_despite_stalls(difference: dict[str, Any], setups: list[Setup]) -> bool:
    """A figure that is only a lower bound can show its setup to be slower, and nothing else."""
    before, after = (setups[difference[side]].is_lower_bound(difference["measure"]) for side in ("baseline", "setup"))
    return not (before or after) or (difference["verdict"] != NOISE and (after - before) * difference["difference"] > 0)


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
    return next(each for each in HEADLINES if all(setup.can_compare(each) for setup in whole))


def panel_titles(setups: list[Setup], along: str | None) -> list[str]:
    runs = [setup.runs[0] for setup in setups]
    return [
        ", ".join([title, *(f"{key}={value}" for key, value in point_of(run).items() if key != along)])
        for run, title in zip(runs, scenario_titles(runs), strict=True)
    ]


def tail_prefix(setups: list[Setup]) -> str:
    """Of the measures of latency that are shown."""
    return FABRIC * has_fabric_tail(run for setup in setups for run in setup.runs)


def tail_measure(setups: list[Setup]) -> str | None:
    """The furthest percentile of latency that every setup supports."""
    whole = [setup for setup in setups if not setup.troubles]
    if not whole or any(setup.has_only_samples for setup in whole):
        return None
    tails = [tail_prefix(setups) + tail for tail in TAILS]
    return next((it for it in tails if all(each.can_compare(it) and each.has_samples_for(it) for each in whole)), None)
