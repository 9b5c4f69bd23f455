"""The keys that a job shares with the scheduler."""

from functools import lru_cache
from typing import Annotated

from fabric.inputs.units import MAX_LONG_TIME_S, parse_long_time_s
from fabric.scenario.section import Section, size_bytes
from fabric.scenario.values import Rate, Size, Takes, one_of, quantity, time

PLACEMENTS = ("packed", "spread", "random", "compact")
long_time_s = lru_cache(maxsize=1024, typed=True)(parse_long_time_s)


def long_time(least: str) -> Takes:
    """On the scheduler's clock, which has no limit of 30 days."""
    return quantity("time", long_time_s, least, f"{MAX_LONG_TIME_S:.0e}s")


LongTime = Annotated[str, long_time("0s")]
Placement = Annotated[str, one_of(PLACEMENTS, or_file=True)]


class Checkpoint(Section):
    """A job finishes its iteration, stops, and writes its state to storage."""

    every: Annotated[str, time("1ps")]
    """How much training lies between two checkpoints."""
    size: Size
    """What each rank writes."""

    @property
    def size_bytes(self) -> int:
        return size_bytes(self.size)


class ScheduledKeys(Section):
    checkpoint: Checkpoint | None = None
    """How often and how much a job writes. It needs `[scheduler]` and `topology.storage`."""
    data_rate: Rate | None = None
    """What each rank reads from storage while its job holds hosts. It needs the same."""
