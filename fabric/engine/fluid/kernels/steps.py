"""The fluid's entry. A step runs the executor, serves every link that has data from the hosts inwards, and delivers."""

from fabric.engine.fluid.kernels.delivery import deliver_parcels
from fabric.engine.fluid.kernels.events import next_event_ps, run_events
from fabric.engine.fluid.kernels.handover import hand_back, take_over
from fabric.engine.fluid.kernels.queues import serve_queue
from fabric.engine.fluid.kernels.routes import give_up, make_due, settle_levels
from fabric.engine.fluid.kernels.series import tally_steps
from fabric.engine.fluid.kernels.sources import serve_host
from fabric.engine.fluid.state import (
    AT_LIMIT,
    EMPTY,
    FINISHED,
    GOING,
    HANDING_BACK,
    LEVELS,
    PARCELS_PER_HOP,
    STALLED,
    TAKING_OVER,
    UNFINISHED,
    Fluid,
)
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE

_STALLED_STEPS = 4096


@kernel
def run_slice(sim: Fluid) -> int:
    stepper = sim.stepper
    if stepper.task == TAKING_OVER:
        take_over(sim)
        return FINISHED
    if stepper.task == HANDING_BACK:
        return FINISHED if hand_back(sim) else UNFINISHED
    while stepper.work < stepper.until_work and _run_step(sim):
        if stepper.verdict != GOING:
            return FINISHED
    return UNFINISHED


@kernel
def _run_step(sim: Fluid) -> bool:
    """Returns False, to be called again, if Python must first make room."""
    stepper, clock = sim.stepper, sim.clock
    if stepper.now_ps >= stepper.limit_ps:
        give_up(sim, AT_LIMIT)
        return True
    if stepper.now_ps >= stepper.until_ps:
        return False
    if stepper.now_ps >= stepper.bin_end_ps:
        tally_steps(sim)
        stepper.bin_end_ps = (
            stepper.now_ps + sim.binning.bin_ps - (stepper.now_ps - sim.binning.first_bin_ps) % sim.binning.bin_ps
        )
    stepper.stepped_ps, clock.shown_ps = stepper.now_ps, stepper.now_ps + stepper.step_ps
    if not run_events(sim, stepper.now_ps + stepper.step_ps):
        return False
    if stepper.free_parcels < PARCELS_PER_HOP * stepper.routed_hops + len(sim.ports):
        return False
    settle_levels(sim)
    stepper.steps += 1
    is_busy = _serve_links(sim)
    deliver_parcels(sim)
    stepper.now_ps += stepper.step_ps
    if not is_busy:
        _jump(sim)
    elif stepper.steps - stepper.delivered_step > _STALLED_STEPS:
        give_up(sim, STALLED)
    return True


@inline
def _serve_links(sim: Fluid) -> bool:
    """Returns whether any has more."""
    is_busy = False
    for level in range(LEVELS):
        index, sim.first_due[level] = int(sim.first_due[level]), NONE
        while index != NONE:
            link = sim.links[index]
            following = int(link.next_due)
            if link.level > level:  # it has been raised since it fell due
                has_more = True
            elif level:
                has_more = serve_queue(sim, index)
            else:
                has_more = serve_host(sim, index)
            link.is_due = False
            if has_more:
                make_due(sim, index, link)
            index, is_busy = following, is_busy or has_more
    return is_busy


@inline
def _jump(sim: Fluid) -> None:
    """Over the steps in which nothing happens."""
    stepper, next_ps = sim.stepper, next_event_ps(sim)
    if next_ps == NEVER:
        give_up(sim, EMPTY)
    elif next_ps > stepper.now_ps:
        steps = (min(next_ps, stepper.limit_ps) - stepper.now_ps) // stepper.step_ps
        stepper.now_ps, stepper.steps = stepper.now_ps + steps * stepper.step_ps, stepper.steps + steps
    stepper.delivered_step = stepper.steps
