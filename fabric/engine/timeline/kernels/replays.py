"""An instance that is not simulated follows one of its pace's samples, faster or slower as its neighbours change."""

from fabric.engine.timeline.kernels.contention import catch_up, expect_finish, replay_rate, until_next_finish_ps
from fabric.engine.timeline.kernels.instances import end, release
from fabric.engine.timeline.kernels.paces import draw, replay_error
from fabric.engine.timeline.state import PENDING, REPLAYED, Instance, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER


@kernel
def start_replay(sim: Timeline, index: int, sample: int, since_ps: int, is_settled: bool) -> None:
    """Of what is left of it, from a time that may be past."""
    instance = sim.instances[index]
    catch_up(sim, instance)
    instance.state, instance.sample, instance.next_finish, instance.is_settled = REPLAYED, sample, 0, is_settled
    instance.progress_before, instance.review_ps, contended_ps = instance.progress, NEVER, instance.contended_ps
    instance.updated_ps = since_ps
    catch_up(sim, instance)
    instance.contended_ps = contended_ps
    sim.progress.replaying_in_fabric += not sim.patterns[instance.pattern].is_sheltered
    expect_finish(sim, index)


@kernel
def review_replay(sim: Timeline, index: int) -> None:
    """Release the members whose time has come."""
    instance, now = sim.instances[index], sim.handover.now_ps
    pattern, elapsed_ps = sim.patterns[instance.pattern], max(now - instance.ready_ps, 1)
    catch_up(sim, instance)
    if not instance.is_settled and until_next_finish_ps(sim, instance) <= 0:
        _settle(sim, instance, instance.contended_ps / elapsed_ps)
    sample = sim.samples[instance.sample]
    error = replay_error(sim.paces[pattern.pace], sample, instance.contended_ps / elapsed_ps)
    error_ps = elapsed_ps * max(1 - instance.progress_before, 0) * error
    while instance.next_finish < pattern.members:
        wait_ps = until_next_finish_ps(sim, instance)
        if wait_ps > 0:
            expect_finish(sim, index)
            return
        release(sim, instance, sim.finishes[sample.finishes_at + instance.next_finish].member, now + wait_ps, error_ps)
        instance.next_finish += 1
    instance.error_ps += error_ps
    stop_replay(sim, instance, instance.unaccounted)
    end(sim, index)


@inline
def _settle(sim: Timeline, instance: Instance, contention: float) -> None:
    """Change to a sample that met as much contention as it has, unless a fault has made them all stale."""
    pattern, instance.is_settled = sim.patterns[instance.pattern], True
    if sim.paces[pattern.pace].samples:
        rate_before = replay_rate(sim, instance)
        instance.sample, is_near = draw(sim, instance, contention)
        pattern.is_novel |= not is_near
        gain = replay_rate(sim, instance) / rate_before
        instance.progress = instance.progress_before + (instance.progress - instance.progress_before) * gain


@kernel
def stop_replay(sim: Timeline, instance: Instance, share: float) -> None:
    """Its sample stands for so much more."""
    pattern, sample, share = (
        sim.patterns[instance.pattern],
        sim.samples[instance.sample],
        min(share, instance.unaccounted),
    )
    instance.unaccounted -= share
    pattern.replayed += share
    sample.weight += share
    sample.late_weight += share * (instance.ready_ps >= sim.progress.warmup_ps)
    if sim.progress.unchecked_hops > 0:
        sim.progress.unchecked_hops -= share * pattern.hops
        sim.progress.checked_ps = sim.handover.now_ps
    instance.state, sim.communicators[pattern.communicator].replayed_ps = PENDING, sim.handover.now_ps
    if not pattern.is_sheltered:
        sim.progress.replaying_in_fabric -= 1
        sim.progress.replayed_in_fabric_ps = sim.handover.now_ps
