"""A comparison as one tidy table, with a row for each run."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fabric.report.labels import Summary, policy_names, value_text

if TYPE_CHECKING:
    import polars as pl

_TEXT_COLUMNS = ("scenario", "variant", "policy", "flow_control", "engine", "status", "error")
_STATISTICS = ("mean", "p50", "p99", "p999", "max")
_COUNTERS = ("pauses", "drops", "marks", "cnps", "retransmits", "max_queue_bytes")
_WHOLE_COLUMNS = ("seed", "messages", "completed_messages", "delivered_bytes", *_COUNTERS)
_VARIED_COLUMNS = {"policy": "policy.table"}  # whose own name is taken
# In some countries a spreadsheet splits at semicolons, so a cell may begin after one.
_FORMULA = r"(^|[;\t\r\n])([ \t\r\n\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])"


def table_rows(runs: Sequence[Summary]) -> list[dict[str, Any]]:
    """A failed run has every column too, with nulls."""
    varied = {key: _of_one_type([run["varied"][key] for run in runs]) for key in runs[0]["varied"]}
    return [
        {"scenario": run["scenario"], "variant": run["variant"]}
        | {_VARIED_COLUMNS.get(key, key): values[row] for key, values in varied.items()}
        | {"policy": policy, **{key: run.get(key) for key in ("flow_control", "engine", "seed", "status")}}
        | _measures(run)
        | {"error": run.get("error")}
        for row, (run, policy) in enumerate(zip(runs, policy_names(runs), strict=True))
    ]


def data_frame(runs: Sequence[Summary]) -> "pl.DataFrame":
    import polars as pl

    types = dict.fromkeys(_TEXT_COLUMNS, pl.String) | dict.fromkeys(_WHOLE_COLUMNS, pl.Int64)
    return pl.DataFrame(table_rows(runs), schema_overrides=types, infer_schema_length=None).cast({pl.Null: pl.Float64})


def as_csv(frame: "pl.DataFrame") -> str:
    """An apostrophe keeps a spreadsheet from taking a name for a formula."""
    import polars as pl

    headings = pl.Series(frame.columns).str.replace_all(_FORMULA, "${1}'${2}")
    escaped = frame.with_columns(pl.col(pl.String).str.replace_all(_FORMULA, "${1}'${2}"))
    return escaped.rename(dict(zip(frame.columns, headings, strict=True))).write_csv()


def _of_one_type(values: list[Any]) -> list[Any]:
    types = {type(value) for value in values}
    are_numbers = types <= {int, float} and all(abs(value) < 2**63 for value in values)
    return values if are_numbers or types == {bool} else list(map(value_text, values))


def _measures(run: Summary) -> dict[str, Any]:
    def at(*keys: str) -> Any:
        return None if run["status"] == "failed" else reduce(getitem, keys, run)

    jobs = at("jobs") or []
    return {
        "makespan_s": at("makespan_s"),
        "iteration_s": mean_of_all([job["iteration_s"]["mean"] for job in jobs]),
        "turnaround_s": mean_of_all([job["turnaround_s"] for job in jobs]),
        "messages": at("messages", "count"),
        "completed_messages": at("messages", "completed"),
        "delivered_bytes": at("messages", "delivered_bytes"),
        **{f"latency_{name}_s": at("messages", "latency_s", name) for name in _STATISTICS},
        **{f"fct_{name}_s": at("messages", "fct_s", name) for name in _STATISTICS},
        **{f"slowdown_{name}": at("messages", "slowdown", name) for name in _STATISTICS},
        **{f"collective_{name}_s": at("collectives", "time_s", name) for name in _STATISTICS},
        **{name: at("network", name) for name in (*_COUNTERS, "max_link_utilization")},
    }


def mean_of_all(values: Sequence[float | None]) -> float | None:
    """None if any is missing: a mean of those that finished would flatter the run."""
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None
