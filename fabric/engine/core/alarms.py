"""Each host's alarms, in a heap. An alarm can only be brought forward: its owner ignores one that rings early."""

from fabric.engine.core.executor.state import Work
from fabric.jit.kernel import inline
from fabric.jit.skew_heap import bring_forward, first_due_ps, without_root


@inline
def next_alarm_ps(work: Work, host: int) -> int:
    return first_due_ps(work.alarms, work.first_alarms[host])


@inline
def set_alarm(work: Work, host: int, index: int, due_ps: int) -> None:
    if due_ps < work.alarms[index].due_ps:
        work.first_alarms[host] = bring_forward(work.alarms, work.first_alarms[host], index, due_ps)


@inline
def pop_alarm(work: Work, host: int) -> int:
    first = work.first_alarms[host]
    work.first_alarms[host] = without_root(work.alarms, first)
    return first
