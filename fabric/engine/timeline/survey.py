"""Finds what a program repeats, and shares a budget of hops among the paces."""

from typing import NamedTuple

import numpy as np

from fabric.engine.timeline import state
from fabric.engine.timeline.kernels.paces import FEWEST_SAMPLES, FEWEST_SHELTERED_SAMPLES
from fabric.engine.timeline.tables import Tables
from fabric.jit.records import new_table
from fabric.plan.plan import Plan
from fabric.workload.columns import distinct_rows
from fabric.workload.trace import Kind

_ROOTED = (Kind.BROADCAST, Kind.REDUCE, Kind.GATHER, Kind.SCATTER)
_HOPS_PER_MESSAGE = 8  # what one costs beside its packets
_LEAST_BUDGET_HOPS, _MOST_BUDGET_HOPS = 2e8, 6e8
_WHOLE_SAMPLES, _LEAST_GAIN = 6, 100  # a budget between those buys so many of each pace, if it keeps that gain
_SPARE_BUDGET = 0.25  # more, for neighbours
_FEWEST_PACKETS_IN_PART = 1024  # for each member


class Costs(NamedTuple):
    """In hops."""

    whole: float  # of simulating every instance
    repeated: float  # of the fewest whole samples
    least: float  # of sampling, if every pace is steady
    most: float


def find_patterns(plan: Plan, tables: Tables) -> None:
    program = plan.program
    ops = program.ops[: len(program.ops) - len(program.flow_tags)]
    leaders = ops.compress((ops["kind"] >= Kind.SEND) & (ops["member"] == 0) & (ops["members"] > 1))
    exchanges = tables.own["exchanges"] = new_table(state.Exchange, len(leaders))
    exchanges["members_at"], tables["exchange_at"][leaders["members_at"]] = leaders["members_at"], range(len(leaders))
    tables.run(state.SIGN, len(exchanges))
    _, firsts, exchanges["pattern"] = np.unique(exchanges["signature"], return_index=True, return_inverse=True)
    examples, patterns = leaders[firsts], new_table(state.Pattern, len(firsts))
    patterns["members_at"], patterns["members"] = examples["members_at"], examples["members"]
    reducers_at = ops["members_at"][program.ranks["is_reducer"][ops["rank"]]]
    patterns["reducers"] = np.bincount(reducers_at, minlength=len(program.members))[examples["members_at"]]
    patterns["is_send"], patterns["is_rooted"] = examples["kind"] == Kind.SEND, np.isin(examples["kind"], _ROOTED)
    patterns["instances"] = np.bincount(exchanges["pattern"], program.ranks["iterations"][leaders["rank"]], len(firsts))
    jobs, levels = program.ranks["job"][examples["rank"]], np.unique(plan.lanes.services["priority"], return_inverse=True)
    patterns["level"] = levels[1][plan.lanes.first_lanes[jobs]]
    tables.own["patterns"] = patterns
    trace_patterns(plan, tables)
    _pool_paces(plan, tables, examples)


def trace_patterns(plan: Plan, tables: Tables) -> None:
    tables.clear("loads")
    tables.set_margins(loads=len(plan.fabric.ports))
    tables.run(state.TRACE, len(tables["patterns"]))


def _pool_paces(plan: Plan, tables: Tables, examples: np.ndarray) -> None:
    """Groups that are alike, and sheltered in their NVLink domains, have one pace between them."""
    patterns, loads = tables["patterns"], tables["loads"]
    is_exposed = np.bincount(loads["pattern"], _are_exposed(plan)[loads["port"]], len(patterns)) > 0
    patterns["is_sheltered"] = (patterns["messages"] == patterns["nvlink_messages"]) & ~is_exposed
    own = np.where(patterns["is_sheltered"], -1, np.arange(len(patterns)))
    traffic = (patterns[name].astype(np.int64) for name in ("members", "messages", "hops", "bottleneck_ps"))
    shape = (examples[name] for name in ("kind", "size_bytes", "protocol", "root", "splits_at"))
    firsts, patterns["pace"] = distinct_rows(own, plan.program.ranks["job"][examples["rank"]], *traffic, *shape)
    paces = tables.own["paces"] = new_table(state.Pace, len(firsts))
    paces["cost"] = (patterns["hops"] + _HOPS_PER_MESSAGE * (patterns["messages"] + 1))[firsts]
    paces["instances"], paces["sensitivity"] = np.bincount(patterns["pace"], patterns["instances"], len(paces)), 1
    paces["is_pooled"] = np.bincount(patterns["pace"], minlength=len(paces)) > 1


def _are_exposed(plan: Plan) -> np.ndarray:
    """By port: whether a fault changes it, or a flow could take it within an NVLink domain."""
    program, ports = plan.program, plan.fabric.ports
    flows, homes = program.ranks[program.ranks["job"] < 0], program.schedules.homes["first_host"]
    local = flows[homes[flows["host"]] == homes[flows["flow_dst"]]]
    is_exposed = np.isin(ports.node, local["host"]) | np.isin(ports.peer_node, local["flow_dst"])
    is_exposed[[port for change in plan.paths.timeline.values() for port in change.conditions]] = True
    return is_exposed


def share_budget(tables: Tables, budget_hops: float | None, whole_hops: float) -> Costs:
    """A pace's allowance goes with the root of its instances. If that is under two, its samples are parts.

    Up to `whole_hops` of traffic, no sample is a part.
    """
    paces, patterns = tables["paces"], tables["patterns"]
    examples = patterns[np.unique(patterns["pace"], return_index=True)[1]]
    fewest = np.minimum(np.where(examples["is_sheltered"], FEWEST_SHELTERED_SAMPLES, FEWEST_SAMPLES), paces["instances"])
    cost, most = paces["cost"], np.where(examples["is_sheltered"], 2 * fewest, np.inf).clip(max=paces["instances"])
    whole = float(cost @ paces["instances"])
    wanted_hops = min(_WHOLE_SAMPLES * cost.sum(), whole / _LEAST_GAIN)
    budget_hops = budget_hops or min(max(wanted_hops, _LEAST_BUDGET_HOPS), _MOST_BUDGET_HOPS)
    factors = np.geomspace(1e-9, 1e5, 2000)
    roots = np.sqrt(paces["instances"])
    low = np.searchsorted([cost @ np.minimum(factor * roots, most) for factor in factors], budget_hops)
    allowance = np.minimum(factors[max(low - 1, 0)] * roots, most)
    least_share = _FEWEST_PACKETS_IN_PART * examples["members"] / np.maximum(examples["packets"], 1)
    is_cut = (whole > whole_hops) & (allowance < most)
    paces["share"] = np.where(is_cut, np.maximum(allowance / 2, least_share).clip(max=1), 1)
    paces["allowance"] = allowance = np.maximum(allowance, 2 * paces["share"]).clip(max=paces["instances"])
    tables.progress["spare_cost"] = _SPARE_BUDGET * budget_hops
    least, planned = (float(cost @ counts) for counts in (np.minimum(allowance, fewest), allowance))
    return Costs(whole, float(cost @ fewest), least, min(planned + _SPARE_BUDGET * budget_hops, whole))
