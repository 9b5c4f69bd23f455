"""Shows on a plot over time which spans of a sampled run were simulated."""

import numpy as np
from matplotlib.axes import Axes

from fabric.report.spans import end_of
from fabric.results.result import Result

NOTE = "Grey spans were replayed from samples, so nothing is drawn of them."


def shade_replayed(ax: Axes, result: Result) -> bool:
    """Returns whether the run has any. With several runs in a panel, their shades add up."""
    spans_s = _replayed_spans_s(result)
    for from_s, until_s in spans_s:
        ax.axvspan(from_s, until_s, color="0.5", alpha=0.12, linewidth=0, zorder=0)
    return bool(spans_s)


def without_replayed(result: Result, edges_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps, with no value in those that were replayed throughout. The engine saw an idle fabric there."""
    ends_s, values = np.append(edges_s[1:], edges_s[-1:]), values.copy()
    for from_s, until_s in _replayed_spans_s(result):
        values[(edges_s >= from_s) & (ends_s <= until_s)] = np.nan
    return edges_s, values


def _replayed_spans_s(result: Result) -> list[tuple[float, float]]:
    measured_s = result.summary.get("hybrid", {}).get("measured_spans_s") or []
    starts_s = [*(start_s for start_s, _ in measured_s[1:]), end_of(result)]
    return [(from_s, until_s) for (_, from_s), until_s in zip(measured_s, starts_s, strict=False)]
