"""A comparison in sentences: which differences, whose, and what went wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from fabric.inputs.words import counted, listed
from fabric.report.cells import stall_of
from fabric.report.run_findings import caveats_of
from fabric.results.shown import has_stalled
from fabric.study.estimates import POLICY, SCENARIO, Setup, tail_prefix
from fabric.study.intervals import FEWEST_SEEDS, HIGHER, LOWER, NOISE
from fabric.study.labels import Summary, point_of, scenario_titles
from fabric.study.measures import HEADLINES, MEASURES, OF_ENDLESS_FLOWS, OF_LARGEST_JOBS, SHORTFALLS, TAILS

Difference = dict[str, Any]

NEGLIGIBLE = 0.01
_ENDINGS = {"stuck": "got stuck", "deadlock": "deadlocked"}
_MOST_KEYS = 4
_BESIDES_THE_FABRIC: dict[str, Callable[[Summary], object]] = {
    "ranks": lambda run: [job["ranks"] for job in run["jobs"] if "scheduler" not in run],
    "compute": lambda run: [f"{job['step']['compute_s']:.2g}" for job in run["jobs"] if job.get("step")],
    "collective algorithms": lambda run: run["in_force"]["algorithms"],
}


class Names:
    """What sets each setup apart."""

    def __init__(self, setups: list[Setup]) -> None:
        firsts = [setup.runs[0] for setup in setups]
        self._is_one_scenario = len({run["scenario"] for run in firsts}) == 1
        opening = f"{firsts[0]['scenario']}: " * self._is_one_scenario
        self._places = [
            {SCENARIO: title.removeprefix(opening)} | point_of(setup.runs[0]) | {POLICY: setup.policy}
            for title, setup in zip(scenario_titles(firsts), setups, strict=True)
        ]
        self._varied = [key for key in self._places[0] if len({place[key] for place in self._places}) > 1]

    def value(self, key: str, setup: int) -> str:
        return self._places[setup][key]

    def along(self, key: str, setup: int) -> str:
        return self.value(key, setup) if key in (SCENARIO, POLICY) else f"{key}={self.value(key, setup)}"

    def context(self, *differences: Difference) -> str:
        """What all their sides share, and other setups do not."""
        first, key = differences[0]["baseline"], differences[0]["key"]
        shared = [
            other
            for other in self._varied
            if other != key
            and all(self.value(other, each["setup"]) == self.value(other, first) for each in differences)
        ]
        return ", ".join(self.along(other, first) for other in shared)


def findings_of(summary: Summary, setups: list[Setup]) -> list[str]:
    """A paragraph for each key that the setups differ in, and each baseline."""
    groups: dict[tuple[str, int], list[Difference]] = {
        (each["key"], each["baseline"]): [] for each in summary["differences"]
    }
    for difference in worth_telling(summary, setups):
        groups[difference["key"], difference["baseline"]].append(difference)
    return [" ".join([*_sentences(own, setups), *_caveats(own, setups)]) for own in groups.values() if own]


def warnings_of(summary: Summary, setups: list[Setup]) -> Iterator[str]:
    runs, whole = summary["runs"], [setup for setup in setups if not setup.troubles]
    for caveat in dict.fromkeys(caveat for run in runs for caveat in caveats_of(run)):
        yield f"{caveat} Setups with this job are not compared."
    if summary["status"] == "interrupted":
        yield f"Interrupted, with {len(runs):,} of {counted(summary['planned_runs'], 'run')} begun."
    if troubles := Counter(run["status"] for run in runs if run["status"] != "completed"):
        counts = ", ".join(f"{count:,} {status}" for status, count in troubles.items())
        yield f"Not every run completed: {counts}. Their setups have no figures, as the rest would flatter them."
    yield from uncompared_of(summary)
    if summary["differences"] and (seeds := max(len(setup.runs) for setup in whole)) < FEWEST_SEEDS:
        yield f"With {counted(seeds, 'seed')}, no difference can be told from chance. Use --seeds {FEWEST_SEEDS}."


def worth_telling(summary: Summary, setups: list[Setup]) -> list[Difference]:
    """Of each pair of setups: a headline, unfinished work, the endless flows, and the furthest tail with samples."""
    pairs: dict[tuple[int, int], dict[str, Difference]] = defaultdict(dict)
    for difference in summary["differences"]:
        pairs[difference["baseline"], difference["setup"]][difference["measure"]] = difference
    tails, told = [tail_prefix(setups) + tail for tail in TAILS], list[Difference]()
    for pair, found in pairs.items():
        sides = [setups[side] for side in pair]
        measures = [each for each in HEADLINES if each in found][:1]
        shortfalls = [each for each in SHORTFALLS if each in found]
        # A flow can starve without changing the volume, which then says nothing.
        is_moot = shortfalls and measures == ["delivered_bytes"] and is_negligible(found["delivered_bytes"])
        measures = shortfalls if is_moot else measures + shortfalls
        # Flows that run beside jobs are in no job's time.
        has_flows = any((side.runs[0].get("flows") or {}).get("count") for side in sides)
        measures += ["makespan_s"] * (has_flows and "makespan_s" in found)
        measures += [each for each in OF_ENDLESS_FLOWS if each in found]
        measures += [each for each in OF_LARGEST_JOBS if each in found]
        if not any(side.has_only_samples for side in sides):
            measures += [each for each in tails if each in found and all(s.has_samples_for(each) for s in sides)][:1]
        told += [found[measure] for measure in dict.fromkeys(measures)]
    order = [*SHORTFALLS, *HEADLINES, *OF_LARGEST_JOBS, *OF_ENDLESS_FLOWS, *tails]
    return sorted(told, key=lambda each: order.index(each["measure"]))


def is_negligible(difference: Difference) -> bool:
    return difference["relative"] is not None and abs(difference["relative"]) < NEGLIGIBLE


def at_least(difference: Difference, setups: list[Setup]) -> str:
    """To go before its size."""
    sides = (setups[difference[side]] for side in ("baseline", "setup"))
    return "at least " * any(side.is_lower_bound(difference["measure"]) for side in sides)


def uncompared_of(summary: Summary) -> Iterator[str]:
    keys = list(dict.fromkeys(key for each in summary["uncompared"] for key in each["unseen"]))
    names = ["the policy" if key == POLICY else key for key in keys]
    if len(names) > _MOST_KEYS:
        names[_MOST_KEYS - 1 :] = [f"{len(names) - _MOST_KEYS + 1:,} more keys"]
    if names:
        yield (
            f"The flow engine cannot see {listed(names)}, so setups that differ there are not compared. "
            "Use --set engine=packet."
        )


def shortfalls_of(setups: list[Setup]) -> Iterator[str]:
    """Work that did not finish, though not just for want of time."""
    for setup in setups:
        name, endings = f"{setup.title}, {setup.policy}", Counter(run["status"] for run in setup.runs)
        for status in (status for status in _ENDINGS if endings[status]):
            share = f"{endings[status]:,} of {counted(len(setup.runs), 'run')}"
            yield f"{name}: {share} {_ENDINGS[status]}, which is worse than any time."
        stalls = [(run, job) for run in setup.runs for job in run.get("jobs", []) if has_stalled(job)]
        for run, job in [] if setup.troubles else stalls[:1]:
            yield f"{name}, seed {run['seed']}: {stall_of(job)}"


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


def _sentences(differences: list[Difference], setups: list[Setup]) -> Iterator[str]:
    names, key, baseline = Names(setups), differences[0]["key"], differences[0]["baseline"]
    context, is_one_seed = names.context(*differences), differences[0]["seeds"] == 1
    opening = f"{f'For {context}, against' if context else 'Against'} {names.along(key, baseline)}, the"
    for measure, told in groupby(differences, key=lambda each: each["measure"]):
        clauses = listed(
            _clause(each, f"{'under' if key == POLICY else 'with'} {names.along(key, each['setup'])}", setups)
            for each in told
        )
        yield f"{opening} {MEASURES[measure].words} {'with this seed was' if is_one_seed else 'is'} {clauses}."
        opening = "The"


def _caveats(differences: list[Difference], setups: list[Setup]) -> Iterator[str]:
    """What bears on these very differences."""
    sides = [setups[each[side]] for each in differences for side in ("baseline", "setup")]
    runs = [side.runs[0] for side in sides]
    if error := max(side.sampling_error("makespan_s") for side in sides):
        yield f"Not all the traffic was simulated, so a run's time may be up to {max(error, 0.001):.1%} off."
    if any(run["engine"] == "flow" for run in runs):
        yield "The flow engine has no queues or congestion control, so these are an ideal fabric's times."
    if differences[0]["key"] in (SCENARIO, POLICY) and all("in_force" in run for run in runs):
        others = [name for name, of in _BESIDES_THE_FABRIC.items() if any(of(run) != of(runs[0]) for run in runs)]
        if others:
            yield f"The sides also differ in their {listed(others)}."


def _clause(difference: Difference, whose: str, setups: list[Setup]) -> str:
    """A difference whose interval holds zero is never stated as one."""
    if difference["verdict"] == NOISE and difference["difference"]:
        return f"no different beyond the noise {whose}"
    bound = at_least(difference, setups)
    return f"{_size(difference, bound)} {whose}{_doubt(difference, bound)}"


def _size(difference: Difference, bound: str) -> str:
    measure, gap = MEASURES[difference["measure"]], difference["difference"]
    if not gap:
        return "the same"
    if difference["relative"] is None or difference["measure"] in SHORTFALLS:
        return f"{bound}{measure.text(abs(gap))} {measure.side(gap > 0)}"
    if is_negligible(difference):
        return measure.side(gap > 0) if bound else f"the same within {NEGLIGIBLE:.0%}"
    if difference["relative"] == -1:
        return "zero"
    factor = factor_of(difference["relative"])
    size = f"{factor} times" if factor else f"{abs(difference['relative']):,.0%}"
    return f"{bound}{size} {measure.side(gap > 0)}"


def factor_of(relative: float) -> str | None:
    """The larger over the smaller, from twice on. As a percentage, 200 times shorter would be "100% shorter"."""
    factor = max(1 + relative, 1 / (1 + relative)) if relative > -1 else 0
    return None if factor < 2 else f"{factor:,.{int(factor < 10)}f}"


def _doubt(difference: Difference, bound: str) -> str:
    if difference["seeds"] == 1 or not difference["difference"]:
        return ""
    if difference["verdict"] not in (HIGHER, LOWER):
        return f" ({difference['verdict']})"
    measure = MEASURES[difference["measure"]]
    least, most = (measure.text(end) for end in sorted([abs(difference["low"]), abs(difference["high"])]))
    if bound or (least == most and difference["measure"] in SHORTFALLS):
        return f" (by {least} or more)" if bound else ""
    side = f"{measure.side(difference['low'] > 0)} " * is_negligible(difference)
    return f" ({side}by {least})" if least == most else f" ({side}by {least} to {most})"
