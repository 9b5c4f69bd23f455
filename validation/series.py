"""Queues and rates over time, in one form for the packet engine and the fluid models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import fabric

DATA_HEADER_BYTES, ACK_BYTES = 82, 86
PAPER_MTU_BYTES = 1000 - DATA_HEADER_BYTES  # "ECN or Delay" counts in packets of 1000 B


@dataclass(frozen=True)
class Series:
    """Values at even steps of time, from zero."""

    step_s: float
    values: np.ndarray

    @property
    def times_ms(self) -> np.ndarray:
        return np.arange(len(self.values)) * self.step_s * 1e3

    @property
    def late(self) -> np.ndarray:
        """The last quarter of the run."""
        return self.values[len(self.values) * 3 // 4 :]

    @property
    def level(self) -> float:
        return float(self.late.mean())

    @property
    def swing(self) -> float:
        return float(np.ptp(np.percentile(self.late, [1, 99])))

    def averaged(self, steps: int) -> "Series":
        return Series(self.step_s * steps, self.values.reshape(-1, steps).mean(axis=1))


def simulate(duration_ms: int, step_us: int, **keys: Any) -> fabric.Result:
    output = {"series_interval": f"{step_us}us", "max_rows": "all"}
    result = fabric.run({"duration": f"{duration_ms}ms", "output": output, **keys})
    if result.summary["status"] != "completed" or result.summary["network"]["drops"]:
        raise RuntimeError(f"a lossless run lost packets or did not finish: {result.summary}")
    return result


def many_to_one(flows: int, link_rate: str, link_delay_us: float = 1) -> dict[str, Any]:
    """One switch, and an endless flow from each sender to the host that `queue_kb` watches."""
    return {
        "topology": {"kind": "star", "hosts": flows + 1, "link_rate": link_rate, "link_delay": f"{link_delay_us}us"},
        "flows": [{"src": src, "dst": 0} for src in range(1, flows + 1)],
    }


def queue_kb(result: fabric.Result) -> Series:
    """The longest that the queue to host 0 was in each step."""
    return _series(result, result.port_series.filter(peer="host0"), pl.col("max_queue_bytes") / 1e3)


def carried_gbps(result: fabric.Result) -> Series:
    """All that the link to host 0 carried, headers included."""
    return _series(result, result.port_series.filter(peer="host0"), pl.col("sent_bytes") * 8e-9 / pl.col("interval_s"))


def goodput_gbps(result: fabric.Result, flow: int) -> Series:
    return _series(result, result.rate_series.filter(flow=flow), pl.col("goodput_bps") / 1e9)


def wire_gbps(result: fabric.Result, flow: int, mtu_bytes: int) -> Series:
    """A flow's acknowledged rate, headers included."""
    goodput = goodput_gbps(result, flow)
    return Series(goodput.step_s, goodput.values * (1 + DATA_HEADER_BYTES / mtu_bytes))


def jain_index(rates: np.ndarray) -> float:
    return float(rates.sum() ** 2 / (len(rates) * (rates**2).sum()))


def _series(result: fabric.Result, rows: pl.DataFrame, value: pl.Expr) -> Series:
    """The tables have no row for an idle step, which is a zero here."""
    step_s = result.port_series["interval_s"][0]
    steps = round(result.summary["makespan_s"] / step_s)
    at = (rows["time_s"] / step_s).round().cast(int).to_numpy()
    return Series(step_s, np.bincount(at, rows.select(value).to_series().to_numpy(), steps)[:steps])
