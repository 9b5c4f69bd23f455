"""The keys that a job shares with the scheduler."""

import math
from functools import lru_cache
from typing import Annotated, NamedTuple

from fabric.inputs.units import MAX_LONG_TIME_S, parse_long_time_s
from fabric.scenario.section import Section, rate_bps, size_bytes
from fabric.scenario.values import Flag, Rate, Size, Takes, one_of, quantity, time

PLACEMENTS = ("packed", "spread", "random", "compact")
long_time_s = lru_cache(maxsize=1024, typed=True)(parse_long_time_s)


def long_time(least: str) -> Takes:
    """On the scheduler's clock, which has no limit of 30 days."""
    return quantity("time", long_time_s, least, f"{MAX_LONG_TIME_S:.0e}s")


LongTime = Annotated[str, long_time("0s")]
Placement = Annotated[str, one_of(PLACEMENTS, or_file=True)]


class Checkpoint(Section):
    """Between two iterations, a job writes its state to storage."""

    every: Annotated[str, time("1ps")]
    """How much training lies between two checkpoints. It is rounded up to whole iterations, at the job's pace alone."""
    size: Size
    """What each rank writes."""
    background: Flag = False
    """Training goes on meanwhile, and waits only if the last checkpoint is not yet written."""

    @property
    def size_bytes(self) -> int:
        return size_bytes(self.size)

    def period(self, iteration_s: float) -> int:
        """In iterations."""
        return max(math.ceil(long_time_s(self.every) / iteration_s - 1e-6), 1)


class StorageWork(NamedTuple):
    """What those keys come to for each rank, once the time of an iteration is known."""

    read_bytes: int = 0  # in each iteration
    write_bytes: int = 0
    write_period: int = 0  # the iterations before each checkpoint; 0 writes in every one
    in_background: bool = False


NO_STORAGE_WORK = StorageWork()


class ScheduledKeys(Section):
    checkpoint: Checkpoint | None = None
    """How often and how much a job writes. It needs `topology.storage`."""
    data_rate: Rate | None = None
    """What each rank reads from storage as it trains, at the job's pace alone. It needs the same."""

    @property
    def needs_storage(self) -> bool:
        return bool(self.data_rate or (self.checkpoint and self.checkpoint.size_bytes))

    def data_bytes(self, iteration_s: float) -> int:
        return math.ceil(rate_bps(self.data_rate) / 8 * iteration_s) if self.data_rate else 0

    def storage_work(self, iteration_s: float, iterations: int) -> StorageWork:
        """None of its checkpoints follows its last iteration."""
        work, keys = StorageWork(self.data_bytes(iteration_s)), self.checkpoint
        if keys is None or keys.period(iteration_s) >= iterations:
            return work
        return StorageWork(work.read_bytes, keys.size_bytes, keys.period(iteration_s), keys.background)
