"""Lookahead windows. Nothing crosses between partitions within one, so each runs alone, on any thread.

The leading thread opens and closes windows, and every thread claims partitions by ticket: first from its own share,
whose state its cache still holds, and then from the others'. The leader waits only for partitions that were claimed,
so a helper that the system has put aside holds nobody up.
"""

from fabric.engine.core.executor.ranks import is_on_timeline, start_iteration
from fabric.engine.packet.kernels.changes import follow_timeline, notify_changes
from fabric.engine.packet.kernels.events import run_events
from fabric.engine.packet.kernels.loading import open_partition
from fabric.engine.packet.kernels.prefetching import prefetch_partition
from fabric.engine.packet.kernels.series import close_bin, end_pause
from fabric.engine.packet.kernels.window_queues import (
    empty_outbox,
    expect_alarm,
    next_deferred_ps,
    note_pending,
    queue_of,
)
from fabric.engine.packet.state import DONE_TICKETS, END_TICKET, NEXT_TICKET, TICKET_CELLS, WINDOW_QUEUES, Sim
from fabric.jit.kernel import (
    atomic_add,
    atomic_load,
    atomic_replace,
    call_function,
    inline,
    kernel,
    lowest_bit,
    rare,
)
from fabric.jit.records import NEVER
from fabric.jit.skew_heap import bring_forward, first_due_ps, without_root
from fabric.plan.wires import PFC

_SPINS_BEFORE_YIELD = 2000
_LEFT_PER_CLAIMED = 3  # a claim takes a third of the tickets that are left
_FEWEST_PER_CLAIM = 2


@kernel
def run_slice(sim: Sim) -> int:
    """Each thread's entry. Returns 1, since a kernel that fails returns 0."""
    if sim.worker.index:
        spins = 0
        while not sim.status.must_return:
            spins = 0 if _claim_and_run(sim) else _wait(sim, spins)
    elif sim.clock.closing_ps:
        _close_series(sim, sim.clock.closing_ps)
    elif sim.clock.is_changing:
        notify_changes(sim)
    elif _start(sim):
        _lead(sim)
    return 1


@rare
def _start(sim: Sim) -> bool:
    """The clock starts a window early, so that the first alarms are events like any other."""
    clock = sim.clock
    if clock.started_hosts == sim.settings.hosts:
        return empty_outbox(sim)
    for rank in range(0 if clock.started_hosts else len(sim.ranks)):
        if not is_on_timeline(sim, rank):
            start_iteration(sim, rank, sim.ranks[rank].start_ps)
    while clock.started_hosts < sim.settings.hosts and not sim.status.must_return:
        sim.worker.partition = sim.nodes[clock.started_hosts].partition
        expect_alarm(sim, clock.started_hosts)
        clock.started_hosts += 1
    return not sim.status.must_return and empty_outbox(sim)


@kernel
def _lead(sim: Sim) -> None:
    clock = sim.clock
    while not _must_return(sim):
        if not clock.is_open:
            if sim.handover.address:
                follow_timeline(sim)
                if sim.status.must_return:
                    return
            is_paused = max(clock.done_ps, clock.next_ps) >= min(clock.pause_ps, clock.stop_ps)
            if is_paused or clock.next_ps >= clock.until_ps or _count_events(sim) >= clock.until_events:
                return
            _open_window(sim)
        spins = 0
        while atomic_load(sim.tickets, DONE_TICKETS) < clock.first_ticket + clock.due:
            if _must_return(sim):
                return
            spins = 0 if _claim_and_run(sim) else _wait(sim, spins)
        _close_window(sim)


@kernel
def _open_window(sim: Sim) -> None:
    """List the partitions that have events, neighbours together, and give out tickets for them."""
    clock = sim.clock
    clock.window_queue = (clock.window_queue + (clock.next_ps - clock.start_ps) // sim.settings.window_ps) & (
        WINDOW_QUEUES - 1
    )
    clock.is_open, clock.start_ps, clock.due = True, clock.next_ps, 0
    clock.end_ps = min(clock.start_ps + sim.settings.window_ps, clock.pause_ps, clock.stop_ps)
    while first_due_ps(sim.calendar, clock.first_in_calendar) < clock.start_ps + sim.settings.window_ps:
        note_pending(sim, clock.window_queue, clock.first_in_calendar)
        clock.first_in_calendar = without_root(sim.calendar, clock.first_in_calendar)
    words = 0
    for at in range(clock.window_queue, len(sim.has_events_words), WINDOW_QUEUES):
        words, sim.has_events_words[at] = words | sim.has_events_words[at], 0
    while words:
        for first in range(64 * lowest_bit(words), len(sim.calendar), 64 * 64):
            _list_due(sim, first)
        words ^= 1 << lowest_bit(words)
    clock.first_ticket, threads = sim.tickets[DONE_TICKETS], len(sim.workers)
    for thread in range(threads):  # a share's end last, since that opens it to helpers
        _set_ticket(sim, NEXT_TICKET + thread * TICKET_CELLS, clock.due * thread // threads)
        _set_ticket(sim, END_TICKET + thread * TICKET_CELLS, clock.due * (thread + 1) // threads)


@inline
def _set_ticket(sim: Sim, cell: int, place: int) -> None:
    """Tickets only ever rise, so a helper that was put aside with an old one cannot claim it."""
    atomic_add(sim.tickets, cell, sim.clock.first_ticket + place - sim.tickets[cell])


@inline
def _list_due(sim: Sim, first: int) -> None:
    """Of 64 partitions."""
    clock, bits = sim.clock, 0
    for thread in range(len(sim.workers)):
        word = queue_of(sim, thread, clock.window_queue, first) >> 6
        bits, sim.has_events[word] = bits | sim.has_events[word], 0
    while bits:
        sim.due_partitions[clock.due] = first + lowest_bit(bits)
        clock.due, bits = clock.due + 1, bits ^ (1 << lowest_bit(bits))


@kernel
def _close_window(sim: Sim) -> None:
    """Find the next window that has anything in it."""
    clock, window_ps, used = sim.clock, sim.settings.window_ps, 0
    for at in range(clock.due):
        partition = sim.due_partitions[at]
        for thread in range(len(sim.workers)):
            sim.has_events[queue_of(sim, thread, clock.window_queue, partition) >> 6] = 0  # short links set it again
        due_ps = next_deferred_ps(sim, partition)
        if due_ps < sim.calendar[partition].due_ps:
            clock.first_in_calendar = bring_forward(sim.calendar, clock.first_in_calendar, partition, due_ps)
    for thread in range(len(sim.workers)):
        sim.workers[thread].used_queues &= ~(1 << clock.window_queue)
        used |= sim.workers[thread].used_queues
    next_ps = first_due_ps(sim.calendar, clock.first_in_calendar)
    if next_ps != NEVER:
        next_ps -= (next_ps - clock.start_ps) % window_ps
    if used:
        next_ps = min(
            next_ps, clock.start_ps + window_ps * lowest_bit((used | used << WINDOW_QUEUES) >> clock.window_queue)
        )
    clock.is_open, clock.next_ps, sim.handover.is_current = False, next_ps, False
    clock.done_ps = min(clock.start_ps + window_ps, clock.pause_ps, clock.stop_ps)


@kernel
def _claim_and_run(sim: Sim) -> bool:
    """Go on with the thread's claim, or make one. Returns whether there was anything to do."""
    worker = sim.worker
    if not worker.claimed and not _claim(sim):
        return False
    while worker.next_due < worker.end_due:
        if not worker.is_open:
            if not open_partition(sim, sim.due_partitions[worker.next_due]):
                return True
            worker.is_open = True
            if worker.next_due + 1 < worker.end_due:
                prefetch_partition(sim, sim.due_partitions[worker.next_due + 1])
        if not run_events(sim):
            return True
        worker.is_open, worker.next_due = False, worker.next_due + 1
    count, worker.claimed = worker.claimed, 0
    atomic_add(sim.tickets, DONE_TICKETS, count)
    return True


@inline
def _claim(sim: Sim) -> bool:
    worker, threads = sim.worker, len(sim.workers)
    for step in range(threads):
        cells = (worker.index + step - threads * (worker.index + step >= threads)) * TICKET_CELLS
        ticket, end_ticket = atomic_load(sim.tickets, cells + NEXT_TICKET), atomic_load(sim.tickets, cells + END_TICKET)
        if ticket < end_ticket:
            left = end_ticket - ticket
            count = left if threads == 1 else min(left, max(left // _LEFT_PER_CLAIMED, _FEWEST_PER_CLAIM))
            if atomic_replace(sim.tickets, cells + NEXT_TICKET, ticket, ticket + count):
                worker.claimed, worker.next_due = count, ticket - sim.clock.first_ticket
                worker.end_due = worker.next_due + count
                return True
    return False


@inline
def _wait(sim: Sim, spins: int) -> int:
    if spins > _SPINS_BEFORE_YIELD:
        call_function(sim.settings.yield_address, sim.worker)
    return spins + 1


@inline
def _must_return(sim: Sim) -> bool:
    must_return = 0
    for thread in range(len(sim.statuses)):
        must_return |= sim.statuses[thread].must_return
    return must_return != 0


@inline
def _count_events(sim: Sim) -> int:
    events = 0
    for thread in range(len(sim.workers)):
        events += sim.workers[thread].events
    return events


@rare
def _close_series(sim: Sim, now: int) -> None:
    for index in range(len(sim.ports)):
        close_bin(sim, index, now)
        if sim.ports[index].flow_control == PFC and sim.ports[index].blocked:
            end_pause(sim, index, now)
