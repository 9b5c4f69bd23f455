"""What the terminal and the HTML report both say of a comparison: its setups' names, and what went wrong."""

from collections.abc import Iterator
from typing import Any

from fabric.inputs.words import counted
from fabric.report.estimates import POLICY, SCENARIO, Setup
from fabric.report.labels import point_of, scenario_titles
from fabric.study.intervals import FEWEST_SEEDS

MEASURE_WORDS = {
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

Difference = dict[str, Any]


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

    def subject(self, key: str) -> str:
        return {POLICY: "the policy", SCENARIO: "the variant" if self._is_one_scenario else "the scenario"}.get(
            key, key
        )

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


def preposition(key: str) -> str:
    return "under" if key == POLICY else "with"


def too_few_seeds(seeds: int) -> str:
    return f"With {counted(seeds, 'seed')}, no difference can be told from chance. Use --seeds {FEWEST_SEEDS}."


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
