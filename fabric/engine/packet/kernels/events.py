"""Runs one partition's events, in order, to the end of the window."""

from fabric.engine.alarms import next_alarm_ps, pop_alarm
from fabric.engine.executor.messages import advance_op
from fabric.engine.packet.kernels.agenda import (
    ARRIVAL,
    CLASS_BITS,
    CLASS_SHIFT,
    DEPARTURE,
    NO_EVENT,
    SIGNAL,
    SPARE_EVENTS,
    SUBJECT_BITS,
    TIME_SHIFT,
    ask_for_room,
    event_key,
    pop_event,
    sort_events,
)
from fabric.engine.packet.kernels.buffers import lane_of, return_credit
from fabric.engine.packet.kernels.interfaces import must_wait
from fabric.engine.packet.kernels.links import discard
from fabric.engine.packet.kernels.mail import (
    count_mail,
    empty_mailboxes,
    expect_alarm,
    mail_before,
    mailbox_of,
    next_parked_ps,
    park,
    park_reminder,
    unpark,
)
from fabric.engine.packet.kernels.ports import depart
from fabric.engine.packet.kernels.posting import post_message
from fabric.engine.packet.kernels.receiver import on_receiver_alarm, on_request
from fabric.engine.packet.kernels.routing.choice import destination, next_port, route
from fabric.engine.packet.kernels.sender import on_reply, on_sender_alarm
from fabric.engine.packet.kernels.signals import on_signal
from fabric.engine.packet.kernels.switch import switch_packet
from fabric.engine.packet.kernels.tails.chains import note_alarm
from fabric.engine.packet.state.codes import CHUNK_MAIL, CONTROL, CORRUPT, TAKEN_IN, TO_SENDER, URGENT
from fabric.engine.packet.state.packets import Event, Mail
from fabric.engine.packet.state.sim import Sim
from fabric.engine.state import NEVER
from fabric.native.kernel import inline, kernel, lowest_bit, prefetch, prefetch_whole, rare
from fabric.native.records import NONE

_TO_PARK = -2  # in place of an event's port
_MANY_ENDS, _MANY_SLOTS = 1024, 8192  # from here on, connections fall out of the cache between windows


@kernel
def open_partition(sim: Sim, partition: int) -> bool:
    """Sort its mail. Returns False, to be called again, if Python must first make room."""
    worker = sim.worker
    worker.partition = partition
    while next_parked_ps(sim, partition) < sim.clock.start_ps + sim.settings.window_ps:
        if sim.status.must_return:
            return False
        unpark(sim, partition)
    count = count_mail(sim, partition)
    if count + SPARE_EVENTS > len(sim.sorted):
        ask_for_room(sim, count)
        return False
    at = 0
    for thread in range(len(sim.workers)):
        last = int(sim.last_mail[mailbox_of(sim, thread, sim.clock.mailbox, partition)])
        while last != NONE:
            for index in range(last & -CHUNK_MAIL, last + 1):
                _read_mail(sim, index, sim.unsorted[at])
                at += 1
            last = mail_before(sim, last)
    sort_events(sim, count)
    if sim.settings.hosts >= _MANY_ENDS or len(sim.senders) > _MANY_SLOTS:
        _prefetch_further(sim, count)
    worker.next_sorted = 0
    return True


@inline
def _read_mail(sim: Sim, index: int, event: Event) -> None:
    """Routing here lets the rows that all the events will need load together, rather than one miss at a time."""
    mail = sim.mail[index]
    offset_ps = mail.due_ps - sim.clock.start_ps
    if offset_ps >= sim.settings.window_ps:
        event.key, event.mail, event.port = 0, index, _TO_PARK
        return
    event.key, event.mail, event.port = event_key(offset_ps, mail.event_class, mail.tie, mail.subject), index, NONE
    port = int(mail.subject)
    if mail.event_class == ARRIVAL:
        prefetch(sim.ports, port)
        event.port = NONE if mail.flags & CORRUPT else route(sim, mail)
        if event.port == NONE:
            prefetch(sim.contents, mail.contents)
        else:
            port = event.port
    prefetch_whole(sim.ports, port)
    prefetch(sim.lanes, port * sim.settings.lanes)


@kernel
def _prefetch_further(sim: Sim, count: int) -> None:
    """By now ports, lanes and contents have come, and name the queued packets and connections that will be needed."""
    for at in range(count):
        event = sim.sorted[at]
        if event.port != NONE:
            continue
        if _class_of(event.key) == DEPARTURE:
            index = event.key & ((1 << SUBJECT_BITS) - 1)
            lane = lane_of(sim, index, lowest_bit(sim.ports[index].backlog | 1 << sim.settings.lanes - 1))
            prefetch(sim.queued, lane.first_queued)
            if lane.first_ready != NONE:
                prefetch_whole(sim.senders, lane.first_ready)
        elif _class_of(event.key) == ARRIVAL:
            packet = sim.mail[event.mail]
            connection = sim.contents[packet.contents].connection
            if packet.flags & TO_SENDER:
                prefetch_whole(sim.senders, connection)
            else:
                prefetch(sim.receivers, connection)


@kernel
def run_events(sim: Sim) -> bool:
    """Returns False if it stopped early for Python. It can stop after any event, and go on when called again."""
    worker, start_ps = sim.worker, sim.clock.start_ps
    end_ps = min(sim.clock.stop_ps, sim.clock.pause_ps, start_ps + sim.settings.window_ps)
    last_key = event_key(end_ps - start_ps, 0, 0, 0)
    at, events, now = worker.next_sorted, 0, worker.last_event_ps
    while True:
        mailed, arisen = sim.sorted[at], sim.heap[1]
        key = min(mailed.key, arisen.key)
        if key >= last_key or sim.status.must_return:
            break
        if key == mailed.key:
            index, port = int(mailed.mail), int(mailed.port)
            at += 1
        else:
            index, port = int(arisen.mail), NONE
            pop_event(sim)
            if _class_of(key) == ARRIVAL and not sim.mail[index].flags & CORRUPT:
                port = next_port(sim, sim.mail[index])
        if port == _TO_PARK:
            park(sim, worker.partition, sim.mail[index])
            continue
        now, events = start_ps + (key >> TIME_SHIFT), events + 1
        _run_event(sim, key, index, port, now)
    worker.next_sorted, worker.events, worker.last_event_ps = at, worker.events + events, max(worker.last_event_ps, now)
    if key < last_key or (key != NO_EVENT and not _put_off_the_rest(sim)):
        return False
    empty_mailboxes(sim, worker.partition)
    return True


@rare
def _put_off_the_rest(sim: Sim) -> bool:
    """The run ends, or pauses for a fault, within this window. Returns False if Python must first make room."""
    worker = sim.worker
    while not sim.status.must_return:
        if sim.sorted[worker.next_sorted].key != NO_EVENT:
            park(sim, worker.partition, sim.mail[sim.sorted[worker.next_sorted].mail])
            worker.next_sorted += 1
        elif worker.heap_size:
            key, index = sim.heap[1].key, sim.heap[1].mail
            pop_event(sim)
            if index == NONE:
                due_ps, subject = sim.clock.start_ps + (key >> TIME_SHIFT), key & ((1 << SUBJECT_BITS) - 1)
                park_reminder(sim, worker.partition, due_ps, _class_of(key), 0, subject)
            else:
                park(sim, worker.partition, sim.mail[index])
        else:
            return True
    return False


@inline
def _class_of(key: int) -> int:
    return (key >> CLASS_SHIFT) & ((1 << CLASS_BITS) - 1)


@inline
def _run_event(sim: Sim, key: int, index: int, out_port: int, now: int) -> None:
    subject = key & ((1 << SUBJECT_BITS) - 1)
    if out_port != NONE:
        switch_packet(sim, sim.mail[index], out_port, now)
    elif _class_of(key) == DEPARTURE:
        port = sim.ports[subject]
        depart(sim, subject, port, now)
        if port.node < sim.settings.hosts:
            expect_alarm(sim, port.node)
    elif _class_of(key) == ARRIVAL:
        _end_journey(sim, sim.mail[index], now)
    elif _class_of(key) == SIGNAL:
        on_signal(sim, subject, sim.mail[index], now)
    else:
        _ring_alarm(sim, subject, now)


@kernel
def _end_journey(sim: Sim, packet: Mail, now: int) -> None:
    if packet.dst != TAKEN_IN and destination(sim, packet.dst) != packet.node:
        packet.flags |= CORRUPT  # no route leads on
    is_metered = sim.ports[packet.subject].is_metered and not packet.flags & (CONTROL | CORRUPT)
    if is_metered and must_wait(sim, packet, now):
        return
    if not packet.flags & URGENT:
        return_credit(sim, packet, now)
    if packet.flags & CORRUPT:
        sim.tallies[packet.subject].corrupted += not packet.flags & CONTROL
        discard(sim, packet.contents)
        return
    if packet.flags & TO_SENDER:
        on_reply(sim, packet, now)
    else:
        on_request(sim, packet, now)
    expect_alarm(sim, packet.node)


@kernel
def _ring_alarm(sim: Sim, host: int, now: int) -> None:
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
