"""The keys that a job shares with the scheduler."""

import re
from typing import Annotated, Any

from fabric.inputs.units import PS_PER_S
from fabric.scenario.section import Section, size_bytes, time_ps
from fabric.scenario.values import NUMERAL, Rate, Size, Takes, one_of, quantity, time

PLACEMENTS = ("packed", "spread", "random", "compact")
_MAX_LONG_TIME = "1e9d"


def long_time_s(value: Any) -> float:
    """A time on the scheduler's clock, which has no limit of 30 days."""
    match = re.fullmatch(rf"({NUMERAL})\s*([^\W\d]+)", str(value).strip())
    if match and float(match[1]) > 0:
        try:
            unit_ps = time_ps(f"1{match[2]}")
        except ValueError:
            unit_ps = 0  # the error below quotes the whole value
        if unit_ps >= PS_PER_S:
            return float(match[1]) * unit_ps / PS_PER_S
    return time_ps(str(value)) / PS_PER_S


def long_time(least: str) -> Takes:
    return quantity("time", long_time_s, least, _MAX_LONG_TIME)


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
