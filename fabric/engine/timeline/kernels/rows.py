"""Takes rows from the tables that grow, and queues events."""

from fabric.engine.core.heap import push, size_of
from fabric.engine.timeline.state import EVENTS, KIND_BITS, Timeline
from fabric.jit.kernel import inline, kernel


@kernel
def append(sim: Timeline, table: int, count: int) -> int:
    """Returns the first of so many new rows."""
    first = sim.fills[table].used
    set_used(sim, table, first + count)
    return first


@inline
def set_used(sim: Timeline, table: int, used: int) -> None:
    fill = sim.fills[table]
    assert used <= fill.size, "a step took more than a table's margin"
    fill.used = used
    sim.progress.is_short |= used + fill.margin > fill.size


@kernel
def schedule(sim: Timeline, due_ps: int, kind: int, subject: int) -> None:
    set_used(sim, EVENTS, size_of(sim.events) + 2)
    push(sim.events, due_ps, subject << KIND_BITS | kind)
