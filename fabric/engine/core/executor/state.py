"""The executor's state: the workload as it runs, its alarms, and pools of slots."""

from fabric.jit.records import Frame, Record, Table, f64, flag, i32, i64, link, moment, u8, u16, volatile
from fabric.jit.skew_heap import HeapNode
from fabric.workload.program import Op, Rank
from fabric.workload.schedule import Home, Pass, Peer, Protocol, Role

# Pools. An engine numbers its own from ENGINE_POOLS.
MESSAGES, SPANS, EARLY_ARRIVALS, SUBCHANNELS, CONNECTIONS, ENGINE_POOLS = range(6)
# Phases of an op.
WAITING, READY, RUNNING, FINISHED = range(4)
# Phases of a message or a span. The driver collects those that are DONE, and frees their slots.
UNUSED, OPEN, DONE = range(3)
PART = 3  # of a message that is split over queue pairs
CLEAR_TO_SEND = 4  # a clear-to-send on its way; results leave it out
OP_PARTS = 2**16  # what `OpState.skipped_parts` counts in


class FreeList(Record):
    """One thread's free slots of one pool: a stack in `Work.free_slots`."""

    bottom: i64
    top: i64


class Status(Record):
    """How far one thread has come."""

    padded = True

    must_return: volatile  # a pool is low, a policy failed, or the slice's time is up
    finished_ranks: i64
    finished_ops: i64
    nvlink_bytes: i64  # of the payload that the engine counts as delivered
    last_finished: link  # of the ops that a timeline started, and has yet to hear of


class Handover(Record):
    """What an engine and a timeline tell each other. With one, jobs' ops start only when it says so."""

    address: i64  # of the timeline's code, which takes `Work.timeline`; 0 if there is none
    earliest_ps: i64  # at which an op can still start
    until_ps: i64  # the timeline runs its events before this
    window_ps: i64  # and not past the end of a window in which it starts an op; 1 for an engine with none
    window_start_ps: i64  # of any one
    next_ps: moment  # its next event
    now_ps: i64  # its latest
    done_ps: i64  # when its last rank finished
    last_started: link  # of the ops whose alarms the engine has yet to set, each for its `free_ps`
    is_current: flag  # it has heard of all that the engine has done, and has run as far as it may


class FrameStart(Record):
    word: i64


class OpState(Record):
    started_ps: i64
    free_ps: i64  # when the latest work on a step ends
    ideal_ps: i64  # how far it has come on the ideal clock: see `executor/ranks.py`
    unmet: i32  # dependencies
    unopened: i32  # subchannels
    first_subchannel: link
    unacknowledged: i32
    last_early: link
    iteration: i32  # its messages meet only ops of the same; under a timeline, the number of its sample
    next: link  # in `Status.last_finished` or `Handover.last_started`
    skipped_parts: u16  # a sample may run only a share of it
    phase: u8


class Subchannel(Record):
    """Where a running op has got to in one of its chains of passes."""

    step: i64
    pieces: i64  # for each peer of the pass
    run_pieces: i64  # fewer, if only a share of the op runs
    scale: f64  # of their sizes, so that they make up just that share
    free_ps: i64  # when it may next act
    held_ps: i64  # when it may begin its next step
    copy_ps: i64  # of the step's piece, if that goes on after posting
    at: link  # its pass; none once it is through
    lap: i32
    awaited: i32  # messages of this step that have yet to arrive
    next_peer: i32  # the step has yet to post to these
    end_peer: i32
    last_early: link
    next: link
    has_worked: flag


class RankState(Record):
    iteration: i64
    iteration_start_ps: i64
    changed_ps: i64  # when `working` or `communicating` last changed
    idle_ps: i64  # with only communication in progress, in this iteration
    ideal_ps: i64  # the latest of its finished ops'
    unfinished: i32
    working: i32  # compute and gaps in progress
    communicating: i32


class EarlyArrival(Record):
    """Messages that came before their op reached the step that takes them."""

    iteration: i64
    step: i64
    ideal_ps: i64  # the latest of theirs
    at: i32  # the pass
    messages: i32
    next: link


class Message(Record):
    size_bytes: i64
    offset_bytes: i64  # in the buffer
    iteration: i64
    target_step: i64
    posted_ps: i64  # may lie ahead, and the engine holds it until then
    arrived_ps: i64  # NEVER until then; likewise the next
    acknowledged_ps: i64
    ideal_ps: i64  # its op's, when it was posted
    alone_ps: i64  # until acknowledged, had it been alone at line rate
    packet_wait_ps: i64  # in queues, of one of its packets; kept only under a timeline, as is that queue
    queue_bytes: i64  # at `queue_port`, where that packet waited
    first_packet: i64  # in its connection's numbering; likewise the next two
    end_packet: i64
    first_byte: i64
    op: i32
    target_op: link
    target_pass: i32
    src: i32  # its rank's host, or another of that server
    dst: i32
    connection: i32
    next: link
    whole: link  # the message that it is a part of
    arrived_packets: i64  # counted only where they may come in any order
    queue_port: i32
    channel: u8
    unarrived_parts: u8
    unacknowledged_parts: u8
    phase: u8


class Span(Record):
    """One rank's time in a collective, a send or a receive, or in an iteration."""

    start_ps: i64
    end_ps: i64
    idle_ps: i64
    ideal_end_ps: i64  # of an iteration
    iteration: i64
    rank: i32
    op: link  # none for an iteration
    phase: u8


class Work(Frame):
    """What the executor sees. Each thread has its own `status` and `free_lists`."""

    status: Status
    handover: Handover
    timeline: FrameStart
    free_lists: Table[FreeList]
    free_slots: Table[i32]

    ranks: Table[Rank]
    ops: Table[Op]
    successors: Table[i32]
    members: Table[i32]
    split_bytes: Table[i64]
    slowdowns: Table[f64]
    roles: Table[Role]
    first_passes: Table[i32]
    passes: Table[Pass]
    peers: Table[Peer]
    protocols: Table[Protocol]
    homes: Table[Home]

    rank_states: Table[RankState]
    op_states: Table[OpState]
    alarms: Table[HeapNode]  # op n has alarm n; an engine's own follow those
    first_alarms: Table[i32]  # by host
    messages: Table[Message]
    spans: Table[Span]
    subchannels: Table[Subchannel]
    early_arrivals: Table[EarlyArrival]
