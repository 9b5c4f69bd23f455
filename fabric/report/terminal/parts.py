"""The pieces that terminal output is made of. All text goes through `text`, so none is taken for markup."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from fabric.inputs.words import printable
from fabric.results.statistics import has_enough_samples

WIDTH = 80
MOST_ROWS = 12
FEW_SAMPLES = "* Too few samples for this percentile: it is just the maximum."
EXTRAPOLATED = "* Extrapolated from two smaller sizes."
_GAP, _LEAST_NAME_WIDTH = 2, 8


class _Trimmed:
    """A table without the spaces that pad the ends of its lines."""

    def __init__(self, grid: Table) -> None:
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


def text(words: object, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")


def comment(words: str) -> list[Text]:
    """Lines that all begin with #, however long the words are."""
    first, *rest = (line.plain.rstrip() for line in text(words).wrap(Console(), WIDTH - len("#   ")))
    return [text(f"# {first}"), *(text(f"#   {line}") for line in rest)]


def toml_to_paste(title: str, keys: Mapping[str, Any]) -> Group:
    """In ASCII, with TOML's own escapes, so that it reads back the same from any terminal."""
    import tomli_w

    lines = re.sub(r"[^\n -~]", lambda match: f"\\U{ord(match[0]):08x}", tomli_w.dumps(keys)).splitlines()
    return Group(text(title, "bold"), *map(_Unbroken, lines))


def sample_mark(percentile: str, stats: dict[str, Any]) -> str:
    return "*" if stats["count"] and not has_enough_samples(percentile, stats["count"]) else ""


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Group:
    return titled_tables(headings, [(None, rows)])


def titled_tables(headings: Sequence[str], parts: Sequence[tuple[str | None, Sequence[Sequence[str]]]]) -> Group:
    """Parts under one set of headings. Names are on the left, and fold if they must; numbers never do."""
    headings = ["\n".join(map(printable, heading.split("\n"))) for heading in headings]
    columns = zip(headings, *(map(printable, row) for _, rows in parts for row in rows), strict=True)
    widths = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    widths[0] = min(widths[0], max(WIDTH - sum(widths[1:]) - _GAP * len(widths[1:]), _LEAST_NAME_WIDTH))

    def grid(rows: Iterable[Iterable[Text]]) -> _Trimmed:
        result = Table.grid(Column(width=widths[0], vertical="bottom"))
        for width in widths[1:]:
            result.add_column(width=_GAP + width, justify="right", vertical="bottom")
        for row in rows:
            result.add_row(*row)
        return _Trimmed(result)

    shown: list[RenderableType] = [grid([[Text(heading, "bold", overflow="fold") for heading in headings]])]
    for title, rows in parts:
        shown += [] if title is None else [Text(), text(title, "bold")]
        shown.append(grid(map(text, row) for row in rows))
    return Group(*shown)


def pairs(title: str, rows: Iterable[tuple[str, str]]) -> Group:
    """Nothing if there are no rows."""
    grid = Table.grid(padding=(0, 1, 0, 0))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, words in rows:
        grid.add_row(text(label), text(words))
    return Group(text(title, "bold"), _Trimmed(grid)) if grid.rows else Group()


def bullets(title: str, sentences: Sequence[str], most: int = MOST_ROWS) -> Group:
    rest = [f"{len(sentences) - most:,} more, which --json gives."] if len(sentences) > most else []
    return pairs(title, (("-", sentence) for sentence in [*sentences[:most], *rest]))


def left_out(count: int, which: str) -> list[Text]:
    """The note under a table that was cut to `MOST_ROWS`."""
    note = f"These are the {MOST_ROWS} of {count:,} {which}; --json gives all."
    return [text(note, "dim")] if count > MOST_ROWS else []


def page(*sections: RenderableType) -> Group:
    """Sections with a blank line between them. Empty groups are left out."""
    shown = [section for section in sections if not isinstance(section, Group) or section.renderables]
    return Group(*[part for section in shown for part in (Text(), section)][1:])
