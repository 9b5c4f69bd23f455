"""Tables with named columns, as a script, a spreadsheet or a person wrote them. Callers name the file in errors."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count, islice, pairwise, repeat, zip_longest
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.notation import Notation
from fabric.inputs.text import MAX_LINE_CHARACTERS, Rows
from fabric.inputs.units import measure_of, quoted

MAX_TITLE_LINES = 100  # besides comments and blank ones
NOTHING = frozenset({"", "-", "--", "n/a", "na", "nan", "nat", "none", "null"})  # in any case

_MOST_COMMENTS = 1000  # that are searched for a header
_DELIMITERS = ",;\t|"
_SPREADSHEET_ERROR = r"N/A|[A-Z/0]+[!?]"  # dropping one, as a comment, would change the row without a word
_COMMENT_LINE = re.compile(rf"\s*#(?!{_SPREADSHEET_ERROR})")
_COMMENT = re.compile(r"(?<!\S)#+\s+\S")
_LAST_COMMENT = re.compile(rf"(?<!\S)#+\s*(?!{_SPREADSHEET_ERROR})[^\s\d#]|(?<!\S)#+\s+\d++\s*\S")  # not Bay # 1
_RULE = re.compile(r"-+(?: +-+)+")  # under the headings of columns of fixed width
_UNIT_AT_END = re.compile(r"(.+?)(?:[ _]in)?(?: ?[(\[](?:in )?([^()\[\]]+)[)\]]|[ _/-]([^ _-]+))")
_NOT_A_UNIT = re.compile(r"(?i)utc|(?:d+-)?h+:mm:ss")
_FREE_TEXT = frozenset({"note", "notes", "comment", "comments", "remark", "remarks", "description"})
_TOTALS = ("total", "totals", "grandtotal", "sum")

Columns = dict[str, int]  # the place of each, by its reader's name for it


class Header(NamedTuple):
    line: int  # its last, counted from 1
    delimiter: str  # a space for columns of fixed width
    headings: list[str]  # as written
    columns: Columns


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # only those that hold something


class Column(NamedTuple):
    """Most cells repeat, so a reader parses each text once."""

    texts: list[str]  # in the order in which they first come; empty for a cell that holds nothing
    codes: np.ndarray  # by row: its place in `texts`


def _column_of(cells: list[str]) -> Column:
    code_of = defaultdict[str, int](count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
    return Column(["" if text.lower() in NOTHING else text for text in map(str.strip, code_of)], codes)


@lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """Less case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", heading).lower())


@lru_cache(maxsize=1024)
def name_and_unit(heading: str) -> tuple[str, str]:
    """Of such as `Size (MB)`, `time_us` or `runtime in hours`. The unit keeps its case, which tells bits from bytes."""
    if match := len(heading) < 100 and _UNIT_AT_END.fullmatch(heading):
        if measure_of(unit := match[2] or match[3]):
            return plain(match[1]), unit
        if _NOT_A_UNIT.fullmatch(unit):
            return plain(match[1]), ""
    return plain(heading), ""


def columns_named(headings: Sequence[str], names: Collection[str]) -> Columns:
    """Those whose heading is one of the names, perhaps with a unit."""
    found = ((name_and_unit(heading)[0], at) for at, heading in reversed(list(enumerate(headings))))
    return {name: at for name, at in found if name in names}


def find_header(
    lines: Sequence[str], columns_in: Callable[[list[str]], Columns | None], has_comments: bool = True
) -> Header | None:
    """The first line in which `columns_in` finds what it needs. Whatever stands above it is a title.

    `has_comments` says that a `#` may end a line, and not only start one.
    """
    for at, delimiter in _likely_headers(lines):
        headings = _cells_of(lines[at].lstrip("# ") if _COMMENT_LINE.match(lines[at]) else lines[at], delimiter)
        below = _cells_of(lines[at + 1], delimiter) if at + 1 < len(lines) else []
        headings = _before_comment(headings, len(below)) if has_comments else headings
        if columns := columns_in(headings):
            if (with_units := _with_units(headings, below)) and columns_in(with_units) == columns:
                return Header(at + 2, delimiter, with_units, columns)
            return Header(at + 1, delimiter, headings, columns)
    return None


def _likely_headers(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Each line's index, with each delimiter that it may have. Last comes a comment that stands as a header would."""
    filled = list(islice((at for at, line in enumerate(lines) if line.strip()), _MOST_COMMENTS))
    comments = {at for at in filled if _COMMENT_LINE.match(lines[at])}
    for at in [at for at in filled if at not in comments][:MAX_TITLE_LINES]:
        is_ruled = at + 1 < len(lines) and _RULE.fullmatch(lines[at + 1].strip())
        yield from ((at, delimiter) for delimiter in (" " if is_ruled else _DELIMITERS) if delimiter in lines[at])
    for at, below in pairwise(filled):
        if at in comments and below not in comments:
            yield from ((at, each) for each in _DELIMITERS if 0 < lines[at].count(each) <= lines[below].count(each))
            return


def _cells_of(line: str, delimiter: str) -> list[str]:
    if len(line) > MAX_LINE_CHARACTERS:
        return []
    cells = line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _with_units(headings: list[str], below: list[str]) -> list[str] | None:
    """If the line below is a row of units."""
    units = [cell.strip("()[]-") for cell in below]
    if not any(units) or not all(map(measure_of, filter(None, units))) or any(units[len(headings) :]):
        return None
    return [
        f"{heading} ({unit})" if unit and unit != name_and_unit(heading)[1] else heading
        for heading, unit in zip_longest(headings, units, fillvalue="")
    ]


def _before_comment(cells: list[str], width: int) -> list[str]:
    """In a row that is as wide as the table, only the last cell can hold one: a name may have a `#` in it."""
    for at in (at for at, cell in enumerate(cells) if "#" in cell):
        is_last = not any(cells[at + 1 :])
        comment = (_LAST_COMMENT if is_last else _COMMENT).search(cells[at])
        if comment and (is_last or len(cells) != width):
            return [*cells[:at], cells[at][: comment.start()].strip()]
    return cells


class Table:
    """The rows under a header. `figures` are the columns that hold numbers."""

    has_comments = True
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL

    def __init__(self, lines: Sequence[str], header: Header, figures: Collection[str]) -> None:
        self.header, self._lines = header, lines
        self.total_line: int | None = None  # known once the rows are read
        self.units = {name: name_and_unit(header.headings[at])[1] for name, at in header.columns.items()}
        cells = (cell for row in self.rows() for name, cell in row.cells.items() if name in figures)
        self.notation = Notation(cells, has_semicolons=header.delimiter == ";")
        for at in header.columns.values():
            if sum(plain(other) == plain(header.headings[at]) for other in header.headings) > 1:
                raise self.error(f"the column {header.headings[at]!r} is there twice; remove or rename one")

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.header.line}: {message}")

    def refuse_other_columns(self, known: Collection[str]) -> None:
        """But for those of free text, such as `note`."""
        for at, heading in enumerate(self.header.headings):
            name = name_and_unit(heading)[0]
            if heading and at not in self.header.columns.values() and name not in _FREE_TEXT:
                if name in known:
                    raise self.error(f"the column {name!r} is there twice; remove one")
                raise self.error(f"{quoted(heading)} is not a column; {suggest(name, [*known, 'note'])}")

    def quantity(self, column: str, cell: str, is_whole: bool = False) -> str:
        return self.notation.quantity(cell, self.units[column], is_whole)

    def rows(self) -> Iterator[Row]:
        """Without blank ones, comments, rules, repeats of the header, and a total at the end."""
        headings, columns = self.header.headings, self.header.columns.items()
        named = [at for at, heading in enumerate(headings) if heading]  # before them may stand a data frame's index
        gaps, width = set(range(named[0], named[-1])).difference(named), named[-1] + 1
        again, total = [plain(heading) for heading in headings[named[0] : width]], None
        for line, cells in self._records():
            whole = "".join(cells)
            if not whole.strip("-=:"):
                continue
            if total:
                yield total
            cells = self.fitted(line, _before_comment(cells, width) if self.has_comments and "#" in whole else cells)
            if len(cells) != width or gaps:
                cells += [""] * (width - len(cells))
                if stray := "".join(cells[width:]) or "".join(cells[at] for at in gaps):
                    raise InputError(
                        f"line {line}: {quoted(stray)} is under no column; "
                        f"put quotes round a value that holds {self.header.delimiter!r}, or remove it"
                    )
            filled = {name: cell for name, at in columns if (cell := cells[at]) and cell.lower() not in NOTHING}
            row, total = Row(line, filled), None
            first = plain(cells[named[0]]) if not cells[named[0]].isdigit() else ""
            if first in _TOTALS and self.could_be_total(row):
                total = row
            elif row.cells and (first != again[0] or list(map(plain, cells[named[0] : width])) != again):
                yield row
        self.total_line = total.line if total else None

    def columns(self) -> tuple[np.ndarray, dict[str, Column]]:
        """What `rows` gives, as their lines and by column. A table with nothing but rows in it is split at once."""
        body, delimiter, width = self._lines[self.header.line :], self.header.delimiter, len(self.header.headings)
        is_filled = np.fromiter(map(bool, body), bool, len(body))
        text = delimiter.join(filled := list(compress(body, body)))
        is_regular = set(map(str.count, filled, repeat(delimiter))) == {width - 1} and all(self.header.headings)
        is_plain = delimiter != " " and '"' not in text and "#" not in text
        if is_regular and is_plain and 0 in self.header.columns.values():
            cells = text.split(delimiter)
            columns = {name: _column_of(cells[at::width]) for name, at in self.header.columns.items()}
            firsts = next(columns[name].texts for name, at in self.header.columns.items() if at == 0)
            if {"", *_TOTALS, plain(self.header.headings[0])}.isdisjoint(
                plain(each) for each in firsts if not each.isdigit()
            ):
                return np.flatnonzero(is_filled) + self.header.line + 1, columns
        rows = list(self.rows())
        columns = {name: _column_of([row.cells.get(name, "") for row in rows]) for name in self.header.columns}
        return np.array([row.line for row in rows], np.int64), columns

    def could_be_total(self, _row: Row) -> bool:
        return True

    def commented_lines(self) -> list[int]:
        """Those that would be rows but for the `#` that they start with."""
        body, header = enumerate(self._lines[self.header.line :], self.header.line + 1), self.header
        comments = ((line, text) for line, text in body if "#" in text and _COMMENT_LINE.match(text))
        return [line for line, text in comments if len(_cells_of(text, header.delimiter)) == len(header.headings)]

    def fitted(self, line: int, cells: list[str]) -> list[str]:
        """Where a format has its own way with a row of too many cells, or too few."""
        return cells

    def _records(self) -> Rows:
        first = self.header.line + 1
        # Comments are blanked first, since a quote in one would swallow the lines after it.
        body = (
            "" if "#" in line and _COMMENT_LINE.match(line) else line for line in islice(self._lines, first - 1, None)
        )
        if self.header.delimiter == " ":
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", next(body, ""))]
            yield from enumerate(([line[span].strip() for span in spans] for line in body), start=first + 1)
            return
        reader = csv.reader(
            (f"{line}\n" for line in body), delimiter=self.header.delimiter, quoting=self.quoting, skipinitialspace=True
        )
        line = first
        try:
            for cells in reader:
                if "".join(cells).count("\n") >= first + reader.line_num - line:
                    raise InputError(f"line {line}: a quote is never closed; close or remove it")
                yield line, list(map(str.strip, cells))
                line = first + reader.line_num
        except csv.Error:
            limit = f"the limit of {csv.field_size_limit():,} characters"
            raise InputError(f"line {line}: a cell is over {limit}; look for a quote that is never closed") from None
