"""Makes the engine that a plan names. Only that one is imported, as each takes a while to load."""

from fabric.engine.protocol import Announce, Engine, EngineOptions
from fabric.plan.plan import Plan


def start_engine(plan: Plan, options: EngineOptions, announce: Announce) -> Engine:
    if plan.engine == "packet":
        from fabric.engine.packet.engine import PacketEngine

        return PacketEngine(plan, options, announce)
    if plan.engine == "flow":
        from fabric.engine.flow.sampling import start_flows

        return start_flows(plan, options, announce)
    from fabric.engine.hybrid.engine import start_hybrid

    return start_hybrid(plan, options, announce)


def start_sampling(plan: Plan, options: EngineOptions, announce: Announce) -> Engine:
    """On the timeline, however little that saves, and with the figures of a hybrid run."""
    from fabric.engine.flow.engine import FlowEngine
    from fabric.engine.hybrid.engine import HybridEngine
    from fabric.engine.packet.engine import PacketEngine
    from fabric.engine.timeline.engine import TimelineEngine

    sampler = (FlowEngine if plan.engine == "flow" else PacketEngine)(plan, options, announce)
    if (plan.program.ops["members"] < 2).all():
        return sampler
    return HybridEngine(plan, options, TimelineEngine(plan, sampler, announce).start(), announce)
