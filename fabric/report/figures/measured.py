"""Shows on a plot over time which spans of a sampled run were simulated."""

from matplotlib.axes import Axes

from fabric.report.spans import end_of
from fabric.results.result import Result

NOTE = "Grey spans were replayed from samples, so nothing is drawn of them."


def shade_replayed(ax: Axes, result: Result) -> bool:
    """Returns whether the run has any. With several runs in a panel, their shades add up."""
    spans_s = result.summary.get("hybrid", {}).get("measured_spans_s")
    if not spans_s:
        return False
    starts_s = [*(start_s for start_s, _ in spans_s[1:]), end_of(result)]
    for (_, from_s), until_s in zip(spans_s, starts_s, strict=True):
        ax.axvspan(from_s, until_s, color="0.5", alpha=0.12, linewidth=0, zorder=0)
    return True
