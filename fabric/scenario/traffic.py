"""The keys of [[flows]] and [[jobs]]."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from fabric.scenario.collectives import CollectiveKeys
from fabric.scenario.models import Model
from fabric.scenario.policy import PolicyName
from fabric.scenario.scheduled import LongTime, Placement, ScheduledKeys
from fabric.scenario.section import Count, Host, Number, Section, Size, Time, refuse, time_ps, without_numpy

Collective = Literal[
    "allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce", "gather", "scatter", "barrier"
]


def _is_ranks(value: Any) -> bool:
    are_numbers = isinstance(value, list) and all(type(rank) is int and rank >= 0 for rank in value)
    return are_numbers and len(set(value)) == len(value)


def _group(value: Any) -> str | list[int]:
    value = without_numpy(value)
    if not value or not (isinstance(value, str) or _is_ranks(value)):
        raise ValueError(f"{value!r} will not do; give a group's name in quotes, or its ranks, as in [0, 8, 16, 24]")
    return value


def _stragglers(value: Any) -> int | list[int]:
    value = without_numpy(value)
    if not (_is_ranks([value]) or _is_ranks(value)):
        raise ValueError(f"{value!r} will not do; give a number of ranks, or list them, as in [0, 5]")
    return value


class Flow(Section):
    """One message on a connection of its own."""

    src: Host
    dst: Host
    size: Size | None = None
    start: Time = "0s"
    stop: Time | None = None
    tag: str | None = None
    traffic_class: str | None = None
    policy: PolicyName | None = None
    route: list[Host] | None = None
    ack_route: list[Host] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stop is not None and time_ps(self.stop) <= time_ps(self.start):
            raise refuse("stop", f"{self.stop!r} is not after the start, {self.start!r}; both count from time zero")
        return self

    @property
    def start_ps(self) -> int:
        return time_ps(self.start)


class Job(CollectiveKeys, ScheduledKeys):
    """Ranks that repeat compute and a collective, replay a trace, or train a model."""

    name: str | None = None
    ranks: Count | None = None
    hosts: Annotated[list[Host], Field(min_length=1)] | None = None
    placement: Placement | None = None
    shape: Annotated[list[Count], Field(min_length=1, max_length=3)] | None = None
    arrival: Time = "0s"
    estimate: LongTime | None = None
    iterations: Count = 1
    compute: Time | None = None
    collective: Collective | None = None
    size: Size | None = None
    trace: Path | None = None
    data_parallel: Annotated[str | list[int], PlainValidator(_group)] | None = None
    model: Model | None = None
    jitter: Annotated[Number, Field(ge=0, le=1)] | None = None
    stragglers: Annotated[int | list[int], PlainValidator(_stragglers)] | None = None
    straggler_slowdown: Annotated[Number, Field(ge=1, le=1000)] | None = None
    traffic_class: str | None = None
    policy: PolicyName | None = None

    @model_validator(mode="after")
    def _count_ranks(self) -> Self:
        if self.shape is not None:
            for key in ("hosts", "placement"):
                if getattr(self, key) is not None:
                    raise refuse("shape", f"chooses the hosts, and so does {key}; keep just one of the two")
            if self.ranks not in (None, ranks := math.prod(self.shape) * self.ranks_per_host):
                raise refuse("shape", f"makes {ranks:,} ranks, not {self.ranks:,}; match them, or leave ranks out")
            self.__dict__["ranks"] = ranks  # not marked as given, so that an override of the shape counts them anew
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hosts is not None and self.placement is not None:
            raise refuse("placement", "chooses hosts, but hosts are given; keep just one of the two")
        if self.hosts is not None and self.ranks not in (None, len(self.hosts)):
            raise refuse("hosts", f"names {len(self.hosts)} hosts for {self.ranks} ranks; give one for each rank")
        if self.trace is not None and self.model is not None:
            raise refuse("model", "makes the job's work, and so does trace; keep just one of the two")
        if self.data_parallel is not None and self.trace is None:
            raise refuse("data_parallel", "names a group of a trace; remove it (a model's replicas follow from ranks)")
        if self.straggler_slowdown is not None and self.stragglers is None:
            raise refuse("stragglers", "is missing, and straggler_slowdown needs it; give their number, or their ranks")
        if source := "trace" if self.trace is not None else "model" if self.model is not None else None:
            for key in ("compute", "collective", "size"):
                if getattr(self, key) is not None:
                    raise refuse(key, f"comes from the {source}; remove it, or remove {source}")
        elif self.size is None and self.collective != "barrier":
            raise refuse("size", 'is missing; add it, as in size = "64MB", or give a trace or a model')
        if self.trace is None and self.ranks is None and self.hosts is None:
            raise refuse("ranks", "is missing; add it, or list the hosts")
        return self
