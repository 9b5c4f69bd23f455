"""A whole workload as flat arrays, ready for the executor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fabric.jit.records import Record, flag, i32, i64, link, u8
from fabric.workload.schedule import Schedules
from fabric.workload.trace import Kind, UsefulWork

UNBOUNDED_BYTES = 2**60  # the size of a flow that only its stop ends
STORAGE_QUEUE_PAIR = 2**17 - 1  # past any process group's


class Op(Record):
    """One operation of one rank. A send and its receive are members 0 and 1 of a group of two."""

    size_bytes: i64  # the whole buffer
    duration_ps: i64
    rank: i32  # in `Program.ranks`
    dependencies: i32  # how many ops must finish first
    successors_at: i32  # in `Program.successors`
    successors: i32
    members_at: link  # in `Program.members`: this op and those that it meets; none for a flow
    members: i32
    member: i32  # its own place among them; reducers come after the last
    root: i32
    splits_at: link  # in `Program.split_bytes`, for an uneven all-to-all
    queue_pair: i32  # each process group has connections of its own
    role: i32  # in `Schedules`, like the next
    protocol: i32
    period: i32  # unless 0, it runs only in iterations that follow so many, or twice as many, and so on
    kind: u8


class Rank(Record):
    """A dependency graph that runs on one host. Each flow is a rank too, of a single send."""

    start_ps: i64
    stop_ps: i64  # of an unbounded flow; otherwise 0
    iterations: i64
    host: i32
    job: i32  # or -1 - n for the n-th flow
    number: i32  # seeds its paths, and is what a policy sees: its job, or that job's number in a cluster
    first_op: i32
    ops: i32
    flow_dst: link
    peers: i32  # about how many connections it will open
    slowdowns_at: link  # in `Program.slowdowns`, which has one for each of its iterations, if those differ
    place_on_host: i32  # among its job's ranks
    is_helper: flag  # it reads or writes for one of the job's own ranks, and follows them
    is_reducer: flag  # it does the job's sums in a switch, and follows those


@dataclass(frozen=True)
class ProgramJob:
    name: str
    first_rank: int
    ranks: int
    arrival_ps: int
    iterations: int
    algorithm: str  # as the job names it, or by default
    library: str | None  # that `"auto"` stands for
    is_uneven: bool  # its ranks compute for another time in each iteration
    is_plain_allreduce: bool  # or barrier, and the same on every rank
    checkpoint_period: int = 0  # in iterations
    op_names: Sequence[Sequence[str]] | None = None  # by rank, from a trace
    steps: int = 1  # training steps in an iteration
    recorded_step_s: float | None = None
    useful_work: UsefulWork | None = None
    caveat: str | None = None  # why its time says little or nothing about a fabric
    picks: tuple[dict[str, str], ...] = ()  # the `nccl` keys that would pin each choice that its tuner made
    methods: tuple[str, ...] = ()  # those choices, in words
    notes: tuple[str, ...] = ()  # what else it assumes of its collectives


@dataclass(frozen=True)
class Program:
    ranks: np.ndarray  # the jobs' in order, then the flows'
    ops: np.ndarray
    successors: np.ndarray
    members: np.ndarray
    split_bytes: np.ndarray
    slowdowns: np.ndarray
    schedules: Schedules
    reducers: dict[int, float]  # switches that get a host to do sums, numbered on from the last, and its link's rate
    jobs: list[ProgramJob]
    flow_tags: list[str | None]
    assumptions: list[str]  # those of each job, under its name, and then `notes`
    notes: list[str]
    warnings: list[str]

    @property
    def start_ps(self) -> int:
        return int(self.ranks["start_ps"].min())

    def describe_owner(self, rank: int) -> str:
        job = int(self.ranks["job"][rank])
        return f"job {self.jobs[job].name}" if job >= 0 else f"flow {-1 - job}"

    def describe_op(self, index: int) -> str:
        op = self.ops[index]
        rank, label = self.ranks[op["rank"]], Kind(op["kind"]).label
        if rank["job"] < 0:
            return f"{label} of {self.describe_owner(op['rank'])}"
        job = self.jobs[rank["job"]]
        if rank["is_reducer"]:
            return f"{label} in a switch for job {job.name}"
        if rank["is_helper"]:
            return f"{label} for the storage traffic of job {job.name}"
        number = op["rank"] - job.first_rank
        name = job.op_names[number][index - rank["first_op"]] if job.op_names else ""
        return f"{label}{f' ({name})' if name else ''} on rank {number} of job {job.name}"


def count_runs(ops: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """By op: in how many iterations it runs."""
    iterations = ranks["iterations"][ops["rank"]]
    return np.where(ops["period"], (iterations - 1) // np.maximum(ops["period"], 1), iterations)


def tags_of(program: Program) -> list[str | None]:
    return list(dict.fromkeys(program.flow_tags))


def owners_of_ranks(program: Program) -> np.ndarray:
    numbers = {tag: len(program.jobs) + number for number, tag in enumerate(tags_of(program))}
    owners = program.ranks["job"].copy()
    owners[len(owners) - len(program.flow_tags) :] = [numbers[tag] for tag in program.flow_tags]
    return owners
