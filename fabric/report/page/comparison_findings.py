"""A comparison in sentences. Only a difference whose interval leaves out zero is ever stated as one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from fabric.inputs.units import format_size
from fabric.report.estimates import Setup, headline_measure, tail_measure
from fabric.report.findings import POLICY, places_of
from fabric.report.labels import Summary, counted
from fabric.report.page.parts import ratio_text, time_text
from fabric.report.page.run_findings import FLOW_ENGINE
from fabric.study.intervals import FEWEST_SEEDS, HIGHER, LOWER, NOISE, TOO_FEW

WORDS = {
    "makespan_s": "makespan",
    "iteration_s": "iteration time",
    "turnaround_s": "turnaround",
    "delivered_bytes": "volume delivered",
    "latency_p50_s": "p50 latency",
    "latency_p99_s": "p99 latency",
    "latency_p999_s": "p99.9 latency",
    "slowdown_p99": "p99 slowdown",
    "collective_mean_s": "collective time",
}
_MOST_TOLD, _LARGEST_TOLD = 4, 2  # of one key and measure; beyond the first, they are counted

Difference = dict[str, Any]


def shown_as(measure: str) -> Callable[[float], str]:
    return time_text if measure.endswith("_s") else format_size if measure.endswith("_bytes") else ratio_text


def warnings_of(summary: Summary, setups: list[Setup]) -> Iterator[str]:
    runs, whole = summary["runs"], [setup for setup in setups if not setup.troubles]
    if summary["status"] == "interrupted":
        yield f"This was interrupted, with {len(runs):,} of {counted(summary['planned_runs'], 'run')} begun."
    if troubles := Counter(run["status"] for run in runs if run["status"] != "completed"):
        counts = ", ".join(f"{count:,} {status}" for status, count in troubles.items())
        yield f"Not every run completed: {counts}. Their setups have no figures, as the rest would flatter them."
    seeds = max((len(setup.runs) for setup in whole), default=FEWEST_SEEDS)
    if len(whole) > 1 and seeds < FEWEST_SEEDS:
        yield f"With {counted(seeds, 'seed')}, no difference can be told from chance. Use --seeds {FEWEST_SEEDS}."
    if any(setup.is_cut_short for setup in whole):
        yield "The duration cut some traffic short, so its makespans and latencies are not compared."
    if any(run["engine"] == "flow" for run in runs):
        yield FLOW_ENGINE


def findings_of(summary: Summary, setups: list[Setup]) -> Iterator[str]:
    whole, names = [setup for setup in setups if not setup.troubles], Names(setups)
    measures = [measure for measure in (headline_measure(setups), tail_measure(setups)) if measure]
    told = [each for each in summary["differences"] if each["measure"] in measures]
    groups = defaultdict(list)
    for difference in sorted(told, key=lambda each: measures.index(each["measure"])):
        groups[difference["key"], difference["measure"]].append(difference)
    for (key, measure), differences in groups.items():
        if len(differences) > _MOST_TOLD:
            yield _tally(key, measure, differences)
            real = [each for each in differences if each["verdict"] in (HIGHER, LOWER)]
            differences = sorted(real, key=lambda each: -abs(each["relative"] or 0))[:_LARGEST_TOLD]
        yield from (_sentence(difference, setups, names) for difference in differences)
    for setup in [] if told else whole[:_MOST_TOLD]:
        for measure in measures:
            if (mean := setup.mean(measure)) is not None:
                yield f"In {setup.title} under {setup.policy}, the {WORDS[measure]} was {shown_as(measure)(mean)}."
    if not whole:
        yield "No setup completed all its runs, so there is nothing to compare."


class Names:
    """What sets each setup apart."""

    def __init__(self, setups: list[Setup]) -> None:
        self._places = places_of(setups)
        self._varied = [key for key in self._places[0] if len({place[key] for place in self._places}) > 1]

    def along(self, key: str, setup: int) -> str:
        name = self._places[setup][key]
        return name if key in ("scenario", POLICY) else f"{key}={name}"

    def context(self, difference: Difference) -> str:
        """What both sides share, and others do not."""
        one, other = self._places[difference["baseline"]], self._places[difference["setup"]]
        shared = [key for key in self._varied if key != difference["key"] and one[key] == other[key]]
        return ", ".join(self.along(key, difference["setup"]) for key in shared)


def _tally(key: str, measure: str, differences: list[Difference]) -> str:
    verdicts = Counter(each["verdict"] for each in differences)
    counts = {"beyond the noise": verdicts[HIGHER] + verdicts[LOWER], NOISE: verdicts[NOISE]}
    counts["with too few samples"] = verdicts[TOO_FEW]
    subject = {POLICY: "the policy", "scenario": "the scenario"}.get(key, key)
    parts = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    largest = " About one in twenty passes by chance alone." * bool(counts["beyond the noise"])
    return f"Changing {subject} makes {len(differences):,} comparisons of {WORDS[measure]}: {parts}.{largest}"


def _sentence(difference: Difference, setups: list[Setup], names: Names) -> str:
    key, measure, verdict = difference["key"], difference["measure"], difference["verdict"]
    word, shown, what = "under" if key == POLICY else "with", shown_as(measure), WORDS[measure]
    sides = difference["setup"], difference["baseline"]
    new, old = (f"{word} {names.along(key, side)}" for side in sides)
    new_mean, old_mean = (shown(setups[side].mean(measure) or 0) for side in sides)
    opening = f"For {context}, the" if (context := names.context(difference)) else "The"
    if verdict == TOO_FEW:
        return f"{opening} {what} came to {new_mean} {new} and {old_mean} {old}: too few seeds to tell them apart."
    if verdict == NOISE:
        return f"{opening} {what} shows no difference beyond the noise: {new_mean} {new}, and {old_mean} {old}."
    side = {HIGHER: "longer", LOWER: "shorter"}[verdict] if measure.endswith("_s") else verdict
    share = abs(difference["relative"] or 0)
    size = "" if not share else "less than 1% " if share < 0.01 else f"{share:,.0%} "
    least, most = (shown(bound) for bound in sorted([abs(difference["low"]), abs(difference["high"])]))
    gap = f"{least} with every seed" if difference["low"] == difference["high"] else f"between {least} and {most}"
    return f"{opening} {what} is {size}{side} {new} than {old}: {new_mean} against {old_mean}. The gap is {gap}."
