"""The plot of a policy's recorded state."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fabric.inputs.errors import InputError, suggest
from fabric.report.labels import printable
from fabric.results.result import Result

_UNITS = {"_per_s": "/s", "_s": "s", "_bps": "b/s", "_bytes": "B"}
_MOST_IN_LEGEND = 10


def plot_state(result: Result, field: str, *, ax: Axes | None = None) -> Figure:
    """Draw a field that `output.record` named, a line for each connection, host or port, and return the figure."""
    table = result.state_series
    rows = table.filter((pl.col("field") == field) | pl.col("field").str.starts_with(f"{field}["))
    if rows.is_empty():
        known = table["field"].unique(maintain_order=True).to_list()
        hint = f" ({suggest(field, known)})" if known else ""
        raise InputError(f"{field!r} was not recorded{hint}; name it in output.record, and run again")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    lines = rows.partition_by("field", "policy", "connection", "host", "node", "port")
    for line in lines:
        label = _label(line.row(0, named=True), field, result.summary["policy"])
        ax.step(line["time_s"], line["value"], where="post", linewidth=1, label=_as_text(label))
    ax.set(xlabel="Time", ylabel=_as_text(field))
    ax.xaxis.set_major_formatter(EngFormatter("s"))
    if unit := next((unit for suffix, unit in _UNITS.items() if field.endswith(suffix)), None):
        ax.yaxis.set_major_formatter(EngFormatter(unit))
    if len(lines) <= _MOST_IN_LEGEND:
        ax.legend(fontsize="small")
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure


def _label(row: dict[str, object], field: str, policies: str) -> str:
    if row["connection"] is not None:
        owner = f"flow {row['flow']}" if row["job"] is None else f"job {row['job']}"
        place = f"{owner}, {row['src']} to {row['dst']}"
    else:
        place = f"port {row['node']} to {row['peer']}" if row["host"] is None else f"host {row['host']}"
    extras = [str(row[key]) for key, usual in (("field", field), ("policy", policies)) if row[key] != usual]
    return ", ".join([place, *extras])


def _as_text(label: str) -> str:
    return printable(label).replace("$", r"\$")
