"""What a page is made of. All strings are plain text, which only the template turns into HTML."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fabric.report import cells
from fabric.report.cells import PERCENTILES, assumptions_of
from fabric.report.labels import Summary
from fabric.results.statistics import has_enough_samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 200
PANEL_INCHES, WIDE_INCHES = (5.2, 3.7), (10.0, 4.6)  # half the page's width, and all of it
STATS_HEADINGS = ["count", "mean", *PERCENTILES.values(), "max"]
TOO_FEW, UNMODELLED = "too few", "not modelled"
_TOO_FEW_NOTE = f'"{TOO_FEW}": a p50 needs 2 samples, a p99 100, and a p99.9 1,000.'


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the rest hold figures

    @property
    def notes(self) -> list[str]:
        cut = f"These are the first {MOST_ROWS} of {len(self.rows):,} rows." * (len(self.rows) > MOST_ROWS)
        few = _TOO_FEW_NOTE * any(TOO_FEW in row[self.text_columns :] for row in self.rows)
        return [note for note in (self.note, cut, few) if note]


@dataclass(frozen=True)
class Plot:
    """Drawn only when the page is written. Each panel is an image of its own, so that a narrow page can stack them."""

    name: str  # of its file
    caption: str
    draw: Callable[["list[Axes]"], object]
    panels: int = 1
    inches: tuple[float, float] = PANEL_INCHES


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()

    def __bool__(self) -> bool:
        return bool(self.sentences or self.plots or any(table.rows for table in self.tables))


@dataclass(frozen=True)
class Page:
    title: str
    setting: str
    findings: list[str]
    warnings: list[str] = field(default_factory=list)  # what to know before believing the findings
    sections: list[Section] = field(default_factory=list)


def time_text(time_s: float | None) -> str:
    return cells.time_text(time_s).replace(" us", " \N{MICRO SIGN}s")


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.2f}\N{MULTIPLICATION SIGN}"


def stats_cells(stats: dict[str, Any], shown: Callable[[float], str] = time_text) -> list[str]:
    if not stats["count"]:
        return ["0", *"-" * (len(STATS_HEADINGS) - 1)]
    percentiles = [shown(stats[name]) if has_enough_samples(name, stats["count"]) else TOO_FEW for name in PERCENTILES]
    return [f"{stats['count']:,}", shown(stats["mean"]), *percentiles, shown(stats["max"])]


def assumptions(runs: Iterable[Summary]) -> Section:
    return Section("Assumptions", assumptions_of(runs))
