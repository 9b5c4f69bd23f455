"""Notices and progress, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fabric.cli.answer import notify
from fabric.inputs.units import format_time
from fabric.inputs.words import printable
from fabric.policy.compiled import DEBUG_NOTICE
from fabric.study.execute import Observer

if TYPE_CHECKING:
    from rich.progress import Progress


class _Log(Observer):
    """A line for each run."""

    def show(self, notice: str) -> None:
        notify(notice)

    def on_run(self, title: str) -> None:
        notify(printable(title))


class _Bar(_Log):
    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._task = progress.add_task("Setting up", total=None, simulated="")
        self._title = "Running"

    def show(self, notice: str) -> None:
        if notice == DEBUG_NOTICE:
            self._progress.stop()  # it would draw over the debugger's prompt
        super().show(notice)

    def on_run(self, title: str) -> None:
        self._title = printable(title)
        self._progress.reset(self._task, description=self._title, simulated="")

    def on_progress(self, share: float, now_s: float) -> None:
        simulated = f"at {format_time(now_s)}"
        self._progress.update(self._task, description=self._title, total=1, completed=share, simulated=simulated)


@contextmanager
def watching() -> Iterator[Observer]:
    """On a terminal, a bar that leaves no trace."""
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.table import Column

    columns = (
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=45)),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[simulated]:<11}"),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(*columns, console=console, transient=True, refresh_per_second=5) as progress:
        yield _Bar(progress)
