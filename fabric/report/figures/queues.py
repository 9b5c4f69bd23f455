"""How much of the time queues were at least so long."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.report.figures.legends import Legend
from fabric.report.figures.lettering import settles_its_text
from fabric.report.figures.panels import Places, Runs, axes_of, check_link, lines_of, results_of, run_caveats
from fabric.report.figures.style import dress, figure_of, label_axis
from fabric.report.spans import LINK
from fabric.results.result import Result

_LEAST_SHARE = 1e-5


@settles_its_text
def plot_queues(runs: Runs, /, *, only: str | None = None, ax: Places = None) -> Figure:
    """Draw the share of the time that a queue held at least so many bytes. Panels are as in `plot_tail`.

    It is of all the ports that ever had a queue, unless `only` names a link such as "leaf0->host0".
    """
    results = results_of(runs)
    if not all(result.summary.get("queue_bytes") for result in results):
        raise InputError("a run has no distribution of its queues; run it with the packet engine, and no scheduler")
    check_link(results, only)
    if only is not None and any(result.queue_distribution["node"].has_nulls() for result in results):
        raise InputError('only: this fabric is too large to keep each port apart; run with output.max_rows = "all"')
    axes, legend = axes_of(results, ax), Legend()
    for line, seeds in lines_of(results, axes):
        rows = pl.concat([_shares(seed, only) for seed in seeds]).group_by("queue_bytes").sum().sort("queue_bytes")
        shares = np.cumsum(rows["share"].to_numpy()[::-1])[::-1] / len(seeds)
        notes = [*filter(None, [only]), *run_caveats(seeds), *[f"{len(seeds)} seeds"] * (len(seeds) > 1)]
        legend.plot(line, rows["queue_bytes"].to_numpy(), shares, notes, drawstyle="steps-pre")
    points = np.concatenate([np.reshape(drawn.get_xydata(), (-1, 2)) for each in axes for drawn in each.lines])
    longest_bytes, least_share = points[:, 0].max(), points[:, 1].clip(_LEAST_SHARE, 0.1).min()
    for each in axes:
        each.set(yscale="log", xlim=(0, 1.05 * longest_bytes or 1000), ylim=(least_share / 2, 1.5))
        label_axis(each.xaxis, "Queue", "B")
        label_axis(each.yaxis, "Share of time at least this long", "%")
        dress(each)
    legend.draw(axes, *["Of the ports that ever had a queue."] * (only is None))
    return figure_of(axes[0])


def _shares(result: Result, only: str | None) -> pl.DataFrame:
    rows = result.queue_distribution if only is None else result.queue_distribution.filter(only == LINK)
    if rows.is_empty():
        return pl.DataFrame({"queue_bytes": [0.0], "share": [1.0]})
    return rows.select("queue_bytes", pl.col("share") / pl.col("share").sum())
