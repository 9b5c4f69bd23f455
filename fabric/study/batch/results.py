"""The runs of a batch as results. Tables stay on disk until they are asked for, as there may be thousands."""

from functools import cached_property
from pathlib import Path
from typing import Any

from fabric.inputs.errors import InputError
from fabric.results.disk import is_real_file, link_file
from fabric.results.folders import SUMMARY_FILE, own_names
from fabric.results.result import Result, files_of, load_result, tables_of
from fabric.results.stored import CHECKSUMS_FILE, SCENARIO_FILE, bytes_in, file_in, json_bytes, summary_in


class StoredResult(Result):
    """Its summary is the folder's, with any keys that a comparison adds."""

    def __init__(self, summary: dict[str, Any], folder: Path, owner: object = None) -> None:
        self.summary = summary
        self._folder, self._cost = folder, summary.get("cost")
        self._owner = owner  # a temporary store lasts as long as its results

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_folder", "_loaded"):
            raise AttributeError(name)
        return getattr(self._loaded, name)

    @cached_property
    def _loaded(self) -> Result:
        loaded = load_result(self._folder)
        self._check_is(loaded.summary)
        return loaded

    def _check_is(self, summary: dict[str, Any]) -> None:
        if summary.get("cost") != self._cost:  # no two runs take the same time
            raise InputError(f"{self._folder}: holds another run by now; load the comparison again")


class FailedResult(Result):
    """It keeps a run's place in the list, and has nothing but a summary."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary

    def __getattr__(self, name: str) -> Any:
        if name in ("scenario", "_table"):
            raise InputError(f"this run failed, so it has only a summary: {self.summary['error']}")
        raise AttributeError(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return FailedResult, (self.summary,)

    def __repr__(self) -> str:
        return f"Result(status='failed', error={self.summary['error']!r})"


def write_run(run: Result, draft: Path) -> None:
    """Into a new folder. A stored run's tables are neither read nor given room twice."""
    draft.mkdir()
    (draft / SUMMARY_FILE).write_bytes(json_bytes(run.summary))
    if not isinstance(run, StoredResult):
        for name, data in files_of(run).items():
            (draft / name).write_bytes(data)
        return
    folder, tables = run._folder, {f"{name}.parquet" for name in tables_of(run.summary)}
    for name in tables:
        link_file(file_in(folder, name), draft / name)
    # Files that the user has put beside it stay theirs, unless the list of ours is lost.
    others = own_names(folder) or {CHECKSUMS_FILE, *(path.name for path in folder.glob("[!.]*"))}
    for name in {SCENARIO_FILE, *(name for name in others if is_real_file(folder / name))} - {SUMMARY_FILE, *tables}:
        (draft / name).write_bytes(bytes_in(folder, name))  # a copy, since an editor may change text in place
    run._check_is(summary_in(folder))
