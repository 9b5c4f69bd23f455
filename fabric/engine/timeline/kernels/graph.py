"""Runs the contracted graphs: a vertex that is done makes others ready, iteration after iteration."""

from fabric.engine.core.executor.ranks import slowed_ps
from fabric.engine.core.executor.state import DONE
from fabric.engine.timeline.kernels.paces import restart_neighbours
from fabric.engine.timeline.kernels.rows import append, schedule
from fabric.engine.timeline.state import DONE_SPANS, READY, Timeline, Vertex
from fabric.jit.kernel import kernel
from fabric.jit.records import NONE


@kernel
def pass_on(sim: Timeline, vertex: Vertex, time_ps: int) -> None:
    """It was done at that time, which may be a little past."""
    at, iteration = int(vertex.last_edge), sim.vertices[sim.boundaries[vertex.rank].vertex].iteration
    while at != NONE:
        edge, at = sim.edges[at], int(sim.edges[at].next)
        target, delay_ps = sim.vertices[edge.target], slowed_ps(sim, vertex.rank, iteration, edge.delay_ps)
        if time_ps + delay_ps >= target.ready_ps:
            target.ready_ps, target.error_ps = time_ps + delay_ps, vertex.error_ps
        target.ideal_ps, target.met = max(target.ideal_ps, vertex.ideal_ps + delay_ps), target.met + 1
        if target.met == target.dependencies:
            target.met = 0
            schedule(sim, target.ready_ps, READY, edge.target)


@kernel
def leave(sim: Timeline, vertex: Vertex, time_ps: int) -> None:
    """Its op has finished."""
    _record_span(sim, vertex, vertex.op, vertex.ready_ps, time_ps)
    vertex.is_in, vertex.iteration = False, vertex.iteration + 1
    pass_on(sim, vertex, time_ps)


@kernel
def end_iteration(sim: Timeline, boundary: Vertex) -> None:
    rank = sim.ranks[boundary.rank]
    _record_span(sim, boundary, NONE, sim.boundaries[boundary.rank].start_ps, boundary.ready_ps)
    boundary.iteration, sim.boundaries[boundary.rank].start_ps = boundary.iteration + 1, boundary.ready_ps
    if boundary.iteration < rank.iterations:
        pass_on(sim, boundary, boundary.ready_ps)
        return
    finish_rank(sim)
    sim.handover.done_ps = max(sim.handover.done_ps, boundary.ready_ps)
    sim.jobs[rank.job].running_ranks -= 1
    if not sim.jobs[rank.job].running_ranks:
        restart_neighbours(sim, rank.job)


@kernel
def finish_rank(sim: Timeline) -> None:
    sim.statuses[0].finished_ranks += 1
    sim.progress.finished_ranks += 1


@kernel
def _record_span(sim: Timeline, vertex: Vertex, op: int, start_ps: int, end_ps: int) -> None:
    span, rank = sim.done_spans[append(sim, DONE_SPANS, 1)], vertex.rank
    span.start_ps, span.end_ps, span.ideal_end_ps = start_ps, end_ps, vertex.ideal_ps
    span.idle_ps = end_ps - sim.boundaries[rank].start_ps - slowed_ps(sim, rank, vertex.iteration, vertex.compute_ps)
    span.rank, span.op, span.iteration, span.phase = rank, op, vertex.iteration, DONE
