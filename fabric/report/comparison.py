"""`compare`, and what it returns."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fabric.report.labels import Summary
from fabric.report.table import as_csv, data_frame
from fabric.results.folders import check_folder, fresh_folder
from fabric.results.record import FORMAT_VERSION
from fabric.results.result import SUMMARY_FILE, Result
from fabric.scenario.files import ScenarioLike
from fabric.study.compare import check_cases, plan_cases, run_cases
from fabric.study.execute import Observer, tuning_for
from fabric.study.run import PathLike

if TYPE_CHECKING:
    import polars as pl

PLOT_FILE = "tail.png"
_WORST_FIRST = ("interrupted", "deadlock", "stuck", "completed")


class Comparison:
    """What `compare` returns. docs/results.md describes its summary and its table."""

    def __init__(self, runs: list[Result], planned_runs: int) -> None:
        statuses = [run.summary["status"] for run in runs] + ["interrupted"] * (len(runs) < planned_runs)
        self.runs = runs
        self.summary: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "status": min(statuses, key=_WORST_FIRST.index),
            "planned_runs": planned_runs,
            "runs": [run.summary for run in runs],
        }

    @cached_property
    def table(self) -> "pl.DataFrame":
        return data_frame(self.summary["runs"])

    def save(self, folder: PathLike) -> None:
        """Write the summary, the table, the tail plot and every run. Only an earlier result is ever replaced."""
        from fabric.report.tail import save_tail

        with fresh_folder(Path(folder)) as draft:
            (draft / SUMMARY_FILE).write_text(json.dumps(self.summary, indent=2) + "\n")
            (draft / "table.csv").write_text(as_csv(self.table), encoding="utf-8", newline="")
            with (draft / "table.parquet").open("wb") as file:
                self.table.write_parquet(file)
            save_tail(self.runs, draft / PLOT_FILE)
            with fresh_folder(draft / "runs") as runs:
                for row, run in enumerate(self.runs):
                    run.save(runs / f"{row:0{len(str(len(self.runs) - 1))}}-{_safe_name(run.summary)}")

    def __repr__(self) -> str:
        return f"Comparison(status={self.summary['status']!r}, runs={len(self.runs)})"


def compare(
    scenarios: ScenarioLike | Iterable[ScenarioLike],
    *,
    policies: PathLike | Iterable[PathLike] | None = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    threads: int = 1,
    out: PathLike | None = None,
) -> Comparison:
    """Run every scenario and each of its variants, under every policy, with `seeds` consecutive seeds.

    A scenario is anything that `run` takes. Bad input raises `InputError` before anything runs. Ctrl-C writes `out`
    with the runs so far, and then raises `KeyboardInterrupt`.
    """
    comparison = compare_observed(scenarios, policies, seeds, settings, threads, out, Observer())
    if comparison.summary["status"] == "interrupted":
        raise KeyboardInterrupt
    return comparison


def compare_observed(
    scenarios: ScenarioLike | Iterable[ScenarioLike],
    policies: PathLike | Iterable[PathLike] | None,
    seeds: int,
    settings: Mapping[str, Any] | None,
    threads: int,
    out: PathLike | None,
    observer: Observer,
) -> Comparison:
    tuning, cases = tuning_for(threads), plan_cases(scenarios, policies, seeds, settings)
    if out is not None:
        check_folder(Path(out), {case.scenario._source for case in cases})
    check_cases(cases[::seeds], observer)  # no input is good for one seed and bad for another
    comparison = Comparison(run_cases(cases, tuning, observer), len(cases))
    if out is not None:
        comparison.save(out)
    return comparison


def _safe_name(run: Summary) -> str:
    names = (run["scenario"], run["variant"] or "", run["policy"], f"seed{run['seed']}")
    return "-".join(word for name in names for word in re.findall(r"[A-Za-z0-9_]+", name[:40]))
