"""Link heat on a drawing of the fabric. Each port colours the half of its link that is next to it."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.report.drawing.rows import row_of_each, rows_of, torus_axes
from fabric.report.drawing.tiers import places, side_by_side
from fabric.report.figures.lettering import literal, settles_its_text
from fabric.report.figures.panels import one_result
from fabric.report.figures.style import HEAT, MUTED, WIDE_INCHES, add_note, chosen, figure_of, formatter, one_axes
from fabric.results.result import Result
from fabric.scenario.topologies import Tofu, Torus
from fabric.topology.build import build_fabric
from fabric.topology.fabric import Fabric
from fabric.topology.measures import Network


class _Quantity(NamedTuple):
    column: str
    label: str
    unit: str


_QUANTITIES = {
    "utilization": _Quantity("utilization", "Share of the time busy", "%"),
    "queue": _Quantity("max_queue_bytes", "Longest queue", "B"),
    "pause": _Quantity("paused_s", "Time paused", "s"),
    "marks": _Quantity("marks", "ECN marks", ""),
    "drops": _Quantity("drops", "Packets dropped", ""),
}
_MOST_PORTS, _MOST_VECTORS = 150_000, 3000  # more show nothing more; and more make slow files
_MOST_NAMES, _MOST_TILE_NAMES = 18, 48
_SLANTS_DEGREES = (45, 135, 22, 112, 67, 157)  # for a torus's axes after the first two


@settles_its_text
def plot_links(result: Result, /, quantity: str = "utilization", *, ax: Axes | None = None) -> Figure:
    """Draw the fabric with its links coloured by "utilization", "queue", "pause", "marks" or "drops"."""
    result, what = one_result(result), chosen(quantity, _QUANTITIES, "quantity")
    if "scheduler" in result.summary:
        raise InputError("a run with a [scheduler] keeps no figures for its links; draw it with plot_gantt")
    if quantity != "utilization" and result.summary["engine"] == "flow":
        raise InputError(f'the flow engine does not model the {quantity}; plot "utilization", or use the packet engine')
    fabric, values = _fabric_of(result), result.ports[what.column].to_numpy().astype(float)
    ax, spec = one_axes(ax, WIDE_INCHES), result.scenario.topology
    if isinstance(spec, Torus | Tofu):
        halves, note = _on_torus(ax, fabric, torus_axes(spec))
    else:
        halves, note = _on_tiers(ax, fabric), ""
    order = np.argsort(values, kind="stable")[-_MOST_PORTS:]  # the hottest go on top
    top = 1 if quantity == "utilization" else values.max(initial=0) or 1
    width = float(np.clip(28 / math.sqrt(len(order)), 0.35, 2.2))
    drawn = LineCollection(
        list(halves[order]),
        array=np.ma.masked_equal(values[order], 0),
        cmap=HEAT,
        norm=Normalize(0, top),
        linewidths=np.where(values[order] > 0, width, width / 2),
        rasterized=len(order) > _MOST_VECTORS,
    )
    ax.add_collection(drawn)
    ax.figure.colorbar(drawn, ax=ax, label=what.label, format=formatter(what.unit), pad=0.015, shrink=0.85)
    ax.set(xticks=[], frame_on=False)
    ax.tick_params(length=0)
    cut = f" Only the {_MOST_PORTS:,} highest are drawn." * (len(values) > _MOST_PORTS)
    add_note(ax, f"Each half of a link shows the traffic that leaves by that end; grey is none. {note}{cut}")
    return figure_of(ax)


def _fabric_of(result: Result) -> Fabric:
    """It is built again, so a topology file must be as it was."""
    fabric, ports = build_fabric(result.scenario.topology), result.ports
    names = np.array(fabric.names, object)
    ends = {"node": fabric.ports.node, "peer": fabric.ports.peer_node}
    if any(names[nodes].tolist() != ports[column].to_list() for column, nodes in ends.items()):
        raise InputError("the topology has changed since this run, so its links cannot be drawn; run it again")
    return fabric


def _on_tiers(ax: Axes, fabric: Fabric) -> np.ndarray:
    """Draws the nodes, and returns each port's line."""
    rows = side_by_side(rows_of(fabric, Network(fabric)))
    row_of = row_of_each(rows)
    points = np.stack([places(fabric, rows, row_of), row_of], axis=1)
    for index, row in enumerate(rows):
        is_host, size = row.nodes[0] < fabric.hosts, min(300 / len(row.nodes), 7)
        ax.plot(*points[row.nodes].T, "o" if is_host else "s", color="0.15", ms=size, mew=0, zorder=3)
        names = [literal(fabric.names[node], 16, 1) for node in row.nodes[: _MOST_NAMES + 1]]
        if len(names) <= _MOST_NAMES:
            is_last, backing = index == len(rows) - 1, {"facecolor": "white", "alpha": 0.8, "pad": 0.5, "lw": 0}
            for name, point in zip(names, points[row.nodes], strict=True):
                ax.annotate(
                    name,
                    point,
                    xytext=(0, -6 if is_last else 6),
                    textcoords="offset points",
                    ha="center",
                    va="top" if is_last else "bottom",
                    size=6.5,
                    rotation=90 * (sum(map(len, names)) > 110),
                    bbox=backing,
                )
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.7, -0.6))
    ax.set_yticks(range(len(rows)), [row.name for row in rows], size="small")
    starts, ends = points[fabric.ports.node], points[fabric.ports.peer_node]
    is_level = starts[:, 1] == ends[:, 1]
    along = np.linspace(0, 0.5, 6 if is_level.any() else 2)[:, None]
    halves = starts[:, None] + (ends - starts)[:, None] * along
    halves[..., 1] -= np.outer(is_level * (0.1 + 0.45 * np.abs(ends - starts)[:, 0]), np.sin(np.pi * along))  # arcs
    return halves


def _on_torus(ax: Axes, fabric: Fabric, axes: dict[str, int]) -> tuple[np.ndarray, str]:
    """Planes of the two longest axes lie side by side, and links that leave a plane are slanting stubs."""
    shape, names = [*axes.values(), 1], [*axes, ""]  # so that a ring has a second axis
    across, up, *rest = sorted(range(len(shape)), key=lambda axis: -shape[axis])
    rest = sorted(axis for axis in rest if shape[axis] > 1)
    sizes, nodes = np.array(shape), math.prod(shape)
    where = np.stack(np.unravel_index(np.arange(nodes), shape), axis=1)
    tile_shape = [shape[axis] for axis in rest] or [1]
    tile = np.ravel_multi_index(tuple(where[:, rest].T), tile_shape) if rest else np.zeros(nodes, int)
    tiles, pitch = math.prod(tile_shape), sizes[[across, up]] + [0.7, 1.0]
    columns = min(range(1, tiles + 1), key=lambda n: max(n * pitch[0] / 2, math.ceil(tiles / n) * pitch[1]))
    corners = np.stack([np.arange(tiles) % columns, -(np.arange(tiles) // columns)], axis=1) * pitch
    points = corners[tile] + where[:, [across, up]]

    reach = np.zeros((len(shape), 2))
    reach[across], reach[up] = (0.5, 0), (0, 0.5)
    slants = np.radians(np.resize(_SLANTS_DEGREES, len(rest)))
    reach[rest] = 0.38 * np.stack([np.cos(slants), np.sin(slants)], axis=1)
    ends = np.stack([fabric.ports.node, fabric.ports.peer_node])
    is_inside = (ends < nodes).all(axis=0)  # storage is not on the grid
    node, peer = ends * is_inside
    step = where[peer] - where[node]
    step = np.where(np.abs(step) > 1, -np.sign(step), step)  # round the ring
    halves = np.stack([points[node], points[node] + step @ reach], axis=1)

    size = float(np.clip(60 / (columns * pitch[0]), 0, 4))
    ax.plot(*points.T, "o", color="0.15", ms=size, mew=0, zorder=3, rasterized=nodes > _MOST_VECTORS)
    for index, corner in enumerate(corners if rest and tiles <= _MOST_TILE_NAMES else []):
        place = zip(rest, np.unravel_index(index, tile_shape), strict=True)
        middle, above = corner + sizes[[across, up]] * [0.5, 1] - [0.5, 0.45]
        label = " ".join(f"{names[axis]}{at}" for axis, at in place)
        ax.text(middle, above, label, ha="center", va="bottom", size=8 if tiles <= 8 else 6, color=MUTED)
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    ax.set(xlim=(left - 0.7, right + 0.7), ylim=(bottom - 0.7, top + 1), yticks=[], aspect="equal")
    note = f"{names[across]} runs across" + f" and {names[up]} up" * (shape[up] > 1)
    note += f"; slanting stubs run along {', '.join(names[axis] for axis in rest)}" * bool(rest)
    return halves, f"Axis {note}."
