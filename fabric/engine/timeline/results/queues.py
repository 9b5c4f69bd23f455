"""Adds the replayed messages' waits and queues to those that were simulated. One packet speaks for each message."""

import numpy as np

from fabric.engine.core.collecting import is_in_fabric
from fabric.engine.outcome import Histogram, QueueTimes
from fabric.jit.records import NONE
from fabric.plan.plan import Plan


def whole_delays(plan: Plan, own: Histogram, messages: np.ndarray, counts: np.ndarray) -> Histogram:
    kept = is_in_fabric(plan.program.schedules.homes, messages) & (counts > 0)
    weights = counts * _packets(plan, messages)
    return Histogram(np.append(own.values, messages["packet_wait_ps"][kept]), np.append(own.weights, weights[kept]))


def whole_queue_times(plan: Plan, own: QueueTimes, messages: np.ndarray, counts: np.ndarray) -> QueueTimes:
    """By Little's law: s bytes that wait for t in a queue of q bytes account for t s / q of its time at that length."""
    kept = (messages["packet_wait_ps"] > 0) & (counts > 0)
    kept[kept] = own.has_queued[messages["queue_port"][kept]]
    messages, counts = messages.compress(kept), counts[kept]
    wire_bytes = counts * (messages["size_bytes"] + _packets(plan, messages) * plan.wires.header_bytes)
    times_ps = np.append(own.time_ps, wire_bytes * messages["packet_wait_ps"] / messages["queue_bytes"])
    ports = np.full(len(messages), NONE) if own.is_pooled else messages["queue_port"]
    keys = np.stack([np.append(own.port, ports), np.append(own.queue_bytes, messages["queue_bytes"])])
    (ports, queue_bytes), rows = np.unique(keys, axis=1, return_inverse=True)
    return own._replace(
        port=ports.astype(np.int64), queue_bytes=queue_bytes, time_ps=np.bincount(rows.ravel(), times_ps)
    )


def _packets(plan: Plan, messages: np.ndarray) -> np.ndarray:
    return np.maximum(-(-messages["size_bytes"] // plan.wires.mtu_bytes), 1)
