"""Makes the engine that a plan names. Only that one is imported, as each takes a while to load."""

from fabric.engine.core.slices import compile_ahead
from fabric.engine.protocol import Announce, Engine, EngineOptions
from fabric.plan.plan import Plan


def start_engine(plan: Plan, options: EngineOptions, announce: Announce) -> Engine:
    compile_ahead(_needed_by(plan), announce)
    if plan.engine == "packet":
        from fabric.engine.packet.engine import PacketEngine

        return PacketEngine(plan, options, announce)
    if plan.engine == "flow":
        from fabric.engine.flow.sampling import start_flows

        return start_flows(plan, options, announce)
    from fabric.engine.hybrid.engine import start_hybrid

    return start_hybrid(plan, options, announce)


def _needed_by(plan: Plan) -> list[str]:
    """As far as the plan shows. The flow engine also runs the baselines that explain a job's step."""
    has_jobs = bool(plan.program.jobs)
    is_needed = {
        "packet": plan.engine != "flow",
        "timeline": plan.engine == "hybrid" and has_jobs,
        "flow": plan.engine == "flow" or (has_jobs and plan.recording.explains_steps),
    }
    return [engine for engine in is_needed if is_needed[engine]]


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
