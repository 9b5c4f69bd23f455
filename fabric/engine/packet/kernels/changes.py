"""Lets ports and hosts know of changes from outside: faults between slices, and a timeline between windows."""

from fabric.engine.core.alarms import next_alarm_ps, set_alarm
from fabric.engine.core.executor.handover import run_timeline, take_started
from fabric.engine.core.paths import find_paths
from fabric.engine.packet.kernels.event_queue import ALARM, SIGNAL
from fabric.engine.packet.kernels.sender import resend
from fabric.engine.packet.kernels.timers import alarm_of
from fabric.engine.packet.kernels.window_queues import defer_reminder
from fabric.engine.packet.state import FAULT, Sim
from fabric.jit.kernel import inline, kernel, rare
from fabric.jit.records import NEVER, NONE
from fabric.jit.skew_heap import bring_forward


@rare
def notify_changes(sim: Sim) -> None:
    """Returns early, to be called again, if Python must first make room."""
    clock, ports = sim.clock, len(sim.changed_ports)
    for connection in range(len(sim.senders) if clock.reroutes else 0):
        if sim.senders[connection].is_open:
            _reroute(sim, connection, clock.pause_ps)
    if clock.reroutes:
        clock.reroutes, clock.unnotified = False, clock.unnotified + sim.settings.hosts
    while clock.unnotified and not sim.status.must_return:
        clock.unnotified -= 1
        host = clock.unnotified - ports
        if host < 0:
            port = sim.changed_ports[clock.unnotified]
            _notify(sim, sim.ports[port].node, clock.pause_ps, SIGNAL, FAULT, port)
        else:
            _wake(sim, host, clock.pause_ps)


@rare
def follow_timeline(sim: Sim) -> None:
    """Between windows: let it run to the end of the next, and wake the hosts whose ops it starts."""
    clock, handover, window_ps = sim.clock, sim.handover, sim.settings.window_ps
    _wake_started(sim)
    if sim.status.must_return:
        return
    last_ps = min(clock.next_ps, clock.until_ps - 1)
    handover.window_ps, handover.window_start_ps = window_ps, clock.start_ps
    end_ps = last_ps - (last_ps - clock.start_ps) % window_ps + window_ps
    run_timeline(sim, clock.done_ps, min(end_ps, clock.pause_ps, clock.stop_ps))
    _wake_started(sim)
    if handover.is_current and handover.next_ps != NEVER:
        _expect_window(sim, max(handover.next_ps, clock.done_ps))


@kernel
def _wake_started(sim: Sim) -> None:
    while sim.handover.last_started != NONE and not sim.status.must_return:
        host = take_started(sim)
        _wake(sim, host, next_alarm_ps(sim, host))


@kernel
def _wake(sim: Sim, host: int, due_ps: int) -> None:
    if next_alarm_ps(sim, host) < sim.nodes[host].alarm_ps:
        sim.nodes[host].alarm_ps = due_ps
        _notify(sim, host, due_ps, ALARM, 0, host)


@kernel
def _reroute(sim: Sim, connection: int, now: int) -> None:
    sender = sim.senders[connection]
    was_cut_off = sender.is_cut_off
    find_paths(sim, connection)
    if was_cut_off and not sender.is_cut_off:
        sender.timeouts = 0
        resend(sim, connection, now)
        set_alarm(sim, sender.src, alarm_of(sim, 2 * connection), now)


@kernel
def _notify(sim: Sim, node: int, due_ps: int, event_class: int, tie: int, subject: int) -> None:
    clock, partition = sim.clock, sim.nodes[node].partition
    defer_reminder(sim, node, due_ps, event_class, tie, subject)
    if due_ps < sim.calendar[partition].due_ps:
        clock.first_in_calendar = bring_forward(sim.calendar, clock.first_in_calendar, partition, due_ps)
    _expect_window(sim, due_ps)


@inline
def _expect_window(sim: Sim, due_ps: int) -> None:
    clock = sim.clock
    clock.next_ps = min(clock.next_ps, due_ps - (due_ps - clock.start_ps) % sim.settings.window_ps)
