"""What each rank did when: its compute, and each kind of communication."""

from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.report.figures.lettering import literal, settles_its_text
from fabric.report.figures.panels import check_owner, one_result
from fabric.report.figures.style import GROUP_COLOURS, WIDE_INCHES, add_note, figure_of, label_axis, one_axes
from fabric.report.spans import end_of, merged, owner, sent_messages
from fabric.results.result import Result, tables_of

_MOST_ROWS, _MOST_NAMED_ROWS, _MOST_VECTORS = 256, 32, 2000
_MOST_RANKS = 8  # of one job, so that their lanes are thick enough to read
_FINEST_SHARE = 1 / 4000  # of the run: a shorter message could not be seen
_MOST_ITERATIONS = 60
_COMPUTE, _NVLINK, _FABRIC, _WHOLE_ROW = range(4)  # a rank's lanes, from the top; or a sender's one
_GREYS = {"compute": "0.62", "waiting to receive": "0.88"}
_KINDS = ("allreduce", "alltoall", "send", "allgather", "reducescatter")  # these keep their colours
_COLUMNS = ("owner", "rank", "src", "kind", "lane", "start_s", "end_s")


@settles_its_text
def plot_timeline(result: Result, /, *, only: str | None = None, ax: Axes | None = None) -> Figure:
    """Draw a row for each rank, with its compute above its communication. `only` keeps one job or tag."""
    result = one_result(result)
    if "scheduler" in result.summary:
        raise InputError("a run with a [scheduler] keeps no times for its ranks; draw it with plot_gantt")
    check_owner([result], only)
    spans, end_s = _spans_of(result), end_of(result)
    spans = spans if only is None else spans.filter(owner=only)
    if spans.is_empty():
        raise InputError("there are no messages to draw; raise output.max_rows, or send some")
    senders = spans.select("owner", "rank", "src").unique().sort("owner", "rank", "src")
    owners = senders.partition_by("owner")
    few = pl.concat(rows if rows["rank"].has_nulls() else _evenly_spaced(rows, _MOST_RANKS) for rows in owners)
    shown = _evenly_spaced(few, _MOST_ROWS).with_row_index("row")
    spans = merged(spans.join(shown, on=["owner", "rank", "src"], nulls_equal=True), ["row", "lane", "kind"])

    ax = one_axes(ax, WIDE_INCHES)
    kinds = dict.fromkeys([*_KINDS, *spans["kind"].unique().sort()])
    colours = _GREYS | dict(zip((kind for kind in kinds if kind not in _GREYS), cycle(GROUP_COLOURS)))
    lanes = spans.filter(pl.col("lane") != _WHOLE_ROW)["lane"].unique().sort().to_numpy()
    for kind, colour in colours.items():
        if len(rows := spans.filter(kind=kind)):
            _draw_spans(ax, rows, lanes, _FINEST_SHARE * end_s, colour, kind)
    _mark_owners(ax, result, shown)
    ax.set(xlim=(0, 1.005 * end_s or 1e-6), ylim=(len(shown) - 0.5, -0.5))
    label_axis(ax.xaxis, "Time", "s")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=6, frameon=False, fontsize="small", borderaxespad=0)
    add_note(ax, " ".join(_notes(result, spans, shown, len(senders))))
    return figure_of(ax)


def _evenly_spaced(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    return rows[np.unique(np.linspace(0, len(rows) - 1, most).round().astype(int))]


def _spans_of(result: Result) -> pl.DataFrame:
    """Ranks' operations; and messages for flows, and for jobs that were stored without those."""
    messages = sent_messages(result)
    messages = messages.with_columns(owner=owner(messages), kind="operation", lane=pl.lit(_WHOLE_ROW))
    if "spans" not in tables_of(result.summary):
        return messages.select(_COLUMNS)
    is_compute = pl.col("operation") == "compute"
    operations = result.spans.filter(pl.col("operation") != "gap").with_columns(
        owner="job",
        src=pl.lit(None, pl.Int64),
        kind=pl.col("operation").replace("recv", "waiting to receive"),
        lane=pl.when(is_compute).then(_COMPUTE).when("in_fabric").then(_FABRIC).otherwise(_NVLINK),
    )
    others = messages.filter(~pl.col("owner").is_in(operations["owner"].unique().implode()))
    return pl.concat([operations.select(_COLUMNS), others.select(_COLUMNS)])


def _draw_spans(ax: Axes, spans: pl.DataFrame, lanes: np.ndarray, shortest_s: float, colour: str, label: str) -> None:
    """Operations keep their true lengths, so that many short ones shade a lane by their share of the time."""
    row, lane, left, right = (spans[name].to_numpy() for name in ("row", "lane", "start_s", "end_s"))
    is_whole = lane == _WHOLE_ROW
    height = np.where(is_whole, 0.8, 0.8 / max(len(lanes), 1))
    low = row - 0.4 + height * np.searchsorted(lanes, lane) * ~is_whole
    right, high = np.maximum(right, left + shortest_s * is_whole), low + height
    boxes = np.array([[left, low], [right, low], [right, high], [left, high]]).transpose(2, 0, 1)
    style = {"facecolors": colour, "linewidths": 0, "label": label, "rasterized": len(boxes) > _MOST_VECTORS}
    ax.add_collection(PolyCollection(list(boxes), snap=False, **style))  # type: ignore[arg-type]


def _notes(result: Result, spans: pl.DataFrame, shown: pl.DataFrame, senders: int) -> list[str]:
    lanes, kept, count = set(spans["lane"]), len(result.messages), result.summary["messages"]["count"]
    jobs = [job for job in result.summary["jobs"] if job["name"] in shown["owner"] and lanes != {_WHOLE_ROW}]
    is_cut = any(
        result.iterations.filter(pl.col("job") == job["name"], pl.col("iteration") > last).height
        for job in jobs
        for last in result.spans.filter(job=job["name"])["iteration"].top_k(1)
    )
    notes = {
        "A rank's row has its compute, then NVLink, then the fabric.": _NVLINK in lanes,
        "A collective includes the wait for its last rank.": bool(lanes & {_NVLINK, _FABRIC}),
        "A sender's row is filled while its messages are in flight.": _WHOLE_ROW in lanes and kept == count,
        f"Senders show only a sample of {kept:,} of {count:,} messages.": _WHOLE_ROW in lanes and kept < count,
        f"Only {len(shown)} evenly spaced rows are shown.": len(shown)
        < max(senders, sum(job["ranks"] for job in jobs)),
        "Only the first iterations were kept.": is_cut,
    }
    return [note for note, applies in notes.items() if applies]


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
