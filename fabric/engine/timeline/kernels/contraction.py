"""Takes the compute out of a rank's graph. What is left are its ops that communicate, and the delays between them.

An op starts at the latest of some vertices' times, each plus a delay: its sources. Compute just lengthens the delays.
"""

from fabric.engine.core.executor.ranks import is_local
from fabric.engine.timeline.kernels.rows import append
from fabric.engine.timeline.state import ALONE, BOUNDARY, EDGES, JOIN, MEMBER, MOST_SOURCES, VERTICES, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE


@kernel
def contract(sim: Timeline, index: int) -> None:
    """Visits are numbered as the rank's ops are, with one more for the end of its iteration."""
    rank, boundary, pending = sim.ranks[index], _new_vertex(sim, BOUNDARY, index), NONE
    sim.boundaries[index].vertex, sim.boundaries[index].start_ps = boundary, rank.start_ps
    for at in range(rank.ops + 1):
        visit = sim.visits[at]
        visit.met, visit.sources, visit.vertex = 0, 0, boundary if at == rank.ops else NONE
        if at < rank.ops and not sim.ops[rank.first_op + at].dependencies:
            _add_source(sim, at, boundary, 0)
            visit.next, pending = pending, at
    visited = 0
    while pending != NONE:
        at, visited = pending, visited + 1
        op, pending = sim.ops[rank.first_op + at], int(sim.visits[at].next)
        _visit(sim, at, rank.first_op + at)
        if not op.successors:
            _share_sources(sim, at, rank.ops)
        for place in range(op.successors_at, op.successors_at + op.successors):
            successor = sim.successors[place] - rank.first_op
            _share_sources(sim, at, successor)
            sim.visits[successor].met += 1
            if sim.visits[successor].met == sim.ops[sim.successors[place]].dependencies:
                sim.visits[successor].next, pending = pending, successor
    _add_edges(sim, rank.ops)
    sim.vertices[boundary].dependencies += visited < rank.ops  # ops in a cycle never start


@inline
def _visit(sim: Timeline, at: int, index: int) -> None:
    """Turn the sources of its start into those of its end."""
    op, visit = sim.ops[index], sim.visits[at]
    if not is_local(op):
        if visit.vertex == NONE:
            visit.vertex = _new_vertex(sim, JOIN, op.rank)
        vertex, sim.vertex_of_op[index] = sim.vertices[visit.vertex], visit.vertex
        vertex.op, vertex.kind = index, MEMBER if op.members > 1 else ALONE
    if visit.vertex != NONE:
        _add_edges(sim, at)
        _add_source(sim, at, visit.vertex, 0)
    for place in range(at * MOST_SOURCES, at * MOST_SOURCES + visit.sources * is_local(op)):
        sim.sources[place].delay_ps += op.duration_ps


@kernel
def _share_sources(sim: Timeline, at: int, successor: int) -> None:
    for place in range(at * MOST_SOURCES, at * MOST_SOURCES + sim.visits[at].sources):
        _add_source(sim, successor, sim.sources[place].vertex, sim.sources[place].delay_ps)


@kernel
def _add_source(sim: Timeline, at: int, vertex: int, delay_ps: int) -> None:
    visit = sim.visits[at]
    for place in range(at * MOST_SOURCES, at * MOST_SOURCES + visit.sources):
        if sim.sources[place].vertex == vertex:
            sim.sources[place].delay_ps = max(sim.sources[place].delay_ps, delay_ps)
            return
    if visit.sources == MOST_SOURCES:
        if visit.vertex == NONE:
            visit.vertex = _new_vertex(sim, JOIN, sim.vertices[vertex].rank)
        _add_edges(sim, at)
    source = sim.sources[at * MOST_SOURCES + visit.sources]
    source.vertex, source.delay_ps, visit.sources = vertex, delay_ps, visit.sources + 1


@kernel
def _add_edges(sim: Timeline, at: int) -> None:
    """From its sources to its own vertex. It has none after that."""
    visit = sim.visits[at]
    for place in range(at * MOST_SOURCES, at * MOST_SOURCES + visit.sources):
        source, index = sim.sources[place], append(sim, EDGES, 1)
        edge, before = sim.edges[index], sim.vertices[source.vertex]
        edge.delay_ps, edge.target, edge.next, before.last_edge = source.delay_ps, visit.vertex, before.last_edge, index
        before.edges += 1
        after, from_ps = sim.vertices[visit.vertex], 0 if before.kind == BOUNDARY else before.compute_ps
        after.compute_ps = max(after.compute_ps, from_ps + source.delay_ps)
        sim.progress.most_edges = max(sim.progress.most_edges, before.edges)
    sim.vertices[visit.vertex].dependencies += visit.sources
    visit.sources = 0


@kernel
def _new_vertex(sim: Timeline, kind: int, rank: int) -> int:
    index = append(sim, VERTICES, 1)
    vertex = sim.vertices[index]
    vertex.kind, vertex.rank, vertex.last_edge = kind, rank, NONE
    return index
