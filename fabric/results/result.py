"""A run's result, as users hold it."""

import json
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_text
from fabric.results.folders import fresh_folder
from fabric.results.record import FORMAT_VERSION, RunRecord
from fabric.scenario.files import as_toml, load_scenario
from fabric.scenario.scenario import Scenario

if TYPE_CHECKING:
    import polars as pl

SUMMARY_FILE, SCENARIO_FILE = "summary.json", "scenario.toml"
_SERIES = ("port_series", "rate_series", "tag_series", "state_series")
TABLES = ("messages", "collectives", "iterations", "jobs", "ports", *_SERIES)
SCHEDULER_TABLES = ("allocations", "interference", "samples")
TAIL_TABLES = ("tail_messages", "tail_collectives", "queue_shares", "pause_trees")


class Result:
    """What `run` and `load` return. Its tables are polars data frames; docs/results.md lists their columns."""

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

    def _tail_table(self, name: str) -> "pl.DataFrame":
        if name not in _tables_of(self.summary):
            raise InputError(f"{name}: this run did not explain its tail; set output.explain_tail = true")
        return self._table(name)

    def _scheduler_table(self, name: str) -> "pl.DataFrame":
        if name not in _tables_of(self.summary):
            raise InputError(f"{name}: only the scheduler makes this table; add [scheduler] to the scenario")
        return self._table(name)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the summary, the resolved scenario and the tables. Only an earlier result is ever replaced."""
        with fresh_folder(Path(folder)) as draft:
            (draft / SUMMARY_FILE).write_text(json.dumps(self.summary, indent=2) + "\n")
            (draft / SCENARIO_FILE).write_text(as_toml(self.scenario), encoding="utf-8")
            for name in _tables_of(self.summary):
                with (draft / f"{name}.parquet").open("wb") as file:
                    self._table(name).write_parquet(file)
            for key, name in _model_files(self.scenario).items():
                (draft / name).write_bytes(self._model_file(key))

    def _repr_html_(self) -> str | None:
        """For notebooks, which fall back on `repr` for a run that failed."""
        from fabric.results.display import as_html

        return None if self.summary["status"] == "failed" else as_html(self.summary, _tables_of(self.summary))

    def __repr__(self) -> str:
        keys = ", ".join(f"{key}={self.summary[key]!r}" for key in ("status", "policy", "makespan_s"))
        return f"Result({keys})"


def _tables_of(summary: dict[str, Any]) -> tuple[str, ...]:
    return TABLES + SCHEDULER_TABLES * ("scheduler" in summary) + TAIL_TABLES * ("tail" in summary)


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


def load_result(folder: Path) -> Result:
    import polars as pl

    path = folder / SUMMARY_FILE
    try:
        summary = json.loads(read_text(path))
        version = summary["format_version"]
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path}: is not a summary that fabricsim wrote; name the folder given to --out") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: format_version is {version!r}, and this fabricsim reads {FORMAT_VERSION}; upgrade it"
        )
    if "runs" in summary:
        raise InputError(f"{folder}: holds a comparison; load a folder in {folder / 'runs'}, or read its table.parquet")
    tables = {}
    for name in _tables_of(summary):
        try:
            tables[name] = pl.read_parquet((folder / f"{name}.parquet").read_bytes())
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(f"{folder / name}.parquet: is missing or damaged; run {SCENARIO_FILE} again") from None
    scenario, files = load_scenario(folder / SCENARIO_FILE), {}
    for key, name in _model_files(scenario).items():
        try:
            files[key] = (folder / name).read_bytes()
        except OSError:  # moved to where the scripts look for it, which is no reason to refuse the rest
            scenario = scenario.model_copy(update={"output": scenario.output.model_copy(update={key: None})})
    return Result(summary, scenario, tables.__getitem__, files.__getitem__)
