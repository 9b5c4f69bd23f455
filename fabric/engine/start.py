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
