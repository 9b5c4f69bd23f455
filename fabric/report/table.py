"""A comparison as one tidy table, with a row for each run."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fabric.report.labels import Summary, policy_names

if TYPE_CHECKING:
    import polars as pl

_TEXT_COLUMNS = ("scenario", "variant", "policy", "flow_control", "status")
_STATISTICS = ("mean", "p50", "p99", "p999", "max")
_COUNTERS = ("pauses", "drops", "marks", "cnps", "retransmits", "max_queue_bytes", "max_link_utilization")


def table_rows(runs: Sequence[Summary]) -> list[dict[str, Any]]:
    return [_row(run, policy) for run, policy in zip(runs, policy_names(runs), strict=True)]


def data_frame(runs: Sequence[Summary]) -> "pl.DataFrame":
    import polars as pl

    frame = pl.DataFrame(
        table_rows(runs), schema_overrides=dict.fromkeys(_TEXT_COLUMNS, pl.String), infer_schema_length=None
    )
    return frame.cast({pl.Null: pl.Float64})


def as_csv(frame: "pl.DataFrame") -> str:
    """An apostrophe keeps a spreadsheet from taking a name for a formula."""
    import polars as pl

    return frame.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}")).write_csv()


def _row(run: Summary, policy: str) -> dict[str, Any]:
    messages, jobs = run["messages"], run["jobs"]
    return {
        "scenario": run["scenario"],
        "variant": run["variant"],
        "policy": policy,
        **{key: run[key] for key in ("flow_control", "seed", "status", "makespan_s")},
        "iteration_s": mean_of_all([job["iteration_s"]["mean"] for job in jobs]),
        "turnaround_s": mean_of_all([job["turnaround_s"] for job in jobs]),
        "messages": messages["count"],
        "completed_messages": messages["completed"],
        "delivered_bytes": messages["delivered_bytes"],
        **{f"latency_{name}_s": messages["latency_s"][name] for name in _STATISTICS},
        **{f"fct_{name}_s": messages["fct_s"][name] for name in _STATISTICS},
        **{f"slowdown_{name}": messages["slowdown"][name] for name in _STATISTICS},
        **{f"collective_{name}_s": run["collectives"]["time_s"][name] for name in _STATISTICS},
        **{name: run["network"][name] for name in _COUNTERS},
    }


def mean_of_all(values: Sequence[float | None]) -> float | None:
    """None if any is missing: a mean of those that finished would flatter the run."""
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None
