"""Ctrl-C, and the signals that stand for it.

Within `deferred()`, the first one is only noted, so that work can stop where it is in one piece, and be saved. Within
`prompt()`, it raises `KeyboardInterrupt` at once. The innermost of the two holds, and a second Ctrl-C always raises.
They do nothing outside the main thread, and leave alone a signal that is ignored or has a handler of the user's.
"""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

from fabric.inputs.errors import InputError
from fabric.results.disk import PathLike

TERMINATIONS = signal.SIGTERM, signal.SIGHUP  # a batch system's time limit, and a closed terminal


class _SignalState:
    """A process has one set of handlers, so it has one of these."""

    def __init__(self) -> None:
        self.defers: list[bool] = []  # for each open block
        self.replaced: dict[int, Any] = {}  # the handlers that were there before
        self.first: int | None = None  # the signal that came
        self.has_work = False
        self.on_stopping: Callable[[], None] = lambda: None


_state = _SignalState()


@contextmanager
def deferred(also: Iterable[int] = ()) -> Iterator[None]:
    """`also` names more signals to hear. If one comes, it takes its usual course when the outermost block ends."""
    yield from _block(True, also)


@contextmanager
def prompt() -> Iterator[None]:
    """It also raises on entry, for a signal that was deferred."""
    yield from _block(False, ())


@contextmanager
def until_exit(on_stopping: Callable[[], None]) -> Iterator[None]:
    """For the command: every signal ends in `KeyboardInterrupt`, and afterwards none can change the exit status."""
    _state.on_stopping = on_stopping
    _state.defers.append(False)
    _install(TERMINATIONS)
    try:
        yield
    finally:
        for number in (signal.SIGINT, *TERMINATIONS):
            signal.signal(number, signal.SIG_IGN)


def is_interrupted() -> bool:
    return _state.first is not None and _is_main_thread()


def raise_if_interrupted() -> None:
    if is_interrupted():
        raise KeyboardInterrupt


def note_work() -> None:
    """From now on there is something to save, so stopping may take a while, and the command says so."""
    _state.has_work = True


def _block(defers: bool, also: Iterable[int]) -> Iterator[None]:
    if not _is_main_thread():
        yield
        return
    depth = len(_state.defers)
    try:
        _state.defers.append(defers)
        _install(also)
        if not defers:
            raise_if_interrupted()
        yield
    finally:
        del _state.defers[depth:]
        if not depth:
            _restore()


def _install(also: Iterable[int]) -> None:
    """Again if it is there already: importing polars puts a handler in front, which breaks off its work."""
    for number in (signal.SIGINT, *also):
        usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        if signal.getsignal(number) in (usual, _handle):
            _state.replaced[number] = usual
            signal.signal(number, _handle)


def _restore() -> None:
    while _state.replaced:
        signal.signal(*_state.replaced.popitem())
    first, _state.first = _state.first, None
    if first and first != signal.SIGINT:
        signal.raise_signal(first)


def _handle(number: int, _frame: object) -> None:
    if _state.first is None:
        _state.first = number
        if _state.has_work:
            _state.on_stopping()
        if _state.defers[-1:] != [True]:
            raise KeyboardInterrupt
    elif number == signal.SIGINT:  # the others may come twice, as from `timeout`, and must not cost the save
        raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class UnsavedError(InputError):
    """The work is done, and is in `result`, but it could not be written."""

    result: Any


@contextmanager
def raising_afterwards(out: PathLike | None) -> Iterator[None]:
    """For a public function. A signal takes its usual course only when `out` has been written."""
    with deferred(() if out is None else TERMINATIONS):
        yield
        raise_if_interrupted()


def making_tables() -> AbstractContextManager[None]:
    """Ctrl-C waits for this. polars would hear it too, and break off, unless it is imported first."""
    import_module("polars")
    return deferred()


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
