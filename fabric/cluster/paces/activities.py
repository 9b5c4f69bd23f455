"""What running jobs are doing, and how far they have come."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from fabric.cluster.accounts import Account
from fabric.cluster.paces.footprints import Sharing
from fabric.cluster.paces.measured import Measured
from fabric.cluster.paces.sampler import Alone, Work
from fabric.scenario.scheduled import StorageWork, long_time_s
from fabric.scenario.traffic import Job

_OPERATIONS_TO_READ = 4  # for each rank: a request and its answer


class Purpose(Enum):
    TRAINING = auto()
    WRITING = auto()  # a checkpoint, like the next
    READING = auto()


def work_of(account: Account, purpose: Purpose, job: Job) -> Work:
    """Training loads its data as it goes. A checkpoint is a job of its own, on the same hosts."""
    ranks, size_bytes = account.submission.ranks, job.checkpoint.size_bytes if job.checkpoint else 0
    if purpose is Purpose.TRAINING:
        job._storage = StorageWork(read_bytes=job.data_bytes(account.iteration_s))
        operations = account.operations + _OPERATIONS_TO_READ * ranks * bool(job.data_rate)
        return Work(job, (account.submission.traffic, job._storage), operations)
    between_s = long_time_s(job.checkpoint.every) if job.checkpoint else 0
    keys = job.model_dump(include={"hosts", "ranks_per_host", "policy", "traffic_class"}, exclude_none=True)
    idle = Job(name=f"{job.name} (checkpoint)", collective="barrier", **keys)
    idle._key, idle._number, idle._is_idle = job._key, job._number, True
    idle._storage = StorageWork(size_bytes) if purpose is Purpose.READING else StorageWork(write_bytes=size_bytes)
    return Work(idle, (job.policy, job.traffic_class, idle._storage), _OPERATIONS_TO_READ * ranks, between_s)


@dataclass(eq=False)
class Conditions:
    """A measured pace, and the neighbours that it holds beside."""

    measured: Measured
    harms: dict[Hashable, float]  # by a token for each of them
    blame: dict[int, float]  # by job: its share of the delay


@dataclass(eq=False)
class Task:
    """One of a job's purposes, for as long as it has the same hosts."""

    account: Account
    purpose: Purpose
    work: Work
    alone: Alone
    steady: list[Conditions] = field(default_factory=list)  # the latest that were measured
    sharers: dict["Task", Sharing] = field(default_factory=dict)
    activity: "Activity | None" = None
    samples: int = 0  # beside others
    unmeasured_s: float = 0.0  # the most that changes since the latest of those could have cost it


@dataclass(eq=False)
class Pace:
    """So many iterations are done at each of those times. Before and after them, it goes at the measured mean."""

    conditions: Conditions
    times_s: np.ndarray
    iterations: np.ndarray
    companions: list["Activity"] = field(default_factory=list)  # in the sample, if it follows that step by step

    def done_at(self, time_s: float) -> float:
        within_s = min(max(time_s, self.times_s[0]), self.times_s[-1])
        return float(np.interp(within_s, self.times_s, self.iterations) + (time_s - within_s) / self._mean_s)

    def time_of(self, done: float) -> float:
        within = min(max(done, self.iterations[0]), self.iterations[-1])
        return float(np.interp(within, self.iterations, self.times_s) + (done - within) * self._mean_s)

    @property
    def _mean_s(self) -> float:
        return self.conditions.measured.mean_s


@dataclass(eq=False)
class Activity:
    """A task without a break: training from one checkpoint to the next, or one checkpoint."""

    task: Task
    began_s: float
    first: int  # iteration
    goal: int
    done: float
    pace: Pace
    settled_s: float  # the account is up to date until then
    doubt: float = 0.0  # the share of its time that neighbours which the pace lacks, or has too many, could cost
    review_s: float = math.inf
    ended_s: float = math.inf

    @property
    def due_s(self) -> float:
        return self.pace.time_of(self.goal)

    @property
    def next_s(self) -> float:
        return min(self.due_s, self.review_s)

    def iteration_at(self, time_s: float, back: int = 0) -> tuple[int, float]:
        """The one that it was in, less so many, or its first; and when that began."""
        number = max(min(math.floor(self.pace.done_at(time_s) + 1e-6), self.goal - 1) - back, self.first)
        return number, self.began_s if number == self.first else max(self.pace.time_of(number), self.began_s)
