"""What the packet engine adds to the core's state."""

from fabric.engine.core.executor.state import ENGINE_POOLS, Status
from fabric.engine.core.state import (
    Core,
    PacketEvent,
    Timer,
)
from fabric.engine.outcome import PauseEvent
from fabric.engine.packet.tails.state import Count, Gap, Split, Stall, Trip
from fabric.jit.records import Record, Table, f64, flag, i32, i64, link, u8, u16
from fabric.jit.skew_heap import HeapNode
from fabric.plan.lanes import Service
from fabric.policy.call import Call, CandidateRecord, HopRecord

# Pools.
HOST_FIELDS, QUEUED, EVENT_CHUNKS, DEFERRED, PAUSE_LOG, SAMPLES, TRIPS = range(ENGINE_POOLS, ENGINE_POOLS + 7)
POOLS = TRIPS + 1
# A signal's tie says what it is: a pause or a credit, news of a fault, or a reminder of the watchdog or a timer.
FROM_PEER, FAULT, WATCH, PORT_TIMER = range(4)
# How a policy can fail.
RAISED, BAD_RATE, BAD_WINDOW, ENDLESS_TIMERS, VOID_ENTROPY, BAD_CREDIT, BAD_PRIORITY, BAD_CHOICE, VOID_TURN = range(
    1, 10
)
# Cells of `Sim.tickets`: a cache line for the count of those that are done, and then one for each thread's share.
TICKET_CELLS = 8
DONE_TICKETS, NEXT_TICKET, END_TICKET = 0, TICKET_CELLS, TICKET_CELLS + 1


MOST_TIMEOUTS = 16  # in a row; then the connection gives up
MAX_TIMER_CALLS = 10**7  # to catch up one end's late timers, which takes many only if they restart each other
WINDOW_QUEUES = 16  # for as many windows, this one included
BUCKETS = 4096  # of a thread's calendar queue
CHUNK_BITS = 4
CHUNK_EVENTS = 1 << CHUNK_BITS
DELAY_BITS, DELAY_BUCKETS = 9, 55 << 9
QUEUE_BITS, QUEUE_BUCKETS = 5, 59 << 5  # enough for any 64-bit length
QUEUE_TIME_SHIFT = 10  # in picoseconds, the times of many ports could overflow their sum
RECIPROCAL_BITS = 52  # enough to divide any time within the window queues' reach exactly


class Lane(Record):
    """One lossless class of a port: a PFC priority or a virtual channel. Half a cache line."""

    shared_bytes: i64  # buffered, of what came in by it; likewise the next
    headroom_bytes: i32
    credit_bytes: i32  # what the peer has room for
    first_queued: link
    last_queued: link
    first_ready: link  # connections that start here and may send
    last_ready: link


class Share(Record):
    """One class at one port. Classes of one priority take turns by start-time fair queueing."""

    next_tag: f64
    served_tag: f64  # of the last packet of this priority; kept by its leader
    queued_bytes: i64
    last_rank: i32  # whose connection sent last, under round robin
    last_lane: u8


class Watchdog(Record):
    """The watchdog of one lane."""

    changed_ps: i64  # when its pause last began or ended
    reminder_ps: i64


class Intake(Record):
    """How fast a host takes in what comes by one port."""

    ps_per_byte: f64  # 0 unless a fault slows it
    done_ps: i64


class PortCounters(Record):
    """A port's counters, apart from the port because few packets touch them."""

    marks: i64
    pauses: i64  # that it sent
    drops: i64  # for want of room to wait for it
    corrupted: i64  # data that came in by it, and was lost on the link or could go no further
    trims: i64
    cnps_sent: i64
    cnps_received: i64
    queued_control_bytes: i64  # counted only under trimming
    watchdog_trips: i64
    paused_ps: i64
    paused_since_ps: i64
    max_queue_bytes: i64
    binned_bytes: i64  # of `Port.sent_bytes`
    bin_start_ps: i64
    busy_connections: i32  # that start here
    # A bit for each lane.
    signalled: u8  # the peer's last frame was a pause
    paused: u8  # by that, or by a storm
    tripped: u8  # the watchdog has made it lossy


class MetQueue(Record):
    """One of the queues that a packet has waited in, drawn in proportion to its waits."""

    length_bytes: i64
    joined_bytes: i64  # the length of the latest, as it joined
    port: i32


class HostFields(Record):
    """The part of a packet that only hosts read. It stays where it is, and the ACK takes it over."""

    sent_ps: i64
    number: i64  # in its connection; for an ACK or a NAK, the next that the receiver expects
    connection: i32
    message: i32  # for a selective ACK or NAK, how far past `number` the packet that it answers lies
    entropy: u16
    payload_bytes: u16
    is_data: flag
    wants_ack: flag
    ends_message: flag
    more_follows: flag


class Contender(Record):
    """An event that shares its bucket of the calendar queue."""

    key: i64
    row: i64  # in `Sim.window_events`
    left: i32  # in the bucket's heap
    right: i32


class Partition(Record):
    """How its events are spread over the buckets, and where its rows are."""

    node_mask: i64  # 0 if its nodes can reach each other within a window
    node_buckets: i64
    scale: i64  # buckets for each picosecond, as a binary fraction
    first_port: i32  # its own lie between these two
    end_port: i32
    first_node: i32  # its nodes, if they are consecutive; only prefetching relies on it
    end_node: i32


class Repair(Record):
    """A sender's part in selective repeat."""

    first_lost: i64  # none before it is
    judged_packet: i64  # all before it have arrived, or were found lost
    resent_ps: i64  # the last time that it resent
    resent_before: i64  # its `next_packet` then; 0 once that resend is answered


class TurnRequest(Record):
    """A receiver's part in its host's timer."""

    length_ps: i64  # of the turn that it waits for; 0 if none
    port: i32  # whose timer that is
    arrival_port: i32  # of its last packet


class HostTimer(Record):
    """Gives turns to the receivers that wait for one. A host has one for each port."""

    free_ps: i64
    requests: i64
    first_waiting: link  # in `Sim.turn_nodes`


class PortClock(Record):
    """When one policy's timers at one port run."""

    last_packet_ps: i64
    reminder_ps: i64


class PolicySlot(Record):
    """One policy, or the routing file. All their records lie in one row, and its own begin at these words."""

    address: i64
    hooks: i64  # a bit for each that it has
    spared_bytes: i64  # how much shorter its packets are than `Settings` says, even on the longest path
    params_at: i32
    sender_state_at: i32
    receiver_state_at: i32
    host_state_at: i32
    port_state_at: i32
    switch_state_at: i32
    header_at: i32
    priorities: i32
    has_telemetry: flag


class Probe(Record):
    """One word of state that samples keep."""

    source: i32  # OF_SENDER, ...
    word: i32


class Sample(Record):
    """How a hook left things, the last time in a bin of the series."""

    time_ps: i64
    rate_bps: f64
    window_bytes: f64
    subject: i32  # in `Sim.last_samples`
    is_used: flag


class Clock(Record):
    """Only the leading thread writes it, and only between windows."""

    started_hosts: i64
    is_open: flag  # a window is under way
    start_ps: i64
    end_ps: i64  # sooner than a window after that, if the run stops or pauses
    next_ps: i64  # where the next window starts
    window_queue: i64  # this window's
    due: i64  # partitions in this window
    first_ticket: i64
    first_in_calendar: link

    stop_ps: i64  # no event runs from here on
    pause_ps: i64  # events from here on wait for Python to change the fabric
    done_ps: i64  # all events before it have run
    is_changing: flag  # the slice only spreads the news of that change
    reroutes: flag  # and finds every connection its new path
    unnotified: i64  # how many ports and hosts have yet to hear
    until_ps: i64  # no window of this slice starts from here on
    until_events: i64
    closing_ps: i64  # if not 0, the slice only closes the series there

    shown_ps: i64  # the hybrid engine has shown policies times up to here, so hosts' clocks read no less


class Worker(Record):
    """One thread's place and counters."""

    padded = True

    index: i64
    events: i64
    last_event_ps: i64
    used_queues: i64  # a bit each

    # Where it is, so that it can return to Python after any event.
    claimed: i64
    next_due: i64
    end_due: i64
    partition: i64
    is_open: flag  # its events are in the buckets
    contenders: i64
    outgoing_events: i64
    wanted_events: i64
    used_words: i64  # of `Sim.used_buckets`, a bit each
    node_mask: i64  # these three are its `Partition`
    node_buckets: i64
    scale: i64

    data_packet_hops: i64
    sent_packets: i64
    delivered_packets: i64
    discarded_packets: i64
    retransmits: i64
    timeouts: i64
    link_retries: i64
    notifications: i64
    delivered_bytes: i64

    failure: i64
    failed_hook: i64
    failed_policy: i64
    failed_end: i64  # or none
    failed_node: i64
    failed_ps: i64


class Sim(Core):
    """Everything, through one pointer. `Threads` lists what each thread has to itself."""

    clock: Clock
    worker: Worker
    workers: Table[Worker]
    statuses: Table[Status]
    tickets: Table[i64]

    lanes: Table[Lane]  # by port and lane
    counters: Table[PortCounters]
    loss_rates: Table[f64]  # by port
    services: Table[Service]  # by lane
    shares: Table[Share]  # by port and class
    watchdogs: Table[Watchdog]  # by port and lane
    intakes: Table[Intake]  # by port
    interfaces_free_ps: Table[i64]  # by host, direction and interface
    pause_log: Table[PauseEvent]
    changed_ports: Table[i32]
    queued: Table[PacketEvent]
    host_fields: Table[HostFields]
    met_queues: Table[MetQueue]  # by HostFields, but only under a timeline
    delay_counts: Table[i64]  # by bucket
    queue_ticks: Table[i64]  # by bucket, and by port or whether it is NVLink's

    window_events: Table[PacketEvent]
    chunk_links: Table[i32]
    outbox: Table[PacketEvent]
    outbox_places: Table[i32]  # each event's partition, and then its row of `window_events`
    last_events: Table[i32]  # by thread, window and partition
    has_events: Table[i64]  # likewise, a bit each
    has_events_words: Table[i64]  # by thread and window: bit n is for words n, n + 64, ... of `has_events`
    deferred_events: Table[PacketEvent]
    deferred_nodes: Table[HeapNode]
    first_deferred: Table[i32]  # by partition
    calendar: Table[HeapNode]  # by partition: when its first deferred event is due
    due_partitions: Table[i32]

    partitions: Table[Partition]
    contenders: Table[Contender]
    first_events: Table[i32]  # by bucket: its one row of `window_events`, or ~n for the heap of contenders at n
    used_buckets: Table[i64]  # a bit each

    repairs: Table[Repair]
    rings: Table[u8]  # by end: what it knows of each packet in flight, in two bits
    timers: Table[Timer]  # by end and number
    turn_requests: Table[TurnRequest]  # by connection, like the next
    turn_nodes: Table[HeapNode]
    host_timers: Table[HostTimer]  # by port
    port_clocks: Table[PortClock]  # by port and policy
    port_timers: Table[Timer]  # by those and number
    random_states: Table[i64]  # by node
    candidates: Table[CandidateRecord]

    # The policies' records, as 8-byte words. Those named `fresh` hold one row's starting values.
    policies: Table[PolicySlot]
    call: Call
    params: Table[i64]
    fresh_sender_state: Table[i64]
    fresh_receiver_state: Table[i64]
    fresh_host_state: Table[i64]
    fresh_port_state: Table[i64]
    fresh_switch_state: Table[i64]
    fresh_header: Table[i64]
    sender_states: Table[i64]
    receiver_states: Table[i64]
    host_states: Table[i64]
    port_states: Table[i64]
    switch_states: Table[i64]  # by node, from the first that forwards
    headers: Table[i64]  # by fields
    control_header: Table[i64]
    hop_records: Table[HopRecord]  # by HostFields and hop
    hop_counts: Table[i32]  # by fields

    probes: Table[Probe]
    samples: Table[Sample]
    sample_words: Table[i64]  # by sample and probe
    last_samples: Table[i32]  # by port, then host, then end: 1 + its sample; NONE before the first; 0 if not followed

    # These are empty unless the tail is explained.
    owners: Table[i32]  # by rank: its job, or after the jobs its flow's tag
    stalls: Table[Stall]  # by port and lane
    counts: Table[Count]  # by port
    trip_of: Table[i32]  # by HostFields: 1 + its trip, or 0 if it is not followed
    trips: Table[Trip]
    departures: Table[Split]  # by trip: its message's time until it left
    gaps: Table[Gap]  # by connection, like the next
    totals: Table[Split]
    openings: Table[Split]  # by message, like the next two
    leads: Table[Split]  # its op's chain when it was posted
    message_splits: Table[Split]
    chains: Table[Split]  # by op
    span_splits: Table[Split]
