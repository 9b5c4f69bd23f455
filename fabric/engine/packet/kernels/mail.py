"""Everything that happens in a later window travels as mail, by value: packets, signals, departures and alarms.

Each thread has a mailbox for each partition and each of the next few windows: a chain of chunks, written and read in
sequence. Mail that is due further ahead goes to the next window, where its partition parks it in a heap.
"""

from fabric.engine.alarms import next_alarm_ps
from fabric.engine.heap import bring_forward, clear, first_due_ps, without_root
from fabric.engine.packet.kernels.agenda import ALARM, event_key, push_event
from fabric.engine.packet.state.codes import CHUNK_BITS, CHUNK_MAIL, MAIL_CHUNKS, MAILBOXES, PARKED, RECIPROCAL_BITS
from fabric.engine.packet.state.packets import Mail
from fabric.engine.packet.state.sim import Sim
from fabric.engine.slots import give, take
from fabric.engine.state import NEVER
from fabric.native.kernel import choose, inline, kernel, prefetch, rare
from fabric.native.records import NONE

_MAIL_PER_LINE = 2


@inline
def post(sim: Sim, partition: int, due_ps: int, event_class: int, tie: int, subject: int) -> Mail:
    """Returns the mail, for the caller to fill in."""
    offset_ps, settings = due_ps - sim.clock.start_ps, sim.settings
    ahead = choose(
        offset_ps < MAILBOXES * settings.window_ps, offset_ps * settings.window_reciprocal >> RECIPROCAL_BITS, 1
    )
    index = _append(sim, (sim.clock.mailbox + ahead) & (MAILBOXES - 1), partition)
    if ahead == 0:  # over a short link, so in this very partition
        push_event(sim, event_key(offset_ps, event_class, tie, subject), index)
    mail = sim.mail[index]
    mail.due_ps, mail.event_class, mail.tie, mail.subject = due_ps, event_class, tie, subject
    return mail


@inline
def remind(sim: Sim, due_ps: int, event_class: int, subject: int) -> None:
    """An event of this partition that carries nothing."""
    offset_ps = due_ps - sim.clock.start_ps
    if offset_ps < sim.settings.window_ps:
        push_event(sim, event_key(offset_ps, event_class, 0, subject), NONE)
    else:
        post(sim, sim.worker.partition, due_ps, event_class, 0, subject)


@inline
def mailbox_of(sim: Sim, thread: int, mailbox: int, partition: int) -> int:
    """An index into `Sim.last_mail`; over 64, into `Sim.mailed`."""
    return (thread * MAILBOXES + mailbox) * sim.settings.mailbox_stride + partition


@inline
def mail_before(sim: Sim, index: int) -> int:
    """The last mail of the chunk before this one."""
    return sim.chunk_links[index >> CHUNK_BITS]


@inline
def note_mail(sim: Sim, mailbox: int, partition: int) -> None:
    at = mailbox_of(sim, sim.worker.index, mailbox, partition)
    sim.mailed[at >> 6] |= 1 << (at & 63)
    sim.mailed_words[sim.worker.index * MAILBOXES + mailbox] |= 1 << (partition >> 6 & 63)


@inline
def _append(sim: Sim, mailbox: int, partition: int) -> int:
    at = mailbox_of(sim, sim.worker.index, mailbox, partition)
    index = sim.last_mail[at] + 1
    if index & (CHUNK_MAIL - 1) == 0:  # the chunk is full, or there is none
        chunk = take(sim, MAIL_CHUNKS)
        sim.chunk_links[chunk], index = index - 1, chunk << CHUNK_BITS
        note_mail(sim, mailbox, partition)
        sim.worker.used_mailboxes |= 1 << mailbox
    sim.last_mail[at] = index
    return index


@kernel
def prefetch_mail(sim: Sim, partition: int) -> None:
    for thread in range(len(sim.workers)):
        last = int(sim.last_mail[mailbox_of(sim, thread, sim.clock.mailbox, partition)])
        while last != NONE:
            for index in range(last & -CHUNK_MAIL, last + 1, _MAIL_PER_LINE):
                prefetch(sim.mail, index)
            last = mail_before(sim, last)


@kernel
def count_mail(sim: Sim, partition: int) -> int:
    count = 0
    for thread in range(len(sim.workers)):
        last = int(sim.last_mail[mailbox_of(sim, thread, sim.clock.mailbox, partition)])
        while last != NONE:
            count += (last & (CHUNK_MAIL - 1)) + 1
            last = mail_before(sim, last)
    return count


@kernel
def empty_mailboxes(sim: Sim, partition: int) -> None:
    for thread in range(len(sim.workers)):
        at = mailbox_of(sim, thread, sim.clock.mailbox, partition)
        last, sim.last_mail[at] = int(sim.last_mail[at]), NONE
        while last != NONE:
            give(sim, MAIL_CHUNKS, last >> CHUNK_BITS)
            last = mail_before(sim, last)


@inline
def next_parked_ps(sim: Sim, partition: int) -> int:
    return first_due_ps(sim.parked_nodes, sim.first_parked[partition])


@rare
def park(sim: Sim, partition: int, mail: Mail) -> None:
    slot = take(sim, PARKED)
    sim.parked_mail[slot] = mail
    clear(sim.parked_nodes[slot])
    sim.first_parked[partition] = bring_forward(sim.parked_nodes, sim.first_parked[partition], slot, mail.due_ps)


@rare
def park_reminder(sim: Sim, partition: int, due_ps: int, event_class: int, tie: int, subject: int) -> None:
    mail = sim.scratch
    mail.due_ps, mail.event_class, mail.tie, mail.subject = due_ps, event_class, tie, subject
    park(sim, partition, mail)


@rare
def unpark(sim: Sim, partition: int) -> None:
    """Put the partition's earliest parked mail in this window's mailbox."""
    slot = sim.first_parked[partition]
    sim.first_parked[partition] = without_root(sim.parked_nodes, slot)
    sim.mail[_append(sim, sim.clock.mailbox, partition)] = sim.parked_mail[slot]
    give(sim, PARKED, slot)


@inline
def expect_alarm(sim: Sim, host: int) -> None:
    """Call after anything that may have set one of the host's alarms."""
    if next_alarm_ps(sim, host) < sim.nodes[host].alarm_ps:
        _remind_of_alarm(sim, host)


@kernel
def _remind_of_alarm(sim: Sim, host: int) -> None:
    node = sim.nodes[host]
    node.later_alarm_ps = node.alarm_ps if node.later_alarm_ps == NEVER else node.later_alarm_ps
    node.alarm_ps = next_alarm_ps(sim, host)
    remind(sim, node.alarm_ps, ALARM, host)
