"""Renders a page for the terminal. All text goes through `text`, so none is taken for markup."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import rich.table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment
from rich.text import Text

from fabric.inputs.words import printable
from fabric.report.page import Page, Section, Table

WIDTH = 80
MOST_ROWS, _MOST_SENTENCES = 12, 20
_GAP, _LEAST_NAME_WIDTH = 2, 8


class _Trimmed:
    """A table without the spaces that pad the ends of its lines."""

    def __init__(self, grid: rich.table.Table) -> None:
        self._grid = grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for segments in console.render_lines(self._grid, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            yield line


class _Unbroken:
    """A line that is never wrapped, as it would no longer be the same if it were copied."""

    def __init__(self, words: str) -> None:
        self._words = printable(words)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        yield from (Segment(self._words), Segment.line())


def rendered(page: Page) -> Group:
    return stack(
        Group(text(page.title, "bold"), *map(text, page.setting)),
        bullets("Warnings", page.warnings, style="yellow"),
        bullets("Findings", page.findings),
        *(_section(title, section) for title, section in page.sections.items() if section),
        Group(text(page.footer, "dim")) if page.footer else Group(),
    )


def _section(title: str, section: Section) -> Group:
    """Its tables need no title, as their first heading says what they list."""
    tables = [grid(table) for table in section.tables if table.rows]
    notes = Group(*(text(note, "dim") for note in section.notes))
    return stack(bullets(title, section.sentences, _MOST_SENTENCES), *tables, notes)


def grid(table: Table, most_rows: int | None = MOST_ROWS) -> Group:
    """Names are on the left, and fold if they must, as headings do; numbers never do."""
    first = int(table.is_grouped)
    rows = [list(map(printable, row)) for row in table.rows[: None if table.is_grouped else most_rows]]
    headings, names = list(map(printable, table.headings[first:])), table.text_columns - first
    widths = _widths(headings, [row[first:] for row in rows], max(names, 1))

    def lines(cells: Iterable[Iterable[Text]]) -> _Trimmed:
        laid_out = rich.table.Table.grid()
        for at, width in enumerate(widths):
            if at:
                laid_out.add_column(width=_GAP)  # rich's own padding counts in a width in some versions only
            laid_out.add_column(width=width, justify="left" if at < names else "right", vertical="bottom")
        for row in cells:
            laid_out.add_row(*[part for cell in row for part in (Text(), cell)][1:])
        return _Trimmed(laid_out)

    shown: list[RenderableType] = [text(table.title, "bold")] if table.title else []
    shown.append(lines([[text(heading, "bold") for heading in headings]]))
    for group, members in groupby(rows, lambda row: row[:first]):
        shown += [Text(), text(group[0], "bold")] if group else []
        shown.append(lines(map(text, row[first:]) for row in members))
    if len(rows) < len(table.rows):
        shown.append(text(f"These are the first {len(rows)} of {len(table.rows):,}; --json gives all.", "dim"))
    return Group(*shown)


def _widths(headings: list[str], rows: list[list[str]], names: int) -> list[int]:
    """Headings take one line if there is room, and otherwise a line for each word that does not fit."""
    room = WIDTH - _GAP * (len(headings) - 1)
    widths = [max(map(cell_len, column)) for column in zip(headings, *rows, strict=True)]
    if sum(widths) > room:
        words = [max(heading.split(), key=cell_len, default="") for heading in headings]
        widths = [max(map(cell_len, column)) for column in zip(words, *rows, strict=True)]
    while sum(widths) > room and (widest := max(widths[:names])) > _LEAST_NAME_WIDTH:
        widths[widths.index(widest)] -= 1
    return widths


def text(words: object, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")


def toml_to_paste(title: str, keys: Mapping[str, Any]) -> Group:
    """In ASCII, with TOML's own escapes, so that it reads back the same from any terminal."""
    import tomli_w

    lines = re.sub(r"[^\n -~]", lambda match: f"\\U{ord(match[0]):08x}", tomli_w.dumps(keys)).splitlines()
    return Group(text(title, "bold"), *map(_Unbroken, lines))


def pairs(title: str, rows: Iterable[tuple[str, str]], style: str = "") -> Group:
    """Nothing if there are no rows."""
    lines = rich.table.Table.grid(padding=(0, 1, 0, 0))
    lines.add_column(no_wrap=True)
    lines.add_column(overflow="fold")
    for label, words in rows:
        lines.add_row(text(label), text(words, style))
    return Group(text(title, "bold"), _Trimmed(lines)) if lines.rows else Group()


def bullets(title: str, sentences: Sequence[str], most: int = MOST_ROWS, style: str = "") -> Group:
    rest = [f"{len(sentences) - most:,} more, which --json gives."] if len(sentences) > most else []
    return pairs(title, (("-", sentence) for sentence in [*sentences[:most], *rest]), style)


def stack(*sections: RenderableType) -> Group:
    """Sections with a blank line between them. Empty groups are left out."""
    shown = [section for section in sections if not isinstance(section, Group) or section.renderables]
    return Group(*[part for section in shown for part in (Text(), section)][1:])
