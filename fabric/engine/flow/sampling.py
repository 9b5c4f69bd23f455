"""Puts a long run of the flow engine on a timeline, for which it takes the samples."""

from fabric.engine.flow.engine import FlowEngine
from fabric.engine.protocol import Announce, Engine, EngineOptions
from fabric.engine.timeline.engine import TimelineEngine
from fabric.plan.plan import Plan
from fabric.plan.short_cuts import samples_flows


def start_flows(plan: Plan, options: EngineOptions, announce: Announce) -> Engine:
    flows = FlowEngine(plan, options, announce)
    if samples_flows(plan):
        timeline = TimelineEngine(plan, flows, announce)
        if 0 < 2 * timeline.costs.least <= timeline.costs.whole:
            return timeline.start()
    return flows
