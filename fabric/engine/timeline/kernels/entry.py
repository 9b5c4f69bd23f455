"""The timeline's tasks. An engine calls RUN as it goes, and Python the others."""

from fabric.engine.timeline.kernels.contention import catch_up, change_load, link_loads
from fabric.engine.timeline.kernels.contraction import contract
from fabric.engine.timeline.kernels.events import expect_flow, pull_all, run_events
from fabric.engine.timeline.kernels.graph import finish_rank, pass_on
from fabric.engine.timeline.kernels.paces import restart
from fabric.engine.timeline.kernels.patterns import sign, trace
from fabric.engine.timeline.kernels.replays import stop_replay
from fabric.engine.timeline.kernels.samples import mark_wanted
from fabric.engine.timeline.state import (
    CLOSE,
    CONTRACT,
    RELOAD,
    REPLAYED,
    RUN,
    SIGN,
    SIMULATED,
    START,
    TRACE,
    Timeline,
)
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE


@kernel
def run_slice(sim: Timeline) -> int:
    """But for RUN, a task goes through its items from `cursor`, and returns early if it must."""
    progress = sim.progress
    if progress.task == RUN:
        run_events(sim)
    while progress.task != RUN and progress.cursor < progress.items:
        if progress.is_short or sim.status.must_return:
            break
        _run_item(sim, progress.task, progress.cursor)
        progress.cursor += 1
    return 1


@inline
def _run_item(sim: Timeline, task: int, item: int) -> None:
    if task == SIGN:
        sign(sim, sim.exchanges[item])
    elif task == TRACE:
        trace(sim, item)
    elif task == CONTRACT and not sim.ranks[item].is_reducer:
        contract(sim, item)
    elif task == START:
        _start_rank(sim, item)
    elif task == RELOAD:
        _reload(sim, item)
    elif task == CLOSE and sim.instances[item].state == REPLAYED:
        instance = sim.instances[item]
        catch_up(sim, instance)
        stop_replay(sim, instance, instance.progress - instance.progress_before)


@inline
def _start_rank(sim: Timeline, index: int) -> None:
    """Reducers have nothing to wait for: they work whenever their collective is simulated."""
    if not index:
        expect_flow(sim)
    if sim.ranks[index].is_reducer:
        finish_rank(sim)
        return
    boundary = sim.vertices[sim.boundaries[index].vertex]
    boundary.ideal_ps = sim.ranks[index].start_ps
    pass_on(sim, boundary, boundary.ideal_ps)


@inline
def _reload(sim: Timeline, item: int) -> None:
    """After a fault, when every pattern has been traced anew and the links are bare."""
    if item == len(sim.patterns):
        pull_all(sim)
        return
    pattern = sim.patterns[item]
    if not pattern.is_sheltered:
        restart(sim, sim.paces[pattern.pace])
    index, active, simulated = int(pattern.first_instance), int(pattern.active), 0
    if index != NONE:
        link_loads(sim, pattern)
    while index != NONE:
        instance, index = sim.instances[index], int(sim.instances[index].next_of_pattern)
        if instance.state == SIMULATED:
            sample = sim.samples[instance.sample]
            sample.tallies *= pattern.is_sheltered
            simulated += instance.is_active
            mark_wanted(sim, pattern, instance.is_active and sample.is_wanted, 0)
    if active:
        pattern.active = 0
        change_load(sim, pattern, active, simulated)
