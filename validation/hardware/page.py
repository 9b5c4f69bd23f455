"""Runs every series, and writes the section and its figure."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from validation.hardware.series import AZURE_A100, DGX_A100, LARGE_BYTES, SERIES, Series
from validation.markdown import table

_TWINS = {DGX_A100.file: AZURE_A100, AZURE_A100.file: DGX_A100}
_CAUSES = {
    "gcp-b200-2nodes-8x400g-roce": "The machine takes 40 to 120 us longer than the model at each of these sizes. Its "
    "network's latency and version of NCCL are not stated. Nothing was fitted to a B200.",
    "h100-128nodes-ring-ll128": "A step of that ring takes over 9 us however little it carries, which is about twice "
    "the model's. Its network is not stated, and nothing was fitted to it.",
    "fugaku-allreduce-384nodes": "Up to 8 bytes, Tofu's barrier gates relay in hardware. The model sends ordinary "
    "packets between them, each of which pays a put's latency at both ends.",
}
_TEXT = """\
## Hardware

`algorithm = "auto"` against published nccl-tests runs and Fugaku's MPI benchmarks, whose sources are in
`validation/hardware/measured`. The aim is 10% from 64 MB up and 25% below; for the ping-pong, 10% throughout. Errors
are of the time, so a positive one means that the model is slower.

{results}

![Error by size]({figure})

A *fitted* series helped to set the figures that [the model](../../docs/internals/model.md#hosts) lists, so it
shows only that the model can take that shape. One that is *held out* is a prediction. No figure belongs to one series.

### Misses

{misses}

### Method

- A measured time is the quicker of the out-of-place and in-place ones, which drops warm-up rows and one stray row.
- The two A100 pairs on InfiniBand are like machines. Where they differ from each other by more than the tolerance, the
  row is left out, and drawn hollow: {left_out}.
- The DGX-1's rows under 16 MiB jump by hundreds of microseconds from one to the next, and are not used. Nor is a
  published run without GPUDirect, which shows a host's limit that the model does not have.
- Sizes of more than two million packets are on the line through two smaller runs. The ring of 1,024 GPUs is scaled
  from one of 32 that carries as much in each step.
- Two servers test the hosts, NVLink and the NICs, but not congestion control. No measured sweep on a known fabric of
  several switches was to be had.
"""


class Point(NamedTuple):
    size_bytes: int
    error: float
    is_used: bool
    is_within: bool


def compare(series: Series) -> list[Point]:
    measured = series.measured_s()
    points = []
    for (size, time_s), simulated_s in zip(measured.items(), series.simulate(list(measured)), strict=True):
        error, tolerance = simulated_s / time_s - 1, series.tolerance(size)
        points.append(Point(size, error, _disagreement(series, size, time_s) <= tolerance, abs(error) <= tolerance))
    return points


def _disagreement(series: Series, size_bytes: int, time_s: float) -> float:
    """With a like machine, if there is one, whose times are interpolated between its sizes."""
    twin = _TWINS[series.file].measured_s() if series.file in _TWINS else {}
    if size_bytes > max(twin, default=-1):
        return 0.0
    return float(
        np.exp(abs(np.interp(np.log(size_bytes), np.log([*twin]), np.log([*twin.values()])) - np.log(time_s))) - 1
    )


def write_section(figures: Path) -> str:
    results = {series: compare(series) for series in SERIES}
    _draw(results, figures / "hardware.png")
    rows, misses, left_out = [], [], []
    for series, points in results.items():
        used = [point for point in points if point.is_used]
        small = [point for point in used if point.size_bytes < LARGE_BYTES]
        within = f"{sum(point.is_within for point in used)} of {len(used)}"
        rows.append([series.title, series.role, within, _span(small), _span(used[len(small) :])])
        if missed := [point for point in used if not point.is_within]:
            misses.append(
                f"- **{series.title}:** {_listed(missed)}. {_CAUSES.get(series.file, 'The cause is not known.')}"
            )
        if unused := [point for point in points if not point.is_used]:
            left_out.append(f"{series.title.partition(',')[0]} at {_listed(unused)}")
    return _TEXT.format(
        results=table(["Series", "Role", "Rows within", "Error under 64 MB", "From 64 MB"], rows),
        figure="hardware.png",
        misses="\n".join(misses) or "None.",
        left_out="; ".join(left_out) or "there is none",
    )


def _span(points: list[Point]) -> str:
    errors = [point.error for point in points]
    return f"{min(errors):+.0%} to {max(errors):+.0%}" if errors else ""


def _listed(points: list[Point]) -> str:
    def size(size_bytes: int) -> str:
        power = max(size_bytes.bit_length() - 1, 0) // 10
        return f"{size_bytes / 1024**power:g} {('B', 'KiB', 'MiB', 'GiB')[power]}"

    return ", ".join(f"{size(point.size_bytes)} ({point.error:+.0%})" for point in points)


def _draw(results: dict[Series, list[Point]], path: Path) -> None:
    figure = Figure(figsize=(13, 8), layout="constrained")
    for ax, (series, points) in zip(
        figure.subplots(len(results) // 3, 3, sharey=True).flat, results.items(), strict=True
    ):
        sizes = [max(point.size_bytes, 1) for point in points]
        band = np.array([series.tolerance(size) for size in sizes])
        ax.fill_between(sizes, -band, band, step="mid", color="0.9")
        ax.axhline(0, color="0.5", linewidth=0.6)
        for size, point in zip(sizes, points, strict=True):
            colour = "#0072B2" if point.is_within else "#D55E00"
            ax.plot(size, point.error, "o", color=colour, markersize=4, fillstyle="full" if point.is_used else "none")
        ax.set_xscale("log")
        ax.set_title(series.title, fontsize=10)
        ax.xaxis.set_major_formatter(EngFormatter("B"))
        ax.xaxis.set_minor_formatter("")
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.supxlabel("Size")
    figure.supylabel("Error in the time, and its tolerance in grey")
    figure.savefig(path, dpi=100)
