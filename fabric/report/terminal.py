"""The pieces that terminal output is made of. All text goes through `text`, so none is taken for markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from fabric.inputs.units import format_time
from fabric.report.labels import printable
from fabric.results.statistics import has_enough_samples

WIDTH = 80
MOST_ROWS = 12
PERCENTILES = {"p50": "p50", "p99": "p99", "p999": "p99.9"}
FEW_SAMPLES = "* Too few samples for this percentile: it is just the maximum."
_GAP = 2


def text(words: object, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")


def time_text(time_s: float | None) -> str:
    return "-" if time_s is None else format_time(time_s)


def sample_mark(percentile: str, stats: dict[str, Any]) -> str:
    return "*" if stats["count"] and not has_enough_samples(percentile, stats["count"]) else ""


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Group:
    return titled_tables(headings, [(None, rows)])


def titled_tables(headings: Sequence[str], parts: Sequence[tuple[str | None, Sequence[Sequence[str]]]]) -> Group:
    """Parts under one set of headings. Names are on the left, and fold if they must; numbers never do."""
    columns = zip(headings, *(map(printable, row) for _, rows in parts for row in rows), strict=True)
    widths = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    widths[0] = min(widths[0], WIDTH - sum(widths[1:]) - _GAP * len(widths[1:]))

    def grid(rows: Iterable[Iterable[Text]]) -> Table:
        result = Table.grid(Column(width=widths[0], vertical="bottom"))
        for width in widths[1:]:
            result.add_column(width=_GAP + width, justify="right", vertical="bottom")
        for row in rows:
            result.add_row(*row)
        return result

    shown: list[RenderableType] = [grid([[Text(heading, "bold") for heading in headings]])]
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
    return Group(text(title, "bold"), grid) if grid.rows else Group()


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
