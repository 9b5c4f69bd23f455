"""Which of the waiting jobs start now."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from fabric.cluster.submissions import Submission

Place = Callable[[Submission, np.ndarray], np.ndarray | None]
Start = tuple[Submission, np.ndarray]  # a job and its hosts
Release = tuple[float, np.ndarray]  # in how long hosts are expected to come free, and which

_BACKFILL_DEPTH = 500


def fifo(waiting: Sequence[Submission], is_free: np.ndarray, place: Place) -> list[Start]:
    """In order, until one does not fit. Their hosts are taken out of `is_free`."""
    starts = []
    for job in waiting:
        if (hosts := place(job, is_free)) is None:
            break
        is_free[hosts] = False
        starts.append((job, hosts))
    return starts


def backfill(
    waiting: Sequence[Submission],
    is_free: np.ndarray,
    place: Place,
    releases: list[Release],
    estimate_s: Callable[[Submission], float],
) -> list[Start]:
    """EASY backfilling: later jobs may pass the first that has to wait, if by the estimates they do not delay it."""
    starts = fifo(waiting, is_free, place)
    if len(starts) + 1 >= len(waiting) or not is_free.any():
        return starts
    first = waiting[len(starts)]
    releases = releases + [(estimate_s(job), hosts) for job, hosts in starts]
    chances = (future for future in _futures(is_free, releases) if place(first, future[1]) is not None)
    if (reservation := next(chances, None)) is None:
        return starts
    wait_s, free_then = reservation
    free = int(is_free.sum())
    for job in islice(waiting, len(starts) + 1, len(starts) + 1 + _BACKFILL_DEPTH):
        stays = estimate_s(job) > wait_s
        if job.host_count > free or (stays and job.host_count + first.host_count > free_then.sum()):
            continue
        if (hosts := place(job, is_free)) is None:
            continue
        if stays:
            free_then[hosts] = False
            if place(first, free_then) is None:
                free_then[hosts] = True
                continue
        is_free[hosts], free = False, free - job.host_count
        starts.append((job, hosts))
    return starts


def _futures(is_free: np.ndarray, releases: list[Release]) -> Iterator[tuple[float, np.ndarray]]:
    """Each time at which hosts come free, and all that are free by then."""
    free_then, ordered = is_free.copy(), sorted(releases, key=lambda release: release[0])
    for at, (wait_s, hosts) in enumerate(ordered, start=1):
        free_then[hosts] = True
        if at == len(ordered) or ordered[at][0] > wait_s:
            yield wait_s, free_then
