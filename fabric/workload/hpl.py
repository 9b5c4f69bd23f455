"""HPL's trace: an LU factorisation in panels, dealt cyclically over a grid of ranks, with a look-ahead of one.

Each panel is smaller than the last. So that its traffic repeats, runs of panels all have the mean size of their run.
"""

import math
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_operations
from fabric.inputs.units import PS_PER_S, format_size
from fabric.scenario.hpl import Hpl
from fabric.scenario.section import time_ps
from fabric.workload.copies import Original
from fabric.workload.models.processors import Processor
from fabric.workload.models.streams import Streams
from fabric.workload.scaling.grid import divisors
from fabric.workload.trace import Kind, Operation, Trace, UsefulWork

_VALUE_BYTES, _RUNS, _OPERATIONS_PER_PANEL = 8, 16, 8
_USUAL_FILL = 0.85  # of the ranks' memory
_ROW, _COLUMN = "row", "column"


def hpl_trace(keys: Hpl, ranks: int, processor: Processor | None) -> Trace:
    rows = keys.rows or max(each for each in divisors(ranks) if each**2 <= ranks)
    if ranks % rows:
        raise InputError(f"rows = {rows} does not divide the job's {ranks:,} ranks; give a factor")
    if processor is None and not (keys.order and keys.teraflops):
        raise InputError("the topology names no processor; give both order and teraflops, or topology.server.gpu")
    memory_bytes, peak_teraflops = (processor.memory_bytes, processor.fp64_teraflops) if processor else (math.inf, 0)
    order = keys.order or math.isqrt(int(_USUAL_FILL * ranks * memory_bytes / _VALUE_BYTES)) // keys.block * keys.block
    teraflops, columns = keys.teraflops or (keys.efficiency or 0.9) * peak_teraflops, ranks // rows
    panels = -(-order // keys.block)
    check_operations(panels * _OPERATIONS_PER_PANEL * ranks, "give a larger block, a smaller order, or fewer ranks")
    original = Original(_operations(keys, order, rows, columns, teraflops * 1e12))
    grid = np.arange(ranks).reshape(columns, rows).T  # a column's ranks are consecutive
    groups = {f"{_ROW} {row}": tuple(members) for row, members in enumerate(grid.tolist())}
    groups |= {f"{_COLUMN} {column}": tuple(members) for column, members in enumerate(grid.T.tolist())}
    operations = {}
    for rank in range(ranks):
        names = {_ROW: f"{_ROW} {rank % rows}", _COLUMN: f"{_COLUMN} {rank // rows}"}
        regroup = {kind: (names[kind], partial(_in_group, names[kind], groups)) for kind in original.collectives}
        operations[rank] = original.copy(regroup, lambda each: each)
    needed_bytes = order**2 * _VALUE_BYTES / ranks
    needed = format_size(float(f"{needed_bytes:.3g}"))
    return Trace(
        Path("hpl"),
        "hpl",
        ranks,
        operations,
        groups,
        assumptions=(
            f"HPL has order {order:,} in blocks of {keys.block:,}, on {rows} x {columns} ranks with {needed} each. "
            f"A rank computes at {teraflops:.4g} TFLOP/s.",
        ),
        useful_work=UsefulWork(None, 2 / 3 * order**3 / (ranks * peak_teraflops * 1e12) if processor else None),
        warnings=(f"The matrix does not fit, at {needed} on each rank; lower the order.",)
        * (needed_bytes > memory_bytes),
    )


def _operations(keys: Hpl, order: int, rows: int, columns: int, flops: float) -> list[Operation]:
    """All ranks take the time of the column that has the panel, since they wait for it."""
    streams, block = Streams({_ROW: columns, _COLUMN: rows}), min(keys.block, order)
    panels = -(-order // block)
    pivots_s = block * time_ps(keys.pivot_time) / PS_PER_S
    for first, end in pairwise(sorted({run * panels // _RUNS for run in range(_RUNS + 1)})):
        left = order - block * (np.arange(first, end) + 0.5).clip(max=order / block)
        update_s = 2 * block * float((left**2).mean()) / (rows * columns * flops)
        next_panel_s = min(3 * block**2 * float(left.mean()) / (rows * flops), update_s)  # to update it, and factor it
        strip_bytes = _VALUE_BYTES * block * float(left.mean())
        for panel in range(first, end):
            streams.name = f"panel {panel}"
            streams.compute(next_panel_s)
            # The pivots come first, then the panel goes along the rows, while the rest of the update runs.
            ahead = streams.delay(pivots_s)
            ahead += streams.start(Kind.BROADCAST, _ROW, strip_bytes / rows, ahead)
            swapping = streams.start(Kind.ALLTOALL, _COLUMN, strip_bytes / columns / rows)
            swapping += streams.start(Kind.ALLGATHER, _COLUMN, strip_bytes / columns / rows, swapping)
            streams.wait(() if keys.overlap_swaps else swapping)
            streams.compute(update_s - next_panel_s)
            streams.wait(ahead + swapping)
    return streams.finish()


def _in_group(name: str, groups: dict[str, tuple[int, ...]], each: Operation) -> Operation:
    root = groups[name][0] if each.kind is Kind.BROADCAST else None
    return Operation(each.kind, each.name, each.after, 0, each.input_bytes, name, root)
