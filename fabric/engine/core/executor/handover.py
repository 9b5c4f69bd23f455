"""An engine's side of a timeline: it lets that run, and sets going the ops that it starts."""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.core.executor.state import Work
from fabric.jit.kernel import call_function, inline


@inline
def run_timeline(work: Work, earliest_ps: int, until_ps: int) -> None:
    """While no other thread runs. It may return early, for Python to make room."""
    work.handover.earliest_ps, work.handover.until_ps = earliest_ps, until_ps
    has_run = call_function(work.handover.address, work.timeline)
    assert has_run, "the timeline failed"


@inline
def take_started(work: Work) -> int:
    """Set the alarm of one op that has been started. Returns its host."""
    index = int(work.handover.last_started)
    state, host = work.op_states[index], int(work.ranks[work.ops[index].rank].host)
    work.handover.last_started = state.next
    set_alarm(work, host, index, state.free_ps)
    return host
