"""Queues, pauses, rates and fairness over time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.report.figures.legends import Legend, Line
from fabric.report.figures.lettering import settles_its_text
from fabric.report.figures.measured import NOTE, shade_replayed, without_replayed
from fabric.report.figures.panels import (
    Places,
    Runs,
    axes_of,
    check_link,
    check_owner,
    lines_of,
    results_of,
    run_caveats,
)
from fabric.report.figures.style import chosen, dress, figure_of, group_style, label_axis
from fabric.report.spans import LINK, end_of, owner
from fabric.results.result import Result


class _Quantity(NamedTuple):
    table: str
    value: pl.Expr  # of the rows of one interval
    label: str
    unit: str
    is_mean: bool = False  # over the interval


_QUANTITIES = {
    "queue": _Quantity("port_series", pl.col("max_queue_bytes").max(), "Longest queue", "B"),
    "pause": _Quantity("port_series", (pl.col("paused_s") / pl.col("interval_s")).sum(), "Ports paused", "", True),
    "rate": _Quantity("rate_series", pl.col("rate_bps").median(), "Allowed rate, median of senders", "b/s"),
    "goodput": _Quantity("rate_series", pl.col("goodput_bps").sum(), "Total goodput", "b/s", True),
    "fairness": _Quantity("tag_series", pl.col("jain_index").min(), "Jain's index within a tag", ""),
}
_OWNERS = {"port_series": LINK, "tag_series": pl.col("tag")}


@settles_its_text
def plot_series(
    runs: Runs, /, quantity: str = "queue", *, only: str | Sequence[str] | None = None, ax: Places = None
) -> Figure:
    """Draw the "queue", "pause", "rate", "goodput" or "fairness" over time, for one seed. Panels are as in `plot_tail`.

    `only` names a link such as "leaf0->host0" for the first two, and a job or tag for the others. A list of them gives
    a line for each. Fairness is among the flows of one tag: by default, whichever is least fair at the time.
    """
    results, what = results_of(runs), chosen(quantity, _QUANTITIES, "quantity")
    names = [only] if only is None or isinstance(only, str) else list(only)
    _check(results, quantity, what, names)
    axes, legend, is_replayed = axes_of(results, ax), Legend(), False
    lines = list(lines_of(results, axes))
    for line, seeds in lines:
        result, notes = seeds[0], run_caveats(seeds)
        notes += [f"seed {result.summary['seed']}"] * (len(seeds) > 1)
        notes += ["a sample of the senders"] * (what.table == "rate_series" and _follows_a_sample(result))
        style: dict[str, Any] = {"linewidth": 1.2, "drawstyle": "steps-post"} | (
            {"linestyle": "-"} if len(lines) == len(names) == 1 else {}
        )
        for number, name in enumerate(names):
            if len(names) > 1 and len(lines) == 1:  # one run, so the colours are free to tell its parts apart
                own = Line(line.ax, str(name), *group_style(number))
            else:
                own = line if name is None else line._replace(name=f"{line.name}, {name}")
            edges_s, values = without_replayed(result, *_steps(result, what, name))
            legend.plot(own, edges_s, values, notes, **style)
        is_replayed |= shade_replayed(line.ax, result)
    points = np.concatenate([np.reshape(drawn.get_xydata(), (-1, 2)) for each in axes for drawn in each.lines])
    end_s, top = np.nanmax(np.vstack([points, [0, 0]]), axis=0)
    for each in axes:
        each.set(xlim=(0, end_s or 1e-6), ylim=(0, 1.08 * top or 1))
        label_axis(each.xaxis, "Time", "s")
        label_axis(each.yaxis, what.label, what.unit)
        dress(each)
    legend.draw(axes, *[NOTE] * is_replayed)
    return figure_of(axes[0])


def _check(results: list[Result], quantity: str, what: _Quantity, names: Sequence[str | None]) -> None:
    if any("scheduler" in result.summary for result in results):
        raise InputError("a run with a [scheduler] keeps no series; draw it with plot_gantt")
    if quantity not in ("goodput", "fairness") and any(result.summary["engine"] == "flow" for result in results):
        raise InputError(f'the flow engine does not model the {quantity}; plot "goodput", or use the packet engine')
    if what.table == "tag_series" and all(result.tag_series.is_empty() for result in results):
        raise InputError("fairness is among the flows of one tag, and there is none; give the flows a tag")
    if not names:
        raise InputError("only: is empty; name at least one, or leave it out")
    for name in names:
        (check_link if what.table == "port_series" else check_owner)(results, name)


def _follows_a_sample(result: Result) -> bool:
    return any(note.startswith("The rate series follows a sample") for note in result.summary["assumptions"])


def _steps(result: Result, what: _Quantity, only: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The tables leave out idle intervals, which are put back."""
    rows: pl.DataFrame = getattr(result, what.table)
    if rows.is_empty():
        return np.zeros(0), np.zeros(0)
    times_s, interval_s = rows["time_s"].to_numpy(), rows["interval_s"][0]
    bins = np.rint((times_s - times_s.min()) / interval_s).astype(np.int64)
    rows = rows.with_columns(bin=bins)
    if only is not None:
        rows = rows.filter((owner(rows) if what.table == "rate_series" else _OWNERS[what.table]) == only)
    found = rows.group_by("bin").agg(what.value.cast(pl.Float64).alias("value"))
    values = np.full(bins.max() + 2, 0.0 if what.is_mean or what.table == "port_series" else np.nan)
    values[found["bin"].to_numpy()] = found["value"].to_numpy()
    edges_s = times_s.min() + interval_s * np.arange(len(values))
    if what.is_mean and edges_s[-2] < (end_s := end_of(result)) < edges_s[-1]:
        # The last interval reaches past the end, and what is left of it may be too short for a mean of its own.
        last = max(len(values) - 3, 0)
        values[last] = values[last:].sum() * interval_s / (end_s - edges_s[last])
        edges_s, values = np.append(edges_s[: last + 1], end_s), values[: last + 2]
    values[-1] = values[-2]
    return edges_s, values
