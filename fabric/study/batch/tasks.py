"""One run, as it travels to a worker and back."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.results.result import Result
from fabric.scenario.scenario import Scenario
from fabric.study.batch.inputs import Digests, Inputs
from fabric.study.batch.watching import watched
from fabric.study.execute import Observer
from fabric.study.run import run_observed


@dataclass(frozen=True)
class Task:
    key: str
    title: str
    scenario: Scenario
    inputs: Inputs
    threads: int


@dataclass(frozen=True)
class Reply:
    """A result, in memory or as the files of its folder; or else an error."""

    result: Result | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    read: dict[str, str] = field(default_factory=dict)  # the digests of the user's files that the run opened
    error: str | None = None


def perform(task: Task, observer: Observer, digests: Digests, as_files: bool) -> Reply:
    """Whatever goes wrong in a run is that run's failure alone."""
    try:
        with watched() as reads:
            result = run_observed(task.scenario, {}, task.threads, None, observer)
        read = digests.of_users_files(reads)
        if as_files and result.summary["status"] != "interrupted":
            return Reply(files=_files_of(result), read=read)
        return Reply(result, read=read)
    except InputError as error:
        return Reply(error=str(error))
    except MemoryError:
        return Reply(error="out of memory; use fewer workers, or a smaller scenario")
    except (Exception, SystemExit) as error:
        return Reply(error=f"{type(error).__name__}: {error}")


def _files_of(result: Result) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="fabricsim-") as folder:
        result.save(folder)
        return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
