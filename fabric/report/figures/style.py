"""What all figures share. Styling goes on the axes, so a user's rcParams and other figures are left alone."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, Formatter, FuncFormatter, LogLocator, NullFormatter

from fabric.inputs.errors import InputError, suggest
from fabric.report.figures.lettering import literal

PANEL_INCHES = 4.8, 3.6
SINGLE_INCHES = 6.0, 3.6
WIDE_INCHES = 9.0, 4.5
# For what is not a policy: jobs, tags, operations. Tol's muted scheme, which colour-blind readers can tell apart.
GROUP_COLOURS = ("#332288", "#CC6677", "#44AA99", "#DDCC77", "#88CCEE", "#882255", "#117733", "#AA4499", "#999933")
# It darkens steadily, so it also reads in grey.
HEAT = ListedColormap(colormaps["inferno_r"](np.linspace(0.1, 0.95, 256))).with_extremes(bad="0.85")
MUTED = "0.35"
TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # publishers refuse matplotlib's usual Type 3
_ROOMY_LINES = 6

_Choice = TypeVar("_Choice")


class _PrintFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(TRUETYPE):
            super().savefig(*arguments, **options)


def new_figure(inches: tuple[float, float]) -> Figure:
    """Known to pyplot, so that `pyplot.show` and notebooks show it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=inches, layout="constrained", FigureClass=_PrintFigure)


def one_axes(ax: Axes | None, inches: tuple[float, float] = SINGLE_INCHES) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax: a {type(ax).__name__} will not do; give one matplotlib Axes")
    return ax or new_figure(inches).add_subplot()


def figure_of(ax: Axes) -> Figure:
    figure = ax.figure.figure  # the first may be a subfigure
    assert isinstance(figure, Figure)
    return figure


def chosen(name: str, choices: Mapping[str, _Choice], what: str) -> _Choice:
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"there is no {what} {name!r}; {suggest(str(name), choices)}")
    return choices[name]


def formatter(unit: str) -> Formatter:
    """Data stays in seconds, bytes and bits per second; each tick carries its unit. "%" is for shares of 1."""
    if unit == "%":
        return FuncFormatter(lambda share, _: f"{np.format_float_positional(100 * share, 8, trim='-')}%")
    if unit in ("", "x"):
        return FuncFormatter(lambda value, _: f"{value:,.10g}{unit and chr(0xD7)}")
    prefixed = EngFormatter(unit)
    return FuncFormatter(lambda value, _: f"{value:,.10g} s" if unit == "s" and value >= 1000 else prefixed(value))


def label_axis(axis: Axis, label: str, unit: str) -> None:
    axis.set_label_text(literal(label, 60, 2))
    axis.set_major_formatter(formatter(unit))
    axis.set_minor_formatter(NullFormatter())
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        if math.log10(high / low) < 1.7:  # decades alone would leave it nearly bare
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif unit not in ("", "%"):
        axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]


def dress(ax: Axes) -> None:
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)


def add_legend(ax: Axes, place: Any = "best", **options: Any) -> None:
    if lines := len(ax.get_legend_handles_labels()[0]):
        size, length = ("small", 3.5) if lines <= _ROOMY_LINES else ("xx-small", 5.5)
        legend = ax.legend(loc=place, fontsize=size, handlelength=length, framealpha=0.85, edgecolor="none", **options)
        legend.set_zorder(1.9)  # under the lines, so that it never hides the end of a tail


def add_note(ax: Axes, words: str) -> None:
    """A caveat that must travel with the figure. It goes under the axis's label."""
    below = {"xycoords": ("axes fraction", ax.xaxis.label), "xytext": (0, -4), "textcoords": "offset points"}
    ax.annotate(literal(words, 90), (0.5, 0), ha="center", va="top", size="x-small", color=MUTED, **below)  # type: ignore[arg-type]
