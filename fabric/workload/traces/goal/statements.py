"""GOAL's text as rows of numbers, a passage at a time."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fabric.inputs.errors import InputError
from fabric.jit.calling import call_kernel
from fabric.jit.records import new_table
from fabric.workload.traces.common import read_passages
from fabric.workload.traces.goal.scanning import Cursor, Passage, Statement, scan

_PASSAGE_CHARACTERS = 1 << 21
_COMMENT = re.compile(r"(?://|#)[^\n]*|/\*.*?(?:\*/|(\Z))", re.DOTALL)
_BLANK = re.compile(r"[^\S\n ]")
_EXAMPLES = "l1: send 8b to 1 tag 0, l2: recv 8b from 1 tag 0, l3: calc 100, or l3 requires l2"


def read_statements(file: Path) -> Iterator[np.ndarray]:
    """Tables of `Statement`."""
    line = 1
    for passage in _without_comments(file):
        blanked = passage if passage.isascii() else _BLANK.sub(" ", passage)
        text, cursor = np.frombuffer(f"{blanked}\n".encode(errors="replace"), np.uint8), new_table(Cursor, 1)
        ends = np.count_nonzero(text == ord("\n")) + 2 * np.count_nonzero(text >= ord("{"))
        statements, cursor["line"] = new_table(Statement, int(ends)), line
        call_kernel(scan, Passage, {"cursor": cursor, "text": text, "statements": statements})
        line = int(cursor["line"][0])
        if cursor["has_failed"][0]:
            rest = text[cursor["statement_at"][0] :].tobytes().decode()
            statement = re.split("[\n}]", rest, maxsplit=1)[0].strip()[:80]
            raise InputError(
                f"{file}: line {line}: {statement!r} is cut off, or is not GOAL; write it like {_EXAMPLES}"
            )
        line -= 1  # for the newline that was added
        yield statements[: cursor["statements"][0]]


def text_of(file: Path, line: int) -> str:
    """For a message."""
    for passage in _without_comments(file):
        if line <= (count := passage.count("\n")):
            return passage.split("\n")[line - 1].strip()[:80]
        line -= count
    return ""


def _without_comments(file: Path) -> Iterator[str]:
    is_open = False

    def blank(comment: re.Match[str]) -> str:
        nonlocal is_open
        is_open = comment[1] is not None
        return "\n" * comment[0].count("\n") or " "

    for passage in read_passages(file, _PASSAGE_CHARACTERS):
        text = "/*" + passage if is_open else passage
        yield _COMMENT.sub(blank, text) if "/" in text or "#" in text else text
    if is_open:
        raise InputError(f"{file}: a comment is never closed; end it with */")
