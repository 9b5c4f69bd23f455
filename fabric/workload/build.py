"""From a scenario's jobs and flows to a program."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.garbage import collector_paused
from fabric.inputs.units import MAX_TIME_PS
from fabric.native.records import NONE, concatenate, new_table
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import time_ps
from fabric.scenario.traffic import Job
from fabric.topology.fabric import Fabric
from fabric.workload.collectives.machine import Machine
from fabric.workload.collectives.planning import JobPlanner
from fabric.workload.collectives.tables import Tables
from fabric.workload.flows import flow_ranks
from fabric.workload.graphs import Graphs, repeated_collective
from fabric.workload.matching import match_trace
from fabric.workload.placement import count_ranks, place_jobs
from fabric.workload.program import JobPlan, Program, Rank
from fabric.workload.schedule import Schedules
from fabric.workload.sources import trace_of


def build_program(scenario: Scenario, fabric: Fabric) -> Program:
    traces = [trace_of(index, scenario) for index in range(len(scenario.jobs))]
    counts = [trace.world_size if trace else count_ranks(job) for job, trace in zip(scenario.jobs, traces, strict=True)]
    placements = place_jobs(scenario.jobs, counts, fabric, scenario.seed)
    parts: list[tuple[np.ndarray, Graphs]] = []
    plans: list[JobPlan] = []
    assumptions: list[str] = []
    machine, tables, folder = Machine(scenario, fabric), Tables(), Path(scenario._source).parent
    for index, (job, name, trace, hosts) in enumerate(
        zip(scenario.jobs, scenario.job_names, traces, placements, strict=True)
    ):
        with located(f"jobs.{index}.trace"), collector_paused():
            graphs = match_trace(trace) if trace else repeated_collective(job, len(hosts))
        with located(f"jobs.{index}.algorithm"):
            planner = JobPlanner(job, hosts, machine, tables, folder)
            graphs = planner.plan(graphs)
        first_rank = sum(len(ranks) for ranks, _ in parts)
        plan = JobPlan(name, first_rank, len(hosts), time_ps(job.arrival), job.iterations, picks=tuple(planner.picks))
        parts.append((_job_ranks(index, job, hosts, planner.reducer_hosts, graphs), graphs))
        if trace:
            plan = replace(plan, op_names=graphs.op_names, steps=trace.steps, recorded_step_s=trace.recorded_step_s)
            assumptions += [f"Job {name}: {sentence}" for sentence in trace.assumptions]
        assumptions += [f"Job {name}: {sentence}" for sentence in planner.notes()]
        plans.append(plan)
    if placements and np.bincount(np.concatenate([np.unique(hosts) for hosts in placements])).max() > 1:
        assumptions.append("Jobs that share a host share its ports, but do not slow each other's compute.")
    if machine.reducers:
        assumptions.append("A switch that reduces has an engine for it, on a link as fast as all its others together.")
    parts.append(flow_ranks(scenario.flows, fabric))
    return _joined(
        parts,
        tables.schedules(machine.homes()),
        machine.reducers,
        plans,
        [flow.tag for flow in scenario.flows],
        assumptions,
    )


def _job_ranks(index: int, job: Job, hosts: np.ndarray, reducer_hosts: list[int], graphs: Graphs) -> np.ndarray:
    ops = graphs.ops
    longest_ps = np.bincount(ops["rank"], ops["duration_ps"]).max()
    if time_ps(job.arrival) + job.iterations * longest_ps > MAX_TIME_PS:
        raise InputError(f"jobs.{index}.iterations: the job would compute past the limit of 30 days; give fewer")
    ranks = new_table(Rank, len(hosts) + len(reducer_hosts))
    ranks["host"], ranks["job"] = np.append(hosts, reducer_hosts), index
    ranks["start_ps"], ranks["iterations"] = time_ps(job.arrival), job.iterations
    ranks["is_reducer"][len(hosts) :] = True
    order = np.argsort(hosts, kind="stable")
    ranks["place_on_host"][order] = np.arange(len(hosts)) - np.searchsorted(hosts[order], hosts[order])
    return ranks


def _joined(
    parts: list[tuple[np.ndarray, Graphs]],
    schedules: Schedules,
    reducers: dict[int, float],
    plans: list[JobPlan],
    tags: list[str | None],
    assumptions: list[str],
) -> Program:
    """Lay the parts end to end, shifting the indices in each by what comes before it."""
    edges, members = [], []
    first_rank = first_op = first_member = first_split = 0
    for own_ranks, graphs in parts:
        for field, shift in (("rank", first_rank), ("members_at", first_member), ("splits_at", first_split)):
            if shift:
                graphs.ops[field][graphs.ops[field] != NONE] += shift
        edges.append(graphs.edges + first_op)
        members.append(graphs.members + first_op)
        first_rank, first_op = first_rank + len(own_ranks), first_op + len(graphs.ops)
        first_member, first_split = first_member + len(graphs.members), first_split + len(graphs.split_bytes)
    ranks, ops = concatenate([ranks for ranks, _ in parts]), _all_ops([graphs.ops for _, graphs in parts])
    ranks["ops"] = np.bincount(ops["rank"])
    ranks["first_op"] = np.cumsum(ranks["ops"]) - ranks["ops"]
    np.maximum.at(ranks["peers"], ops["rank"], 2 * schedules.seats["peers"][ops["seat"]] - 1)  # with clear-to-sends
    before, after = np.concatenate(edges).T
    ops["dependencies"], successors = np.bincount(after, minlength=len(ops)), np.bincount(before, minlength=len(ops))
    ops["successors"], ops["successors_at"] = successors, np.cumsum(successors) - successors
    return Program(
        ranks,
        ops,
        successors=after[np.argsort(before, kind="stable")].astype(np.int32),
        members=np.concatenate(members).astype(np.int32),
        split_bytes=np.concatenate([graphs.split_bytes for _, graphs in parts]),
        schedules=schedules,
        reducers=reducers,
        jobs=plans,
        flow_tags=tags,
        assumptions=assumptions,
    )


def _all_ops(parts: list[np.ndarray]) -> np.ndarray:
    """A lone job's may be gigabytes, and are not copied."""
    filled = [ops for ops in parts if len(ops)]
    return filled[0] if len(filled) == 1 else concatenate(parts)
