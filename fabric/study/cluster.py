"""Runs a scenario with a [scheduler], by giving the cluster a way to simulate its samples."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from fabric.cluster.runner import StandstillError
from fabric.cluster.simulation import Simulation
from fabric.engine.protocol import EngineOptions, drive
from fabric.engine.start import start_engine
from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import memory_budget
from fabric.plan.forecast import with_engine
from fabric.plan.limits import check_limits
from fabric.plan.plan import Plan, make_plan
from fabric.plan.policies import Policies
from fabric.plan.prepare import Prepared, prepare
from fabric.policy.mix import PolicyMix
from fabric.results.record import RunRecord
from fabric.results.recorder import Recorder
from fabric.results.result import Result
from fabric.scenario.presets import apply_preset
from fabric.scenario.scenario import Scenario
from fabric.scenario.traffic import Job
from fabric.study import signals
from fabric.study.execute import Observer, peak_rss_bytes
from fabric.workload.build import build_program

_POOL_SLOTS = 1024  # samples are many, and most are small


class ClusterRun:
    """Making one checks the scenario and all its jobs."""

    def __init__(self, scenario: Scenario, options: EngineOptions, observer: Observer) -> None:
        self._started_cpu_s, self._engine_cpu_s, self._engine_wall_s = time.process_time(), 0.0, 0.0
        self._options, self._observer, self._source = (
            replace(options, pool_slots=_POOL_SLOTS),
            observer,
            scenario._source,
        )
        with located(self._source):
            scenario = apply_preset(scenario)
        idle = prepare(_without_traffic(scenario))
        plan = idle.plan
        for warning in plan.warnings:
            observer.announce(f"Warning: {warning}")
        self._fabric, self._engine, self._mixes = plan.fabric, scenario.engine, dict[Hashable, PolicyMix]()
        ports = replace(plan.fabric.ports, loss_rate=np.zeros(len(plan.fabric.ports)))
        self._lossless_fabric = replace(plan.fabric, ports=ports)
        resolved = scenario.model_copy(update={key: getattr(idle.scenario, key) for key in ("network", "policy")})
        resolved._source = ""  # so that errors name the file once
        with located(self._source):
            try:
                self._simulation = Simulation(resolved, self._blank(idle), self._simulate)
            except StandstillError as error:
                raise InputError(f"a job cannot finish even alone: {' '.join(error.waiting)}") from None

    def run(self) -> Result:
        """Ctrl-C ends it in a sample or between two events, where the accounts are in order."""

        def on_progress(share: float, now_s: float) -> None:
            self._observer.on_progress(share, now_s)
            signals.raise_if_interrupted()

        signals.note_work()
        with located(self._source), signals.deferred():
            result = self._simulation.run(on_progress)
        result.scenario._source = self._source
        result.summary["cost"] = {
            "setup_cpu_s": time.process_time() - self._started_cpu_s - self._engine_cpu_s,
            "engine_cpu_s": self._engine_cpu_s,
            "engine_wall_s": self._engine_wall_s,
            "peak_rss_bytes": peak_rss_bytes(),
        }
        return result

    def _blank(self, idle: Prepared) -> RunRecord:
        """Less what is said only of its idle jobs."""
        plan = idle.plan
        record, of_idlers = self._execute(plan, []), {*plan.program.assumptions, plan.mix.describe()}
        notes = [note for note in idle.assumptions if note not in of_idlers]
        record.summary["assumptions"] = notes + record.outcome.notes * (self._engine == "flow")
        return record

    @signals.prompt()
    def _simulate(self, sample: Scenario, numbers: Sequence[int]) -> RunRecord:
        """As `prepare` would, but with the fabric and the policies that earlier samples had."""
        fabric = self._fabric
        if sample.engine == "flow" and self._engine != "flow":
            sample, fabric = _without_losses(sample), self._lossless_fabric
        budget = memory_budget()
        program = build_program(sample, fabric)
        kinds = tuple(tuple((each.policy, each.traffic_class) for each in part) for part in (sample.jobs, sample.flows))
        if kinds not in self._mixes:
            self._mixes[kinds] = Policies(sample).mix([])
        plan = with_engine(make_plan(sample, fabric, program, self._mixes[kinds]))
        if sample.jobs:  # the scheduler's own flows are few and short
            check_limits(sample, plan, budget)
        return self._execute(plan, numbers)

    def _execute(self, plan: Plan, numbers: Sequence[int]) -> RunRecord:
        engine, recorder = (
            start_engine(_renumbered(plan, numbers), self._options, self._observer.announce),
            Recorder(plan),
        )
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        for done in drive(engine):
            recorder.add(*done)
        self._engine_cpu_s += time.process_time() - cpu_s
        self._engine_wall_s += time.perf_counter() - wall_s
        return recorder.finish(engine.outcome(), [])


def _without_traffic(scenario: Scenario) -> Scenario:
    """With an idle job for each policy, class and algorithm in use, so that the network has all that any job needs."""
    assert scenario.scheduler
    jobs = [*scenario.jobs, *(rule.job(rule.min_ranks) for rule in scenario.scheduler.traffic)]
    keys = {"policy", "traffic_class", "algorithm", "nccl", "mpi"}
    kinds = [job.model_dump(include=keys, exclude_none=True) for job in jobs]
    kinds += [{}] * (not scenario.scheduler.traffic and bool(scenario.scheduler.log or scenario.scheduler.arrivals))
    idle = [Job(hosts=[0], collective="barrier", **kind) for at, kind in enumerate(kinds) if kind not in kinds[:at]]
    return scenario.model_copy(update={"jobs": idle, "scheduler": None, "duration": None, "warmup": "0s"})


def _without_losses(sample: Scenario) -> Scenario:
    """For the flow engine, when it only finds the paths and the ideal time for another."""
    faults = [
        fault.model_copy(update={"loss_rate": None, "pause_storm": False})
        for fault in sample.faults
        if fault.rate or fault.receive_rate or fault.goes_down
    ]
    return sample.model_copy(update={"faults": faults, "network": sample.network.model_copy(update={"loss_rate": 0.0})})


def _renumbered(plan: Plan, numbers: Sequence[int]) -> Plan:
    """Paths are hashed from a job's number, so the engine must see the one that it has in the cluster."""
    if not numbers:
        return plan
    own = np.zeros(max(numbers) + 1, int)  # by number: the sample's job. Those in between have no ranks.
    own[list(numbers)] = range(len(numbers))
    ranks = plan.program.ranks.copy()
    ranks["job"] = np.array(numbers)[ranks["job"]]
    return replace(
        plan,
        program=replace(plan.program, ranks=ranks, jobs=[plan.program.jobs[job] for job in own]),
        lanes=replace(plan.lanes, first_lanes=plan.lanes.first_lanes[own]),
        mix=replace(plan.mix, of_jobs=[plan.mix.of_jobs[job] for job in own]),
    )
