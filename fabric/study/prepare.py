"""Checks a scenario against its fabric, traces and policy, and turns it into numbers, before anything runs."""

import difflib
from dataclasses import replace
from typing import Any

from fabric.engine.packet.plan.model import Model, plan_model
from fabric.inputs.errors import InputError, located
from fabric.policy.definition import Policy, builtin_policies, load_policy
from fabric.policy.parameters import resolve_params
from fabric.scenario.presets import apply_preset
from fabric.scenario.scenario import Scenario
from fabric.scenario.technologies import policy_name, with_defaults
from fabric.study.cost import check_volume
from fabric.topology.build import build_fabric
from fabric.topology.fabric import Fabric
from fabric.workload.background import background_flows
from fabric.workload.build import build_program
from fabric.workload.jitter import set_pace


def prepare(scenario: Scenario) -> Model:
    with located(scenario._source):
        scenario = apply_preset(scenario)
        with located("policy.name"):
            policy = load_policy(policy_name(scenario))
        scenario = with_defaults(scenario, needs_pfc="pfc" in policy.needs)
        _check_other_tables(scenario, policy)
        params = resolve_params(policy, _table_of(scenario, policy))
        fabric = build_fabric(scenario.topology)
        expanded, background_firsts = _with_background(scenario, fabric)
        program = build_program(expanded, fabric)
        set_pace(program, scenario)
        # Results keep the [[background]] tables, and not the flows that they made.
        model = replace(plan_model(expanded, fabric, program, policy, params), scenario=scenario)
        check_volume(model, background_firsts)
    return model


def assumptions_of(model: Model) -> list[str]:
    known = {model.policy.name, *builtin_policies()}
    unused = [
        f"[policy.{name}] is unused: no policy of that name runs."
        for name in model.scenario.policy.tables
        if name not in known
    ]
    return [
        *model.warnings,
        *model.scenario._notes,
        *model.fabric.notes,
        *unused,
        *model.program.assumptions,
    ]


def _with_background(scenario: Scenario, fabric: Fabric) -> tuple[Scenario, list[int]]:
    """With the background's flows after its own; and the number of the first flow of each table."""
    flows: list[Any] = list(scenario.flows)
    firsts = []
    for index in range(len(scenario.background)):
        firsts.append(len(flows))
        flows += background_flows(index, scenario, fabric)
    if not flows and not scenario.jobs:
        raise InputError(
            "background.0.load: no flow arrives in that time, so there is no traffic; raise it, or run longer"
        )
    return scenario.model_copy(update={"flows": flows}), firsts


def _table_of(scenario: Scenario, policy: Policy) -> dict[str, Any]:
    return scenario.policy.tables.get(policy.name, {})


def _check_other_tables(scenario: Scenario, policy: Policy) -> None:
    """A table may be for a user's file that --policy will name, so only a near miss counts as a mistake."""
    builtin = builtin_policies()
    for name, table in scenario.policy.tables.items():
        if name == policy.name:
            continue
        if name in builtin:
            resolve_params(load_policy(name), table)
        for meant in difflib.get_close_matches(name.lower(), builtin, n=1, cutoff=0.75):
            if meant not in name:
                raise InputError(f"policy.{name}: no policy has that name; did you mean [policy.{meant}]?")
