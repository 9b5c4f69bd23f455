"""A trace in memory: what every reader produces, and what a job replays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from fabric.inputs.errors import InputError


class UnsizedTraceError(InputError):
    """The trace does not say how many ranks run it, and nor does its job."""


class Kind(IntEnum):
    """What an operation does. Users see the names in lower case."""

    COMPUTE = 0
    GAP = 1  # time on the host between launches; with no duration, just a meeting point of dependencies
    SEND = 2
    RECV = 3
    ALLREDUCE = 4
    ALLGATHER = 5
    REDUCESCATTER = 6
    ALLTOALL = 7
    BROADCAST = 8
    REDUCE = 9
    GATHER = 10
    SCATTER = 11
    BARRIER = 12

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def is_collective(self) -> bool:
        return self >= Kind.ALLREDUCE


@dataclass(slots=True, unsafe_hash=True)  # a frozen one takes four times as long to make
class Operation:
    """One node of a rank's dependency graph. Ranks share them, so change a copy."""

    kind: Kind
    name: str = ""  # lets a message point at the operation in its file
    after: tuple[int, ...] = ()  # positions in the rank's list of those that must finish first
    duration_ps: int = 0  # compute and gaps; and as recorded, for communication whose size cannot be
    input_bytes: int | None = 0  # on this rank, so one shard for an allgather; None if it was not recorded
    group: str = ""  # a key of `Trace.groups`; "" is all ranks
    peer: int | None = None  # a global rank: the other end of a send or receive, or a collective's root
    tag: int = 0
    split_bytes: tuple[int, ...] = ()  # an all-to-all's bytes for each member; even if empty


class UsefulWork(NamedTuple):
    """Of one iteration, where the job is known well enough."""

    tokens: int | None
    at_peak_s: float | None  # its arithmetic, with nothing repeated, at the peak rate of all its ranks


@dataclass(frozen=True)
class Trace:
    """The operations of each recorded rank, in the order it issued them.

    The n-th collective of a group on one rank meets the n-th on the others. Sends meet receives likewise, for
    each source, destination and tag.
    """

    path: Path
    format: str
    world_size: int
    ranks: Mapping[int, Sequence[Operation]]  # may lack some of range(world_size)
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)  # global ranks, in the group's own order
    steps: int = 1  # training steps in one pass
    recorded_step_s: float | None = None  # the mean step of the recording
    assumptions: tuple[str, ...] = ()  # sentences: whatever the reader guessed or skipped
    data_parallel: tuple[str, ...] = ()  # the keys of the groups that the file says are data-parallel
    useful_work: UsefulWork | None = None
    warnings: tuple[str, ...] = ()
    caveat: str | None = None  # why its time says little or nothing about a fabric
    details: dict[int, dict[str, Any]] = field(default_factory=dict)  # by rank: further facts for `inspect` to show
