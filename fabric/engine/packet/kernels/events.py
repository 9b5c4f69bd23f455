"""Runs one partition's events, in order, to the end of the window."""

from fabric.engine.alarms import next_alarm_ps, pop_alarm
from fabric.engine.executor.messages import advance_op
from fabric.engine.packet.kernels.agenda import ALARM, ARRIVAL, DEPARTURE, ROOT, SUBJECT_MASK, schedule
from fabric.engine.packet.kernels.buffers import credit_upstream, obey_pause
from fabric.engine.packet.kernels.links import collect_mail, expect_arrival, free_packet
from fabric.engine.packet.kernels.ports import depart
from fabric.engine.packet.kernels.receiver import on_receiver_alarm, on_request
from fabric.engine.packet.kernels.sender import on_reply, on_sender_alarm, post_message
from fabric.engine.packet.kernels.switch import switch_packet
from fabric.engine.packet.state import CORRUPT, DATA, PAUSE, TO_RECEIVER, Port, Sim
from fabric.native.kernel import inline, kernel
from fabric.native.records import NONE


@kernel
def run_partition(sim: Sim, partition: int) -> None:
    """It can stop after any event, and go on from there when called again."""
    collect_mail(sim, partition)
    first, end_ps = sim.agendas[sim.partition_agendas[partition] + ROOT], sim.clock.end_ps
    events = now = 0
    while first.due_ps < end_ps and not sim.status.must_return:
        now, order, subject = first.due_ps, first.order, first.order & SUBJECT_MASK
        events += 1
        if order >= ARRIVAL:
            _arrive(sim, subject, sim.ports[subject], now)
        elif order >= DEPARTURE:
            port = sim.ports[subject]
            depart(sim, subject, port, now)
            if port.node < sim.settings.hosts:
                expect_alarm(sim, port.node)
        else:
            _ring_alarm(sim, subject, now)
    sim.worker.events += events
    sim.worker.last_event_ps = max(sim.worker.last_event_ps, now)


@kernel
def expect_alarm(sim: Sim, host: int) -> None:
    """Call after anything that may have set one of the host's alarms."""
    node, due_ps = sim.nodes[host], next_alarm_ps(sim, host)
    if due_ps != sim.agendas[node.agenda + node.leaf].due_ps:
        schedule(sim.agendas, node.agenda, node.leaf, due_ps, ALARM + host)


@inline
def _arrive(sim: Sim, index: int, port: Port, now: int) -> None:
    slot = port.first_arriving
    packet = sim.packets[slot]
    port.first_arriving = packet.next
    expect_arrival(sim, index, port)
    if packet.kind == PAUSE:
        obey_pause(sim, index, packet.lane, now)
        free_packet(sim, slot)
    elif packet.dst != port.node and not packet.flags & CORRUPT:
        switch_packet(sim, index, port, slot, now)
    else:
        _end_journey(sim, index, slot, now)


@kernel
def _end_journey(sim: Sim, index: int, slot: int, now: int) -> None:
    port, packet = sim.ports[index], sim.packets[slot]
    if packet.kind == DATA:
        credit_upstream(sim, index, packet, now, now)
    if packet.flags & CORRUPT:
        sim.tallies[index].corrupted += packet.kind == DATA
        free_packet(sim, slot)
        return
    if packet.kind in (DATA, TO_RECEIVER):
        on_request(sim, slot, now)
    else:
        on_reply(sim, slot, now)
    expect_alarm(sim, port.node)


@kernel
def _ring_alarm(sim: Sim, host: int, now: int) -> None:
    alarm = pop_alarm(sim, host)
    end = alarm - len(sim.ops)
    if end < 0:
        message = advance_op(sim, alarm, now)
        if message != NONE:
            post_message(sim, message, now)
    elif end & 1:
        on_receiver_alarm(sim, end >> 1, now)
    else:
        on_sender_alarm(sim, end >> 1, now)
    expect_alarm(sim, host)
