"""Checks a scenario against its fabric, traces and policy, and turns it into numbers, before anything runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from fabric.engine.packet.plan.model import Model, plan_model
from fabric.inputs.errors import InputError, located
from fabric.inputs.garbage import collector_paused
from fabric.inputs.memory import find_room
from fabric.scenario.cells import version_of
from fabric.scenario.presets import apply_preset
from fabric.scenario.scenario import Scenario
from fabric.scenario.technologies import with_defaults
from fabric.study.capacity import check_capacity, check_plain_jobs
from fabric.study.policies import Choices, policy_meant
from fabric.topology.build import build_fabric
from fabric.topology.fabric import Fabric
from fabric.workload.background import background_flows
from fabric.workload.build import build_program


def prepare(scenario: Scenario) -> Model:
    with located(scenario._source), collector_paused():
        if scenario.scheduler:
            raise InputError("scheduler: only run, compare and sweep can queue jobs; remove it, and list some [[jobs]]")
        scenario, room = apply_preset(scenario), find_room()
        choices = Choices(scenario)
        scenario = with_defaults(scenario, choices.needs)
        check_plain_jobs(scenario)
        fabric = build_fabric(scenario.topology)
        expanded, background_firsts = _with_background(scenario, fabric)
        program = build_program(expanded, fabric)
        mix = choices.mix(np.diff([*background_firsts, len(expanded.flows)]).tolist())
        # Results keep the [[background]] tables, and not the flows that they made.
        model = replace(plan_model(expanded, fabric, program, mix), scenario=scenario)
        check_capacity(model, room, background_firsts)
    return model


def assumptions_of(model: Model) -> list[str]:
    running = [policy.name for policy in model.mix.policies]
    unused = [
        f"[policy.{name}] is unused: no policy of that name runs."
        for name in model.scenario.policy.tables
        if not policy_meant(name, running)
    ]
    cells = [
        f"{policy.name} is from a notebook, as {version}; a saved scenario.toml holds its text, in policy.cells."
        for policy in model.mix.policies
        if (version := version_of(policy.path))
    ]
    return [
        *model.warnings,
        *model.scenario._notes,
        *model.fabric.notes,
        *([model.mix.describe()] if len(model.mix.policies) > 1 else []),
        *unused,
        *cells,
        *model.program.assumptions,
    ]


def _with_background(scenario: Scenario, fabric: Fabric) -> tuple[Scenario, list[int]]:
    """With the background's flows after its own; and the number of the first flow of each table."""
    flows: list[Any] = list(scenario.flows)
    firsts = []
    for arrivals in background_flows(scenario, fabric):
        firsts.append(len(flows))
        flows += arrivals
    if not flows and not scenario.jobs:
        raise InputError(
            "background.0.load: no flow arrives in that time, so there is no traffic; raise it, or run longer"
        )
    return scenario.model_copy(update={"flows": flows}), firsts
