"""What setups are compared by. Each measure is a column of a comparison's table."""

from collections.abc import Callable
from typing import NamedTuple

from fabric.inputs.units import format_rate, format_size, time_text

PERCENTILES = {"p50": "p50", "p99": "p99", "p999": "p99.9"}  # that are shown, and their labels
FABRIC = "fabric_"  # before a tail of the messages that leave their NVLink domain


class Tail(NamedTuple):
    messages: str  # a key of a run's summary
    stats: str
    percentile: str


class Measure(NamedTuple):
    words: str  # in a sentence
    label: str  # of an axis
    unit: str
    leaves_out_unfinished: bool = False  # and so whatever was slowest
    tail: Tail | None = None

    def text(self, value: float) -> str:
        forms: dict[str, Callable[[float], str]] = {"s": time_text, "B": format_size, "b/s": format_rate}
        return forms[self.unit](value) if self.unit in forms else f"{round(value, 3):,g}{self.unit}"

    def side(self, is_higher: bool) -> str:
        return (("shorter", "longer") if self.unit == "s" else ("lower", "higher"))[is_higher]


def _tails(prefix: str) -> dict[str, Measure]:
    messages, kind = f"{prefix}messages", prefix.replace("_", " ")
    latencies = {
        f"{prefix}latency_{key}_s": Measure(
            f"{name} {kind}latency", f"{name} {kind}message latency", "s", True, Tail(messages, "latency_s", key)
        )
        for key, name in PERCENTILES.items()
    }
    words = f"p99 {kind}slowdown"
    return latencies | {f"{prefix}slowdown_p99": Measure(words, words, "x", True, Tail(messages, "slowdown", "p99"))}


MEASURES = {
    "makespan_s": Measure("makespan", "Makespan", "s", True),
    "iteration_s": Measure("iteration time", "Mean iteration time", "s"),
    "turnaround_s": Measure("turnaround", "Mean turnaround", "s"),
    "largest_iteration_s": Measure("largest jobs' iteration time", "Mean iteration time of the largest jobs", "s"),
    "largest_turnaround_s": Measure("largest jobs' turnaround", "Mean turnaround of the largest jobs", "s"),
    "delivered_bytes": Measure("volume delivered", "Delivered", "B"),
    **_tails(FABRIC),
    **_tails(""),
    "collective_mean_s": Measure("collective time", "Mean collective time", "s", True),
    "iterations": Measure("number of finished iterations", "Finished iterations", ""),
    "unfinished_jobs": Measure("number of unfinished jobs", "Unfinished jobs", ""),
    "unfinished_flows": Measure("number of unfinished flows", "Unfinished flows", ""),
    "goodput_bps": Measure("goodput", "Goodput of the endless flows", "b/s"),
    "least_goodput_bps": Measure("slowest flow's goodput", "Goodput of the slowest endless flow", "b/s"),
    "jain_index": Measure("fairness index", "Jain's index of the endless flows", ""),
}
HEADLINES = ("turnaround_s", "iteration_s", "makespan_s", "goodput_bps", "delivered_bytes")  # the best first
TAILS = ("latency_p999_s", "latency_p99_s")  # likewise
SHORTFALLS = ("unfinished_jobs", "unfinished_flows", "iterations")
OF_LARGEST_JOBS = ("largest_turnaround_s", "largest_iteration_s")
OF_ENDLESS_FLOWS = ("goodput_bps", "least_goodput_bps", "jain_index")
