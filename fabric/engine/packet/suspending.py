"""Takes every packet and event out of a paused packet engine, and leaves its connections and counters as they are."""

import numpy as np

from fabric.engine.core.pools import Pools
from fabric.engine.packet.layout import empty_lanes
from fabric.engine.packet.state import DEFERRED, EVENT_CHUNKS, HOST_FIELDS, QUEUED
from fabric.jit.records import NEVER, NONE, Arrays, new_table
from fabric.jit.skew_heap import HeapNode
from fabric.plan.plan import Plan


def empty_fabric(plan: Plan, arrays: Arrays, pools: Pools, now_ps: int) -> None:
    for pool in (HOST_FIELDS, QUEUED, EVENT_CHUNKS, DEFERRED):
        pools.release(pool, np.flatnonzero(pools.in_use(pool)))
    arrays["host_fields"]["is_data"] = False
    _empty_buffers(plan, arrays)
    _empty_event_queues(arrays, now_ps)


def _empty_buffers(plan: Plan, arrays: Arrays) -> None:
    """Credits come back, and every pause ends but a storm's."""
    ports, counters = arrays["ports"], arrays["counters"]
    arrays["lanes"][:] = empty_lanes(plan)
    arrays["nodes"]["used_bytes"] = arrays["shares"]["queued_bytes"] = counters["signalled"] = 0
    for name in ("free_ps", "data_free_ps", "queued_bytes", "backlog", "pausing", "is_awake"):
        ports[name] = 0
    ports["blocked"] = ports["stormed"]
    counters["paused"] &= ports["stormed"]


def _empty_event_queues(arrays: Arrays, now_ps: int) -> None:
    arrays["last_events"][:] = arrays["first_deferred"][:] = NONE
    arrays["has_events"][:] = arrays["has_events_words"][:] = arrays["workers"]["used_queues"] = 0
    arrays["workers"]["outgoing_events"] = 0
    arrays["nodes"]["alarm_ps"] = arrays["nodes"]["later_alarm_ps"] = NEVER
    arrays["calendar"][:] = new_table(HeapNode, len(arrays["calendar"]))
    clock = arrays["clock"][0]
    clock["first_in_calendar"], clock["next_ps"], clock["done_ps"] = NONE, NEVER, now_ps
    clock["start_ps"] = now_ps - arrays["settings"]["window_ps"][0]
