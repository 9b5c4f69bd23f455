"""What all commands share: standard output holds the answer alone, and the exit status says how it went."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from fabric.inputs.errors import InputError
from fabric.report.labels import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

BAD_INPUT, UNFINISHED, INTERRUPTED = 2, 3, 130
_EXIT_STATUSES = {"completed": 0, "interrupted": INTERRUPTED} | dict.fromkeys(
    ("stuck", "deadlock", "failed"), UNFINISHED
)
_NO_MEMORY = (
    "out of memory; use fewer hosts, ranks or flows, or a lower output.max_rows or longer output.series_interval"
)
_STDOUT, _STDERR = 1, 2


class Answer(NamedTuple):
    summary: dict[str, Any]
    page: Callable[[dict[str, Any]], "RenderableType"]
    written: Sequence[str] = ()  # where the files are


def respond(work: Callable[[], Answer], as_json: bool) -> NoReturn:
    try:
        with _stdout_diverted():
            answer = work()
    except InputError as error:
        _give_up(f"Error: {error}", {"error": str(error)} if as_json else None, BAD_INPUT)
    except MemoryError:
        _give_up(f"Error: {_NO_MEMORY}", {"error": _NO_MEMORY} if as_json else None, BAD_INPUT)
    except KeyboardInterrupt:
        _give_up("Interrupted, with no result.", {"status": "interrupted"} if as_json else None, INTERRUPTED)
    (_print_json if as_json else _print_page)(answer)
    sys.exit(_EXIT_STATUSES[answer.summary.get("status", "completed")])


def notify(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def _give_up(message: str, summary: dict[str, Any] | None, exit_status: int) -> NoReturn:
    notify(message)
    if summary:
        print(json.dumps(summary))
    sys.exit(exit_status)


def _print_json(answer: Answer) -> None:
    print(json.dumps(answer.summary, indent=2), flush=True)
    for run in answer.summary.get("runs", [answer.summary]):
        if run.get("waiting"):
            notify("\n  ".join([f"The run under {run['policy']} cannot finish ({run['status']}):", *run["waiting"]]))
    for line in answer.written:
        notify(line)


def _print_page(answer: Answer) -> None:
    from rich.console import Console

    from fabric.report.terminal import WIDTH

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not fit the terminal's encoding
    # A fixed width, since in a narrower one the digits of a number would be cut off.
    Console(width=WIDTH).print(answer.page(answer.summary))
    if answer.written:
        print("", *map(printable, answer.written), sep="\n", flush=True)


@contextmanager
def _stdout_diverted() -> Iterator[None]:
    """A user's policy may print, from Python or from a library in C; all that goes to standard error."""
    stdout, saved = sys.stdout, os.dup(_STDOUT)
    stdout.flush()
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, _STDOUT)
        os.close(saved)
