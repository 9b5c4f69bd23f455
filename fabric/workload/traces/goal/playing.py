"""The kernel that plays a schedule on an instant network. Operations are numbered across all ranks."""

from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE, Frame, Record, Table, flag, i32, i64, link, u8
from fabric.jit.skew_heap import HeapNode, bring_forward, first_due_ps, without_root
from fabric.workload.trace import Kind

COMPUTE, SEND, RECV = int(Kind.COMPUTE), int(Kind.SEND), int(Kind.RECV)
MOST_INHERITED = 8  # more dependencies are joined first, or a chain of irequires would square their number
# Queues. At one instant operations finish first, then transfers start, and then calcs.
FINISHING, TRANSFERS, CALCS, MAILBOXES = range(4)
_EVENTS_PER_SLICE = 1 << 21


class Task(Record):
    """An operation as it is played. Its position is its place among its rank's, in the order in which they start."""

    duration_ps: i64
    first_after: i64  # in `Rehearsal.after`, like the next
    end_after: i64
    rank: i32
    cpu: i32  # in `Rehearsal.cpus`
    unmet: i32
    position: link
    match: link  # a receive's send, or a send's receive
    listed_for: link  # the last operation to list it as one that it follows
    listed_join_for: link
    kind: u8
    has_join: flag  # a gap at the next position follows all that it does


class Dependency(Record):
    other: i32
    on_start: flag


class Cpu(Record):
    free_ps: i64
    last_calc: link


class Queue(Record):
    first: link  # in `Rehearsal.next_places`
    last: link


class Progress(Record):
    now_ps: i64
    started: i64  # of those that take time; it orders the ones that end together
    listed: i64  # of `Rehearsal.after`
    seen: i64  # of the operations, in the search for those that wait for nothing
    first_running: link
    is_over: flag


class Rehearsal(Frame):
    """A transfer has a place for each mix of wildcards that is in use, since a send waits under all of them."""

    progress: Progress
    tasks: Table[Task]
    first_required: Table[i64]  # by operation, into the next
    required: Table[Dependency]
    first_followers: Table[i64]  # likewise
    followers: Table[Dependency]
    cpus: Table[Cpu]
    positions: Table[i32]  # by rank: how many are given out
    running: Table[HeapNode]  # by operation
    queues: Table[Queue]  # from MAILBOXES on, two for each pattern: of receives, and of sends
    mailboxes: Table[i32]  # by mix and operation: the first of those two
    next_places: Table[i32]  # likewise: the next in its queue
    after: Table[i32]  # operations, or ~n for the join of n


@kernel
def play_slice(play: Rehearsal) -> int:
    """Returns 1, since a kernel that fails returns 0."""
    progress = play.progress
    while progress.seen < len(play.tasks):
        _start_if_ready(play, progress.seen)
        progress.seen += 1
    for _ in range(_EVENTS_PER_SLICE):
        if play.queues[FINISHING].first != NONE:
            _finish(play, _dequeue(play, FINISHING))
        elif play.queues[TRANSFERS].first != NONE or play.queues[CALCS].first != NONE:
            _start(play, _dequeue(play, CALCS if play.queues[TRANSFERS].first == NONE else TRANSFERS))
        elif progress.first_running != NONE:
            progress.now_ps = play.running[progress.first_running].due_ps
            while first_due_ps(play.running, progress.first_running) == progress.now_ps:
                _enqueue(play, FINISHING, progress.first_running)
                progress.first_running = without_root(play.running, progress.first_running)
        else:
            progress.is_over = True
            break
    return 1


@kernel
def _enqueue(play: Rehearsal, number: int, place: int) -> None:
    queue = play.queues[number]
    if queue.first == NONE:
        queue.first = place
    else:
        play.next_places[queue.last] = place
    queue.last, play.next_places[place] = place, NONE


@kernel
def _dequeue(play: Rehearsal, number: int) -> int:
    place = play.queues[number].first
    play.queues[number].first = play.next_places[place]
    return place


@inline
def _start_if_ready(play: Rehearsal, index: int) -> None:
    if not play.tasks[index].unmet:
        _enqueue(play, CALCS if play.tasks[index].kind == COMPUTE else TRANSFERS, index)


@kernel
def _start(play: Rehearsal, index: int) -> None:
    task, progress = play.tasks[index], play.progress
    cpu, start_ps, task.first_after = play.cpus[task.cpu], progress.now_ps, progress.listed
    _list_required(play, index)
    # A calc holds its cpu, which a send needs too. A calc of no length only joins dependencies.
    if cpu.last_calc != NONE and (task.duration_ps > 0 or (task.kind == SEND and cpu.free_ps > start_ps)):
        _list(play, index, cpu.last_calc)
        start_ps = max(start_ps, cpu.free_ps)
    end_ps, task.end_after = min(start_ps + task.duration_ps, NEVER - 1), progress.listed
    if task.duration_ps:
        cpu.last_calc, cpu.free_ps = index, end_ps
    if task.kind == RECV:
        _post(play, index)
    elif end_ps == progress.now_ps:
        _enqueue(play, FINISHING, index)
    else:
        play.running[index].order = progress.started = progress.started + 1
        progress.first_running = bring_forward(play.running, progress.first_running, index, end_ps)
    task.has_join = _release(play, index, True) and task.end_after - task.first_after > MOST_INHERITED
    task.position = play.positions[task.rank]
    play.positions[task.rank] += 1 + task.has_join


@inline
def _list_required(play: Rehearsal, index: int) -> None:
    """To wait for another's start is to follow all that that follows."""
    for at in range(play.first_required[index], play.first_required[index + 1]):
        required = play.required[at].other
        if not play.required[at].on_start:
            _list(play, index, required)
        elif play.tasks[required].has_join:
            _list(play, index, ~required)
        else:
            for inherited in range(play.tasks[required].first_after, play.tasks[required].end_after):
                _list(play, index, play.after[inherited])


@kernel
def _list(play: Rehearsal, index: int, followed: int) -> None:
    """Once, however often it is named."""
    task = play.tasks[max(followed, ~followed)]
    if followed < 0:
        last, task.listed_join_for = task.listed_join_for, index
    else:
        last, task.listed_for = task.listed_for, index
    if last != index:
        play.after[play.progress.listed] = followed
        play.progress.listed += 1


@kernel
def _release(play: Rehearsal, index: int, on_start: bool) -> bool:
    """Those that wait for its start, or else for its end. Returns whether there are any."""
    has_followers = False
    for at in range(play.first_followers[index], play.first_followers[index + 1]):
        if play.followers[at].on_start == on_start:
            play.tasks[play.followers[at].other].unmet -= 1
            _start_if_ready(play, play.followers[at].other)
            has_followers = True
    return has_followers


@inline
def _finish(play: Rehearsal, index: int) -> None:
    if play.tasks[index].kind == SEND:
        _deliver(play, index)
    _release(play, index, False)


@inline
def _post(play: Rehearsal, receive: int) -> None:
    """It takes the oldest message that fits, or waits."""
    mailbox, count = play.mailboxes[receive], len(play.tasks)
    while play.queues[mailbox + 1].first != NONE:
        send = _dequeue(play, mailbox + 1) % count
        if play.tasks[send].match == NONE:
            _meet(play, send, receive)
            return
    _enqueue(play, mailbox, receive)


@inline
def _deliver(play: Rehearsal, send: int) -> None:
    """To the oldest receive that it fits, or it waits."""
    oldest, count = NONE, len(play.tasks)
    for at in range(send, len(play.mailboxes), count):
        receive = play.queues[play.mailboxes[at]].first
        if receive != NONE and (oldest == NONE or play.tasks[receive].position < play.tasks[oldest].position):
            oldest = receive
    if oldest != NONE:
        _meet(play, send, _dequeue(play, play.mailboxes[oldest]))
        return
    for at in range(send, len(play.mailboxes), count):
        _enqueue(play, play.mailboxes[at] + 1, at)


@inline
def _meet(play: Rehearsal, send: int, receive: int) -> None:
    play.tasks[send].match, play.tasks[receive].match = receive, send
    _enqueue(play, FINISHING, receive)
