"""Keys that others leave with nothing to do. They are noted and not refused, as a variant or a sweep may use them."""

from fabric.scenario.scenario import Scenario
from fabric.scenario.section import Section, size_bytes


def unused(scenario: Scenario) -> list[str]:
    """Of a scenario with its technology's defaults spelled out."""
    network, output, engine = scenario.network, scenario.output, scenario.engine
    routing = f"network.routing is {network.routing!r}"
    has_no_window = network.window == "none" or (network.window is None and network.recovery == "go-back-n")
    reasons = {
        "network.flowlet_gap": network.routing != "flowlet" and routing,
        "network.detours": network.routing != "adaptive" and routing,
        "network.queue_pair_use": network.queue_pairs == 1 and "network.queue_pairs is 1",
        "network.reroute_delay": not scenario.faults and "there are no faults",
        "network.window_follows_rate": has_no_window and "there is no network.window",
        "hybrid.check": engine != "hybrid" and f"the engine is {engine!r}",
        "hybrid.step": engine != "hybrid" and f"the engine is {engine!r}",
        "output.fct_format": output.fct_file is None and "there is no output.fct_file",
    }
    keys = {key: why for key, why in reasons.items() if why and _is_changed(scenario, key)}
    for index, job in enumerate(scenario.jobs):
        if job.collective == "barrier" and size_bytes(job.size or 0):
            keys[f"jobs.{index}.size"] = "a barrier carries no data"
    return [f"{key} is unused, as {why}." for key, why in keys.items()]


def _is_changed(scenario: Scenario, dotted: str) -> bool:
    """From its default, which a stored scenario spells out."""
    name, key = dotted.split(".")
    table: Section = getattr(scenario, name)
    return getattr(table, key) != type(table).model_fields[key].default
