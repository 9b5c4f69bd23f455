"""The keys of [network]. Whatever is left out is derived from each link."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fabric.scenario.section import Count, Number, Section, Size, Time, Whole, refuse, size_bytes, time_ps

MTU_RANGE_BYTES = 64, 60_000


class Ecn(Section):
    enabled: bool = True
    kmin: Size | None = None
    kmax: Size | None = None
    pmax: Annotated[Number, Field(ge=0, le=1)] | None = None


class Pfc(Section):
    alpha: Annotated[Number, Field(gt=0, le=1024)] | None = None
    xoff: Size | None = None
    xon: Size | None = None
    headroom: Size | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.alpha is not None and self.xoff is not None:
            raise refuse("xoff", "is a fixed threshold, and alpha a dynamic one; give just one")
        if self.xon is not None and (self.xoff is None or size_bytes(self.xon) > size_bytes(self.xoff)):
            raise refuse("xon", "needs an xoff that is at least as large; give one, or leave xon out")
        return self


class Tier(Section):
    """What can be set for all switches, and again for those of one tier."""

    buffer: Size | None = None
    ecn: Ecn | None = None
    pfc: Pfc | None = None

    @field_validator("ecn", mode="before")
    @classmethod
    def _read_switch(cls, ecn: Any) -> Any:
        return {"enabled": ecn} if isinstance(ecn, bool) else ecn


class Network(Tier):
    technology: Literal["roce"] = "roce"
    mtu: Size = 4096
    flow_control: Literal["pfc", "credit", "none"] = "pfc"
    routing: Literal["ecmp", "dimension-order"] | None = None
    recovery: Literal["go-back-n"] = "go-back-n"
    timeout: Time | None = None
    ack_every: Count = 1
    loss_rate: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    virtual_channels: Annotated[Whole, Field(ge=1, le=7)] | None = None
    tiers: dict[str, Tier] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        least, most = MTU_RANGE_BYTES
        if not least <= size_bytes(self.mtu) <= most:
            raise refuse("mtu", f"{self.mtu!r} will not do; give a payload of {least} to {most:,} bytes, such as 4096")
        if self.timeout is not None and not 0 < time_ps(self.timeout) <= time_ps("1h"):
            raise refuse("timeout", "must be above zero and at most an hour; leave it out to have it derived")
        return self
