"""The keys that a job shares with the scheduler."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from fabric.inputs.errors import suggest
from fabric.inputs.units import PS_PER_S
from fabric.scenario.section import Rate, Section, Size, Time, refuse, size_bytes, time_ps

PLACEMENTS = ("packed", "spread", "random", "compact")
_IN_LONG_UNITS = re.compile(r"\s*(\d[\d_]*\.?\d*(?:[eE]\+?\d{1,2})?)\s*(s|sec|min|h|d)\s*")


def long_time_s(value: Any) -> float:
    """A time on the scheduler's clock, which has no limit of 30 days."""
    if match := _IN_LONG_UNITS.fullmatch(str(value)):
        return float(match[1].replace("_", "")) * time_ps(f"1{match[2]}") / PS_PER_S
    return time_ps(str(value)) / PS_PER_S


def _long_time(value: Any) -> str:
    long_time_s(value)
    return str(value)


def _placement(value: Any) -> str:
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(name, str) or not (name in PLACEMENTS or name.endswith(".py")):
        raise ValueError(f"{name!r} is not offered; {suggest(str(name), PLACEMENTS)} (or name a .py file)")
    return name


LongTime = Annotated[str, PlainValidator(_long_time)]
Placement = Annotated[str, PlainValidator(_placement)]


class Checkpoint(Section):
    every: Time
    size: Size  # of each rank

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not time_ps(self.every):
            raise refuse("every", 'is zero; give the time between checkpoints, as in "30min"')
        return self

    @property
    def size_bytes(self) -> int:
        return size_bytes(self.size)


class ScheduledKeys(Section):
    checkpoint: Checkpoint | None = None
    data_rate: Rate | None = None  # of each rank
