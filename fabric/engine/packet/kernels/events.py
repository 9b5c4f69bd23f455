"""Runs one partition's events, in order, to the end of the window."""

from fabric.engine.core.alarms import next_alarm_ps, pop_alarm
from fabric.engine.core.executor.messages import advance_op
from fabric.engine.core.routing import destination, next_port
from fabric.engine.core.state import CONTROL, CORRUPT, TAKEN_IN, TO_SENDER, URGENT, PacketEvent
from fabric.engine.packet.kernels.buffers import return_credit
from fabric.engine.packet.kernels.event_queue import ARRIVAL, DEPARTURE, SIGNAL, pop_event
from fabric.engine.packet.kernels.flow_control import on_signal
from fabric.engine.packet.kernels.interfaces import must_wait
from fabric.engine.packet.kernels.links import discard
from fabric.engine.packet.kernels.messages import post_message
from fabric.engine.packet.kernels.ports import on_departure
from fabric.engine.packet.kernels.receiver import on_data, on_receiver_alarm
from fabric.engine.packet.kernels.sender import on_reply, on_sender_alarm
from fabric.engine.packet.kernels.switch import switch_packet
from fabric.engine.packet.kernels.tails.chains import note_alarm
from fabric.engine.packet.kernels.window_queues import defer, empty_outbox, empty_window_queues, expect_alarm
from fabric.engine.packet.state import Sim
from fabric.jit.kernel import inline, kernel, rare
from fabric.jit.records import NEVER, NONE


@kernel
def run_events(sim: Sim) -> bool:
    """Returns False if it stopped early for Python. It can stop after any event, and go on when called again."""
    worker, end_ps = sim.worker, sim.clock.end_ps
    while worker.used_words:
        if sim.status.must_return:
            return False
        row = pop_event(sim)
        now = sim.window_events[row].due_ps
        if now < end_ps:
            worker.events, worker.last_event_ps = worker.events + 1, max(worker.last_event_ps, now)
            _run_event(sim, row, now)
        else:  # it is due in a later window, or after the run ends or pauses within this one
            defer(sim, worker.partition, sim.window_events[row])
    empty_window_queues(sim, worker.partition)
    return empty_outbox(sim)


@inline
def _run_event(sim: Sim, row: int, now: int) -> None:
    event = sim.window_events[row]
    out_port = event.out_port
    if out_port == NONE:
        if event.event_class == DEPARTURE:
            on_departure(sim, row, now)
            return
        if event.event_class != ARRIVAL:
            if event.event_class == SIGNAL:
                on_signal(sim, event.subject, event, now)
            else:
                _on_alarm(sim, event.subject, now)
            return
        out_port = NONE if event.dst == event.node or event.flags & CORRUPT else next_port(sim, event)
    if out_port == NONE:
        _on_last_hop(sim, event, now)
    else:
        switch_packet(sim, event, out_port, now)


@kernel
def _on_last_hop(sim: Sim, packet: PacketEvent, now: int) -> None:
    if packet.dst != TAKEN_IN and destination(sim, packet.dst) != packet.node:
        packet.flags |= CORRUPT  # no route leads on
    is_metered = sim.ports[packet.subject].is_metered and not packet.flags & (CONTROL | CORRUPT)
    if is_metered and must_wait(sim, packet, now):
        return
    if not packet.flags & URGENT:
        return_credit(sim, packet, now)
    if packet.flags & CORRUPT:
        sim.counters[packet.subject].corrupted += not packet.flags & CONTROL
        discard(sim, packet.host_fields)
        return
    if packet.flags & TO_SENDER:
        on_reply(sim, packet, now)
    else:
        on_data(sim, packet, now)
    expect_alarm(sim, packet.node)


@kernel
def _on_alarm(sim: Sim, host: int, now: int) -> None:
    node = sim.nodes[host]
    if node.alarm_ps != now:  # an earlier alarm took this reminder's place
        node.later_alarm_ps = NEVER if node.later_alarm_ps == now else node.later_alarm_ps
        return
    # A paced sender sets its timeout anew for every packet; one reminder on its way does for them all.
    node.alarm_ps, node.later_alarm_ps = node.later_alarm_ps, NEVER
    if next_alarm_ps(sim, host) <= now:
        _run_alarm(sim, pop_alarm(sim, host), now)
    expect_alarm(sim, host)


@inline
def _run_alarm(sim: Sim, alarm: int, now: int) -> None:
    end = alarm - len(sim.ops)
    if end < 0:
        _advance_op(sim, alarm, now)
    elif end & 1:
        on_receiver_alarm(sim, end >> 1, now)
    else:
        on_sender_alarm(sim, end >> 1, now)


@rare
def _advance_op(sim: Sim, op: int, now: int) -> None:
    if sim.settings.explains:
        note_alarm(sim, op)
    message = advance_op(sim, op, now)
    if message != NONE:
        post_message(sim, message, now)
