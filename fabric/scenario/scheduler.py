"""The [scheduler] table, which makes jobs queue for hosts, and last for days."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from fabric.scenario.scheduled import LongTime, Placement, ScheduledKeys, long_time_s
from fabric.scenario.section import Count, Number, Section, Time, explain, refuse, without_numpy
from fabric.scenario.traffic import Job

LogColumn = Literal["name", "submit", "duration", "start", "end", "gpus", "nodes", "processors", "estimate", "label"]
_Weight = Annotated[Number, Field(ge=0)]
_FROM_THE_ARRIVAL = ("name", "ranks", "hosts", "shape", "arrival", "iterations", "estimate")


class Arrivals(Section):
    """Jobs that arrive at random."""

    jobs: Count
    over: LongTime
    ranks: Annotated[list[Count], Field(min_length=1)]
    weights: list[_Weight] | None = None
    duration: LongTime
    spread: Annotated[Number, Field(ge=0, le=4)] = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.ranks) or not any(self.weights)):
            raise refuse("weights", f"give one for each of the {len(self.ranks)} sizes in ranks, and not all zero")
        if not long_time_s(self.duration):
            raise refuse("duration", 'is zero; give the mean run time, as in "2h"')
        return self


class JobLog(Section):
    """Jobs that arrive as they did on a real machine."""

    path: Path
    columns: dict[LogColumn, str] = Field(default_factory=dict)
    jobs: Count | None = None
    max_ranks: Count | None = None
    ranks_per_node: Count | None = None
    speedup: Annotated[Number, Field(gt=0)] = 1.0


class Traffic(Section):
    """What generated and logged jobs do: a job's keys, and which jobs get them."""

    model_config = ConfigDict(extra="allow")

    min_ranks: Count = 1
    max_ranks: Count | None = None
    match: str | None = None
    weight: Annotated[Number, Field(gt=0)] = 1.0

    @model_validator(mode="before")
    @classmethod
    def _read_numpy(cls, keys: Any) -> Any:
        return without_numpy(keys)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_ranks is not None and self.max_ranks < self.min_ranks:
            raise refuse("max_ranks", f"is under min_ranks, {self.min_ranks}; give at least that")
        for key in _FROM_THE_ARRIVAL:
            if key in (self.model_extra or {}):
                raise refuse(key, "comes from the log or the generator; remove it")
        try:
            self.job(self.min_ranks)
        except ValidationError as error:
            key, _, message = explain(error).partition(": ")
            raise refuse(key, message) from None
        return self

    def job(self, ranks: int) -> Job:
        return Job.model_validate((self.model_extra or {}) | {"ranks": ranks})


class Failures(Section):
    host_mtbf: LongTime
    restart_time: Time = "0s"
    repair_time: LongTime = "0s"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not long_time_s(self.host_mtbf):
            raise refuse("host_mtbf", 'is zero; give the mean time between the failures of one host, as in "50000h"')
        return self


class Scheduler(ScheduledKeys):
    """Its `placement`, `checkpoint` and `data_rate` hold for the jobs that have none of their own."""

    queue: Literal["fifo", "backfill"] = "fifo"
    placement: Placement = "packed"
    arrivals: Arrivals | None = None
    log: JobLog | None = None
    traffic: list[Traffic] = Field(default_factory=list)
    failures: Failures | None = None
    precision: Annotated[Number, Field(gt=0, le=1)] = 0.01
    sample_hops: Annotated[Number, Field(ge=0)] = 5e8

    @model_validator(mode="before")
    @classmethod
    def _read_path(cls, keys: Any) -> Any:
        is_path = isinstance(keys, dict) and isinstance(keys.get("log"), str | Path)
        return keys | {"log": {"path": keys["log"]}} if is_path else keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.traffic and not (self.arrivals or self.log):
            raise refuse("traffic", "is for generated or logged jobs; add [scheduler.arrivals] or a log, or remove it")
        return self
