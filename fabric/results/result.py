"""A run's result, as users hold it."""

import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli

from fabric.inputs.errors import InputError
from fabric.results import stored
from fabric.results.disk import PathLike, output_path
from fabric.results.folders import SUMMARY_FILE
from fabric.results.record import RunRecord
from fabric.scenario.files import as_toml
from fabric.scenario.scenario import Scenario

if TYPE_CHECKING:
    import polars as pl

_SERIES = ("port_series", "rate_series", "tag_series", "state_series")
TABLES = ("messages", "collectives", "iterations", "jobs", "ports", *_SERIES)
DETAIL_TABLES = ("spans", "queue_distribution")  # a summary has the key `queue_bytes` if it has these
SCHEDULER_TABLES = ("allocations", "interference", "samples")
TAIL_TABLES = ("tail_messages", "tail_collectives", "queue_shares", "pause_trees")


class Result:
    """What `run` and `load` return. Its tables are polars data frames; docs/reference/outputs.md lists them."""

    def __init__(
        self,
        summary: dict[str, Any],
        scenario: Scenario,
        table: Callable[[str], "pl.DataFrame"],
        model_file: Callable[[str], bytes],
    ) -> None:
        self.summary = summary
        self.scenario = scenario
        self._table = cache(table)
        self._model_file = model_file

    @property
    def messages(self) -> "pl.DataFrame":
        return self._table("messages")

    @property
    def collectives(self) -> "pl.DataFrame":
        return self._table("collectives")

    @property
    def iterations(self) -> "pl.DataFrame":
        return self._table("iterations")

    @property
    def jobs(self) -> "pl.DataFrame":
        return self._table("jobs")

    @property
    def ports(self) -> "pl.DataFrame":
        return self._table("ports")

    @property
    def port_series(self) -> "pl.DataFrame":
        return self._table("port_series")

    @property
    def rate_series(self) -> "pl.DataFrame":
        return self._table("rate_series")

    @property
    def tag_series(self) -> "pl.DataFrame":
        return self._table("tag_series")

    @property
    def state_series(self) -> "pl.DataFrame":
        return self._table("state_series")

    @property
    def spans(self) -> "pl.DataFrame":
        return self._detail_table("spans")

    @property
    def queue_distribution(self) -> "pl.DataFrame":
        return self._detail_table("queue_distribution")

    @property
    def allocations(self) -> "pl.DataFrame":
        return self._scheduler_table("allocations")

    @property
    def interference(self) -> "pl.DataFrame":
        return self._scheduler_table("interference")

    @property
    def samples(self) -> "pl.DataFrame":
        return self._scheduler_table("samples")

    @property
    def tail_messages(self) -> "pl.DataFrame":
        return self._tail_table("tail_messages")

    @property
    def tail_collectives(self) -> "pl.DataFrame":
        return self._tail_table("tail_collectives")

    @property
    def queue_shares(self) -> "pl.DataFrame":
        return self._tail_table("queue_shares")

    @property
    def pause_trees(self) -> "pl.DataFrame":
        return self._tail_table("pause_trees")

    def _detail_table(self, name: str) -> "pl.DataFrame":
        if name not in tables_of(self.summary):
            raise InputError(f"{name}: a scheduler's result has none, nor has one that an earlier version stored")
        return self._table(name)

    def _tail_table(self, name: str) -> "pl.DataFrame":
        if name not in tables_of(self.summary):
            raise InputError(f"{name}: this run did not explain its tail; set output.explain_tail = true")
        return self._table(name)

    def _scheduler_table(self, name: str) -> "pl.DataFrame":
        if name not in tables_of(self.summary):
            raise InputError(f"{name}: only the scheduler makes this table; add [scheduler] to the scenario")
        return self._table(name)

    def save(self, folder: PathLike) -> None:
        """Write the summary, the resolved scenario and the tables. Only an earlier result is ever replaced."""
        files = files_of(self)
        with stored.saving(output_path(folder), self.summary) as draft:
            for name, data in files.items():
                (draft / name).write_bytes(data)

    def __reduce__(self) -> tuple[Any, ...]:
        """With its tables built, so that it can come back from a process pool."""
        tables = {name: self._table(name) for name in tables_of(self.summary)}
        files = {key: self._model_file(key) for key in _model_files(self.scenario)}
        return Result, (self.summary, self.scenario, tables.__getitem__, files.__getitem__)

    def _repr_html_(self) -> str | None:
        """For notebooks, which fall back on `repr` for a run that failed."""
        from fabric.report.html import as_fragment
        from fabric.report.run import run_page

        return None if self.summary["status"] == "failed" else as_fragment(run_page(self.summary))

    def __repr__(self) -> str:
        keys = ", ".join(f"{key}={self.summary[key]!r}" for key in ("status", "policy", "makespan_s"))
        return f"Result({keys})"


def tables_of(summary: dict[str, Any]) -> tuple[str, ...]:
    optional = {"queue_bytes": DETAIL_TABLES, "scheduler": SCHEDULER_TABLES, "tail": TAIL_TABLES}
    return TABLES + tuple(name for key, names in optional.items() if key in summary for name in names)


def files_of(result: Result) -> dict[str, bytes]:
    """Those of its folder, by name, but for the summary."""
    files = {name: result._model_file(key) for key, name in _model_files(result.scenario).items()}
    files[stored.SCENARIO_FILE] = as_toml(result.scenario).encode(errors="replace")
    return files | stored.table_files({name: result._table(name) for name in tables_of(result.summary)})


def result_of(run: RunRecord, scenario: Scenario) -> Result:
    return Result(run.summary, scenario, partial(_build_table, run, scenario), partial(_build_file, run, scenario))


def _build_table(run: RunRecord, scenario: Scenario, name: str) -> "pl.DataFrame":
    from fabric.results import ns3, tables

    table = getattr(tables, name)(run)
    return ns3.renumbered(table, run.fabric) if scenario.output.file_numbers else table


def _model_files(scenario: Scenario) -> dict[str, str]:
    """The names of the files in the ns-3 model's formats, by the key that asks for them."""
    return {key: name for key in ("fct_file", "pfc_file") if (name := getattr(scenario.output, key))}


def _build_file(run: RunRecord, scenario: Scenario, key: str) -> bytes:
    from fabric.results import ns3

    return ns3.fct_file(run, scenario) if key == "fct_file" else ns3.pfc_file(run)


def result_in(files: dict[str, bytes]) -> Result:
    """From the files of a folder that could not be written."""
    import polars as pl

    scenario = Scenario(**tomli.loads(files[stored.SCENARIO_FILE].decode()))
    return Result(
        json.loads(files[SUMMARY_FILE]),
        scenario,
        lambda name: pl.read_parquet(files[f"{name}.parquet"]),
        lambda key: files[_model_files(scenario)[key]],
    )


def load_result(folder: Path) -> Result:
    return stored.read_whole(folder, _read_result)


def _read_result(folder: Path) -> Result:
    from fabric.results.shapes import Run

    summary = stored.summary_in(folder)
    if "runs" in summary:
        raise InputError(f"{folder}: holds several runs; load one of the folders in {folder / 'runs'}")
    stored.check_shape(summary, Run, folder / SUMMARY_FILE)
    tables = {name: stored.table_in(folder, name) for name in tables_of(summary)}
    scenario, files = stored.scenario_in(folder), {}
    for key, name in _model_files(scenario).items():
        try:
            files[key] = stored.bytes_in(folder, name)
        except InputError:  # moved to where the scripts look for it, which is no reason to refuse the rest
            scenario = scenario.model_copy(update={"output": scenario.output.model_copy(update={key: None})})
    return Result(summary, scenario, tables.__getitem__, files.__getitem__)
