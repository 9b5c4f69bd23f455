"""Which hosts each job runs on."""

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.scenario.traffic import Job
from fabric.topology.fabric import Fabric


def place_jobs(jobs: list[Job], rank_counts: list[int], fabric: Fabric, seed: int) -> list[np.ndarray]:
    """Jobs that name their hosts get them, shared or not. The rest, in order, take hosts that no job has."""
    placed = {index: _given_hosts(index, job.hosts, fabric) for index, job in enumerate(jobs) if job.hosts}
    is_free = np.ones(fabric.hosts, bool)
    for hosts in placed.values():
        is_free[hosts] = False
    for index, (job, ranks) in enumerate(zip(jobs, rank_counts, strict=True)):
        if index in placed:
            continue
        free = np.flatnonzero(is_free)
        if ranks > len(free):
            raise _too_large(index, job, ranks, len(free), fabric.hosts)
        if job.placement == "random":
            placed[index] = np.random.default_rng([seed, index]).permutation(free)[:ranks]
        else:
            placed[index] = free[np.arange(ranks) * len(free) // ranks if job.placement == "spread" else slice(ranks)]
        is_free[placed[index]] = False
    return [placed[index] for index in range(len(jobs))]


def _given_hosts(index: int, given: list[int | str], fabric: Fabric) -> np.ndarray:
    with located(f"jobs.{index}.hosts"):
        hosts = np.array([fabric.host_number(host) for host in given])
        for host in np.flatnonzero(np.bincount(hosts) > 1)[:1]:
            raise InputError(f"host {host} is there twice; a host runs one rank of a job, so give each its own")
    return hosts


def _too_large(index: int, job: Job, ranks: int, free: int, hosts: int) -> InputError:
    key = f"jobs.{index}.{'ranks' if job.ranks else 'trace'}"
    if ranks > hosts:
        return InputError(
            f"{key}: {ranks:,} ranks do not fit the fabric's {hosts:,} hosts; enlarge the topology, or shrink the job"
        )
    return InputError(
        f"{key}: {ranks:,} ranks do not fit the {free:,} hosts, of {hosts:,}, that other jobs leave; "
        "enlarge the topology, or share hosts by listing them in hosts"
    )
