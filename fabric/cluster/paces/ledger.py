"""The samples that were taken, and the traffic that they stand for: each iteration of each job, once."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import polars as pl

from fabric.cluster.paces.measured import Measured, Sample
from fabric.inputs.units import PS_PER_S
from fabric.plan.plan import Plan
from fabric.results import tables
from fabric.results.record import RunRecord
from fabric.results.statistics import Distribution

_MESSAGES = "messages", "fabric_messages"
_STATISTICS = dict.fromkeys(_MESSAGES, ("latency_s", "fct_s", "slowdown")) | {"collectives": ("time_s",)}
_MOST_HELD_ROWS = 1_000_000
_HOPS = "network", "data_packet_hops"


class Ledger:
    def __init__(self, blank: RunRecord, max_rows: int | None) -> None:
        """`blank` is a run with no traffic, which has every key and column."""
        self.samples: list[dict[str, Any]] = []
        self.simulated_hops = 0
        self._blank, self._max_rows = blank, max_rows
        self._held: list[Measured] = []
        self._held_rows = 0
        self._counts: dict[tuple[Measured, str], Counter[tuple[str, str]]] = defaultdict(Counter)  # with a job's name

    def open(self, plan: Plan) -> Sample:
        subject = ", ".join(dict.fromkeys(job.name for job in plan.program.jobs))
        return Sample({"subject": subject, "uses": 1}, {})

    def spend(self, record: RunRecord) -> None:
        self.simulated_hops += _count_simulated(record)

    def close(self, sample: Sample, record: RunRecord, measured: list[Measured]) -> None:
        sample.network = record.summary["network"]
        sample.entry |= {"simulated_s": record.makespan_ps / PS_PER_S, "hops": _count_simulated(record)}
        sample.entry["error"] = max(each.error for each in measured)
        self.samples.append(sample.entry)
        self._held += measured
        self._held_rows += sum(len(rows) for each in measured for rows in each.rows.values())
        if self._held_rows > _MOST_HELD_ROWS:
            for each in self._held:
                each.rows = {name: rows.gather_every(2) for name, rows in each.rows.items()}
            self._held_rows //= 2

    def count(self, measured: Measured, job: str, traffic: dict[tuple[str, str], float], iterations: float) -> None:
        """The job did so many, each with that traffic, at that pace."""
        self._counts[measured, job].update({key: count * iterations for key, count in traffic.items()})

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {"network": self._network()}
        for name, keys in _STATISTICS.items():
            rows, count = self._weighted(name, list(keys)), self._total(name, "count")
            found[name] = {"count": count, "completed": count} | {key: _stats(rows, key, count) for key in keys}
        for name in _MESSAGES:
            found[name] |= dict.fromkeys(("bytes", "delivered_bytes"), self._total(name, "bytes"))
            found[name] |= {"censored_latency_s": None, "skipped": 0}
        found["collectives"]["by_job_and_size"] = []
        return found

    def table(self, name: str) -> pl.DataFrame:
        """Evenly spaced among all that they stand for, so a row may come several times."""
        rows = self._weighted(name, getattr(tables, name)(self._blank).columns)
        wanted = min(self._total(name, "count"), len(rows) if self._max_rows is None else self._max_rows)
        return rows[np.repeat(np.arange(len(rows)), _whole_counts(rows["weight"], wanted))].drop("weight")

    def _total(self, name: str, key: str) -> int:
        return round(sum(counts[name, key] for counts in self._counts.values()))

    def _weighted(self, name: str, columns: list[str]) -> pl.DataFrame:
        """The samples' rows, each with the number that it stands for."""
        table = name.removeprefix("fabric_")
        parts = [getattr(tables, table)(self._blank).clear().with_columns(weight=0.0)]
        for (measured, job), counts in self._counts.items():
            rows = measured.rows[table] if name == table else measured.rows[table].filter("in_fabric")
            if len(rows) and counts[name, "count"]:
                parts.append(rows.with_columns(job=pl.lit(job), weight=counts[name, "count"] / len(rows)))
        return pl.concat([part.select(*columns, "weight") for part in parts], how="vertical_relaxed")

    def _network(self) -> dict[str, Any]:
        """A sample's counters grow with the hops that were made at its paces."""
        hops: dict[Sample, float] = defaultdict(float)
        for (measured, _), counts in self._counts.items():
            hops[measured.sample] += counts[_HOPS]
        network = dict(self._blank.summary["network"])
        for key in network:
            if key == "hosts" or key.startswith("max_"):
                network[key] = max([network[key], *(sample.network[key] for sample in hops)])
            elif key != "in_flight_packets":
                shares = (each.network[key] / max(each.network[_HOPS[1]], 1) * made for each, made in hops.items())
                network[key] = round(sum(shares))
        return network


def _count_simulated(record: RunRecord) -> int:
    summary = record.summary
    return round(summary["network"]["data_packet_hops"] * (1 - summary.get("hybrid", {}).get("skipped_share", 0)))


def _whole_counts(weights: pl.Series, total: int) -> np.ndarray:
    """In those proportions."""
    ends = np.cumsum(weights.to_numpy())
    return np.diff(np.rint(ends * total / ends[-1]), prepend=0).astype(np.int64) if len(ends) else ends.astype(int)


def _stats(rows: pl.DataFrame, key: str, count: int) -> dict[str, Any]:
    distribution, counts = Distribution(), _whole_counts(rows["weight"], count)
    distribution.add_repeated(rows[key].to_numpy()[counts > 0], counts[counts > 0])
    return distribution.stats()
