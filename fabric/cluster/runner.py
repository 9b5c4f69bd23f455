"""Runs a few of a cluster's jobs on its fabric, which is built once."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fabric.engine.protocol import Announce, EngineOptions, drive
from fabric.engine.start import start_engine, start_sampling
from fabric.inputs.limits import memory_budget
from fabric.inputs.units import MAX_TIME_PS, PS_PER_S
from fabric.plan.limits import check_limits
from fabric.plan.plan import Plan, make_plan
from fabric.plan.policies import Policies
from fabric.plan.prepare import prepare
from fabric.policy.mix import PolicyMix
from fabric.results.record import RunRecord
from fabric.results.recorder import Recorder
from fabric.scenario.output import Output
from fabric.scenario.scenario import Hybrid, Scenario
from fabric.scenario.traffic import Job
from fabric.workload.build import build_program

LONGEST_RUN_S = MAX_TIME_PS / PS_PER_S
MOST_OPERATIONS = 300_000  # in a run whose length is ours to choose
_OUTPUT = Output(max_rows=10_000, series_interval="1h")  # no series are kept
_POOL_SLOTS = 1024  # runs are many, and most are small


@dataclass
class Context:
    """What a study lends to the runs, and what they have cost it."""

    options: EngineOptions
    announce: Announce
    interruptible: Callable[[], AbstractContextManager[None]]  # within it, Ctrl-C raises at once
    engine_cpu_s: float = 0.0
    engine_wall_s: float = 0.0


class StandstillError(Exception):
    """Some jobs could not finish, so nor can the cluster's run."""

    def __init__(self, status: str, waiting: list[str]) -> None:
        self.status, self.waiting = status, waiting


class Runner:
    def __init__(self, scenario: Scenario, kinds: Sequence[Job], context: Context) -> None:
        """The network has all that any of those kinds of job needs."""
        keys = {"policy", "traffic_class", "algorithm", "nccl", "mpi"}
        distinct = {job.model_dump_json(include=keys): job for job in kinds}.values()
        idlers = [Job(hosts=[0], collective="barrier", **job.model_dump(include=keys)) for job in distinct]
        blank: dict[str, Any] = {"flows": [], "background": [], "scheduler": None, "duration": None, "warmup": "0s"}
        bare = scenario.model_copy(update=blank | {"jobs": idlers, "hybrid": Hybrid(), "output": _OUTPUT})
        bare._source = ""  # so that errors name the file once
        self.idle, self._context, self._mixes = prepare(bare), context, dict[Hashable, PolicyMix]()
        self.fabric, self._engine = self.idle.plan.fabric, "flow" if scenario.engine == "flow" else "hybrid"

    def use_ideal_flows(self) -> "Runner":
        """From now on: the flow engine, and links that lose nothing."""
        ports = replace(self.fabric.ports, loss_rate=np.zeros(len(self.fabric.ports)))
        self.fabric, self._engine = replace(self.fabric, ports=ports), "flow"
        return self

    def plan(self, jobs: Sequence[Job], duration_s: float = LONGEST_RUN_S) -> Plan:
        """As `prepare` would, but with the fabric and the policies that earlier runs had."""
        keys = {"jobs": list(jobs), "duration": f"{duration_s:.12f}s", "engine": self._engine}
        scenario, budget = self.idle.scenario.model_copy(update=keys), memory_budget()
        with self._context.interruptible():
            if (kinds := tuple((job.policy, job.traffic_class) for job in jobs)) not in self._mixes:
                self._mixes[kinds] = Policies(scenario).mix([])
            plan = make_plan(scenario, self.fabric, build_program(scenario, self.fabric), self._mixes[kinds])
            check_limits(scenario, plan, budget)
        return plan

    def run(self, plan: Plan) -> RunRecord:
        """With `sample_hops`, the plan goes on the timeline whatever its size."""
        context, start = self._context, start_sampling if plan.sample_hops else start_engine
        with context.interruptible():
            engine = start(plan, replace(context.options, pool_slots=_POOL_SLOTS), context.announce)
            recorder, cpu_s, wall_s = Recorder(plan), time.process_time(), time.perf_counter()
            for done in drive(engine):
                recorder.add(*done)
            context.engine_cpu_s += time.process_time() - cpu_s
            context.engine_wall_s += time.perf_counter() - wall_s
            record = recorder.finish(engine.outcome(), [])
        if record.summary["status"] != "completed":
            names = ", ".join(job.name for job in plan.program.jobs)
            raise StandstillError(record.summary["status"], [f"In a sample of {names}:", *record.summary["waiting"]])
        return record
