"""Keeps finished work from being lost to a signal, or to a save that fails."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

from fabric.inputs.errors import InputError
from fabric.results.disk import PathLike
from fabric.study import interrupts


class UnsavedError(InputError):
    """The work is done, and is in `result`, but it could not be written."""

    result: Any


@contextmanager
def raising_afterwards(out: PathLike | None) -> Iterator[None]:
    """For a public function. A signal takes its usual course only when `out` has been written."""
    with interrupts.deferred(() if out is None else interrupts.TERMINATIONS):
        yield
        interrupts.raise_if_interrupted()


def making_tables() -> AbstractContextManager[None]:
    """Ctrl-C waits for this. polars would hear it too, and break off, unless it is imported first."""
    import_module("polars")
    return interrupts.deferred()


@contextmanager
def keeping(result: object) -> Iterator[None]:
    """While it is saved, neither a failure nor one Ctrl-C loses the result."""
    try:
        with making_tables():
            yield
    except (InputError, MemoryError) as cause:
        error = UnsavedError(str(cause) if isinstance(cause, InputError) else "out of memory while saving the tables")
        error.result = result
        raise error from None
