"""The keys of [[background]]."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fabric.scenario.policy import PolicyName
from fabric.scenario.section import Count, Host, Number, Section, Size, Time, refuse, size_bytes, time_ps


class Background(Section):
    """Flows that arrive whatever the fabric does with them."""

    pattern: Literal["poisson", "incast", "permutation"] = "poisson"
    load: Number | None = None
    size: Size | None = None
    cdf: Path | None = None
    hosts: Annotated[list[Host], Field(min_length=2)] | None = None
    senders: Count | None = None
    start: Time = "0s"
    stop: Time | None = None
    tag: str | None = None
    traffic_class: str | None = None
    policy: PolicyName | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size is None and self.cdf is None:
            raise refuse("size", 'is missing; add it, as in size = "100kB", or name a file of sizes in cdf')
        if self.size is not None and self.cdf is not None:
            raise refuse("cdf", "gives the sizes, and so does size; keep just one of the two")
        if self.senders is not None and self.pattern != "incast":
            raise refuse("senders", 'is for an incast; remove it, or set pattern = "incast"')
        if self.load is None:
            if self.pattern == "poisson" or self.stop is not None:
                raise refuse("load", "is missing; give a share of the hosts' link rate, as in load = 0.3")
        elif not 0 <= self.load <= 1:
            raise refuse("load", f"{self.load:g} is not a share of the link rate; give 0 to 1, as in 0.3 for 30%")
        elif self.size is not None and not size_bytes(self.size):
            raise refuse("size", "is zero, so no number of flows would make the load; give at least a byte")
        if self.stop is not None and time_ps(self.stop) <= time_ps(self.start):
            raise refuse("stop", f"{self.stop!r} is not after the start, {self.start!r}; both count from time zero")
        return self
