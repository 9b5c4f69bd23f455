"""The runs of a batch as results. Tables stay on disk until they are asked for, as there may be thousands."""

import json
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_text
from fabric.results.folders import fresh_folder, own_names
from fabric.results.result import SUMMARY_FILE, Result, load_result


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
        self._check_folder()
        return load_result(self._folder)

    def _check_folder(self) -> None:
        if summary_in(self._folder).get("cost") != self._cost:  # no two runs take the same time
            raise InputError(f"{self._folder}: holds another run by now; load the comparison again")

    def link_into(self, folder: Path) -> None:
        """Save it without reading its tables, or taking room for them twice."""
        self._check_folder()
        with fresh_folder(folder) as draft:
            # Files that the user has put beside it stay theirs, unless the list of ours is lost.
            for name in own_names(self._folder) or [path.name for path in self._folder.glob("[!.]*") if path.is_file()]:
                _link(self._folder / name, draft / name)
            (draft / SUMMARY_FILE).write_text(json.dumps(self.summary, indent=2) + "\n")


class FailedResult(Result):
    """It keeps a run's place in the list, and has nothing but a summary."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary

    def __getattr__(self, name: str) -> Any:
        if name in ("scenario", "_table"):
            raise InputError(f"this run failed, so it has only a summary: {self.summary['error']}")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Result(status='failed', error={self.summary['error']!r})"


def summary_in(folder: Path) -> dict[str, Any]:
    path = folder / SUMMARY_FILE
    try:
        summary = json.loads(read_text(path))
    except json.JSONDecodeError:
        summary = None
    if not isinstance(summary, dict):
        raise InputError(f"{path}: is not a summary that fabricsim wrote; name the folder given to --out")
    return summary


def _link(source: Path, target: Path) -> None:
    """Text is copied, since an editor may change it in place."""
    if source.suffix == ".parquet":
        with suppress(OSError):
            target.hardlink_to(source)
    if not target.exists():
        shutil.copyfile(source, target)
