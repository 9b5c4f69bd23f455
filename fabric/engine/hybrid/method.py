"""Chooses between the timeline and the fluid, by counts alone, and puts the choice into words."""

from typing import Any

from fabric.engine.fluid.engine import FluidEngine
from fabric.engine.fluid.suitability import choose_step_ps, find_obstacle
from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import Announce, EngineOptions
from fabric.engine.timeline.engine import TimelineEngine
from fabric.inputs.units import PS_PER_S, format_time
from fabric.plan.forecast import estimate_hops, forecast_of_hops
from fabric.plan.plan import Plan

Method = TimelineEngine | FluidEngine

_FEWEST_HOPS = 10**6  # that are worth a survey
_FLUID_GAIN = 15
_OFTEN = 4  # traffic repeats often if it is so many times its fewest samples


def choose_method(plan: Plan, options: EngineOptions, announce: Announce) -> Method:
    """The fluid is just the packet engine wherever it cannot skip."""
    packets, (job_hops, flow_hops) = PacketEngine(plan, options, announce), estimate_hops(plan)
    has_fluid = not find_obstacle(plan, choose_step_ps(plan))
    if job_hops >= max(flow_hops, _FEWEST_HOPS):
        timeline = TimelineEngine(plan, packets, announce)
        costs = timeline.costs
        whole_hops = min(costs.whole, 2 * job_hops)  # a duration may cut it short
        is_fluid_better = has_fluid and costs.whole < _OFTEN * costs.repeated and whole_hops < _FLUID_GAIN * costs.most
        if 2 * costs.least <= whole_hops and not is_fluid_better:
            how = f"The hybrid engine will simulate at most about {costs.most:.1g} of {costs.whole:.1g} hops as samples"
            if notice := forecast_of_hops(plan, costs.most + flow_hops, f"{how}, and replay the rest. That"):
                announce(notice)
            return timeline.start()
    how = "Too little repeats to sample. " + ("If a fluid cannot carry its long transfers, this run" * has_fluid or "It")
    if notice := forecast_of_hops(plan, job_hops + flow_hops, how):
        announce(notice)
    return FluidEngine(plan, options, packets, announce)


def describe(run: Method, figures: dict[str, Any]) -> list[str]:
    """As assumptions of the run."""
    share = figures["skipped_share"]
    if isinstance(run, TimelineEngine):
        return [
            f"The hybrid engine simulated {1 - share:.2%} of the packets, in {figures['samples']:,} samples, and "
            f"replayed the rest at the paces that those showed. The makespan is within {figures['error']:.1%}, with 95% "
            "confidence. Statistics and counters are weighted to stand for all the traffic; series, queues and the "
            "explained tail show only the samples."
        ]
    if not share:
        reason = f"it cannot skip with {run.obstacle}" if run.obstacle else "the traffic did not settle for long"
        return [
            f"The hybrid engine skipped nothing, as too little repeats, and {reason}. "
            "The results are the packet engine's."
        ]
    notes = [
        f"The hybrid engine skipped {share:.1%} of the packets, and carried their bytes as a fluid in steps of "
        f"{format_time(run.step_ps / PS_PER_S)}. Its pauses, marks and queues there are estimates."
    ]
    if run.arrays["ports"]["sent_bytes"][run.arrays["ports"]["is_nvlink"]].any():
        notes.append("On NVLink, connections took turns of many packets, so mean FCT there can be a fifth too short.")
    return notes + [f"It then kept to packets, as it cannot skip with {run.obstacle}."] * bool(run.obstacle)
