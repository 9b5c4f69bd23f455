"""The keys at the top of a scenario."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from fabric.scenario.background import Background
from fabric.scenario.faults import Fault
from fabric.scenario.hybrid import Hybrid
from fabric.scenario.network import Network
from fabric.scenario.output import Output
from fabric.scenario.policy import Policy
from fabric.scenario.presets import topology_of
from fabric.scenario.scheduler import Scheduler
from fabric.scenario.section import Section, Time, Whole, refuse, time_ps
from fabric.scenario.topologies import Preset, Topology, keys_of_graph
from fabric.scenario.traffic import Flow, Job

FORMAT_VERSION = 1


class Scenario(Section):
    """A fabric, its settings and its traffic."""

    format_version: Whole = FORMAT_VERSION
    name: str | None = None
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 1
    engine: Literal["packet", "flow", "hybrid"] = "packet"
    duration: Time | None = None
    warmup: Time = "0s"
    topology: Topology
    network: Network = Field(default_factory=Network)
    policy: Policy = Field(default_factory=Policy)
    flows: list[Flow] = Field(default_factory=list)
    jobs: list[Job] = Field(default_factory=list)
    background: list[Background] = Field(default_factory=list)
    faults: list[Fault] = Field(default_factory=list)
    scheduler: Scheduler | None = None
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)
    hybrid: Hybrid = Field(default_factory=Hybrid)
    output: Output = Field(default_factory=Output)

    _source: str = PrivateAttr("")  # the file that errors should name
    _notes: tuple[str, ...] = PrivateAttr(())  # what reading it assumed or ignored, for the summary

    @model_validator(mode="before")
    @classmethod
    def _read_short_forms(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        if keys.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise refuse("format_version", f"this fabricsim reads version {FORMAT_VERSION}; upgrade it")
        if isinstance(keys.get("policy"), str | os.PathLike):
            keys = keys | {"policy": {"name": keys["policy"]}}
        if isinstance(keys.get("topology"), dict) and "preset" in keys["topology"]:
            if keys["topology"].get("kind", "preset") != "preset":
                raise refuse("topology.kind", "a preset has a kind of its own; keep just one of kind and preset")
            keys = keys | {"topology": keys["topology"] | {"kind": "preset"}}
        if hasattr(keys.get("topology"), "is_directed"):
            keys = keys | {"topology": keys_of_graph(keys["topology"])}
        return keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.topology, Preset):
            topology_of(self.topology)  # so that loading finds the faults in its keys
        has_arrivals = self.scheduler and (self.scheduler.arrivals or self.scheduler.log)
        if not (self.flows or self.jobs or self.background or has_arrivals):
            raise refuse("jobs", "there is no traffic; add [[jobs]] or [[flows]], or [[background]]")
        if self.duration is not None and time_ps(self.duration) <= time_ps(self.warmup):
            raise refuse("duration", f"must be longer than the warmup, {self.warmup!r}")
        for index, flow in enumerate(self.flows):
            if flow.size is None and flow.stop is None and self.duration is None:
                raise refuse(f"flows.{index}.size", 'is missing; add it, as in size = "10MB", or give a stop')
        for index, table in enumerate(self.background):
            if table.load is not None and table.stop is None and self.duration is None:
                raise refuse(f"background.{index}.stop", "is missing; say when arrivals end, or give a duration")
        starts = [flow.start for flow in self.flows] + [table.start for table in self.background]
        starts += [job.arrival for job in self.jobs]
        if self.duration is not None and not has_arrivals and time_ps(self.duration) <= min(map(time_ps, starts)):
            raise refuse("duration", "ends before any traffic starts; it counts from time zero, so lengthen it")
        names = self.job_names
        if len(set(names)) < len(names):
            index = next(index for index, name in enumerate(names) if name in names[:index])
            raise refuse(f"jobs.{index}.name", f"{names[index]!r} is taken; give each job its own")
        return self

    @model_validator(mode="after")
    def _check_explaining(self) -> Self:
        if self.output.explain_tail and self.engine != "packet":
            fix = 'use engine = "packet", with a duration if the run is long'
            raise refuse("output.explain_tail", f"follows every packet, which the {self.engine} engine does not; {fix}")
        return self

    @model_validator(mode="after")
    def _check_scheduling(self) -> Self:
        if self.scheduler is None:
            for index, job in enumerate(self.jobs):
                for key in ("checkpoint", "data_rate", "estimate"):
                    if getattr(job, key):
                        raise refuse(
                            f"jobs.{index}.{key}", "needs the scheduler; add a [scheduler] table, or remove it"
                        )
            return self
        for key in ("flows", "background"):
            if getattr(self, key):
                raise refuse(key, "the scheduler runs only jobs; remove these, or remove [scheduler]")
        for key in ("fct_file", "pfc_file", "record", "explain_tail"):
            if getattr(self.output, key):
                raise refuse(f"output.{key}", "the scheduler simulates only samples, so cannot write this; remove it")
        if self.hybrid.check:
            raise refuse("hybrid.check", "checks one whole run, and the scheduler has many samples; leave it out")
        for index, fault in enumerate(self.faults):
            if time_ps(fault.at) or fault.until or fault.up:
                fix = "remove at, until and up, or give scheduler.failures"
                raise refuse(f"faults.{index}", f"under the scheduler, a fault lasts the whole run; {fix}")
        return self

    @property
    def job_names(self) -> list[str]:
        return [job.name or f"job{index}" for index, job in enumerate(self.jobs)]
