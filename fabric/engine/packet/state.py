"""The packet engine's records. They hold indices, never addresses, so that any table can grow."""

from fabric.engine.state import Status, Work, moment
from fabric.native.records import Record, Table, f64, flag, i32, i64, link, u8, u16, u32
from fabric.policy.call import Call
from fabric.topology.routes import Axis, Branch

# Kinds of packet. All but data are control packets, which go first and need no buffer.
FREE, DATA, ACK, NAK, TO_SENDER, TO_RECEIVER, PAUSE, CREDIT = range(8)
# A packet's flags.
MARKED, WANTS_ACK, ENDS_MESSAGE, MORE_FOLLOWS, CORRUPT = 1, 2, 4, 8, 16
# Kinds of flow control.
LOSSY, PFC, CREDITS = range(3)
# How a policy can fail.
RAISED, BAD_RATE, BAD_WINDOW = 1, 2, 3
# Cells of `Sim.shared`, a cache line apart.
NEXT_TICKET, LAST_TICKET, DONE_TICKETS, IS_RUNNING, MAILED_PARTITIONS, SHARED_CELLS = range(0, 48, 8)


class Packet(Record):
    """One cache line. A packet keeps its slot from sender to receiver, and its ACK takes the slot back."""

    due_ps: i64  # when its last bit arrives
    sent_ps: i64
    number: i64  # in its connection; for an ACK or a NAK, the next that the receiver expects
    next: link
    connection: i32
    dst: i32
    message: i32
    came_in: i32  # the port, while it is buffered
    path: u32  # what ECMP hashes
    tie: u32  # orders arrivals at the same instant
    wire_bytes: u16
    entropy: u16
    kind: u8
    flags: u8
    lane: u8  # on the last link it crossed; for a pause, a bit for each lane that must stop
    payload_bytes: u16


class Port(Record):
    """Two cache lines: what leaves the port, and what comes in by it."""

    free_ps: i64
    delay_ps: i64
    ps_per_byte: f64
    sent_bytes: i64
    queued_bytes: i64  # data that waits to leave
    peak_bytes: i64  # in this bin of the series
    bin_end_ps: i64
    key: i64  # seeds its random choices

    node: i32
    peer: i32
    peer_partition: link  # none if it is this port's own
    agenda: i32  # where its partition's agenda starts
    leaf: i32  # there, for arrivals; the next is for departures
    limits: i32
    first_arriving: link
    last_arriving: link
    first_control: link
    last_control: link
    first_credit: link
    last_credit: link

    # A bit for each lane.
    backlog: u8  # it has something to send
    blocked: u8  # by a pause, or for want of credit
    pausing: u8  # the peer should stop
    announced: u8  # what the peer was last told

    last_lane: u8
    is_lossy: flag
    axis: u8  # these four are the port's `Turn`
    may_step: u8
    steps: u8
    first_lane: u8


class Lane(Record):
    """One lossless class of a port: a PFC priority or a virtual channel."""

    shared_bytes: i64  # buffered, of what came in by it; likewise the next
    headroom_bytes: i64
    credit_bytes: i64  # what the peer has room for
    first_queued: link
    last_queued: link
    first_ready: link  # connections that start here and may send
    last_ready: link
    forwarded_last: flag


class Limits(Record):
    """Thresholds, shared by the ports that have the same."""

    kmin_bytes: i64
    kmax_bytes: i64
    pmax: f64
    alpha: f64  # 0 where `xoff_bytes` is fixed
    xoff_bytes: i64
    hysteresis_bytes: i64
    headroom_bytes: i64
    loss_rate: f64


class Tally(Record):
    """A port's counters, apart from the port because few packets touch them."""

    marks: i64
    pauses: i64  # that it sent
    drops: i64  # for want of room to wait for it
    corrupted: i64  # data that came in by it
    paused_ps: i64
    paused_since_ps: i64
    max_queue_bytes: i64
    binned_bytes: i64  # of `Port.sent_bytes`
    bin_start_ps: i64


class Node(Record):
    used_bytes: i64  # of the shared pool
    pool_bytes: i64
    first_port: i32
    ports: i32
    partition: i32
    agenda: i32
    leaf: i32  # for a host's alarms
    busy_connections: i32


class Sender(Record):
    """Packets and payload bytes are numbered from the start of the connection."""

    next_packet: i64
    next_byte: i64
    acked_packet: i64  # all before it are acknowledged
    acked_byte: i64
    end_packet: i64  # all before it are posted
    end_byte: i64
    fresh_packet: i64  # the first that was never sent
    asked_packet: i64  # one past the last that asked for an ACK

    last_sent_ps: i64
    last_wire_bytes: i64
    rate_bps: f64
    ps_per_byte: f64
    window_bytes: f64
    timeout_ps: i64  # 0 while nothing can be lost
    waiting_since_ps: i64  # for an ACK
    stop_ps: i64

    first_message: link  # the oldest that is not acknowledged
    next_message: link  # that holds `next_packet`
    last_message: link
    next_ready: link
    next_in_bucket: link
    rank: i32
    queue_pair: i32
    src: i32
    dst: i32
    port: i32
    column: link  # in the rate series
    path: u32
    entropy: u16
    timeouts: u8  # in a row
    is_ready: flag


class Receiver(Record):
    expected_packet: i64
    stray_packet: i64  # the last that came past a gap; -1 if there is no gap
    last_arrival_ps: i64
    src: i32
    port: i32
    marked: flag  # since the last ACK
    expects_more: flag


class End(Record):
    """What a policy needs of either end of a connection. Connection n has ends 2n, its sender, and 2n + 1."""

    next_timer_ps: i64
    opened_ps: i64
    random_state: i64
    key: i64
    base_rtt_s: f64
    line_rate_bps: f64
    hops: i32
    job: i32
    src: i32
    dst: i32


class Timer(Record):
    due_ps: i64
    period_ps: i64


class RankIndex(Record):
    buckets_at: i64  # in `Sim.buckets`: a hash table of the rank's connections
    bucket_mask: i32
    column: link


class Entry(Record):
    """A node of an agenda."""

    due_ps: moment
    order: i64


class Mailbox(Record):
    """What one link brought from another partition during one window."""

    first_packet: link
    last_packet: link
    first_credit: link
    last_credit: link
    next_port: link  # in its partition's inbox


class PortBin(Record):
    sent_bytes: i64
    peak_bytes: i64
    paused_ps: i64


class RateBin(Record):
    acked_bytes: i64
    lowest_rate_bps: f64  # 0 until an ACK comes


class Settings(Record):
    seed: i64
    hosts: i64
    lanes: i64
    routing: i64
    flow_control: i64
    mtu_bytes: i64
    header_bytes: i64
    full_packet_bytes: i64
    ack_bytes: i64
    notification_bytes: i64
    pause_bytes: i64
    ack_every: i64
    timeout_ps: i64
    may_lose: flag
    lookahead_ps: i64
    yield_address: i64

    policy_address: i64
    hooks: i64  # a bit for each that the policy has


class Clock(Record):
    """Only the leading thread writes it, and only between windows."""

    has_started: flag
    is_open: flag  # a window is under way
    next_ps: i64  # nothing happens sooner
    start_ps: i64
    end_ps: i64
    parity: i64  # which half of the mail this window reads
    due: i64  # partitions in this window
    first_ticket: i64

    until_ps: i64  # where the slice must end
    until_events: i64
    closing_ps: i64  # if not 0, the slice only closes the series there

    first_bin_ps: i64
    bin_ps: i64
    bins: i64
    columns: i64


class Worker(Record):
    """One thread's counters."""

    padded = True

    index: i64
    events: i64
    last_event_ps: i64
    first_mail_ps: moment  # of what it posted in this window

    data_packet_hops: i64
    sent_packets: i64
    delivered_packets: i64
    discarded_packets: i64
    retransmits: i64
    timeouts: i64
    notifications: i64
    delivered_bytes: i64

    failure: i64
    failed_hook: i64
    failed_end: i64
    failed_ps: i64


class Sim(Work):
    """Everything, through one pointer. Each thread has its own `worker`, `call` and `control_header`."""

    settings: Settings
    clock: Clock
    worker: Worker
    workers: Table[Worker]
    statuses: Table[Status]
    shared: Table[i64]

    nodes: Table[Node]
    ports: Table[Port]
    lanes: Table[Lane]  # by port and lane
    limits: Table[Limits]
    tallies: Table[Tally]
    rates_bps: Table[f64]  # by port
    packets: Table[Packet]

    agendas: Table[Entry]
    partition_agendas: Table[i32]  # where each starts
    calendar: Table[Entry]  # an agenda of partitions
    mailboxes: Table[Mailbox]  # by parity and receiving port
    inboxes: Table[i64]  # by parity and partition: the first port with mail
    due_partitions: Table[i32]  # by parity

    branches: Table[Branch]
    axes: Table[Axis]
    coordinates: Table[i32]
    axis_ports: Table[i32]
    host_groups: Table[i32]
    distances: Table[u16]
    hop_sets: Table[i32]
    hop_ports: Table[i32]

    senders: Table[Sender]
    receivers: Table[Receiver]
    ends: Table[End]
    timers: Table[Timer]  # by end and number
    rank_indices: Table[RankIndex]
    buckets: Table[i32]

    # A policy's records, as 8-byte words. Those named `fresh` hold one record's starting values.
    call: Call
    params: Table[i64]
    fresh_sender_state: Table[i64]
    fresh_receiver_state: Table[i64]
    fresh_host_state: Table[i64]
    fresh_header: Table[i64]
    sender_states: Table[i64]
    receiver_states: Table[i64]
    host_states: Table[i64]
    headers: Table[i64]  # by packet
    control_header: Table[i64]

    port_bins: Table[PortBin]  # by bin and port
    rate_bins: Table[RateBin]  # by bin and column
