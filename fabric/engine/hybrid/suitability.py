"""Whether the fluid can stand in for packets: in this scenario at all, and at this moment."""

import math

import numpy as np

from fabric.engine.hybrid.state import LONG_PER_SHORT, SHORT_FLOW_PACKETS, SHORT_PACKETS
from fabric.engine.packet.bins import first_width_ps
from fabric.engine.packet.layout import Arrays
from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.plan.transport import round_trip_s
from fabric.inputs.units import PS_PER_S
from fabric.policy.call import Hook

_STEP_PACKETS, _MOST_STEP_PACKETS = 48, 256
_MOST_ROUND_TRIP_STEPS = 1.5


def choose_step_ps(model: Model) -> int:
    """A few dozen packets, and not much less than a round trip. Whole steps must make up a bin of the series."""
    width_ps = first_width_ps(model)
    doublings = max(
        math.floor(math.log2(_STEP_PACKETS * _packet_ps(model) / width_ps)),
        math.ceil(math.log2(max(_round_trip_ps(model), 1) / _MOST_ROUND_TRIP_STEPS / width_ps)),
    )
    if model.scenario.output.series_interval:
        doublings = min(doublings, 0)
    return max(int(width_ps * 2.0**doublings), 1)


def find_obstacle(model: Model, step_ps: int) -> str | None:
    """What keeps the whole run at packet level, as the end of a sentence."""
    network, policies = model.scenario.network, model.mix.policies
    is_on_switches = any(Hook.FORWARD in policy.hooks or "telemetry" in policy.needs for policy in policies)
    obstacles = {
        "hosts that forward": model.fabric.hosts_forward,
        "several traffic classes or virtual channels": len(model.lanes) > 1,
        f"{network.routing} routing": network.routing != "ecmp",
        "a network that drops packets": network.flow_control == "none"
        or bool(network.loss_rate)
        or model.thresholds.lacks_headroom,
        "selective repeat": network.recovery != "go-back-n",
        "the PFC watchdog": bool(network.watchdog),
        "ACKs that are coalesced, or wait behind data": network.ack_every > 1 or network.ack_priority != "everywhere",
        "a log of every pause": model.scenario.output.pfc_file is not None,
        "a policy that runs at switches, or reads their telemetry": is_on_switches,
        "a policy with a header of its own": any(policy.records["Header"].dtype.names for policy in policies),
        "round trips of so many packets": step_ps > _MOST_STEP_PACKETS * _packet_ps(model),
        "a series_interval shorter than a round trip": _round_trip_ps(model) > _MOST_ROUND_TRIP_STEPS * step_ps,
    }
    return next((obstacle for obstacle, applies in obstacles.items() if applies), None)


def settledness(arrays: Arrays, messages: np.ndarray) -> int:
    """Above zero if few of those that leave their server are short. It adds up over batches of messages."""
    messages = messages[~arrays["ports"]["is_nvlink"][arrays["senders"]["port"][messages["connection"]]]]
    is_flow = arrays["ranks"]["job"][arrays["ops"]["rank"][messages["op"]]] < 0
    least_bytes = np.where(is_flow, SHORT_FLOW_PACKETS, SHORT_PACKETS) * arrays["settings"]["mtu_bytes"][0]
    short = np.count_nonzero(messages["size_bytes"] < least_bytes)
    return int(len(messages) - short - LONG_PER_SHORT * short)


def is_recovering(arrays: Arrays, long_ago_ps: int) -> bool:
    """Whether anything that was lost has yet to be made good."""
    senders, expected = arrays["senders"], arrays["receivers"]["expected_packet"]
    is_missing_data = (senders["next_packet"] - expected).sum() != arrays["contents"]["is_data"].sum()
    awaits_ack = (senders["acked_packet"] < expected) & (senders["next_packet"] == expected)
    is_missing_ack = awaits_ack & (senders["timeout_ps"] > 0) & (senders["waiting_since_ps"] < long_ago_ps)
    has_gap = senders["is_open"] & (arrays["receivers"]["stray_packet"] >= 0)
    return bool(
        is_missing_data or (is_missing_ack | has_gap | (senders["next_packet"] < senders["fresh_packet"])).any()
    )


def _packet_ps(model: Model) -> float:
    ports = model.fabric.ports
    rates_bps = ports.rate_bps[~ports.is_in_server]
    rates_bps = rates_bps if len(rates_bps) else ports.rate_bps
    return 8 * model.wires.full_packet_bytes * PS_PER_S / float(np.median(rates_bps))


def _round_trip_ps(model: Model) -> float:
    """The data packet waits for its tail at each hop, but its ACK does not."""
    return round_trip_s(model.fabric, model.wires) * PS_PER_S - model.fabric.longest_path * _packet_ps(model)
