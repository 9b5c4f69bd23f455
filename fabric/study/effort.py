"""How much of a program's traffic an engine will simulate: less than all, if time runs out or it has short cuts."""

from typing import NamedTuple

import numpy as np

from fabric.engine.flow.habits import find_habits
from fabric.engine.flow.limits import takes_short_cuts
from fabric.engine.flow.symmetry import count_copies
from fabric.engine.packet.plan.model import Model
from fabric.inputs.units import PS_PER_S
from fabric.native.records import NONE
from fabric.scenario.section import size_bytes, time_ps
from fabric.workload.background.hosts import link_rates_bps
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.volume import Volume, estimate_volume, total_rates_bps

_BIT_PS_PER_BYTE = 8 * PS_PER_S


class Effort(NamedTuple):
    """By rank. Links are taken to be free but for the hosts' own, so a run that is cut short may do less."""

    share: np.ndarray  # of all its work
    size_bytes: np.ndarray
    packets: np.ndarray
    messages: np.ndarray
    least_ps: np.ndarray  # that all its work could take


def estimate_effort(model: Model, volume: Volume) -> Effort:
    volume = volume._replace(size_bytes=np.minimum(volume.size_bytes, UNBOUNDED_BYTES))
    least_ps = _least_ps(model, volume)
    share = _shares(model, volume, least_ps)
    sent_bytes = share * volume.size_bytes
    messages = np.where(model.program.ranks["job"] < 0, share > 0, share) * volume.messages
    return Effort(share, sent_bytes, sent_bytes / size_bytes(model.scenario.network.mtu) + messages, messages, least_ps)


def messages_as_flows(model: Model, volume: Volume, effort: Effort) -> np.ndarray:
    """By rank: those that the flow engine's short cuts leave. On a large job it takes seconds to find them."""
    if (copies := count_copies(model, volume)) > 1:
        return effort.messages / copies
    if not (takes_short_cuts(model, volume) and (found := find_habits(model))):
        return effort.messages
    program, habit_of = model.program, found["habits_at"]
    meetings = np.flatnonzero(habit_of != NONE)
    repeats = program.ranks["iterations"][program.ops["rank"][program.members[meetings]]]
    # A habit is simulated once, and a long ring never.
    by_habit = (found["habits"]["ring_at"] == NONE) / np.bincount(habit_of[meetings], repeats)
    counted = np.ones(len(habit_of))
    counted[meetings] = by_habit[habit_of[meetings]]
    return np.minimum(estimate_volume(program, model.fabric, counted).messages, effort.messages)


def _least_ps(model: Model, volume: Volume) -> np.ndarray:
    """The time to send its bytes, or to compute, or for its messages to cross the fabric in turn on each connection."""
    program, fabric = model.program, model.fabric
    ranks, homes = program.ranks, program.schedules.homes["first_host"]
    line_bps = total_rates_bps(fabric)[ranks["host"]]
    if program.flow_tags and fabric.ports.is_in_server.any():
        leaves_server = (ranks["job"] < 0) & (homes[ranks["host"]] != homes[ranks["flow_dst"]])
        nics_bps = link_rates_bps(fabric)[ranks["host"]] * model.scenario.network.queue_pairs
        line_bps = np.where(leaves_server, np.minimum(nics_bps, line_bps), line_bps)
    least_ps = _BIT_PS_PER_BYTE * volume.size_bytes / np.where(line_bps, line_bps, np.inf)
    if not model.scenario.duration:
        return least_ps
    compute_ps = np.bincount(program.ops["rank"], program.ops["duration_ps"]) * ranks["iterations"]
    shortest_ps = fabric.ports.delay_ps.min() * (1 if fabric.hosts_forward else 2) if len(fabric.ports) else 0
    return np.maximum(least_ps, np.maximum(compute_ps, volume.messages / volume.fan_out * shortest_ps))


def _shares(model: Model, volume: Volume, least_ps: np.ndarray) -> np.ndarray:
    ranks, duration = model.program.ranks, model.scenario.duration
    end_ps = np.where(ranks["stop_ps"], ranks["stop_ps"], np.inf)
    span_ps = np.maximum(np.minimum(end_ps, time_ps(duration) if duration else np.inf) - ranks["start_ps"], 0)
    shares, is_cut = np.minimum(span_ps / np.maximum(least_ps, 1), 1), np.isfinite(span_ps)
    if not is_cut.any():
        return shares
    rates_bps, nodes = total_rates_bps(model.fabric), model.fabric.nodes
    for hosts, is_chosen in ((ranks["host"], is_cut), (ranks["flow_dst"], is_cut & (ranks["job"] < 0))):
        hosts, busy_ps = hosts[is_chosen], np.zeros(nodes)
        np.maximum.at(busy_ps, hosts, (ranks["start_ps"] + span_ps)[is_chosen] - model.program.start_ps)
        wanted_bytes = np.bincount(hosts, (shares * volume.size_bytes)[is_chosen], nodes)
        most_bytes = np.where(rates_bps, rates_bps * busy_ps / _BIT_PS_PER_BYTE, np.inf)
        shares[is_chosen] *= np.minimum(most_bytes / np.maximum(wanted_bytes, 1), 1)[hosts]
    # A job goes at the pace of its slowest rank.
    jobs, by_job = ranks["job"][ranks["job"] >= 0], np.ones(len(model.program.jobs))
    np.minimum.at(by_job, jobs, shares[: len(jobs)])
    shares[: len(jobs)] = by_job[jobs]
    return shares
