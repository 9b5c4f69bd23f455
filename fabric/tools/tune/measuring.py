"""Runs a scenario under some settings, on several seeds, and keeps what the tuner judges by."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any

from fabric.inputs.errors import InputError, suggest
from fabric.results.shown import censored_latency, message_groups
from fabric.scenario.scenario import Scenario
from fabric.study.execute import Observer
from fabric.study.run import load_run_and_save

OBJECTIVES = "p99", "turnaround"
_LEAST_WORK = 0.99  # of what the current settings get done; a run of set duration could otherwise win by doing less
_PATIENCE = 10  # a run that lasts this many times as long as under the current settings is given up


@dataclass(frozen=True)
class Goal:
    objective: str
    tag: str | None = None
    max_pauses: int | None = None

    def value_s(self, summary: dict[str, Any]) -> float | None:
        if self.is_set_by_endless_flows(summary):
            return None
        if self.objective == "p99":
            messages = self.messages(summary)  # of which those that never arrived may be the very slowest
            return messages["latency_s"]["p99"] and censored_latency(messages)["p99"]
        times_s = [job["turnaround_s"] for job in summary["jobs"]]
        if not times_s:
            flows = summary["flows"]
            return summary["makespan_s"] if flows["completed"] == flows["count"] else None
        return None if None in times_s else fmean(times_s)

    def is_set_by_endless_flows(self, summary: dict[str, Any]) -> bool:
        """They last as long as the scenario says, whatever the settings."""
        if not (endless := summary.get("endless_flows")) or self.tag is not None:
            return False
        if self.objective == "p99":
            return 100 * endless["completed"] > self.messages(summary)["latency_s"]["count"]
        return not summary["jobs"]

    def messages(self, summary: dict[str, Any]) -> dict[str, Any]:
        tags = {each["tag"]: each for each in summary["tags"]}
        if self.tag is not None and self.tag not in tags:
            raise InputError(f"--tag {self.tag}: no flow has that tag; {suggest(self.tag, tags)}")
        return next(iter(message_groups(summary).values())) if self.tag is None else tags[self.tag]


@dataclass(frozen=True)
class Runs:
    """One for each seed, but they end at the first that fails."""

    goal: Goal
    summaries: list[dict[str, Any]]
    last_s: float  # the latest that any ran to
    given_up: str = ""  # why

    @property
    def have_finished(self) -> bool:
        ends = ((each["status"], self.goal.value_s(each)) for each in self.summaries)
        return not self.given_up and all(status == "completed" and value_s for status, value_s in ends)

    @property
    def values_s(self) -> list[float]:
        return [self.goal.value_s(each) or math.inf for each in self.summaries]

    @property
    def value_s(self) -> float:
        return geometric_mean(self.values_s)

    @property
    def excess_pauses(self) -> int:
        """The cap holds for every run."""
        return 0 if self.goal.max_pauses is None else max(self.most("pauses") - self.goal.max_pauses, 0)

    def most(self, counter: str) -> int:
        return max(each["network"][counter] for each in self.summaries)

    def keep_up_with(self, other: "Runs") -> bool:
        done = zip(self._work(), other._work(), strict=True)
        return self.have_finished and all(own >= _LEAST_WORK * theirs for own, theirs in done)

    def figures(self) -> dict[str, Any] | None:
        if not self.have_finished:
            return None
        return {
            "value_s": self.value_s,
            "values_s": self.values_s,
            "makespan_s": geometric_mean(each["makespan_s"] for each in self.summaries),
            **{counter: self.most(counter) for counter in ("pauses", "drops", "max_queue_bytes")},
        }

    def _work(self) -> tuple[int, int, int]:
        return (
            sum(each["messages"]["completed"] for each in self.summaries),
            sum(each["messages"]["delivered_bytes"] for each in self.summaries),
            sum(self.goal.messages(each)["completed"] for each in self.summaries),
        )


def measure(
    scenario: Scenario,
    goal: Goal,
    settings: Mapping[str, Any],
    seeds: Iterable[int],
    observer: Observer,
    current: Runs | None = None,
) -> Runs:
    """With the `current` settings' runs, these are on trial: if the policy refuses them or fails, they just lose."""
    watch, summaries = _Watch(observer, _PATIENCE * current.last_s if current else math.inf, bool(current)), []
    for seed in seeds:
        try:
            summaries.append(load_run_and_save(scenario, {**settings, "seed": seed}, 1, None, watch).summary)
        except InputError as error:
            if current is None:
                raise
            return Runs(goal, summaries, watch.last_s, given_up=str(error))
        if summaries[-1]["status"] == "interrupted":
            raise KeyboardInterrupt
        if summaries[-1]["status"] != "completed":
            break
    return Runs(goal, summaries, watch.last_s)


class _Watch(Observer):
    def __init__(self, observer: Observer, limit_s: float, is_quiet: bool) -> None:
        self._observer, self._limit_s, self._is_quiet, self.last_s = observer, limit_s, is_quiet, 0.0

    def announce(self, notice: str) -> None:
        if not self._is_quiet:
            self._observer.announce(notice)

    def on_progress(self, share: float, now_s: float) -> None:
        self.last_s = max(self.last_s, now_s)
        if now_s > self._limit_s and share < 1:
            raise InputError(f"it ran {_PATIENCE} times as long as under the current settings")
        self._observer.on_progress(share, now_s)
