"""`compare` and `sweep`, and what they return."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fabric.inputs.errors import InputError, suggest
from fabric.results.disk import PathLike, output_path
from fabric.results.result import SCHEDULER_TABLES, TABLES, TAIL_TABLES, Result
from fabric.results.shown import has_only_endless_flows
from fabric.results.stored import FORMAT_VERSION, saving, table_files
from fabric.scenario.files import ScenarioLike
from fabric.study import signals
from fabric.study.batch.results import FailedResult, write_run
from fabric.study.batch.runner import Resources, run_cases
from fabric.study.cases import Case, Schemes, plan_cases
from fabric.study.estimates import statistics_of
from fabric.study.execute import Observer
from fabric.study.labels import Summary, point_of
from fabric.study.signals import keeping, raising_afterwards
from fabric.study.table import as_csv, data_frame

if TYPE_CHECKING:
    import polars as pl

PLOT_FILE, CSV_FILE, TABLE, RUNS_FOLDER = "tail.png", "table.csv", "table", "runs"
_WORST_FIRST = ("interrupted", "failed", "deadlock", "stuck", "completed")


class Comparison:
    """What `compare` and `sweep` return. docs/reference/outputs.md describes its summary and its table."""

    def __init__(self, summary: Summary, runs: list[Result], table: "pl.DataFrame | None" = None) -> None:
        self.summary, self.runs, self._table = summary, runs, table

    @property
    def table(self) -> "pl.DataFrame":
        if self._table is None:
            self._table = data_frame(self.summary["runs"])
        return self._table

    def pooled(self, table: str) -> "pl.DataFrame":
        """A table of every run, such as "messages", in one. The first columns say which run a row is of."""
        import polars as pl

        if table not in (names := [*TABLES, *SCHEDULER_TABLES, *TAIL_TABLES]):
            raise InputError(f"there is no table {table!r}; {suggest(str(table), names)}")
        labels = self.table[:, : self.table.columns.index("seed") + 1].with_row_index("run")
        rows = [
            getattr(run, table).with_columns(run=pl.lit(number, pl.UInt32))
            for number, run in enumerate(self.runs)
            if not isinstance(run, FailedResult)
        ]
        if not rows:
            raise InputError("every run failed, so there is nothing to pool; each one's summary has its error")
        return labels.join(pl.concat(rows, how="diagonal_relaxed"), on="run", maintain_order="right")

    def save(self, folder: PathLike) -> None:
        """Write the summary, the table, a comparison's tail plot and every run. Only an earlier result is replaced."""
        files = table_files({TABLE: self.table}) | {CSV_FILE: as_csv(self.table).encode()}
        with saving(output_path(folder), self.summary) as draft:
            for name, data in files.items():
                (draft / name).write_bytes(data)
            (draft / RUNS_FOLDER).mkdir()
            digits = len(str(len(self.runs) - 1))
            for row, run in enumerate(self.runs):
                if not isinstance(run, FailedResult):
                    write_run(run, draft / RUNS_FOLDER / f"{row:0{digits}}-{_safe_name(run.summary)}")
            if has_plot(self.summary) and not signals.is_interrupted():  # drawing takes seconds
                from fabric.report.figures.tail import save_tail

                save_tail([run for run in self.runs if not isinstance(run, FailedResult)], draft / PLOT_FILE)

    def _repr_html_(self) -> str:
        from fabric.report.comparison import comparison_page
        from fabric.report.html import as_fragment

        return as_fragment(comparison_page(self.summary))

    def __repr__(self) -> str:
        return f"Comparison(status={self.summary['status']!r}, runs={len(self.runs)})"


def has_plot(summary: Summary) -> bool:
    """A sweep would have a panel for each of its points, and endless flows have no tail."""
    runs = [run for run in summary["runs"] if run["status"] != "failed"]
    return any(not run["varied"] and not has_only_endless_flows(run) for run in runs)


def compare(
    scenarios: ScenarioLike | Iterable[ScenarioLike],
    *,
    policies: PathLike | Iterable[PathLike] | None = None,
    schemes: Schemes = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    threads: int = 1,
    workers: int | None = None,
    scheduler: object = None,
    out: PathLike | None = None,
) -> Comparison:
    """Run every scenario and each of its variants, under every policy and scheme, with `seeds` consecutive seeds.

    `schemes` names some of the scenario's, or gives their keys: `{"DRILL": {"network.routing": "drill"}}`.

    A scenario is anything that `run` takes. Runs share this machine's cores, or `workers` processes; or go to a Dask
    `scheduler`, given as an address, a client or a cluster. Those that `out` holds already are not run again.

    Bad input raises `InputError` before anything runs. A run that fails raises nothing, and has the status "failed".
    Ctrl-C writes `out` with the runs so far, and then raises `KeyboardInterrupt`. If writing `out` fails after the
    runs, the `InputError` has the comparison in its `result`.
    """
    resources = Resources(threads, workers, scheduler, starts_here=True)
    return _unless_interrupted(plan_cases(scenarios, policies, seeds, settings, schemes=schemes), resources, out)


def sweep(
    scenarios: ScenarioLike | Iterable[ScenarioLike],
    vary: Mapping[str, Iterable[Any]],
    *,
    policies: PathLike | Iterable[PathLike] | None = None,
    schemes: Schemes = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    threads: int = 1,
    workers: int | None = None,
    scheduler: object = None,
    out: PathLike | None = None,
) -> Comparison:
    """Run every combination of the values in `vary`, such as `{"network.mtu": [1024, 4096]}`.

    Its keys are a scenario's dotted keys, or "variant"; no other variant runs. The rest is as for `compare`.
    """
    resources = Resources(threads, workers, scheduler, starts_here=True)
    return _unless_interrupted(plan_cases(scenarios, policies, seeds, settings, vary or {}, schemes), resources, out)


def compare_cases(cases: list[Case], resources: Resources, out: PathLike | None, observer: Observer) -> Comparison:
    started_s = time.perf_counter()
    results, reused_runs = run_cases(cases, resources, None if out is None else output_path(out), observer)
    runs = [result.summary for result in results]
    statuses = [run["status"] for run in runs] + ["interrupted"] * (len(runs) < len(cases))
    summary = {
        "format_version": FORMAT_VERSION,
        "status": min(statuses, key=_WORST_FIRST.index),
        "planned_runs": len(cases),
        "runs": runs,
        **statistics_of(runs),
        "cost": {"reused_runs": reused_runs, "wall_s": time.perf_counter() - started_s},
    }
    comparison = Comparison(summary, results)
    if out is not None:
        with keeping(comparison):
            comparison.save(out)
    return comparison


def _unless_interrupted(cases: list[Case], resources: Resources, out: PathLike | None) -> Comparison:
    with raising_afterwards(out):
        comparison = compare_cases(cases, resources, out, Observer())
    if comparison.summary["status"] == "interrupted":
        raise KeyboardInterrupt
    return comparison


def _safe_name(run: Summary) -> str:
    values = "-".join(point_of(run).values())
    names = (run["scenario"], run["variant"] or "", values, run.get("scheme") or run["policy"], f"seed{run['seed']}")
    return "-".join(word for name in names for word in re.findall(r"[A-Za-z0-9_]+", name[:40]))
