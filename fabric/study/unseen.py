"""The settings that the flow engine cannot see. Two of its runs that differ in one say nothing about it."""

from collections.abc import Mapping
from typing import Any

from fabric.scenario.overrides import flattened
from fabric.scenario.routing import ROUTING_KEYS
from fabric.scenario.scenario import Scenario
from fabric.study.vary import POLICY, as_json

# What it does see of [network], in any tier. So a new key gets no verdict until it is listed here.
_SEEN = {
    *("technology", "mtu", "header", "ack", "ack_every", "round_down_to", "window"),
    *("switching", "host_latency", "nic_latency", "switch_latency"),
    *("routing", "queue_pairs", "queue_pair_use", "reroute_delay", *ROUTING_KEYS),
}


def unseen_settings(scenario: Scenario) -> dict[str, Any]:
    """Those that the scenario gives, by dotted key."""
    given = {key: getattr(scenario, key).model_dump(exclude_defaults=True) for key in ("network", "policy", "hybrid")}
    traffic: dict[str, Any] = {key: getattr(scenario, key) for key in ("jobs", "flows", "background")}
    rules = scenario.scheduler.traffic if scenario.scheduler else []
    traffic["scheduler.traffic"] = [rule.job(rule.min_ranks) for rule in rules]
    for key, entries in traffic.items():
        given |= {f"{key}.{index}.policy": each.policy for index, each in enumerate(entries) if each.policy}
    return _unseen(as_json(given))


def unseen_differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Of two runs of a comparison. A policy that neither chose is part of its technology, and is not counted."""
    if (one["engine"], other["engine"]) != ("flow", "flow"):
        return []
    # Earlier versions kept only the overrides.
    first, second = (run["unseen"] if "unseen" in run else _unseen(run["settings"]) for run in (one, other))
    keys = {key for key in first | second if first.get(key) != second.get(key)}
    if one["settings"][POLICY] == other["settings"][POLICY]:
        keys.discard(POLICY)
    return sorted(keys)


def _unseen(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flattened(settings) if value != {} and _is_unseen(key.split("."))}


def _is_unseen(parts: list[str]) -> bool:
    return parts[-1] not in _SEEN if parts[0] == "network" else parts[0] == "hybrid" or "policy" in parts
