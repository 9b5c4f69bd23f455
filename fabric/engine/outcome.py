"""What an engine hands to the results, beside its messages and spans."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fabric.jit.records import Record, flag, i32, i64, new_table

PORT_COUNTERS = (
    "marks",
    "pauses",
    "max_queue_bytes",
    "trims",
    "cnps_sent",
    "cnps_received",
    "watchdog_trips",
    "paused_ps",
    "drops",
)


class PauseEvent(Record):
    """A frame that a port received."""

    time_ps: i64
    port: i32
    is_pause: flag
    is_used: flag


@dataclass(frozen=True)
class Series:
    start_ps: int
    bin_ps: int
    ports: np.ndarray  # by bin and port: sent_bytes, peak_bytes, paused_ps
    rates: np.ndarray  # by bin and watched rank: acked_bytes, lowest_rate_bps
    watched_ranks: np.ndarray


@dataclass(frozen=True)
class StateSamples:
    """Of one field of a policy's state."""

    policy: str
    name: str
    time_ps: np.ndarray
    values: np.ndarray
    places: dict[str, np.ndarray]  # whose each is: connection, rank, src and dst; or host; or port


@dataclass(frozen=True)
class TailData:
    """What explains the tail, as columns. An owner is a job or, numbered after the jobs, a tag of flows."""

    messages: dict[str, np.ndarray]  # each owner's slowest, with their parts; the slowest first. Likewise the next
    collectives: dict[str, np.ndarray]
    flows: dict[str, np.ndarray]  # port, rank, dst, share: what filled each standing queue
    owners: dict[str, np.ndarray]  # port, owner, share
    pauses: dict[str, np.ndarray]  # root, port, paused_ps
    ever_withdrawn: np.ndarray  # by port


class Histogram(NamedTuple):
    values: np.ndarray
    weights: np.ndarray


class QueueTimes(NamedTuple):
    """How long the fabric's queues held about so many bytes, after the warmup. The rest of the time they were empty."""

    has_queued: np.ndarray  # by port
    is_pooled: bool
    port: np.ndarray  # none if they are pooled
    queue_bytes: np.ndarray
    time_ps: np.ndarray


class Repeats(NamedTuple):
    """Messages that stand for unlisted ones after the warmup, and for how many each."""

    messages: np.ndarray
    counts: np.ndarray


class Totals(NamedTuple):
    """Those of `Outcome`, for a part of the traffic."""

    delivered_bytes: int
    unlisted_messages: int = 0
    unlisted_bytes: int = 0


@dataclass(frozen=True)
class Outcome:
    engine: str  # that ran
    status: str
    waiting: list[str]  # why it could not finish
    end_ps: int
    open_messages: np.ndarray
    open_collectives: np.ndarray  # rows of (op, iteration) that had begun
    delivered_bytes: int
    on_nvlink: Totals  # of the messages that stay in their NVLink domain
    acked_bytes: np.ndarray  # by rank, and right only for a flow that has not completed
    counters: dict[str, int]
    ports: dict[str, np.ndarray]  # totals, by port; `untimed_bytes` were sent, but took none of the run's time
    series: Series
    pause_log: np.ndarray = field(default_factory=lambda: new_table(PauseEvent, 0))  # if the scenario asks for it
    states: list[StateSamples] = field(default_factory=list)  # that the scenario asks to record
    notes: list[str] = field(default_factory=list)  # the engine's own assumptions
    extras: dict[str, Any] = field(default_factory=dict)  # and its own parts of the summary
    unlisted_messages: int = 0  # completed, but not simulated one by one
    unlisted_bytes: int = 0
    repeats: Repeats | None = None  # if the listed messages are no fair sample of those
    packet_delays_ps: Histogram | None = None  # if the engine has queues, like the next
    queue_times: QueueTimes | None = None
    tail_data: TailData | None = None  # if the scenario asks for it
