"""Draws rows of nodes and the links between them."""

from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fabric.inputs.units import format_rate
from fabric.inputs.words import counted
from fabric.report.drawing.rows import Row, one_port_each, row_of_each
from fabric.report.drawing.sketch import MEDIA
from fabric.report.figures.lettering import literal
from fabric.topology.fabric import HOST_TIER, Medium
from fabric.topology.measures import Wired

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")
_WIDTH_INCHES, _ROW_INCHES, _ROW_POINTS = 12, 1.3, 750
_MOST_LINES = 3000  # of a kind between two rows: more show nothing more, and take long
_MOST_NAMES, _LONGEST_NAME = 48, 20
_ARC_POINTS = 12


def draw_tiers(figure: Figure, fabric: Wired, rows: list[Row]) -> None:
    rows = side_by_side(rows)
    figure.set_size_inches(_WIDTH_INCHES, 1.6 + _ROW_INCHES * len(rows))
    ax = figure.add_subplot()
    row_of = row_of_each(rows)
    x = places(fabric, rows, row_of)
    legend = _draw_links(ax, fabric, x, row_of)
    for index, row in enumerate(rows):
        _draw_row(ax, fabric, row, x[row.nodes], index)
    ax.set(xlim=(-0.01, 1.01), ylim=(len(rows) - 0.4, -0.6), xticks=[], frame_on=False)
    ax.set_yticks(range(len(rows)), [row.name for row in rows])
    ax.tick_params(length=0)
    if legend:
        figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)


def side_by_side(rows: list[Row]) -> list[Row]:
    """Rows of one level as one, and each named by its label."""
    levels = [list(same)[::-1] for _, same in groupby(rows, lambda row: row.name if row.level is None else row.level)]
    return [
        Row("\n".join(f"{len(row.nodes):,} x {row.name}" for row in same), np.concatenate([row.nodes for row in same]))
        for same in levels
    ]


def places(fabric: Wired, rows: list[Row], row_of: np.ndarray) -> np.ndarray:
    """From 0 to 1 along each row. A file's nodes come in any order, so each moves towards its neighbours."""
    ports, x = fabric.ports, np.zeros(len(row_of))

    def spread(nodes: np.ndarray) -> None:
        x[nodes] = (np.arange(len(nodes)) + 0.5) / len(nodes)

    def follow(index: int, leader: int) -> None:
        chosen, nodes = (row_of[ports.node] == index) & (row_of[ports.peer_node] == leader), rows[index].nodes
        sums = np.bincount(ports.node[chosen], x[ports.peer_node[chosen]], len(x))[nodes]
        counts = np.bincount(ports.node[chosen], minlength=len(x))[nodes]
        spread(nodes[np.lexsort((x[nodes], np.where(counts, sums / np.maximum(counts, 1), x[nodes]).round(9)))])

    for row in rows:
        spread(row.nodes)
    if fabric.tiers.keys() == {HOST_TIER, "switch"}:
        for _ in range(2):
            for index in range(1, len(rows)):
                follow(index, index - 1)
            for index in reversed(range(len(rows) - 1)):
                follow(index, index + 1)
    return x


def _draw_links(ax: Axes, fabric: Wired, x: np.ndarray, row_of: np.ndarray) -> list[Line2D]:
    """A colour for each medium and rate, or for each medium if there are too many. Returns the legend."""
    ports, (chosen, rates_bps) = fabric.ports, one_port_each(fabric)
    ends, media = np.stack([ports.node[chosen], ports.peer_node[chosen]], axis=1), ports.medium[chosen]
    kinds = [(medium, media == medium) for medium in Medium if medium in media]
    by_rate = [(medium, of & (rates_bps == rate)) for medium, of in kinds for rate in np.unique(rates_bps[of])[:99]]
    legend = []
    for (medium, of_kind), colour in zip(by_rate if len(by_rate) <= len(_COLOURS) else kinds, _COLOURS, strict=False):
        pairs = np.unique(np.sort(ends[of_kind], axis=1) @ [len(x), 1])
        pairs = np.stack(np.divmod(pairs, len(x)), axis=1)
        between = row_of[pairs] @ [len(x), 1]
        for key in np.unique(between):
            _draw_bundle(ax, x[pairs[between == key]], row_of[pairs[between == key][0]], colour)
        rates = " to ".join(dict.fromkeys(format_rate(end(rates_bps[of_kind])) for end in (np.min, np.max)))
        label = f"{counted(int(of_kind.sum()), 'link')} of {rates}{MEDIA[medium.name.lower()]}"
        legend.append(Line2D([], [], color=colour, label=label))
    return legend


def _draw_bundle(ax: Axes, xs: np.ndarray, rows: np.ndarray, colour: str) -> None:
    if len(xs) > _MOST_LINES:
        xs = xs[np.random.default_rng(0).choice(len(xs), _MOST_LINES, replace=False)]
    along = np.linspace(0, 1, _ARC_POINTS if rows[0] == rows[1] else 2)
    line_x = xs[:, :1] + (xs[:, 1:] - xs[:, :1]) * along
    line_y = np.broadcast_to(rows[0] + (rows[1] - rows[0]) * along, line_x.shape)
    if rows[0] == rows[1]:  # arcs above the row
        line_y = line_y - np.sin(np.pi * along) * (0.1 + 0.45 * np.abs(xs[:, 1:] - xs[:, :1]))
    weight = float(np.clip(12 / np.sqrt(len(xs)), 0.25, 1))
    ax.add_collection(LineCollection(list(np.stack([line_x, line_y], axis=2)), colors=colour, lw=weight, alpha=weight))


def _draw_row(ax: Axes, fabric: Wired, row: Row, xs: np.ndarray, y: int) -> None:
    is_host = row.nodes[0] < fabric.hosts
    size_points = min(0.7 * _ROW_POINTS / len(xs), 8 if is_host else 11)
    if size_points < 1:
        ax.plot([0, 1], [y, y], color="#222222", lw=3, solid_capstyle="butt")
    else:
        ax.plot(xs, np.full(len(xs), y), "o" if is_host else "s", color="#222222", ms=size_points, mew=0)
    if len(xs) > _MOST_NAMES:
        return
    names = [literal(fabric.names[node], _LONGEST_NAME, 1) for node in row.nodes]
    angle = 90 if 5 * max(map(len, names)) * len(names) > _ROW_POINTS else 0
    backing = {"facecolor": "white", "alpha": 0.75, "pad": 0.5, "lw": 0}
    for name, x in zip(names, xs, strict=True):
        place = {"xytext": (0, -8), "textcoords": "offset points", "ha": "center", "va": "top", "rotation": angle}
        ax.annotate(name, (x, y), fontsize=7, bbox=backing, **place)  # type: ignore[arg-type]
