"""Keeps the packet engine empty and asleep while the fluid runs, and wakes it again."""

from collections.abc import Callable

import numpy as np

from fabric.engine.packet.layout import Arrays
from fabric.engine.packet.state.codes import CORRUPT
from fabric.engine.state import NEVER

# What emptying the fabric would add to, though it is no part of the run.
_KEPT = {
    "workers": ("data_packet_hops", "last_event_ps"),
    "ports": ("sent_bytes", "peak_bytes", "bin_end_ps"),
    "tallies": (
        "marks",
        "pauses",
        "drops",
        "corrupted",
        "paused_ps",
        "max_queue_bytes",
        "binned_bytes",
        "bin_start_ps",
    ),
    "port_bins": ("sent_bytes", "peak_bytes", "paused_ps"),
}


def park(arrays: Arrays, run_slice: Callable[[], None], now_ps: int) -> bool:
    """Returns whether every packet has gone; if not, they are deadlocked."""
    arrays["nodes"]["alarm_ps"] = -1  # no alarm is sooner, so no host gets a reminder
    _empty(arrays, run_slice, now_ps)
    is_empty = not arrays["ports"]["queued_bytes"].any()
    arrays["ports"]["is_awake"] = True  # so none gets a departure
    return is_empty


def wake(arrays: Arrays, run_slice: Callable[[], None], now_ps: int) -> None:
    clock = arrays["clock"][0]
    arrays["ports"]["is_awake"] = False
    # A policy may have sent a packet of its own as a message was posted.
    clock["next_ps"] = clock["start_ps"] + arrays["settings"]["window_ps"][0]
    _empty(arrays, run_slice, now_ps)
    arrays["nodes"]["alarm_ps"] = arrays["nodes"]["later_alarm_ps"] = NEVER
    arrays["changed_ports"] = np.zeros(0, np.int32)
    clock["pause_ps"], clock["is_changing"], clock["untold"] = now_ps, True, len(arrays["first_alarms"])
    while clock["untold"]:
        run_slice()
    clock["is_changing"] = False


def _empty(arrays: Arrays, run_slice: Callable[[], None], now_ps: int) -> None:
    """Each packet is lost at its next node. That returns its buffer and its credit, and ends every pause."""
    clock = arrays["clock"][0]
    kept = {(table, field): arrays[table][field].copy() for table, fields in _KEPT.items() for field in fields}
    for table in ("mail", "parked_mail", "queued"):
        arrays[table]["flags"] |= CORRUPT
    stop_ps = int(clock["stop_ps"])
    clock["stop_ps"] = clock["pause_ps"] = clock["until_ps"] = clock["until_events"] = NEVER
    while clock["is_open"] or clock["next_ps"] != NEVER:
        run_slice()
    for (table, field), values in kept.items():
        arrays[table][field] = values
    arrays["ports"]["free_ps"] = arrays["ports"]["data_free_ps"] = 0
    clock["stop_ps"], clock["done_ps"] = stop_ps, now_ps
    clock["start_ps"] = now_ps - arrays["settings"]["window_ps"][0]
