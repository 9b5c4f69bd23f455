"""The few events of a rank's profile that a replay is built from."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from fabric.workload.trace import Operation
from fabric.workload.traces.common import PS_PER_US

# A runtime call takes some microseconds; one this long may have waited for the GPU.
_LONG_CALL_PS = 100 * PS_PER_US

Ticket = tuple[str, str]  # a process group's name and a sequence number, which tie a wait to its collective


class Role(Enum):
    """What a call on the host does."""

    LAUNCH = auto()  # or anything else that may only block by the way
    WAIT = auto()  # makes a stream wait; the host goes on
    STREAM_SYNC = auto()
    EVENT_SYNC = auto()
    DEVICE_SYNC = auto()


# There can be millions of calls and works, and a Struct is smaller and quicker to make than a dataclass.
class Call(Struct, eq=False, gc=False):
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
        return self.end_ps - self.start_ps >= _LONG_CALL_PS


class Work(Struct, eq=False, gc=False):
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
class CpuEvents:
    """What a job without GPUs is replayed from."""

    # By thread, each operator's start and end in turn.
    operators_ps: dict[str, "array[int]"] = field(default_factory=lambda: defaultdict(lambda: array("q")))
    calls: list[Span] = field(default_factory=list)  # of the program, into c10d
    transfers: list[Span] = field(default_factory=list)  # on gloo's threads
    gradient_uses_ps: list[int] = field(default_factory=list)  # where DDP or the optimizer needs reduced gradients


@dataclass
class Recording:
    """Times count from `origin_ps`, which keeps them small."""

    file: Path
    origin_ps: int = 0  # as the file counts time
    base_ps: int = 0  # where the file counts from, on the machine's clock
    rank: int = 0
    world_size: int = 1
    names_its_rank: bool = False
    listed_groups: dict[str, tuple[int, ...]] = field(default_factory=dict)
    has_one_group: bool = False
    step_names: tuple[str, ...] = ()
    start_ps: int = 0  # of the steps, on the host
    end_ps: int = 0
    calls: list[Call] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    syncs: dict[int, Sync] = field(default_factory=dict)  # by the call's correlation
    cpu: CpuEvents = field(default_factory=CpuEvents)
