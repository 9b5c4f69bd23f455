"""Ctrl-C, and the signals that stand for it.

Within `deferred()`, the first one is only noted, so that work can stop where it is in one piece, and be saved. Within
`prompt()`, it raises `KeyboardInterrupt` at once. The innermost of the two holds, and a second signal always raises.
They do nothing outside the main thread, and leave alone a signal that is ignored or has a handler of the user's.
"""

import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

TERMINATIONS = signal.SIGTERM, signal.SIGHUP  # a batch system's time limit, and a closed terminal
ECHO_S = 0.2  # a launcher may pass on a signal that its whole group has had too


class _Hearing:
    """A process has one set of handlers, so it has one of these."""

    def __init__(self) -> None:
        self.defers: list[bool] = []  # for each open block
        self.replaced: dict[int, Any] = {}  # the handlers that were there before
        self.first: tuple[int, float] | None = None  # signal, and when it came
        self.has_work = False


_hearing = _Hearing()


@contextmanager
def deferred(also: Iterable[int] = ()) -> Iterator[None]:
    """`also` names more signals to hear. If one comes, it takes its usual course when the outermost block ends."""
    yield from _block(True, also)


@contextmanager
def prompt() -> Iterator[None]:
    """It also raises on entry, for a signal that was deferred."""
    yield from _block(False, ())


def listen_until_exit() -> None:
    """For the command, in whose process every signal ends in `KeyboardInterrupt`."""
    _hearing.defers.append(False)
    _install(TERMINATIONS)


def is_interrupted() -> bool:
    return _hearing.first is not None and _is_main_thread()


def raise_if_interrupted() -> None:
    if is_interrupted():
        raise KeyboardInterrupt


def note_work() -> None:
    """From now on there is something to save, or to clear away, so the process must be left to end in good order."""
    _hearing.has_work = True


def has_work() -> bool:
    return _hearing.has_work


def _block(defers: bool, also: Iterable[int]) -> Iterator[None]:
    if not _is_main_thread():
        yield
        return
    depth = len(_hearing.defers)
    try:
        _hearing.defers.append(defers)
        _install(also)
        if not defers:
            raise_if_interrupted()
        yield
    finally:
        del _hearing.defers[depth:]
        if not depth:
            _restore()


def _install(also: Iterable[int]) -> None:
    """Again if it is there already: importing polars puts a handler in front, which breaks off its work."""
    for number in (signal.SIGINT, *also):
        usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        if signal.getsignal(number) in (usual, _hear):
            _hearing.replaced[number] = usual
            signal.signal(number, _hear)


def _restore() -> None:
    while _hearing.replaced:
        signal.signal(*_hearing.replaced.popitem())
    first, _hearing.first = _hearing.first, None
    if first and first[0] != signal.SIGINT:
        signal.raise_signal(first[0])


def _hear(number: int, _frame: object) -> None:
    if _hearing.first is None:
        _hearing.first = number, time.monotonic()
        if _hearing.defers[-1:] != [True]:
            raise KeyboardInterrupt
    elif number != signal.SIGHUP and time.monotonic() - _hearing.first[1] > ECHO_S:
        raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
