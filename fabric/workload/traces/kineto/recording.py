"""The few events of a rank's profile that a replay is built from."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from fabric.workload.trace import Operation
from fabric.workload.traces.common import PS_PER_US

# A runtime call takes some microseconds; one this long may have waited for the GPU.
LONG_CALL_PS = 100 * PS_PER_US

Ticket = tuple[str, str]  # a process group's name and a sequence number, which tie a wait to its collective


class Role(Enum):
    """What a call on the host does."""

    LAUNCH = auto()  # or anything else that may only block by the way
    WAIT = auto()  # makes a stream wait; the host goes on
    STREAM_SYNC = auto()
    EVENT_SYNC = auto()
    DEVICE_SYNC = auto()


@dataclass(slots=True, eq=False)
class Call:
    """A call on a host thread."""

    name: str
    role: Role
    thread: str
    start_ps: int
    end_ps: int
    correlation: int = -1  # numbers the runtime's calls in order; the work that one launches shares it
    ticket: Ticket | None = None

    @property
    def is_long(self) -> bool:
        return self.end_ps - self.start_ps >= LONG_CALL_PS


@dataclass(slots=True, eq=False)
class Work:
    """A kernel, copy or fill on a GPU stream."""

    name: str
    is_kernel: bool
    is_communication: bool
    stream: str
    start_ps: int
    end_ps: int
    correlation: int
    args: dict[str, Any] | None = None  # kept for communication only
    transfers: tuple[Operation, ...] = ()  # what it moves, still without dependencies
    ticket: Ticket | None = None


@dataclass(slots=True, eq=False)
class Span:
    """A stretch of a host thread that describes communication."""

    name: str
    thread: str
    start_ps: int
    end_ps: int
    args: dict[str, Any]


class Sync(NamedTuple):
    """What the driver says a call waited for. The profiler records these only on request."""

    stream: str  # the stream that waits, or that the host waits for
    event_stream: str | None  # where the awaited event was recorded
    event_correlation: int  # of the call that recorded it


@dataclass
class Recording:
    file: Path
    rank: int = 0
    world_size: int = 1
    names_its_rank: bool = False
    listed_groups: dict[str, tuple[int, ...]] = field(default_factory=dict)
    steps: int = 1
    start_ps: int = 0  # of the steps, on the host
    end_ps: int = 0
    calls: list[Call] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    syncs: dict[int, Sync] = field(default_factory=dict)  # by the call's correlation
