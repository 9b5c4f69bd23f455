"""Reads a table with named columns, as a script, a spreadsheet or a person wrote it."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.files import read_text

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 1000
# A spreadsheet's errors, such as #REF!, are not comments: dropping one would change the row without a word.
_COMMENT = re.compile(r"(?:^|\s+)#(?!N/A|[A-Z/0]+[!?]|#+\s*$)")
_FREE_TEXT = frozenset({"note", "notes", "comment", "comments", "remark", "remarks", "description"})
_END_OF_FILE = "\x1a"  # DOS tools append it


class Header(NamedTuple):
    line: int  # counted from 1
    delimiter: str
    columns: list[str]  # in lower case


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # only those that hold something


def find_header(lines: Sequence[str], required: Collection[str]) -> Header | None:
    """The first line that names all the required columns. Whatever stands above it is a title."""
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], start=1):
        if not all(name in line.lower() for name in required):
            continue
        for delimiter in _DELIMITERS:
            columns = [cell.lower() for cell in _clean(line.replace('"', "").split(delimiter))]
            if all(name in columns for name in required):
                return Header(number, delimiter, columns)
    return None


def read_table(path: Path, required: Collection[str], optional: Collection[str]) -> Iterator[Row]:
    """The rows under the header, without blank ones, `#` comments and repeats of the header.

    Columns of free text, such as `note`, are allowed in any table. Any other unknown column is refused.
    """
    lines = read_text(path).rstrip(_END_OF_FILE).split("\n")
    header = find_header(lines, required)
    if header is None:
        raise InputError(f"{path}: has no header; start it with a line that names the columns {', '.join(required)}")
    _check_columns(f"{path}: line {header.line}", header.columns, [*required, *optional])
    names = [name for name in header.columns if name]
    for line, cells in _records(path, lines, header):
        filled = list(filter(None, cells))
        if len(filled) == len(names) and filled[0].lower() == names[0] and list(map(str.lower, filled)) == names:
            continue
        named = {name: cell for name, cell in zip(header.columns, cells, strict=False) if name and cell}
        if len(named) < len(filled):
            _refuse_strays(f"{path}: line {line}", header, cells)
        if not _FREE_TEXT.issuperset(named):
            yield Row(line, named)


def _refuse_strays(place: str, header: Header, cells: list[str]) -> None:
    for name, cell in zip_longest(header.columns[1:], cells[1:]):  # a first column with no name is a data frame's index
        if cell and not name:
            raise InputError(
                f"{place}: {cell!r} is under no column; put quotes round a value that holds {header.delimiter!r}"
            )


def _records(path: Path, lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    # Comments are blanked first, since a quote in one would swallow the lines after it.
    body = ("\n" if _COMMENT.match(line) or not line.strip("# ") else line + "\n" for line in lines[header.line :])
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True)
    line = header.line + 1
    try:
        for cells in reader:
            if "".join(cells).count("\n") > reader.line_num + header.line - line:
                raise InputError(f"{path}: line {line}: a quote is never closed; close or remove it")
            yield line, _clean(cells)
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: {error}; look for a quote that is never closed") from None


def _clean(cells: list[str]) -> list[str]:
    """The cells before any comment, without padding."""
    if "#" not in "".join(cells):
        return list(map(str.strip, cells))
    kept = []
    for cell in cells:
        value, *comment = _COMMENT.split(cell, maxsplit=1)
        kept.append(value.strip())
        if comment:
            break
    return kept


def _check_columns(place: str, columns: list[str], known: list[str]) -> None:
    for name in filter(None, columns):
        if name not in known and name not in _FREE_TEXT:
            raise InputError(f"{place}: {name!r} is not a column; {suggest(name, [*known, 'note'])}")
        if columns.count(name) > 1:
            raise InputError(f"{place}: the column {name!r} is there twice; remove one")
