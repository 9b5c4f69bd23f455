"""The Standard Workload Format: comments after a semicolon, then 18 numbers a job, with -1 for what is unknown."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from fabric.cluster.logs.entries import Entry, Log
from fabric.inputs.errors import InputError

_FIELDS, _TITLE_LINES = 18, 10
_SUBMIT, _RUN, _PROCESSORS, _ASKED_PROCESSORS, _ASKED_TIME, _PROGRAM = 1, 3, 4, 7, 8, 13
_COMMENT = re.compile("[;#]")


def is_swf(lines: Sequence[str]) -> bool:
    """By its first row that is no title: a later one of an ns-3 topology may list as many switches."""
    rows = (words for _, words in islice(_rows(lines), _TITLE_LINES) if words[0].isdecimal() or _numbers(words))
    return bool(_numbers(next(rows, [])))


def read_swf(path: Path, lines: Sequence[str]) -> Log:
    entries: list[Entry] = []
    for line, words in _rows(lines):
        if not (numbers := _numbers(words)):
            if not entries and not words[0].isdecimal():  # a title
                continue
            raise InputError(f"{path}: line {line}: is not the {_FIELDS} numbers of a job; mend it, or put ; before it")
        count = numbers[_PROCESSORS] if numbers[_PROCESSORS] > 0 else numbers[_ASKED_PROCESSORS]
        entries.append(
            Entry(
                words[0],
                numbers[_SUBMIT] if numbers[_SUBMIT] >= 0 else None,
                max(numbers[_RUN], 0),
                max(math.ceil(count), 0),
                "processors",
                numbers[_ASKED_TIME] if numbers[_ASKED_TIME] > 0 else None,
                words[_PROGRAM] if numbers[_PROGRAM] >= 0 else "",
            )
        )
    return Log("swf", entries, [])


def _rows(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, start=1):
        if words := _COMMENT.split(line, maxsplit=1)[0].split():
            yield number, words


def _numbers(words: list[str]) -> list[float] | None:
    """Some tools add fields of their own after the standard's."""
    try:
        numbers = [float(word) for word in words[:_FIELDS]]
    except ValueError:
        return None
    return numbers if len(numbers) == _FIELDS and all(map(math.isfinite, numbers)) else None
