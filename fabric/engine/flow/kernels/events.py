"""Runs events in order. Links are shared anew once an instant's events have all run."""

from fabric.engine.core.alarms import next_alarm_ps, pop_alarm
from fabric.engine.core.executor.handover import run_timeline, take_started
from fabric.engine.core.executor.messages import advance_op
from fabric.engine.core.executor.ranks import is_on_timeline, start_iteration
from fabric.engine.core.heap import first_key, pop, size_of
from fabric.engine.core.paths import find_paths
from fabric.engine.core.slots import RESERVE_SLOTS
from fabric.engine.flow.kernels.adaptive import on_adaptation
from fabric.engine.flow.kernels.event_queue import expect_alarm, schedule
from fabric.engine.flow.kernels.messages import on_acknowledgement, on_arrival, on_stop, post_message
from fabric.engine.flow.kernels.series import count_all_sent, find_bin, pass_time
from fabric.engine.flow.kernels.streams import (
    is_sharing_due,
    on_drained,
    share_links,
    start_stream,
    stop_stream,
    update_capacity,
)
from fabric.engine.flow.maxmin.changes import is_stale
from fabric.engine.flow.maxmin.state import Sharing
from fabric.engine.flow.state import ADAPTATION, ALARM, ARRIVAL, DRAINED, KIND_BITS, READY, STOP, WINDOW_FULL, Flows
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE


@kernel
def run_slice(sim: Flows, sharing: Sharing) -> int:
    """It can return after any event, and go on when called again. Returns zero only if it fails."""
    run = sim.run
    find_bin(sim)
    _apply_changes(sim, sharing)
    run.next_ps = run.now_ps
    while run.now_ps < run.stop_ps and sim.status.finished_ranks < len(sim.ranks):
        if run.events_left <= 0 or not _has_room(sim, sharing):
            return 1
        run.events_left -= 1
        if sim.handover.address and not sim.handover.is_current:
            run_timeline(sim, run.now_ps, sim.handover.until_ps)
        elif sim.handover.last_started != NONE:
            expect_alarm(sim, take_started(sim))
        elif run.host != NONE:
            _on_alarm(sim, sharing)
        elif first_key(sim.event_queue) <= run.now_ps:
            _run_event(sim, sharing, pop(sim.event_queue))
        elif is_sharing_due(sim, sharing):
            share_links(sim, sharing)
        else:
            next_ps = min(first_key(sim.event_queue), run.stop_ps, run.next_sharing_ps if is_stale(sharing) else NEVER)
            if sim.status.last_finished != NONE or sim.handover.next_ps < min(next_ps, run.until_ps):
                run_timeline(sim, run.now_ps, min(next_ps, run.until_ps))
                continue
            run.next_ps = min(next_ps, sim.handover.next_ps)
            if run.next_ps >= run.until_ps:
                return 1
            pass_time(sim, sharing, run.next_ps)
    count_all_sent(sim, sharing, run.now_ps)
    return 1


@inline
def _has_room(sim: Flows, sharing: Sharing) -> bool:
    events = size_of(sim.event_queue) + 2 * len(sim.streams) + sim.settings.hosts + 2 * RESERVE_SLOTS
    crossings = sim.run.crossings + 2 * sim.run.spare_crossings
    return not sim.status.must_return and events < len(sim.event_queue) and crossings < len(sharing.crossings)


@inline
def _run_event(sim: Flows, sharing: Sharing, event: int) -> None:
    kind, subject, run = event & (1 << KIND_BITS) - 1, event >> KIND_BITS, sim.run
    if kind == DRAINED:
        on_drained(sim, sharing, subject)
        return
    if kind == ADAPTATION:
        on_adaptation(sim, sharing, subject)
        return
    run.last_event_ps = run.now_ps
    if kind == ALARM:
        if sim.nodes[subject].alarm_ps == run.now_ps:
            run.host, sim.nodes[subject].alarm_ps = subject, NEVER
    elif kind == READY:
        start_stream(sim, sharing, subject)
    elif kind == WINDOW_FULL:
        update_capacity(sim, sharing, subject)
        run.next_sharing_ps = 0
    elif kind == STOP:
        on_stop(sim, sharing, subject)
    elif kind == ARRIVAL:
        on_arrival(sim, subject)
    else:
        on_acknowledgement(sim, sharing, subject)


@inline
def _on_alarm(sim: Flows, sharing: Sharing) -> None:
    run = sim.run
    if next_alarm_ps(sim, run.host) > run.now_ps:
        expect_alarm(sim, run.host)
        run.host = NONE
        return
    message = advance_op(sim, pop_alarm(sim, run.host), run.now_ps)
    if message != NONE:
        post_message(sim, sharing, message)


@kernel
def _apply_changes(sim: Flows, sharing: Sharing) -> None:
    """The start of the run, and what faults have changed."""
    run = sim.run
    if not run.has_started:
        _start(sim)
    for link in range(run.first_window if run.has_new_rates else 0):
        update_capacity(sim, sharing, link)
        run.next_sharing_ps = 0
    for connection in range(len(sim.senders) if run.has_new_routes else 0):
        if sharing.flows[connection].is_running:
            stop_stream(sim, sharing, connection)
        if sim.senders[connection].is_open:
            find_paths(sim, connection)
            sim.streams[connection].is_traced = False
            schedule(sim, run.now_ps, READY, connection)
    run.has_started, run.has_new_rates, run.has_new_routes = True, False, False


@inline
def _start(sim: Flows) -> None:
    for index in range(len(sim.ranks)):
        rank = sim.ranks[index]
        if len(sim.twin_ops) and sim.twin_ops[rank.first_op] != rank.first_op:
            sim.status.finished_ranks += 1
        elif not is_on_timeline(sim, index):
            start_iteration(sim, index, rank.start_ps)
    for host in range(sim.settings.hosts):
        expect_alarm(sim, host)
