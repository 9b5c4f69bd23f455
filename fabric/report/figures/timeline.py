"""When each rank had messages in flight."""

from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.report.figures.lettering import literal, settles_its_text
from fabric.report.figures.measured import NOTE, shade_replayed
from fabric.report.figures.panels import check_owner, one_result
from fabric.report.figures.style import GROUP_COLOURS, WIDE_INCHES, add_note, figure_of, label_axis, one_axes
from fabric.report.spans import end_of, merged, owner, sent_messages
from fabric.results.result import Result

_MOST_ROWS, _MOST_NAMED_ROWS, _MOST_VECTORS = 256, 20, 2000
_FINEST_SHARE = 1 / 4000  # of the run: shorter gaps could not be seen
_MOST_ITERATIONS = 60
_OPERATIONS = ("allreduce", "alltoall", "send", "allgather", "reducescatter")  # these keep their colours


@settles_its_text
def plot_timeline(result: Result, /, *, only: str | None = None, ax: Axes | None = None) -> Figure:
    """Draw a row for each rank, filled while its messages are in flight. `only` keeps one job or tag."""
    result = one_result(result)
    if "scheduler" in result.summary:
        raise InputError("a run with a [scheduler] keeps no times for its ranks; draw it with plot_gantt")
    check_owner([result], only)
    messages = sent_messages(result)
    messages = messages.with_columns(owner=owner(messages))
    messages = messages if only is None else messages.filter(owner=only)
    if messages.is_empty():
        raise InputError("there are no messages to draw; raise output.max_rows, or send some")
    senders = messages.select("owner", "rank", "src").unique().sort("owner", "rank", "src")
    shown = senders[np.unique(np.linspace(0, len(senders) - 1, _MOST_ROWS).round().astype(int))].with_row_index("row")
    messages = messages.join(shown.drop("rank"), on=["owner", "src"])
    end_s = end_of(result)
    spans = merged(messages, ["row", "operation"], _FINEST_SHARE * end_s)

    ax = one_axes(ax, WIDE_INCHES)
    operations = dict.fromkeys([*_OPERATIONS, *spans["operation"].unique().sort()])
    for operation, colour in zip(operations, cycle(GROUP_COLOURS)):
        if len(rows := spans.filter(operation=operation)):
            _draw_spans(ax, rows, _FINEST_SHARE * end_s, colour, operation)
    _mark_owners(ax, result, shown)
    ax.set(xlim=(0, 1.005 * end_s or 1e-6), ylim=(len(shown) - 0.5, -0.5))
    label_axis(ax.xaxis, "Time", "s")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=6, frameon=False, fontsize="small", borderaxespad=0)
    rows_kept, count = len(result.messages), result.summary["messages"]["count"]
    notes = {
        "A rank's row is filled while its messages are in flight; in between it computes or waits.": rows_kept == count,
        f"Only a sample of {rows_kept:,} of {count:,} messages is drawn, so gaps may not be real.": rows_kept < count,
        NOTE: shade_replayed(ax, result),
        f"{len(shown)} of {len(senders):,} senders are shown.": len(shown) < len(senders),
    }
    add_note(ax, " ".join(note for note, applies in notes.items() if applies))
    return figure_of(ax)


def _draw_spans(ax: Axes, spans: pl.DataFrame, shortest_s: float, colour: str, label: str) -> None:
    row, left, right = (spans[column].to_numpy().astype(float) for column in ("row", "start_s", "end_s"))
    right, low, high = np.maximum(right, left + shortest_s), row - 0.4, row + 0.4
    boxes = np.array([[left, low], [right, low], [right, high], [left, high]]).transpose(2, 0, 1)
    style = {"facecolors": colour, "linewidths": 0, "label": label, "rasterized": len(boxes) > _MOST_VECTORS}
    ax.add_collection(PolyCollection(list(boxes), **style))  # type: ignore[arg-type]


def _mark_owners(ax: Axes, result: Result, shown: pl.DataFrame) -> None:
    """Names at the left, a rule between jobs, and a line where each iteration ends."""
    blocks = shown.group_by("owner", maintain_order=True).agg(first=pl.col("row").min(), last=pl.col("row").max())
    for name, first, last in blocks.rows():
        if first:
            ax.axhline(first - 0.5, color="0.6", linewidth=0.6)
        if 0 < len(ends_s := result.iterations.filter(job=name)["end_s"]) <= _MOST_ITERATIONS:
            label = "" if "iteration ends" in ax.get_legend_handles_labels()[1] else "iteration ends"
            ax.vlines(ends_s, first - 0.5, last + 0.5, color="black", linewidth=0.9, label=label)
    if len(shown) <= _MOST_NAMED_ROWS:
        ticks = {
            row: literal(name, 20, 1) + (f", host {src}" if rank is None else f", rank {rank}")
            for row, name, rank, src in shown.rows()
        }
    else:
        roomy = blocks.filter(pl.col("last") - pl.col("first") + 1 >= len(shown) / 30)
        ticks = {(first + last) / 2: literal(name, 20, 1) for name, first, last in roomy.rows()}
        ax.set_ylabel("Ranks, in order from the top")
    ax.set_yticks(list(ticks), list(ticks.values()), size="small")
    ax.tick_params(axis="y", length=0)
