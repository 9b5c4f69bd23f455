"""The keys at the top of a scenario."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, model_validator

from fabric.inputs.limits import MAX_CLUSTER_JOBS, MAX_FLOWS
from fabric.scenario.background import Background
from fabric.scenario.errors import BadKey
from fabric.scenario.faults import Fault
from fabric.scenario.network import Network
from fabric.scenario.output import Output
from fabric.scenario.policy import Policy
from fabric.scenario.presets import FromPreset, topology_of
from fabric.scenario.scheduler import Scheduler
from fabric.scenario.section import Section, time_ps
from fabric.scenario.topologies import Preset, Topology
from fabric.scenario.traffic import Flow, Job
from fabric.scenario.values import TEXT, Choice, Entries, Flag, Takes, Text, Time, time, whole

FORMAT_VERSION = 1
MAX_SEED = 2**63 - 1
_MAX_FAULTS = 100_000  # counting every flap


class Hybrid(Section):
    """Settings of the hybrid engine."""

    check: Flag = False
    """Run a slice again at packet level and report the error, as `--check` does."""
    sample_hops: Annotated[int, whole(10**4, 10**13)] | None = None
    """About how many hops its samples may take in all. More is slower, and narrows `hybrid.error`.
    Every collective needs some, so thousands of ranks may take more.
    Default: 100 to 600 million, by the size and the scatter of the collectives."""
    step: Annotated[str, time("1ns")] | None = None
    """The fluid's step, rounded down to 1 us times a power of two. Longer is quicker and coarser.
    Default: 24 to 48 packets, or 16 us at 100 Gb/s."""


def _overrides(value: Any) -> dict[str, Any] | None:
    """They are checked when the variant or scheme is run."""
    return dict(value) if isinstance(value, Mapping) else None


_Overrides = Annotated[dict[str, Any], Takes('a table of dotted keys, such as "network.mtu" = 1024', _overrides)]


class Ns3Origin(NamedTuple):
    """Of a scenario that was read from a config of the ns-3 RDMA model."""

    notes: tuple[str, ...]  # on reading it; the first names the fork
    pinned_note: str | None  # the one of those that says that its flows keep the model's paths


class Scenario(Section):
    """A fabric, its settings and its traffic."""

    format_version: Annotated[int, Takes(str(FORMAT_VERSION), whole(1, FORMAT_VERSION).read)] = FORMAT_VERSION
    """The version of these keys that the scenario is written in. A later one is refused."""
    name: Text | None = None
    """Labels results. Default: the file's."""
    seed: Annotated[int, whole(0, MAX_SEED)] = 1
    """Seeds ECMP, marks, losses, ties, placement, jitter and background traffic."""
    engine: Choice[Literal["auto", "packet", "flow", "hybrid"]] = "auto"
    """Simulate every packet, only the rates of flows, or samples of packets that stand for the rest.
    `"auto"` is `"packet"` up to about 10^9 hops, and `"hybrid"` beyond."""
    duration: Time | None = None
    """Ends the run there, as planned. Work that could never have finished still makes it `stuck` or a `deadlock`."""
    warmup: Time = "0s"
    """Messages, collectives and iterations that start earlier are left out of the percentiles and means. Counters
    include them."""
    topology: Topology
    """The fabric."""
    from_preset: FromPreset | None = None
    """Written by fabricsim, in a scenario that it stores."""
    network: Network = Field(default_factory=Network)
    """Switches, routing and connections."""
    policy: Policy = Field(default_factory=Policy)
    """Congestion control."""
    flows: Annotated[list[Flow], Entries(0, MAX_FLOWS)] = Field(default_factory=list)
    """Single messages."""
    jobs: Annotated[list[Job], Entries(0, MAX_CLUSTER_JOBS)] = Field(default_factory=list)
    """Ranks that compute and communicate."""
    background: Annotated[list[Background], Entries(0, 10_000)] = Field(default_factory=list)
    """Open-loop traffic."""
    faults: Annotated[list[Fault], Entries(0, _MAX_FAULTS)] = Field(default_factory=list)
    """What goes wrong, and when."""
    scheduler: Scheduler | None = None
    """A shared cluster, in which jobs queue."""
    variants: Annotated[dict[Text, _Overrides], Entries(0, 10_000)] = Field(default_factory=dict)
    """Named sets of overrides, which `compare` runs side by side."""
    schemes: Annotated[dict[Text, _Overrides], Entries(0, 1000)] = Field(default_factory=dict)
    """Named sets of `policy` and `network` keys, which `compare` runs as it does policies, as lines of one panel."""
    hybrid: Hybrid = Field(default_factory=Hybrid)
    """The hybrid engine's settings."""
    output: Output = Field(default_factory=Output)
    """What a result holds."""

    _source: str = PrivateAttr("")  # the file that errors should name
    _notes: tuple[str, ...] = PrivateAttr(())  # what reading it assumed or ignored, for the summary
    _ns3: Ns3Origin | None = PrivateAttr(None)
    _has_storage_work: bool = PrivateAttr(False)  # its jobs' checkpoints and data have been worked out

    @classmethod
    def _prepared(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """A later version is refused first, as it may have keys that this one lacks."""
        version = TEXT.read(keys.get("format_version")) or ""
        if version.isdecimal() and float(version) > FORMAT_VERSION:
            raise BadKey("format_version", f"is {version[:20]}, and this fabricsim reads {FORMAT_VERSION}; upgrade it")
        return keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.topology, Preset):
            topology_of(self.topology)  # so that loading finds the faults in its keys
        if not (self.flows or self.jobs or self.background or self._has_arrivals):
            raise BadKey("jobs", "there is no traffic; add [[jobs]] or [[flows]], or [[background]]")
        taken: set[str] = set()
        for index, name in enumerate(self.job_names):
            if name in taken:
                raise BadKey(f"jobs.{index}.name", f"{name!r} is taken; give each job its own")
            taken.add(name)
        if (faults := sum(fault.times or 1 for fault in self.faults)) > _MAX_FAULTS:
            raise BadKey("faults", f"happen {faults:,} times in all, over the limit of {_MAX_FAULTS:,}; lower times")
        return self

    @model_validator(mode="after")
    def _check_ending(self) -> Self:
        if self.duration is None:
            for index, flow in enumerate(self.flows):
                if flow.size is None and flow.stop is None:
                    raise BadKey(f"flows.{index}.size", 'is missing; add it, as in size = "10MB", or give a stop')
            for index, table in enumerate(self.background):
                if table.load is not None and table.stop is None:
                    raise BadKey(f"background.{index}.stop", "is missing; say when arrivals end, or give a duration")
            return self
        if time_ps(self.duration) <= time_ps(self.warmup):
            raise BadKey("duration", f"must be longer than the warmup, {self.warmup!r}")
        starts = [flow.start for flow in self.flows] + [table.start for table in self.background]
        starts += [job.arrival for job in self.jobs]
        if not self._has_arrivals and all(time_ps(self.duration) <= time_ps(start) for start in starts):
            raise BadKey("duration", "ends before any traffic starts; it counts from time zero, so lengthen it")
        return self

    @model_validator(mode="after")
    def _check_explaining(self) -> Self:
        if self.output.explain_tail and self.engine == "flow":
            raise BadKey("output.explain_tail", 'follows packets, and the flow engine has none; use engine = "auto"')
        return self

    @model_validator(mode="after")
    def _check_scheduling(self) -> Self:
        if self.scheduler is None:
            for index, job in enumerate(self.jobs):
                if job.estimate:
                    raise BadKey(f"jobs.{index}.estimate", "needs the scheduler; add a [scheduler] table, or remove it")
            return self
        for key in ("flows", "background"):
            if getattr(self, key):
                raise BadKey(key, "the scheduler runs only jobs; remove these, or remove [scheduler]")
        for key in ("fct_file", "pfc_file", "record", "explain_tail"):
            if getattr(self.output, key):
                raise BadKey(f"output.{key}", "the scheduler simulates only samples, so cannot write this; remove it")
        if self.hybrid.sample_hops:
            raise BadKey("hybrid.sample_hops", "is for one whole run; give scheduler.sample_hops instead")
        if self.hybrid.check:
            raise BadKey("hybrid.check", "checks one whole run, and the scheduler has many samples; leave it out")
        for index, fault in enumerate(self.faults):
            if time_ps(fault.at) or fault.until or fault.up:
                fix = "remove at, until and up, or give scheduler.failures"
                raise BadKey(f"faults.{index}", f"under the scheduler, a fault lasts the whole run; {fix}")
        return self

    @property
    def _has_arrivals(self) -> bool:
        return bool(self.scheduler and (self.scheduler.arrivals or self.scheduler.log))

    @property
    def _lacks_storage_work(self) -> bool:
        return not self._has_storage_work and any(job.checkpoint or job.data_rate for job in self.jobs)

    @property
    def job_names(self) -> list[str]:
        return [job.name or f"job{index}" for index, job in enumerate(self.jobs)]
