"""Which hosts each job runs on."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import MAX_RUN_RANKS, OPERATION_BYTES, RANK_BYTES, check_items
from fabric.policy.source import blamed_on, run_file
from fabric.scenario.scenario import Scenario
from fabric.scenario.traffic import Job
from fabric.topology.fabric import Fabric
from fabric.topology.folding import fold
from fabric.workload.domains import Domains


def count_ranks(job: Job) -> int:
    """Of a job with no trace. A shape counts hosts."""
    return math.prod(job.shape) * job.ranks_per_host if job.shape else job.ranks or len(job.hosts or ())


def on_spare_hosts(jobs: list[Job], rank_counts: list[int], fabric: Fabric) -> list[Job]:
    """The jobs whose count is 0 share the hosts that the others leave."""
    named: set[int] = set()
    for index, job in enumerate(jobs):
        with located(f"jobs.{index}.hosts"):
            named.update(map(fabric.host_number, job.hosts or ()))
    taken = sum(-(-ranks // job.ranks_per_host) for job, ranks in zip(jobs, rank_counts, strict=True) if not job.hosts)
    each = (fabric.compute_hosts - len(named) - taken) // rank_counts.count(0)
    if each < 1:
        raise InputError(
            f"jobs.{rank_counts.index(0)}.ranks: is missing, and the other jobs leave it none of the fabric's "
            f"{fabric.compute_hosts:,} hosts; enlarge the topology, or share hosts by listing them in hosts"
        )
    return [
        job if ranks else job.model_copy(update={"ranks": each * job.ranks_per_host})
        for job, ranks in zip(jobs, rank_counts, strict=True)
    ]


@dataclass(frozen=True)
class Request:
    """What a user's `place` function is given. docs/guide/workloads.md describes it."""

    name: str
    count: int
    free: np.ndarray
    levels: list[np.ndarray]
    random: "np.random.Generator"


class Placer:
    def __init__(self, fabric: Fabric, seed: int) -> None:
        self._fabric, self._seed, self.domains = fabric, seed, Domains(fabric)
        self._functions: dict[str, Callable[[Request], Any]] = {}

    def place(self, job: Job, index: int, name: str, ranks: int, is_free: np.ndarray) -> np.ndarray | None:
        """The host of each rank; or None, if the job has to wait for others to leave."""
        if job.hosts:
            given = _given_hosts(job, self._fabric)
            return given if is_free[given].all() else None
        needed = -(-ranks // job.ranks_per_host)
        hosts = self._choose(job, index, name, needed, is_free) if needed <= is_free.sum() else None
        return None if hosts is None else hosts.repeat(job.ranks_per_host)[:ranks]

    def _choose(self, job: Job, index: int, name: str, needed: int, is_free: np.ndarray) -> np.ndarray | None:
        free = np.flatnonzero(is_free)
        if job.shape:
            try:
                return fold(job.shape, self._fabric, is_free)
            except InputError:
                with located("shape"):
                    fold(job.shape, self._fabric, np.ones_like(is_free))
                return None
        match job.placement:
            case None | "packed":
                return free[:needed]
            case "spread":
                return free[np.arange(needed) * len(free) // needed]
            case "random":
                return np.random.default_rng([self._seed, index]).permutation(free)[:needed]
            case "compact":
                return self.domains.compact(needed, is_free)
        random, levels = np.random.default_rng([self._seed, index]), [each.copy() for each in self.domains.levels]
        with located("placement"):
            return self._ask(str(job.placement), Request(name, needed, free, levels, random), is_free)

    def _ask(self, file: str, request: Request, is_free: np.ndarray) -> np.ndarray | None:
        if file not in self._functions:
            if not callable(function := getattr(run_file(Path(file)), "place", None)):
                raise InputError(f"{file}: has no function place; write one, as in def place(request)")
            self._functions[file] = function
        with blamed_on(Path(file), "place"):
            if (answer := self._functions[file](request)) is None:
                return None
            hosts = np.array(list(answer))
        are_numbers = hosts.shape == (request.count,) and hosts.dtype.kind in "iu"
        if not are_numbers or np.isin(np.flatnonzero(is_free), hosts).sum() != request.count:
            raise InputError(
                f"{file}: place gave job {request.name} the hosts {reprlib.repr(hosts.tolist())}; "
                f"return {request.count:,} different numbers from request.free, or None to make it wait"
            )
        return hosts.astype(np.int64)


def check_ranks(jobs: list[Job], fabric: Fabric) -> None:
    """Before any trace is read or model made, which may take minutes."""
    total, hosts = 0, fabric.compute_hosts
    for index, job in enumerate(jobs):
        if (ranks := count_ranks(job)) > hosts * job.ranks_per_host and not job.hosts:
            raise _no_room(index, job, ranks, hosts, hosts)
        with located(f"jobs.{index}.ranks"):
            check_items(total := total + ranks, MAX_RUN_RANKS, RANK_BYTES + 2 * OPERATION_BYTES, "ranks", "use fewer")


def place_jobs(scenario: Scenario, rank_counts: list[int], fabric: Fabric) -> list[np.ndarray]:
    """Jobs that name their hosts get them, shared or not. Those with a shape, then the rest, take free hosts."""
    jobs, names = scenario.jobs, scenario.job_names
    placer, placed, is_free = Placer(fabric, scenario.seed), {}, np.ones(fabric.compute_hosts, bool)
    for index in sorted(range(len(jobs)), key=lambda index: (not jobs[index].hosts, not jobs[index].shape, index)):
        job, ranks = jobs[index], rank_counts[index]
        try:
            hosts = _given_hosts(job, fabric) if job.hosts else placer.place(job, index, names[index], ranks, is_free)
        except InputError as error:
            raise InputError(f"jobs.{index}.{error}") from None
        if hosts is None:
            raise _no_room(index, job, ranks, int(is_free.sum()), fabric.compute_hosts)
        placed[index], is_free[hosts] = hosts, False
    return [placed[index] for index in range(len(jobs))]


def _given_hosts(job: Job, fabric: Fabric) -> np.ndarray:
    with located("hosts"):
        hosts = np.array([fabric.host_number(host) for host in job.hosts or ()])
        for host in hosts[hosts >= fabric.compute_hosts][:1]:
            raise InputError(f"{fabric.names[host]} is storage, which runs no ranks; reach it with [[flows]]")
        for host in np.flatnonzero(np.bincount(hosts) > job.ranks_per_host)[:1]:
            times = "twice" if (count := (hosts == host).sum()) == 2 else f"{count} times"
            raise InputError(f"host {host} is there {times}; give each rank its own, or raise ranks_per_host")
    return hosts


def _no_room(index: int, job: Job, ranks: int, free: int, hosts: int) -> InputError:
    key = f"jobs.{index}.{'shape' if job.shape else 'ranks' if job.ranks else 'trace'}"
    if ranks > hosts * job.ranks_per_host:
        return InputError(
            f"{key}: {ranks:,} ranks do not fit the fabric's {hosts:,} hosts; enlarge the topology, or shrink the job"
        )
    if ranks <= free * job.ranks_per_host and job.shape:
        torus = "x".join(map(str, job.shape))
        return InputError(f"{key}: other jobs leave no box free for a {torus} torus; enlarge the topology")
    if ranks <= free * job.ranks_per_host:
        return InputError(
            f"jobs.{index}.placement: {job.placement} finds no place among the {free:,} free hosts; "
            "choose another, or add a [scheduler], so that the job can wait"
        )
    return InputError(
        f"{key}: {ranks:,} ranks do not fit the {free:,} hosts, of {hosts:,}, that other jobs leave; "
        "enlarge the topology, or share hosts by listing them in hosts, or add a [scheduler], so that jobs queue"
    )
