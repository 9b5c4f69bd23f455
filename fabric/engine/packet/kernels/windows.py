"""Lookahead windows. Nothing crosses between partitions within one, so each runs alone, on any thread.

The leading thread opens and closes windows, and every thread claims partitions by ticket. The leader waits only
for partitions that were claimed, so a helper that the system has put aside holds nobody up.
"""

from fabric.engine.executor.ranks import start_iteration
from fabric.engine.packet.kernels.agenda import ROOT, schedule
from fabric.engine.packet.kernels.events import expect_alarm, run_partition
from fabric.engine.packet.kernels.series import close_bin, end_pause
from fabric.engine.packet.state import DONE_TICKETS, IS_RUNNING, LAST_TICKET, MAILED_PARTITIONS, NEXT_TICKET, PFC, Sim
from fabric.engine.state import NEVER
from fabric.native.kernel import atomic_add, atomic_load, atomic_replace, atomic_swap, call_function, inline, kernel
from fabric.native.records import NONE

_SPINS_BEFORE_YIELD = 2000
_CLAIMS_PER_THREAD = 8
_FEWEST_PER_CLAIM = 4


@kernel
def run_slice(sim: Sim) -> int:
    """Each thread's entry. Returns 1, since a kernel that fails returns 0."""
    if sim.worker.index:
        spins = 0
        while atomic_load(sim.shared, IS_RUNNING):
            spins = 0 if _claim_and_run(sim) else _wait(sim, spins)
    elif sim.clock.closing_ps:
        _close_series(sim, sim.clock.closing_ps)
    else:
        _lead(sim)
    return 1


@kernel
def _lead(sim: Sim) -> None:
    clock = sim.clock
    if not clock.has_started:
        _start(sim)
    events = 0
    while clock.is_open or (clock.next_ps < clock.until_ps and events < clock.until_events):
        if not clock.is_open:
            _open_window(sim)
        if not _run_window(sim):
            return
        events = _close_window(sim)


@kernel
def _start(sim: Sim) -> None:
    for rank in range(len(sim.ranks)):
        host = sim.ranks[rank].host
        start_iteration(sim, rank, sim.ranks[rank].start_ps)
        expect_alarm(sim, host)
        _enter_in_calendar(sim, sim.nodes[host].partition, _next_event_ps(sim, sim.nodes[host].partition))
    sim.clock.has_started, sim.clock.next_ps = True, sim.calendar[ROOT].due_ps


@kernel
def _open_window(sim: Sim) -> None:
    """Due are the partitions with mail, which are listed already, and those with an event in the window."""
    clock = sim.clock
    clock.is_open, clock.parity = True, 1 - clock.parity
    clock.start_ps, clock.end_ps = clock.next_ps, min(clock.next_ps + sim.settings.lookahead_ps, clock.until_ps)
    clock.due, sim.shared[MAILED_PARTITIONS] = sim.shared[MAILED_PARTITIONS], 0
    partitions_at = clock.parity * len(sim.partition_agendas)
    while sim.calendar[ROOT].due_ps < clock.end_ps:
        partition = sim.calendar[ROOT].order
        _enter_in_calendar(sim, partition, NEVER)
        if sim.inboxes[partitions_at + partition] == NONE:
            sim.due_partitions[partitions_at + clock.due] = partition
            clock.due += 1


@kernel
def _run_window(sim: Sim) -> bool:
    """Returns whether every partition reached the window's end."""
    sim.clock.first_ticket = sim.shared[LAST_TICKET]
    last_ticket = sim.clock.first_ticket + sim.clock.due
    atomic_swap(sim.shared, LAST_TICKET, last_ticket)
    spins = 0
    while atomic_load(sim.shared, DONE_TICKETS) < last_ticket:
        spins = 0 if _claim_and_run(sim) else _wait(sim, spins)
    must_return = 0
    for thread in range(len(sim.statuses)):
        must_return |= sim.statuses[thread].must_return
    return not must_return


@kernel
def _close_window(sim: Sim) -> int:
    """Find when the next window starts. Returns the events so far."""
    clock, partitions = sim.clock, len(sim.partition_agendas)
    next_ps, events = NEVER, 0
    for at in range(clock.parity * partitions, clock.parity * partitions + clock.due):
        partition = sim.due_partitions[at]
        due_ps = _next_event_ps(sim, partition)
        next_ps = min(next_ps, due_ps)
        if sim.inboxes[(1 - clock.parity) * partitions + partition] == NONE:
            _enter_in_calendar(sim, partition, due_ps)
    for thread in range(len(sim.workers)):
        worker = sim.workers[thread]
        next_ps, events, worker.first_mail_ps = min(next_ps, worker.first_mail_ps), events + worker.events, NEVER
    clock.is_open, clock.next_ps = False, min(next_ps, sim.calendar[ROOT].due_ps)
    return events


@kernel
def _claim_and_run(sim: Sim) -> bool:
    """Returns whether there were tickets left."""
    ticket, last_ticket = atomic_load(sim.shared, NEXT_TICKET), atomic_load(sim.shared, LAST_TICKET)
    if ticket >= last_ticket:
        return False
    count = min(last_ticket - ticket, max(sim.clock.due // (_CLAIMS_PER_THREAD * len(sim.workers)), _FEWEST_PER_CLAIM))
    if atomic_replace(sim.shared, NEXT_TICKET, ticket, ticket + count):
        first = sim.clock.parity * len(sim.partition_agendas) + ticket - sim.clock.first_ticket
        for at in range(first, first + count):
            run_partition(sim, sim.due_partitions[at])
        atomic_add(sim.shared, DONE_TICKETS, count)
    return True


@inline
def _wait(sim: Sim, spins: int) -> int:
    if spins > _SPINS_BEFORE_YIELD:
        call_function(sim.settings.yield_address, sim.worker)
    return spins + 1


@inline
def _next_event_ps(sim: Sim, partition: int) -> int:
    return sim.agendas[sim.partition_agendas[partition] + ROOT].due_ps


@kernel
def _enter_in_calendar(sim: Sim, partition: int, due_ps: int) -> None:
    leaf = len(sim.calendar) // 2 + partition
    if sim.calendar[leaf].due_ps != due_ps:
        schedule(sim.calendar, 0, leaf, due_ps, partition)


@kernel
def _close_series(sim: Sim, now: int) -> None:
    for index in range(len(sim.ports)):
        close_bin(sim, index, now)
        if sim.settings.flow_control == PFC and sim.ports[index].blocked:
            end_pause(sim, index, now)
