"""A run's series, on one grid of intervals with the idle ones filled in."""

import numpy as np
import polars as pl

from fabric.inputs.units import PS_PER_S
from fabric.results.result import Result
from fabric.scenario.section import size_bytes, time_ps


def interval_s(run: Result) -> float:
    intervals_s = run.port_series["interval_s"]
    return intervals_s[0] if len(intervals_s) else time_ps(run.scenario.output.series_interval) / PS_PER_S


def times_s(run: Result) -> np.ndarray:
    """The start of each whole interval: the last, which the run ends in, would show a dip that is not there."""
    return np.arange(max(int(run.summary["makespan_s"] / interval_s(run) + 1e-3), 1)) * interval_s(run)


def link_rate_bps(run: Result) -> float:
    return run.ports.filter(node="host0")["rate_bps"][0]


def best_goodput_bps(run: Result) -> float:
    """The payload that a host's link can carry."""
    network = run.scenario.network
    assert network.frames
    payload_bytes, header_bytes = size_bytes(network.mtu), size_bytes(network.frames.header)
    return link_rate_bps(run) * payload_bytes / (payload_bytes + header_bytes)


def goodput_bps(run: Result, flow: int | None = None) -> np.ndarray:
    """Of one flow, or of all traffic."""
    rows = run.rate_series if flow is None else run.rate_series.filter(flow=flow)
    return _on_grid(run, rows, pl.col("goodput_bps").sum())


def queue_bytes(run: Result) -> np.ndarray:
    """The longest queue anywhere."""
    return _on_grid(run, run.port_series, pl.col("max_queue_bytes").max())


def _on_grid(run: Result, rows: pl.DataFrame, value: pl.Expr) -> np.ndarray:
    values = np.zeros(len(times_s(run)))
    index = (pl.col("time_s") / interval_s(run)).round().cast(pl.Int64)
    found = rows.group_by(index).agg(value).filter(pl.col("time_s") < len(values))
    values[found[:, 0].to_numpy()] = found[:, 1].to_numpy()
    return values
