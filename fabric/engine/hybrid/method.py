"""Chooses between the timeline and the fluid, by counts alone, and puts the choice into words."""

from fabric.engine.fluid.engine import FluidEngine
from fabric.engine.fluid.suitability import choose_step_ps, find_obstacle
from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import Announce, EngineOptions
from fabric.engine.timeline.engine import TimelineEngine
from fabric.inputs.units import PS_PER_S, format_time
from fabric.plan.forecast import MOST_AUTO_PACKET_HOPS, estimate_hops, forecast_of_hops
from fabric.plan.plan import Plan

Method = TimelineEngine | FluidEngine

_FEWEST_HOPS = 10**6  # that are worth a survey
_FLUID_GAIN = 15
_OFTEN = 8  # traffic repeats often if it is so many times its fewest samples


def choose_method(plan: Plan, options: EngineOptions, announce: Announce) -> Method | PacketEngine:
    """The fluid is just the packet engine wherever it cannot skip."""
    packets, (job_hops, flow_hops) = PacketEngine(plan, options, announce), estimate_hops(plan)
    obstacle = find_obstacle(plan, choose_step_ps(plan))
    if job_hops >= max(flow_hops, _FEWEST_HOPS):
        timeline = TimelineEngine(plan, packets, announce)
        costs = timeline.costs
        job_hops = costs.whole if plan.duration_ps is None else min(costs.whole, job_hops)
        if plan.chooses_engine and job_hops + flow_hops <= MOST_AUTO_PACKET_HOPS:
            return packets  # its paths are shorter than the plan guessed
        is_fluid_better = costs.whole < _OFTEN * costs.repeated and job_hops < _FLUID_GAIN * costs.most
        if 0 < 2 * costs.least <= job_hops and (obstacle or plan.sample_hops or not is_fluid_better):
            samples = (
                f"The hybrid engine will simulate up to {costs.most:.1g} of about {job_hops:.1g} hops, as samples."
            )
            if notice := forecast_of_hops(costs.most, f"{samples} That"):
                announce(
                    notice + " Jobs are simulated whole while flows run, which may take far longer." * bool(flow_hops)
                )
            return timeline.start()
    subject = "It needs every packet, and" if obstacle else "Unless it can be carried as a fluid, it"
    if notice := forecast_of_hops(job_hops + flow_hops, f"Too little of this traffic repeats to be sampled. {subject}"):
        announce(notice)
    return FluidEngine(plan, options, packets, announce)


def describe_fluid(run: FluidEngine, share: float) -> list[str]:
    """As assumptions of the run."""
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
