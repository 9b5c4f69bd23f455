"""The tail-latency plot."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S
from fabric.report.labels import counted, panels, policy_label, policy_names, printable
from fabric.report.styles import Dash, other_dash, styles_of
from fabric.results.result import Result
from fabric.scenario.section import time_ps

if TYPE_CHECKING:
    from fabric.report.comparison import Comparison

_GUIDES = {"p50": 0.5, "p99": 0.01, "p99.9": 0.001}
_PANEL_INCHES = 4.8, 3.8
_MOST_COLUMNS = 3
_ROOMY_LINES = 6
_DPI, _MOST_PIXELS = 150, 30_000


def plot_tail(runs: "Comparison | Result | Iterable[Result]", *, ax: Axes | Iterable[Axes] | None = None) -> Figure:
    """Draw the share of messages that took at least each latency, and return the figure.

    Each scenario, variant and point of a sweep gets a panel, and each policy a line, its seeds pooled. `ax` is
    one for each panel, or just one to draw them all on.
    """
    results = _results(runs)
    count = len(panels([result.summary for result in results]))
    if ax is None:
        from matplotlib import pyplot

        axes = _lay_out(pyplot.figure(), count)
    else:
        axes = [ax] if isinstance(ax, Axes) else list(np.ravel(list(ax)))
    if len(axes) not in (1, count):
        raise InputError(f"ax: {len(axes)} will not do for {counted(count, 'panel')}; give one, or one for each")
    _draw(results, axes)
    figure = axes[0].figure.figure
    assert isinstance(figure, Figure)
    return figure


def save_tail(results: Sequence[Result], path: Path) -> None:
    """Without pyplot, which would want a display and keep the figure alive."""
    figure = Figure()
    _draw(results, _lay_out(figure, len(panels([result.summary for result in results]))))
    figure.savefig(path, dpi=min(_DPI, _MOST_PIXELS / figure.get_figheight()))


def _results(runs: "Comparison | Result | Iterable[Result]") -> list[Result]:
    given = getattr(runs, "runs", runs)
    results = list(given) if isinstance(given, Iterable) else [given]
    if not results or not all(isinstance(result, Result) for result in results):
        raise InputError("there are no results to plot; give what run, compare or load returned, or a list of results")
    results = [result for result in results if result.summary["status"] != "failed"]
    if not results:
        raise InputError("there are no results to plot, as every run failed; each one's summary has its error")
    return results  # type: ignore[return-value]


def _lay_out(figure: Figure, count: int) -> list[Axes]:
    rows = math.ceil(count / _MOST_COLUMNS)
    columns = math.ceil(count / rows)
    figure.set_size_inches(max(columns, 1.25) * _PANEL_INCHES[0], rows * _PANEL_INCHES[1])
    figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _draw(results: Sequence[Result], axes: list[Axes]) -> None:
    summaries = [result.summary for result in results]
    policies, groups = policy_names(summaries), panels(summaries)
    styles, is_overlaid = styles_of(policies), len(axes) < len(groups)
    for number, (title, lines) in enumerate(groups):
        ax = axes[number % len(axes)]
        for indices in lines:
            policy, seeds = policies[indices[0]], [results[index] for index in indices]
            label = ", ".join([*[title] * is_overlaid, policy_label(policy, seeds[0].summary), *_caveats(seeds)])
            colour, dash = styles[policy]
            dash = other_dash(dash, sum(line.get_color() == colour for line in ax.lines))
            _draw_line(ax, np.concatenate([_latencies_s(seed) for seed in seeds]), label, colour, dash)
        if not is_overlaid:
            ax.set_title(_literal(title))
    _dress(axes)


def _latencies_s(result: Result) -> np.ndarray:
    """Those that the summary counts."""
    messages = result.messages
    counts = messages["posted_s"] >= time_ps(result.scenario.warmup) / PS_PER_S
    return messages["latency_s"].filter(counts).drop_nulls().to_numpy()


def _caveats(seeds: list[Result]) -> list[str]:
    rows = sum(len(seed.messages) for seed in seeds)
    count, completed = (sum(seed.summary["messages"][key] for seed in seeds) for key in ("count", "completed"))
    notes = {
        f"{len(seeds)} seeds": len(seeds) > 1,
        f"a sample of {rows:,} of {count:,}": rows < count,
        f"{count - completed:,} unfinished": completed < count,
    }
    statuses = {seed.summary["status"] for seed in seeds} - {"completed"}
    return [*sorted(statuses), *(note for note, applies in notes.items() if applies)]


def _draw_line(ax: Axes, latencies_s: np.ndarray, label: str, colour: str, dash: Dash) -> None:
    values_s, first = np.unique(np.sort(latencies_s), return_index=True)
    shares = (len(latencies_s) - first) / max(len(latencies_s), 1)
    # The dot on the slowest message also shows a line that is a single point.
    marker = {"marker": "o", "markersize": 3.5, "markevery": [-1]} if len(values_s) else {}
    ax.step(values_s, shares, where="pre", color=colour, linestyle=dash, linewidth=1.6, label=_literal(label), **marker)  # type: ignore[arg-type]


def _dress(axes: list[Axes]) -> None:
    """All panels get the same ranges, so that they can be read against each other."""
    points = np.concatenate([np.reshape(line.get_xydata(), (-1, 2)) for ax in axes for line in ax.lines])
    times_s, shares = points.T if len(points) else (np.array([1e-6]), np.ones(1))
    lowest_share = min(shares.min(), 0.1) / 2
    for ax in axes:
        ax.set(xlim=_time_range_s(times_s), ylim=(lowest_share, 1.5), xscale="log", yscale="log")
        ax.set(xlabel="Message latency, from posting to last byte", ylabel="Share of messages at least this slow")
        ax.xaxis.set_major_formatter(EngFormatter(unit="s"))
        ax.yaxis.set_major_formatter(lambda share, _: f"{np.format_float_positional(100 * share, 8, trim='-')}%")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_minor_formatter(NullFormatter())
        ax.grid(color="0.92")
        ax.spines[["top", "right"]].set_visible(False)
        _mark_percentiles(ax, lowest_share)
        size, length = ("small", 3.5) if len(ax.lines) <= _ROOMY_LINES else ("xx-small", 5.5)
        ax.legend(
            loc="lower left", fontsize=size, handlelength=length, markerscale=0, framealpha=0.85, edgecolor="none"
        )


def _time_range_s(times_s: np.ndarray) -> tuple[float, float]:
    """Only decades are labelled, so a narrow range is widened to take in two of them."""
    low, high = math.log10(times_s.min() / 1.4), math.log10(times_s.max() * 1.4)
    return (10**low, 10**high) if high - low >= 2 else (10.0 ** math.floor(low), 10.0 ** math.ceil(high))


def _mark_percentiles(ax: Axes, lowest_share: float) -> None:
    across = ax.get_yaxis_transform()
    for name, share in _GUIDES.items():
        if share >= 2 * lowest_share:
            ax.hlines(share, 0, 1, transform=across, color="0.6", linewidth=0.6, zorder=1.6)
            ax.text(1.01, share, name, transform=across, va="center", color="0.35", fontsize="small")


def _literal(text: str) -> str:
    """Dollars would start mathtext, and a leading underscore would hide a line from the legend."""
    wrapped = textwrap.fill(printable(text), 46, max_lines=4, placeholder="...")
    return " " * wrapped.startswith("_") + wrapped.replace("$", r"\$")
