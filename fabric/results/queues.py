"""Packets' waits, and queues' lengths weighted by time."""

from typing import Any

import numpy as np

from fabric.engine.outcome import Outcome
from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NONE
from fabric.results.jobs import Columns
from fabric.results.statistics import weighted_stats


def delay_summary(outcome: Outcome) -> dict[str, Any] | None:
    if (delays := outcome.packet_delays_ps) is None:
        return None
    return {"count": int(delays.weights.sum())} | weighted_stats(delays.values / PS_PER_S, delays.weights)


def queue_summary(outcome: Outcome, distribution: Columns) -> dict[str, Any] | None:
    """Of the ports that ever had a queue, which it counts."""
    if outcome.queue_times is None:
        return None
    count = int(outcome.queue_times.has_queued.sum())
    return {"count": count} | weighted_stats(distribution["queue_bytes"], distribution["share"])


def queue_distribution(outcome: Outcome, since_ps: int) -> Columns:
    """The share of the time that each port's queue had each length; or that all had together, under no port."""
    if (times := outcome.queue_times) is None or not times.has_queued.any() or outcome.end_ps <= since_ps:
        return {"port": np.zeros(0, np.int64), "queue_bytes": np.zeros(0), "share": np.zeros(0)}
    ports = np.array([NONE]) if times.is_pooled else np.flatnonzero(times.has_queued)
    owners = np.searchsorted(ports, times.port)
    shares = times.time_ps / (outcome.end_ps - since_ps) / (times.has_queued.sum() if times.is_pooled else 1)
    busy = np.bincount(owners, shares, len(ports))  # an estimate from samples may pass 1
    columns = {
        "port": np.append(ports, times.port),
        "queue_bytes": np.append(np.zeros(len(ports)), times.queue_bytes),
        "share": np.append(1 - np.minimum(busy, 1), shares / np.maximum(busy, 1)[owners]),
    }
    order = np.argsort(columns["port"], kind="stable")
    return {name: column[order] for name, column in columns.items()}
