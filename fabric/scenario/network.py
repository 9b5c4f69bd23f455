"""The keys of [network]. Whatever is left out comes from the technology, or is derived from each link."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, field_validator, model_validator

from fabric.scenario.policy import PolicyName
from fabric.scenario.section import Count, Number, Rate, Section, Size, Time, Whole, refuse, size_bytes, time_ps

MTU_RANGE_BYTES = 64, 60_000
MOST_QUEUE_PAIRS = 32
DEFAULT_CLASS = "default"


def _check_time(section: Section, key: str, least: str, most: str) -> None:
    value = getattr(section, key)
    if value is not None and not time_ps(least) <= time_ps(value) <= time_ps(most):
        raise refuse(key, f"{value!r} will not do; give {least} to {most}, or leave it out")


class Ecn(Section):
    enabled: bool = True
    kmin: Size | None = None
    kmax: Size | None = None
    pmax: Annotated[Number, Field(ge=0, le=1)] | None = None


class Pfc(Section):
    alpha: Annotated[Number, Field(gt=0, le=1024)] | None = None
    xoff: Size | None = None
    xon: Size | None = None
    resume_offset: Size | None = None
    reserve: Size | None = None
    headroom: Size | None = None
    headroom_delays: Annotated[Number, Field(ge=0, le=1000)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for one, other in (("xoff", "alpha"), ("resume_offset", "xon"), ("headroom_delays", "headroom")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise refuse(one, f"sets the same threshold as {other}; give just one")
        if self.xon is not None and (self.xoff is None or size_bytes(self.xon) > size_bytes(self.xoff)):
            raise refuse("xon", "needs an xoff that is at least as large; give one, or leave xon out")
        return self


class PortKeys(Section):
    """What can be set for all ports, and again for those of one rate or one tier."""

    ecn: Ecn | None = None
    pfc: Pfc | None = None
    queue_limit: Size | None = None

    @field_validator("ecn", mode="before")
    @classmethod
    def _read_switch(cls, ecn: Any) -> Any:
        return {"enabled": ecn} if isinstance(ecn, bool) else ecn


class Tier(PortKeys):
    """What can be set for all switches, and again for those of one tier."""

    buffer: Size | None = None
    switch_latency: Time | None = None

    @model_validator(mode="after")
    def _check_latency(self) -> Self:
        _check_time(self, "switch_latency", "0s", "1ms")
        return self


class Frames(Section):
    """Bytes on the wire."""

    header: Size | None = None
    ack: Size | None = None
    notification: Size | None = None
    pause: Size | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, value in self:
            if value is not None and not 1 <= size_bytes(value) <= 4096:
                raise refuse(key, f"{value!r} will not do; give 1 to 4,096 bytes")
        return self


class TrafficClass(Section):
    priority: Annotated[Whole, Field(ge=0, le=7)] = 0
    weight: Annotated[Number, Field(ge=0.001, le=1000)] = 1.0
    policy: PolicyName | None = None


class Watchdog(Section):
    detect: Time = "100ms"
    restore: Time = "200ms"

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_time(self, "detect", "1us", "1h")
        _check_time(self, "restore", "1us", "1h")
        return self


def _window(value: Any) -> int | str:
    if value not in ("bdp", "none") and size_bytes(value) < 1:
        raise ValueError(f'{value!r} would let nothing out; give a size, "bdp" or "none"')
    return value if isinstance(value, str) else int(value)


class Network(Tier):
    technology: Literal["roce", "infiniband", "tofu"] | None = None
    mtu: Size | None = None
    frames: Frames | None = None
    round_down_to: Time | None = None

    flow_control: Literal["pfc", "credit", "none"] | None = None
    virtual_channels: Annotated[Whole, Field(ge=1, le=7)] | None = None
    classes: dict[str, TrafficClass] = Field(default_factory=dict)
    watchdog: Watchdog | None = None
    switching: Literal["store-and-forward", "cut-through"] | None = None
    host_latency: Time | None = None
    nic_latency: Time | None = None

    routing: Literal["ecmp", "flowlet", "spray", "adaptive", "dimension-order"] | None = None
    queue_pairs: Annotated[Whole, Field(ge=1, le=MOST_QUEUE_PAIRS)] = 1
    queue_pair_use: Literal["split", "rotate"] = "split"
    flowlet_gap: Time = "256us"
    detours: bool = True
    reroute_delay: Time = "1ms"

    recovery: Literal["go-back-n", "selective"] | None = None
    trimming: bool = False
    timeout: Time | None = None
    tail_timeout: Time | None = None
    loss_rate: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    ack_every: Count | None = None
    ack_priority: Literal["everywhere", "hosts", "none"] = "everywhere"
    window: Annotated[int | str, PlainValidator(_window)] | None = None
    window_follows_rate: bool = False
    pacing: bool = True
    retiming: bool = True
    round_robin: bool = False

    tiers: dict[str, Tier] = Field(default_factory=dict)
    rates: dict[Rate, PortKeys] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _read_watchdog(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and isinstance(keys.get("watchdog"), bool):
            return keys | {"watchdog": {} if keys["watchdog"] else None}
        return keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        least, most = MTU_RANGE_BYTES
        if self.mtu is not None and not least <= size_bytes(self.mtu) <= most:
            raise refuse("mtu", f"{self.mtu!r} will not do; give a payload of {least} to {most:,} bytes, such as 4096")
        for key in ("timeout", "tail_timeout"):
            _check_time(self, key, "1ps", "1h")
        _check_time(self, "round_down_to", "1ps", "1ns")
        _check_time(self, "nic_latency", "0s", "1ms")
        _check_time(self, "host_latency", "0s", "1s")
        return self

    @property
    def class_names(self) -> list[str]:
        return list(dict.fromkeys([DEFAULT_CLASS, *self.classes]))
