"""Each host's alarms, in a skew heap. An alarm can only be brought forward: its owner ignores one that is early."""

from fabric.engine.state import NEVER, Alarm, Work
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE


@inline
def clear_alarm(alarm: Alarm) -> None:
    alarm.due_ps = NEVER
    alarm.parent = alarm.left = alarm.right = NONE


@inline
def next_alarm_ps(work: Work, host: int) -> int:
    first = work.first_alarms[host]
    return NEVER if first == NONE else work.alarms[first].due_ps


@inline
def set_alarm(work: Work, host: int, index: int, due_ps: int) -> None:
    if due_ps < work.alarms[index].due_ps:
        _bring_forward(work, host, index, due_ps)


@kernel
def pop_alarm(work: Work, host: int) -> int:
    first = work.first_alarms[host]
    alarm = work.alarms[first]
    work.first_alarms[host] = _merge(work, alarm.left, alarm.right)
    clear_alarm(alarm)
    return first


@kernel
def _bring_forward(work: Work, host: int, index: int, due_ps: int) -> None:
    alarm = work.alarms[index]
    alarm.due_ps = due_ps
    if work.first_alarms[host] == index:
        return
    if alarm.parent != NONE:
        parent = work.alarms[alarm.parent]
        if parent.left == index:
            parent.left = NONE
        else:
            parent.right = NONE
    work.first_alarms[host] = _merge(work, work.first_alarms[host], index)


@kernel
def _merge(work: Work, one: int, other: int) -> int:
    root = parent = NONE
    while one != NONE or other != NONE:
        if one == NONE or (other != NONE and _is_before(work.alarms[other], work.alarms[one])):
            one, other = other, one
        alarm = work.alarms[one]
        alarm.parent = parent
        if parent == NONE:
            root = one
        else:
            work.alarms[parent].left = one
        if other == NONE:
            break
        parent, one, alarm.right = one, alarm.right, alarm.left
    return root


@inline
def _is_before(one: Alarm, other: Alarm) -> bool:
    return one.due_ps < other.due_ps or (one.due_ps == other.due_ps and one.order < other.order)
