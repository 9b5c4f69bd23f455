"""What the command does to its own process, so that neither a signal nor a closed pipe ends it untidily."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fabric.study import signals

INTERRUPTED = 130
NO_RESULT, NO_SUMMARY = "Interrupted, with no result.", '{"status": "interrupted"}'
STDOUT, STDERR = 1, 2
_STOPPING = "Stopping. Ctrl-C again gives up whatever is not saved yet."
_ERASE_LINE = "\r\x1b[2K"  # of the progress bar

answered = threading.Event()  # the command has begun to print how it ended


@contextmanager
def taken_over() -> Iterator[None]:
    _open_standard_streams()
    sys.unraisablehook = _report_unless_ctrl_c
    try:
        with signals.until_exit(_say_stopping):
            yield
    except BaseException:  # importing a library may turn a KeyboardInterrupt into any other error
        if answered.is_set() or not signals.is_interrupted():
            raise
        _say(STDERR, NO_RESULT)
        if "--json" in sys.argv:
            _say(STDOUT, NO_SUMMARY)
        sys.exit(INTERRUPTED)


def _say_stopping() -> None:
    _say(STDERR, _ERASE_LINE * os.isatty(STDERR) + _STOPPING)


def _say(descriptor: int, line: str) -> None:
    """Past Python's streams, since a signal may come in the middle of a write to one."""
    with suppress(OSError):
        os.write(descriptor, f"{line}\n".encode())


def _report_unless_ctrl_c(report: Any) -> None:
    if not isinstance(report.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(report)


class _Forgiving(io.FileIO):
    """A run goes on, and is saved, though nobody reads its notices any more."""

    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            if (written := super().write(data)) is not None:
                return written
        return len(data)


def _open_standard_streams() -> None:
    """One that was closed would otherwise share its number with the next file to be opened."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(STDOUT, "w", closefd=False))
    encoding, notices = getattr(sys.stderr, "encoding", None), _Forgiving(STDERR, "w", closefd=False)
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(notices), encoding, "backslashreplace", line_buffering=True)
