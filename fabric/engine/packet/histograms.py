"""Reads the histograms of packets' waits and of queues' lengths."""

import numpy as np

from fabric.engine.outcome import Histogram, QueueTimes
from fabric.engine.packet.kernels.histograms import bucket_of, middle_of
from fabric.engine.packet.state import DELAY_BITS, QUEUE_BITS, QUEUE_BUCKETS, QUEUE_TIME_SHIFT
from fabric.jit.records import NONE, Arrays


def packet_delays_ps(arrays: Arrays) -> Histogram:
    counts = arrays["delay_counts"].sum(axis=0)
    buckets = np.flatnonzero(counts)
    return Histogram(_middles(buckets, DELAY_BITS), counts[buckets])


def queue_times(arrays: Arrays, end_ps: int) -> QueueTimes:
    ports, settings = arrays["ports"], arrays["settings"][0]
    rows = np.arange(len(ports)) if settings["keeps_each_queue"] else ports["is_nvlink"].astype(np.int64)
    has_queued = (arrays["counters"]["max_queue_bytes"] > 0) & ~ports["is_nvlink"]
    used = np.unique(rows[has_queued])
    reached = bucket_of(int(arrays["counters"]["max_queue_bytes"].max(initial=0)), QUEUE_BITS) + 1
    ticks = arrays["queue_ticks"].reshape(len(arrays["workers"]), QUEUE_BUCKETS, -1)[:, :reached, used].sum(axis=0).T
    end_ticks = (
        max(max(end_ps, arrays["workers"]["last_event_ps"].max()) - settings["warmup_ps"], 0) >> QUEUE_TIME_SHIFT
    )
    for port in np.flatnonzero(has_queued & (ports["queued_bytes"] > 0)).tolist():
        bucket = bucket_of(int(ports["queued_bytes"][port]), QUEUE_BITS)
        ticks[np.searchsorted(used, rows[port]), bucket] += end_ticks
    ticks[:, 0] = 0
    at, buckets = np.nonzero(ticks)
    is_pooled, times_ps = not settings["keeps_each_queue"], ticks[at, buckets] * 2.0**QUEUE_TIME_SHIFT
    owners = np.full(len(at), NONE) if is_pooled else used[at]
    return QueueTimes(has_queued, is_pooled, owners, _middles(buckets, QUEUE_BITS), times_ps)


def _middles(buckets: np.ndarray, bits: int) -> np.ndarray:
    return np.array(middle_of(buckets, bits), float)  # type: ignore[arg-type]
