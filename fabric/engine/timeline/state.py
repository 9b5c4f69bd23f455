"""The timeline's state.

A pattern is what a job repeats: one group's collective of one kind and size, or a send between two ranks. An instance
is one execution of it. A sample is an instance, or a share of one, that the engine simulates. A pace gathers the
samples of a pattern, or of several that are alike, and instances that are not simulated replay one of those.
"""

from fabric.engine.core.executor.state import Span, Status
from fabric.engine.core.heap import Entry
from fabric.engine.core.state import Core, End, Sender, Timer
from fabric.jit.records import Record, Table, f64, flag, i32, i64, link, moment, u8

# Tasks.
CONTRACT, SIGN, TRACE, START, RUN, RELOAD, CLOSE = range(7)
# The tables that grow, as rows of `Timeline.fills`.
VERTICES, EDGES, LOADS, INSTANCES, SAMPLES, FINISHES, TALLIES, DONE_SPANS, EVENTS, FINISHED_OPS = range(10)
# Kinds of vertex.
JOIN, MEMBER, ALONE, BOUNDARY = range(4)
# Kinds of event. The subject is a vertex, an instance, or a sample and its member.
READY, LEAVE, REVIEW, PULL, RETRY, FLOW = range(6)
KIND_BITS, MEMBER_BITS = 3, 24
# What an instance is doing. It is PENDING while members gather, and between a sample and a replay.
PENDING, SIMULATED, REPLAYED, AWAITING_PACE, OVER = range(5)

MOST_SOURCES = 4  # that a stretch of compute may wait for, before it becomes a vertex
FULL_LOAD = 2**20  # loads are whole numbers, so that taking one off leaves no remainder


class Fill(Record):
    """Of a table that grows. A task returns once fewer than `margin` rows are left."""

    used: i64
    size: i64
    margin: i64


class Progress(Record):
    task: i64
    items: i64  # that it goes through: ranks, exchanges, patterns or instances
    cursor: i64
    is_short: flag  # of rows in some table
    most_edges: i64  # from one vertex
    most_events: i64  # that one event can cause, but for reviews
    stamp: i64

    ranks: i64  # of jobs
    finished_ranks: i64
    next_flow: i64  # in `Timeline.flow_starts_ps`
    next_fault_ps: i64
    epoch: i64  # counts faults, and the starts of flows
    warmup_ps: i64
    precision: f64  # of a pace's mean, at which its sampling ends
    last_free_instance: link
    replaying_in_fabric: i64  # instances that are not sheltered
    replayed_in_fabric_ps: i64  # when one of those last ended

    levels: i64  # of priority
    row_words: i64  # of a port in `Timeline.port_words`
    spare_budget: f64  # in hops, for samples beyond their pace's allowance
    spare_cost: f64  # what is left of that
    unchecked_hops: f64  # that are yet to be replayed before the slice that a check would run ends
    checked_ps: i64  # where it does


class Vertex(Record):
    """An op that communicates; a point where compute waits for many; or the boundary of a rank's iterations."""

    ready_ps: i64
    ideal_ps: i64
    compute_ps: i64  # on the longest path to it from the start of the iteration
    error_ps: f64  # half the 95% interval of `ready_ps`
    op: link
    rank: i32
    last_edge: i32
    edges: i32
    dependencies: i32
    met: i32
    iteration: i32
    kind: u8
    is_in: flag  # it has entered its instance, and has not left


class Boundary(Record):
    """By rank."""

    start_ps: i64  # of its iteration
    vertex: i32


class Edge(Record):
    delay_ps: i64  # the longest path of compute from one vertex to the other
    target: i32
    next: i32


class Source(Record):
    delay_ps: i64
    vertex: i32


class Visit(Record):
    """An op of the rank that is being contracted."""

    met: i32
    sources: i32
    vertex: i32
    next: i32  # to visit


class Exchange(Record):
    """The ops that meet, in every iteration."""

    signature: i64  # the same for all those of a pattern
    members_at: i32
    pattern: i32
    first_instance: link  # open ones, by iteration
    last_instance: link


class Job(Record):
    running_ranks: i32
    has_begun: flag  # to send


class Communicator(Record):
    """The connections that some patterns share: a process group's, or those from one rank to another."""

    simulated_ps: i64  # when its latest sample ended
    replayed_ps: i64  # and its latest replay


class Pattern(Record):
    job: i32
    communicator: i32
    members_at: i32  # of an example
    members: i32
    reducers: i32
    pace: i32
    level: i32  # of its priority
    is_send: flag
    is_rooted: flag  # some members can finish before others have begun
    spreads: flag  # a connection's packets take several paths
    is_sheltered: flag  # it stays on NVLink, where no flow or fault reaches it
    has_policy: flag  # whose state carries over from one instance to the next

    # One instance's traffic.
    loads_at: i32
    loads: i32
    messages: f64
    size_bytes: f64
    packets: f64
    hops: f64
    turns: i64  # the fewest of any of its passes
    pieces: i64  # likewise, of those that have several
    is_pipeline: flag  # its pieces pass through several members, so it takes a while to fill
    nvlink_messages: f64
    nvlink_size_bytes: f64
    bottleneck_ps: f64  # on its busiest link
    receive_ps: i64  # a late receiver's own work

    instances: i64  # in the whole run
    begun: i64
    simulated: f64  # instances, like the next
    replayed: f64
    was_simulated: flag  # its latest, so its connections are warm
    is_novel: flag  # its latest was replayed from samples that were taken in other conditions

    first_instance: link  # of those that are open
    active: i32  # of those, the ones that all members have entered
    duty: f64  # the share of its loads that they put on the links
    contention: f64  # the share of its speed that fair sharing with all its neighbours would cost it now
    seen_contention: f64  # the same, with those that are simulated
    unseen_load: f64  # where those two are near: the most that replays put on one of its crowded links, as a share
    stamp: i64
    next_changed: link


class Bundle(Record):
    """By port. Where all traffic spreads evenly, the first of some ports that are alike takes the loads of them all."""

    first: i32
    next: link
    ports: i32


class Load(Record):
    """What one instance of a pattern sends by one port, or bundle."""

    wire_bytes: f64
    connections: f64  # that send data by it at a time; none for ACKs alone
    share: i32  # of its time, in FULL_LOAD, if the pattern's busiest link were always busy
    port: i32
    pattern: i32
    previous: i32  # among the port's, while the pattern has an open instance
    next: i32


class Link(Record):
    """By port."""

    wanted_until_ps: i64  # a pattern here has lately wanted a sample, so its neighbours are simulated too
    stamp: i64
    offered: i64  # the shares of its active loads, whatever their duty
    wanting: i32  # such samples under way
    first_load: link
    traced: link  # the load of the pattern that is being traced


class Usage(Record):
    """By port and level: the loads of that priority and above. Connections are counted in FULL_LOAD too."""

    load: i64
    connections: i64


class Instance(Record):
    first_ps: i64  # when its first member entered
    ready_ps: i64  # and its last
    ideal_ps: i64
    error_ps: f64
    arrived_ps: moment  # of a send, at a receiver that has yet to enter
    updated_ps: i64
    review_ps: moment
    awaiting_ps: i64  # since when it has waited for its pace's first sample
    progress: f64  # from 0 to 1
    probed_ps: i64  # that it spent in a probe, which counts as progress once its pace is known
    progress_before: f64  # its replay
    unaccounted: f64  # the share of its traffic that no sample has carried or stands for
    contended_ps: f64  # `Pattern.contention`, summed over time
    iteration: i32
    exchange: i32
    pattern: i32
    entered: i32
    left: i32
    sample: link  # that it runs or replays
    next_finish: i32  # of the sample that it replays
    next: link  # of its exchange, or in the free list
    next_of_pattern: link
    next_awaiting: link
    state: u8
    is_active: flag
    is_settled: flag  # on the sample that it replays


class Sample(Record):
    opened_ps: i64
    replayed_ps: i64  # the latest time before that at which the fabric had a replay
    start_ps: i64  # when its last member began
    end_ps: i64
    skew_ps: i64  # between its first member and its last
    time_ps: f64  # that the whole would have taken
    least_ps: f64  # of a part: the time of the whole on its busiest link, where that is known
    share: f64
    contended_ps: f64  # as for an instance
    seen_ps: f64  # likewise, of `Pattern.seen_contention`
    unseen_ps: f64  # and of `Pattern.unseen_load`
    contention: f64  # the mean that it saw
    weight: f64  # the instances that replayed it
    late_weight: f64  # those of them after the warmup
    epoch: i64
    pattern: i32
    instance: i32
    exchange: i32
    iteration: i32
    finished: i32  # members
    finishes_at: link  # none if it can never be replayed
    tallies_at: link
    tallies: i32
    previous: link  # of its pace
    is_warm: flag
    is_probe: flag
    is_wanted: flag  # for its own pace, and not as a neighbour


class Finish(Record):
    time_ps: i64
    member: i32


class Tally(Record):
    """By sample, load and counter: how much of what the port counted was the sample's."""

    count: f64
    port: i32


class Counter(Record):
    word: i32  # in `Timeline.port_words`
    is_at_peer: flag


class Pace(Record):
    cost: f64  # of one instance, in hops
    share: f64  # of an instance that a sample runs
    probe_share: f64  # if that is a part: a much smaller one, which shows how long it takes to start and to drain
    probe_ps: i64  # what that took; 0 until it has run
    allowance: f64  # instances
    noisy_allowance: f64  # if its samples scatter
    spent: f64
    instances: f64  # in the whole run
    timeouts: f64  # that random loss could cause an instance, at most
    is_pooled: flag  # between patterns

    last_sample: link
    samples: i32
    open_samples: i32
    running: i32  # those of them that all members have entered
    restarts: i32  # at faults, and as other jobs come and go
    last_awaiting: link
    sensitivity: f64  # to contention: 1 is fair sharing, and 0 none
    error: f64  # half the 95% interval of its mean, as a share
    chaos: f64  # the same, of the difference between two runs that simulated every instance
    longest_ps: f64  # from a first member in to the last out
    alone_ps: f64  # about how long it takes with no neighbour


class Timeline(Core):
    """The core's connections and messages are stand-ins here: one of each, to trace paths with."""

    statuses: Table[Status]  # the engine's
    engine_senders: Table[Sender]
    engine_ends: Table[End]
    timers: Table[Timer]
    port_words: Table[i64]  # its counters
    counters: Table[Counter]
    counted: Table[i64]  # by port and counter: what has been shared out, with the sent bytes first

    progress: Progress
    fills: Table[Fill]
    events: Table[Entry]
    finished_ops: Table[Entry]  # by number, so that the threads' order does not matter
    flow_starts_ps: Table[i64]
    done_spans: Table[Span]

    vertices: Table[Vertex]
    edges: Table[Edge]
    vertex_of_op: Table[i32]
    boundaries: Table[Boundary]
    visits: Table[Visit]
    sources: Table[Source]  # by visit

    exchanges: Table[Exchange]
    exchange_at: Table[i32]  # by `members_at`
    jobs: Table[Job]
    communicators: Table[Communicator]
    host_stamps: Table[i64]
    patterns: Table[Pattern]
    paces: Table[Pace]
    bundles: Table[Bundle]
    loads: Table[Load]
    links: Table[Link]
    usages: Table[Usage]
    simulated_usages: Table[Usage]
    instances: Table[Instance]
    samples: Table[Sample]
    finishes: Table[Finish]
    tallies: Table[Tally]
