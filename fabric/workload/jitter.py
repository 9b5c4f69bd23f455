"""Jitter and stragglers: how many times as long each rank computes in each iteration."""

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import MAX_RUN_OPERATIONS, SLOWDOWN_BYTES, check_items
from fabric.scenario.traffic import Job, job_key, job_number

_USUAL_SLOWDOWN = 2
_STREAM = 2**33  # keeps these random numbers apart from the placements' and the background's


def draw_slowdowns(index: int, job: Job, ranks: int, seed: int) -> np.ndarray:
    """By rank and iteration; with one column if all iterations are alike. Jitter is log-normal, with a mean of one."""
    given = job.stragglers or 0
    if (max(given) + 1 if isinstance(given, list) else given) > ranks:
        raise InputError(
            f"{job_key(job, index)}.stragglers: {given} will not do, as the job has only the ranks 0 to {ranks - 1}"
        )
    iterations = job.iterations if job.jitter or (given and isinstance(given, int)) else 1
    with located(f"{job_key(job, index)}.iterations"):
        fix = "give fewer, or leave jitter out"
        check_items(iterations * ranks, MAX_RUN_OPERATIONS, SLOWDOWN_BYTES, "iterations of all ranks", fix)
    jitter, choice = np.random.default_rng([seed, _STREAM + job_number(job, index)]).spawn(2)
    variance = np.log1p((job.jitter or 0) ** 2)
    slowdowns = jitter.lognormal(-variance / 2, np.sqrt(variance), (iterations, ranks))
    for row in slowdowns if given else ():
        slow = given if isinstance(given, list) else choice.choice(ranks, given, replace=False)
        row[slow] *= job.straggler_slowdown or _USUAL_SLOWDOWN
    return slowdowns.T
