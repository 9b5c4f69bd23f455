"""Times as horizontal bars of their parts."""

from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from fabric.report.figures.lettering import literal
from fabric.report.figures.style import dress, label_axis, one_axes

Bar = tuple[str, dict[str, float]]  # a name, and seconds by part

_LEAST_LABELLED = 0.07  # of the longest bar


def draw_stacks(bars: list[Bar], styles: dict[str, tuple[str, str]], label: str, ax: Axes | None) -> Axes:
    """`styles` has each part's name and colour."""
    ax = one_axes(ax, inches_for(len(bars)))
    totals_s = np.array([sum(parts.values()) for _, parts in bars])
    left_s = np.zeros(len(bars))
    for part, (name, colour) in styles.items():
        if (widths_s := np.array([parts.get(part, 0) for _, parts in bars])).any():
            drawn = ax.barh(range(len(bars)), widths_s, 0.62, left_s, color=colour, label=name, ec="white", lw=0.5)
            shares = [
                f"{width_s / total_s:.0%}" if width_s > _LEAST_LABELLED * totals_s.max() else ""
                for width_s, total_s in zip(widths_s, totals_s, strict=True)
            ]
            is_dark = int(colour[3:5], 16) < 0x80
            ax.bar_label(drawn, shares, label_type="center", size="x-small", color="white" if is_dark else "black")
            left_s += widths_s
    ax.set_yticks(range(len(bars)), [literal(name, 30, 2) for name, _ in bars], size="small")
    ax.set(xlim=(0, 1.02 * totals_s.max() or 1e-6), ylim=(len(bars) - 0.4, -0.6))
    label_axis(ax.xaxis, label, "s")
    dress(ax)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def inches_for(bars: int) -> tuple[float, float]:
    return 9.0, max(1.3 + 0.4 * bars, 2.5)


def mean_parts(splits: list[dict[str, float]]) -> dict[str, float]:
    return {part: fmean(split[part] for split in splits) for part in splits[0]}
