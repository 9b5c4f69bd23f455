"""`load`, for the output of any command that writes runs."""

import os
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.report.comparison import PARQUET_FILE, RUNS_FOLDER, Comparison
from fabric.report.labels import Summary
from fabric.results.record import FORMAT_VERSION
from fabric.results.result import SUMMARY_FILE, Result
from fabric.scenario.files import ScenarioLike
from fabric.scenario.scenario import Scenario
from fabric.study import run
from fabric.study.batch.results import FailedResult, StoredResult, summary_in
from fabric.study.batch.store import STORE_FOLDER


def load(source: ScenarioLike) -> Scenario | Result | Comparison:
    """The `Result` or `Comparison` in an output folder; or, of anything that `run` takes, the validated `Scenario`."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 (it never raises)
        folder = Path(source)
        if (folder / SUMMARY_FILE).is_file():
            if "planned_runs" in (summary := summary_in(folder)):
                return _comparison_in(folder.absolute(), summary)
        elif (folder / STORE_FOLDER).is_dir():
            raise InputError(f"{folder}: its runs were stopped before the end; repeat the command, which resumes them")
    return run.load(source)


def _comparison_in(folder: Path, summary: Summary) -> Comparison:
    """The statistics and the table are read, not made again, so they stay as the version that wrote them had them."""
    import polars as pl

    if (version := summary.get("format_version")) != FORMAT_VERSION:
        path = folder / SUMMARY_FILE
        raise InputError(
            f"{path}: format_version is {version!r}, and this fabricsim reads {FORMAT_VERSION}; upgrade it"
        )
    try:
        table = pl.read_parquet((folder / PARQUET_FILE).read_bytes())
    except (OSError, pl.exceptions.PolarsError):
        table = None  # the summary has all that it holds
    numbers = {
        file.parent: file.parent.name.partition("-")[0] for file in folder.glob(f"{RUNS_FOLDER}/*/{SUMMARY_FILE}")
    }
    # In reverse, so that a user's "0-name copy" loses to "0-name".
    places = {int(number): place for place, number in sorted(numbers.items(), reverse=True) if number.isdecimal()}
    runs: list[Result] = [
        FailedResult(each)
        if each["status"] == "failed"
        else StoredResult(each, places.get(row, folder / RUNS_FOLDER / f"{row}-*"))
        for row, each in enumerate(summary["runs"])
    ]
    return Comparison(summary, runs, table)
