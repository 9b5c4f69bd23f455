"""How much of a program's traffic an engine will simulate, and about how long that will take."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fabric.inputs.units import PS_PER_S
from fabric.plan.plan import Plan
from fabric.plan.short_cuts import count_copies, samples_flows
from fabric.workload.background import link_rates_bps
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.volume import total_rates_bps

MOST_AUTO_PACKET_HOPS = 10**9

_BIT_PS_PER_BYTE = 8 * PS_PER_S

# Rough, and for one core.
_HOP_S, _MESSAGE_S, _OPERATION_S = 2.5e-7, 1.5e-6, 5e-7
_USUAL_HOPS = 4
_MOST_SAMPLED_MESSAGES = 5 * 10**7
_WORTH_SAYING_S, _HOUR_S = 60, 3600


class Effort(NamedTuple):
    """By rank. Links are taken to be free but for the hosts' own, so a run that is cut short may do less."""

    share: np.ndarray  # of all its work
    size_bytes: np.ndarray
    packets: np.ndarray
    messages: np.ndarray
    least_ps: np.ndarray  # that all its work could take


def estimate_effort(plan: Plan) -> Effort:
    size_bytes = np.minimum(plan.volume.size_bytes, UNBOUNDED_BYTES)
    least_ps = _least_ps(plan, size_bytes)
    share = _shares(plan, size_bytes, least_ps)
    messages = np.where(plan.program.ranks["job"] < 0, share > 0, share) * plan.volume.messages
    return Effort(share, share * size_bytes, share * size_bytes / plan.wires.mtu_bytes + messages, messages, least_ps)


def messages_as_flows(plan: Plan, effort: Effort) -> np.ndarray:
    """By rank: about how many the flow engine's short cuts leave."""
    is_sampled = (plan.program.ranks["job"] >= 0) & samples_flows(plan)
    sampled_share = min(_MOST_SAMPLED_MESSAGES / max(effort.messages[is_sampled].sum(), 1), 1)
    return effort.messages * np.where(is_sampled, sampled_share, 1) / count_copies(plan)


def count_operations(plan: Plan, effort: Effort) -> np.ndarray:
    """By rank."""
    return effort.share * plan.program.ranks["ops"] * plan.program.ranks["iterations"]


def _least_ps(plan: Plan, size_bytes: np.ndarray) -> np.ndarray:
    """The time to send its bytes, or to compute, or for its messages to cross the fabric in turn on each connection."""
    program, fabric = plan.program, plan.fabric
    ranks, homes = program.ranks, program.schedules.homes["first_host"]
    line_bps = total_rates_bps(fabric)[ranks["host"]]
    if program.flow_tags and fabric.ports.is_in_server.any():
        leaves_server = (ranks["job"] < 0) & (homes[ranks["host"]] != homes[ranks["flow_dst"]])
        nics_bps = link_rates_bps(fabric)[ranks["host"]] * plan.transport.queue_pairs
        line_bps = np.where(leaves_server, np.minimum(nics_bps, line_bps), line_bps)
    least_ps = _BIT_PS_PER_BYTE * size_bytes / np.where(line_bps, line_bps, np.inf)
    if plan.duration_ps is None:
        return least_ps
    compute_ps = np.bincount(program.ops["rank"], program.ops["duration_ps"]) * ranks["iterations"]
    shortest_ps = fabric.ports.delay_ps.min() * (1 if fabric.hosts_forward else 2) if len(fabric.ports) else 0
    return np.maximum(least_ps, np.maximum(compute_ps, plan.volume.messages / plan.volume.fan_out * shortest_ps))


def _shares(plan: Plan, size_bytes: np.ndarray, least_ps: np.ndarray) -> np.ndarray:
    ranks = plan.program.ranks
    end_ps = np.where(ranks["stop_ps"], ranks["stop_ps"], np.inf)
    span_ps = np.maximum(np.minimum(end_ps, plan.duration_ps or np.inf) - ranks["start_ps"], 0)
    shares, is_cut = np.minimum(span_ps / np.maximum(least_ps, 1), 1), np.isfinite(span_ps)
    if not is_cut.any():
        return shares
    rates_bps, nodes = total_rates_bps(plan.fabric), plan.fabric.nodes
    for hosts, is_chosen in ((ranks["host"], is_cut), (ranks["flow_dst"], is_cut & (ranks["job"] < 0))):
        hosts, busy_ps = hosts[is_chosen], np.zeros(nodes)
        np.maximum.at(busy_ps, hosts, (ranks["start_ps"] + span_ps)[is_chosen] - plan.program.start_ps)
        wanted_bytes = np.bincount(hosts, (shares * size_bytes)[is_chosen], nodes)
        most_bytes = np.where(rates_bps, rates_bps * busy_ps / _BIT_PS_PER_BYTE, np.inf)
        shares[is_chosen] *= np.minimum(most_bytes / np.maximum(wanted_bytes, 1), 1)[hosts]
    # A job goes at the pace of its slowest rank.
    jobs, by_job = ranks["job"][ranks["job"] >= 0], np.ones(len(plan.program.jobs))
    np.minimum.at(by_job, jobs, shares[: len(jobs)])
    shares[: len(jobs)] = by_job[jobs]
    return shares


def estimate_hops(plan: Plan) -> tuple[float, float]:
    """Of the jobs' packets, and of the flows'."""
    hops = estimate_effort(plan).packets * min(plan.fabric.longest_path, _USUAL_HOPS)
    is_job = plan.program.ranks["job"] >= 0
    return float(hops[is_job].sum()), float(hops[~is_job].sum())


def with_engine(plan: Plan) -> Plan:
    """With the one that "auto" stands for. A run that must list every message or pause needs them all simulated."""
    if plan.engine != "auto":
        return plan
    lists_all = plan.recording.most_rows is None or plan.recording.logs_pauses
    is_long = not lists_all and sum(estimate_hops(plan)) > MOST_AUTO_PACKET_HOPS
    if is_long:
        return replace(plan, engine="hybrid")
    given = {"check": plan.checks_hybrid, "sample_hops": plan.sample_hops, "step": plan.hybrid_step_ps}
    unused = [
        f"hybrid.{key} is unused, as the engine is 'packet' for this run." for key, value in given.items() if value
    ]
    return replace(plan, engine="packet", warnings=[*plan.warnings, *unused])


def forecast(plan: Plan) -> str | None:
    """A sentence or two, if the run will be long. The hybrid engine makes its own, once it knows its method."""
    effort = estimate_effort(plan)
    operations_s = count_operations(plan, effort).sum() * _OPERATION_S
    if plan.engine == "flow":
        time_s = operations_s + messages_as_flows(plan, effort).sum() * _MESSAGE_S
        notice = f"This run may take {_roughly(time_s)} of CPU time, and more where many connections contend."
    else:
        time_s = operations_s + effort.messages.sum() * _MESSAGE_S + sum(estimate_hops(plan)) * _HOP_S
        notice = f"This run may take {_roughly(time_s)} of CPU time."
        if time_s >= _HOUR_S and not plan.chooses_engine:
            notice += ' With engine = "auto", what repeats is sampled, and most real jobs take minutes.'
    return notice if time_s >= _WORTH_SAYING_S and plan.engine != "hybrid" else None


def forecast_of_hops(hops: float, subject: str) -> str | None:
    time_s = hops * _HOP_S
    return f"{subject} may take {_roughly(time_s)} of CPU time." if time_s >= _WORTH_SAYING_S / 2 else None


def _roughly(time_s: float) -> str:
    for unit, unit_s in (("days", 24 * _HOUR_S), ("hours", _HOUR_S), ("minutes", 60)):
        if time_s >= 1.5 * unit_s:
            return f"about {float(f'{time_s / unit_s:.1g}'):,.0f} {unit}"
    return "a minute or so" if time_s >= 30 else "seconds"
