"""The state that every engine has: the fabric's ports and routes, connections, and the series."""

from fabric.engine.core.executor.state import Work
from fabric.jit.records import Record, Table, f64, flag, i32, i64, link, moment, u8, u16
from fabric.plan.thresholds import Limits
from fabric.topology.routes import Attachment, Axis, Branch, Forwarder, Pin

# A packet's flags.
MARKED, CORRUPT, TO_SENDER, ACKNOWLEDGES, REPORTS_LOSS = 1, 2, 4, 8, 16
CONTROL = 32  # it is not data
URGENT = 64  # it goes before data, and needs no buffer
DETOURED = 128  # it has taken its one sidestep, or passed its waypoint on Tofu
ACK = CONTROL | TO_SENDER | ACKNOWLEDGES
NAK = ACK | REPORTS_LOSS
TRIMMED = CONTROL | REPORTS_LOSS
TAKEN_IN = ~0  # as a packet's `dst`: the empty pinned route, for one that waits inside the host that it came to


class Settings(Record):
    constant = True

    seed: i64
    hosts: i64
    compute_hosts: i64
    interfaces: i64  # of each host, if they are fewer than its ports
    lanes: i64
    classes: i64
    channels: i64  # lanes for each class

    routing: i64
    columns: i64  # of the route tables
    has_withdrawn: flag
    adapts: flag
    routes_by_file: flag  # which is the last of the policies
    spreads_waypoints: flag
    sidestep_bytes: i64  # the backlog that is worth a sidestep; NEVER where there are none
    flowlet_gap_ps: i64  # NEVER for one path, and far below zero for a new one each packet
    planes: i64
    queue_pairs: i64  # on all of those together
    most_parts: i64  # of a message

    mtu_bytes: i64
    header_bytes: i64  # these four with the longest of the policies' headers
    full_packet_bytes: i64
    ack_bytes: i64
    notification_bytes: i64
    pause_bytes: i64
    tick_ps: i64  # times on the wire are whole ticks
    ticks_per_ps: f64
    rounding_ticks: f64
    host_latency_ps: i64

    ack_every: i64
    ack_priority: i64
    paces: flag
    retimes: flag
    is_round_robin: flag
    window_bytes: f64
    window_round_trips: f64  # of each connection's own bandwidth-delay product
    window_slack_bytes: i64  # on top of those
    window_follows_rate: flag
    may_lose: flag
    retries_links: flag
    timeout_ps: i64
    tail_timeout_ps: i64
    is_selective: flag
    trims: flag
    ring_packets: i64  # the most that may be in flight; a power of two
    reorder_packets: i64  # how far a packet may be overtaken before it counts as lost
    fabric_rtt_s: f64
    chooses_path: flag  # a policy's entropy does
    voids_entropy: flag  # there are paths to choose from, but the routing overrides it

    watchdog_detect_ps: i64  # 0 without a watchdog
    watchdog_restore_ps: i64
    first_forwarding_node: i64
    logs_pauses: flag
    explains: flag  # the tail
    warmup_ps: i64
    keeps_each_queue: flag  # in a histogram of its own; otherwise the fabric's share one, and NVLink's another
    queue_histograms: i64

    takes_credits_early: flag  # nothing looks at a busy port's credit
    window_ps: i64
    window_reciprocal: i64
    queue_stride: i64  # the partitions, rounded up to whole cache lines of bits
    yield_address: i64

    hooks: i64  # a bit for each that any policy has
    admits: flag  # some policy hears of packets as they come to a port
    inspects: flag  # or as they leave it, or has telemetry
    telemetry_hops: i64  # the records that a packet has room for; 0 unless a policy needs them
    sampled: i64  # a bit for each of OF_SENDER, ... that has anything to record


class Port(Record):
    """Two cache lines: what leaves the port, and what comes in by it."""

    padded = True

    free_ps: i64
    delay_ps: i64
    ps_per_byte: f64
    peer: i32
    peer_node: i32
    peer_partition: i32
    node: i32
    limits: i32

    # A bit for each lane.
    backlog: u8  # it has something to send
    blocked: u8  # by a pause, or for want of credit
    stormed: u8  # by a fault, whatever the peer signals
    discarding: u8  # paused, but the watchdog has given up waiting
    pausing: u8  # the peer was told to stop
    forwarded_last: u8  # rather than sending for the host's own connections

    last_lane: u8
    flow_control: u8
    is_awake: flag  # it has a departure to come
    is_lossy: flag
    is_plain: flag  # its peer acts on a packet just as the last bit arrives
    cuts_through: flag  # its peer forwards once the header is in
    is_metered: flag  # its host may be slower to take packets in than they come
    is_withdrawn: flag  # routes avoid it
    is_nvlink: flag
    axis: u8  # these five are the port's `Turn`
    may_step: u8
    steps: u8
    first_lane: u8
    second_leg_lane: u8

    key: i64  # seeds its random choices
    sent_bytes: i64
    data_free_ps: i64  # not counting the urgent packets behind the last data packet
    queued_bytes: i64  # data that waits to leave
    peak_bytes: i64  # in this bin of the series
    bin_end_ps: i64
    healthy_ps_per_byte: f64
    switch_latency_ps: i32  # of its peer, like the next
    nic_latency_ps: i32


class Node(Record):
    used_bytes: i64  # of the shared pool
    pool_bytes: i64
    alarm_ps: moment  # when a host is next reminded of its alarms
    later_alarm_ps: moment  # a reminder that an earlier one went before, and that is still on its way
    first_port: i32
    ports: i32
    partition: i32
    busy_connections: i32


class PortBin(Record):
    sent_bytes: i64
    peak_bytes: i64
    paused_ps: i64


class PacketEvent(Record):
    """An event, or a packet as switches see it."""

    due_ps: i64  # for a packet, when its last bit arrives
    waited_ps: i64  # in queues, so far
    subject: i32  # the port that it comes in by; for an alarm, the host
    node: i32  # that it happens at
    out_port: i32  # of a packet in transit, once its partition is open
    next: i32  # in a port's queue; or of its kind, while the partition is being opened
    dst: i32  # or ~n for the rest of a pinned route, from n
    host_fields: i32
    path: u16  # what ECMP hashes; on Tofu, 1 + its waypoint's place in the unit, or 0 for none
    wire_bytes: u16
    event_class: u8
    tie: u8  # orders arrivals at the same instant
    flags: u8
    lane: u8  # on the link that it comes over


class Sender(Record):
    """Packets and payload bytes are numbered from the start of the connection."""

    padded = True

    next_packet: i64
    next_byte: i64
    acked_packet: i64  # all before it are acknowledged
    acked_byte: i64
    early_bytes: i64  # acknowledged past a gap; counted only where packets overtake
    end_packet: i64  # all before it are posted
    end_byte: i64
    fresh_packet: i64  # the first that was never sent
    asked_packet: i64  # one past the last that asked for an ACK

    last_sent_ps: i64
    credit_bytes: f64
    rate_bps: f64
    ps_per_byte: f64
    window_bytes: f64  # from `acked_byte`: the lesser of the policy's and the network's
    gap_ps_per_byte: f64  # for the gap after its last packet
    ready_ps: i64  # when the host's latency has passed for `next_message`
    timeout_ps: i64  # 0 while nothing can be lost
    waiting_since_ps: i64  # for an ACK
    stop_ps: i64

    last_wire_bytes: i32
    first_message: link  # the oldest that is not acknowledged
    next_message: link  # that holds `next_packet`
    last_message: link
    next_ready: link
    next_in_bucket: link
    rank: i32
    queue_pair: i32
    src: i32
    dst: i32
    target: i32  # its packets' `dst`
    port: i32
    counted_port: link  # where it counts as busy, since `port` may change; none within a server
    spared_bytes: i32  # how much shorter its packets are than `Settings` says
    column: link  # in the rate series
    lost_packets: i32  # that selective repeat has yet to send again
    path: u16
    entropy: u16
    hooks: u16  # a bit for each that runs; none within a server
    policy: u16  # in `Sim.policies`
    timeouts: u8  # in a row
    lane: u8
    priority: u8  # that its policy has set
    next_queue_pair: u8  # of its rank, to this destination; kept by the first
    is_open: flag  # the slot is in use
    is_ready: flag
    is_cut_off: flag  # routes lead nowhere

    flowlets: i64
    policy_window_bytes: f64
    network_window_bytes: f64


class Receiver(Record):
    expected_packet: i64
    stray_packet: i64  # the last that came past a gap; -1 if there is no gap
    last_arrival_ps: i64
    target: i32  # its packets' `dst`
    port: i32
    spared_bytes: i32
    path: u16  # of the policy's packets; on Tofu, of ACKs too
    hooks: u16
    lane: u8
    marked: flag  # since the last ACK
    expects_more: flag
    policy: u16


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
    """A policy's, by end or port, and number."""

    due_ps: i64
    period_ps: i64


class RankIndex(Record):
    buckets_at: i64  # in `Sim.buckets`: a hash table of the rank's connections
    bucket_mask: i32
    column: link
    route_at: i32  # in `Sim.pins`, or 0; likewise the next
    ack_route_at: i32
    first_lane: i32  # of its traffic class
    policy: i32
    followable: i32  # how many more of its connections may have their state recorded


class RateBin(Record):
    acked_bytes: i64
    lowest_rate_bps: f64  # 0 until an ACK comes


class Binning(Record):
    """How the series are cut."""

    first_bin_ps: i64
    bin_ps: i64
    bins: i64
    columns: i64  # of `Core.rate_bins`


class Core(Work):
    """What every engine's frame begins with. Records hold indices, never addresses, so that any table can grow."""

    settings: Settings
    nodes: Table[Node]
    ports: Table[Port]
    limits: Table[Limits]
    line_rates_bps: Table[f64]  # by port; for a host's, that of its NIC

    branches: Table[Branch]
    axes: Table[Axis]
    packed_coordinates: Table[i64]
    axis_ports: Table[i32]
    bit_axes: Table[i32]
    attachments: Table[Attachment]
    forwarders: Table[Forwarder]
    host_groups: Table[i32]
    distances: Table[u16]
    hop_sets: Table[i32]
    hop_ports: Table[i32]
    pins: Table[Pin]
    scratch: PacketEvent  # for a packet that is on no link

    senders: Table[Sender]
    receivers: Table[Receiver]
    ends: Table[End]
    rank_indices: Table[RankIndex]
    buckets: Table[i32]

    binning: Binning
    port_bins: Table[PortBin]  # by bin and port
    rate_bins: Table[RateBin]  # by bin and column
