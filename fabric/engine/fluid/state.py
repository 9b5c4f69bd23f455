"""The fluid's records. Bytes are on the wire, headers included. Its times leave out the links' delays."""

from fabric.engine.packet.state import Sim
from fabric.jit.records import Record, Table, f64, flag, i32, i64, link, u8
from fabric.jit.skew_heap import HeapNode

ROUTE_ROWS = 12  # of `Fluid.hops`, for each connection: its links, and then the sink
LEVELS = 16
PARCELS_PER_HOP = 2  # the most that a step takes, with one more for each link
MAX_NOTICES = 512
SLACK_BYTES = 0.01  # far more than rounding loses

# Traffic has settled while few of its messages are short.
SHORT_PACKETS, SHORT_FLOW_PACKETS = 16, 1024
LONG_PER_SHORT, SHORT_BURST = 10, 256

# What a slice is to do.
TAKING_OVER, STEPPING, HANDING_BACK = range(3)
# What it returns, unless it fails.
FINISHED, UNFINISHED = 1, 2
# Why the fluid cannot go on. From LONG_ROUTE on, it never can again.
GOING, EMPTY, AT_LIMIT, UNSETTLED, BAD_LINK, STALLED, LONG_ROUTE, LOOP, PER_PACKET, SMALL_WINDOW = range(10)


class Stepper(Record):
    task: i64
    verdict: i64
    step_ps: i64
    now_ps: i64  # where the next step starts
    until_ps: i64  # no step of this slice starts from here on
    limit_ps: i64  # packets take over here
    steps: i64
    work: i64  # parcels delivered and events run
    until_work: i64
    delivered_step: i64  # the last in which anything was
    stepped_ps: i64  # where the last step started
    bin_end_ps: i64
    unsettled: i64  # rises with each short message, and falls with each long one
    thinness: f64  # the packets that parcels have lacked, of late, to be worth more than packets
    scheduled: i64  # orders messages that are due together
    routed_hops: i64
    free_parcels: i64
    first_host: link
    first_message: link
    needs_levels: flag


class Link(Record):
    """A port as the fluid sees it: a first-in, first-out queue of batches."""

    ps_per_byte: f64
    free_ps: f64
    queued_bytes: f64
    ack_bytes: f64  # since it was last served
    ack_load: f64  # the share of it that ACKs could take, of connections whose own links are all faster
    held_bytes: f64  # in the peer's buffer
    passed_bytes: f64  # that left there in the step in which they came, since it was last served
    spare_bytes: f64  # what a host could have sent in its last step, and did not
    served_step: i64

    gathered_bytes: f64  # the batch of this step
    gathered_start_ps: f64
    gathered_end_ps: f64
    first_gathered: link
    first_batch: link
    last_batch: link
    fresh_batch: link  # that came in this step
    first_stream: link  # that starts here and has data
    next_due: link
    node: i32
    level: u8  # above that of every link that feeds it
    is_due: flag
    is_limited: flag  # by its peer's buffer

    # On NVLink.
    group: i64  # the job and process group of its latest piece

    kmin_bytes: f64
    marked_share: f64  # of what leaves in this step
    # Not yet in the packet engine's counters.
    sent_bytes: f64
    peak_bytes: f64
    marks: f64
    pauses: f64
    paused_ps: f64


class Buffer(Record):
    used_bytes: f64
    smoothed_bytes: f64
    step: i64


class Stream(Record):
    """A connection as the fluid sees it. Positions count its bytes from the start."""

    sent_position: f64
    delivered_position: f64
    sent_ps: f64  # until when it has sent
    policy_rate: f64  # bytes a picosecond, like the next three; as of the last step
    most_rate: f64
    rate: f64
    delivered_rate: f64
    left_bytes: f64  # of the message that it is sending
    step_bytes: f64  # sent in this step
    step_start_ps: f64
    lag: f64  # the share of a step for which the news of the last is still on its way

    forward_ps: f64  # through an empty fabric, for a full packet that has left its host
    back_ps: f64
    round_trip_ps: f64
    arrived_ps: i64  # of its last message
    sender_ps: i64  # the latest time that its policy has seen there; likewise the next
    receiver_ps: i64
    acked_bytes: i64  # not yet in the series, like the next
    lowest_rate_bps: f64
    idle_wait_ps: f64  # the longest in queues that its idle ACK hook has been shown

    arriving: link  # the first message that is not wholly delivered
    next_stream: link
    hops: i32  # 0 until it is routed
    back_hops: i32
    # How often in a row each hook has done nothing with an unmarked packet.
    idle_sends: u8
    idle_acks: u8
    idle_receives: u8


class Hop(Record):
    gathered: link  # the connection's parcel in this step's batch
    link: i32
    back_link: i32  # that ACKs take


class Parcel(Record):
    """A run of one connection's bytes, spread evenly over a span of time."""

    size_bytes: f64
    marked_bytes: f64
    position: f64  # of its end
    start_ps: f64
    end_ps: f64
    sent_start_ps: f64
    sent_end_ps: f64
    hop: i32
    next: link


class Batch(Record):
    """The parcels that came to a link in one step. They leave it together, in proportion."""

    size_bytes: f64
    start_ps: f64
    end_ps: f64
    first_parcel: link
    next: link


class Train(Record):
    """Evenly spaced packets of one message, as the policy is shown them."""

    packets: i64
    marks: i64  # a bit each
    first_ps: f64  # when it arrives
    gap_ps: f64
    first_wait_ps: f64  # in queues
    wait_change_ps: f64
    last_payload_bytes: i64
    ends_message: flag
    notices: i64  # that the receiver has sent in answer


class Fluid(Sim):
    stepper: Stepper
    train: Train
    links: Table[Link]  # by port; and last the sink, where parcels are delivered
    first_due: Table[i32]  # by level
    buffers: Table[Buffer]  # by node
    streams: Table[Stream]  # by connection
    hops: Table[Hop]
    parcels: Table[Parcel]
    batches: Table[Batch]  # they share the parcels' slots
    parcel_slots: Table[i32]
    host_events: Table[HeapNode]
    message_events: Table[HeapNode]  # its arrival, and then its acknowledgement
    notices_ps: Table[i64]
    state_before: Table[i64]
    open_connections: Table[i32]  # in an order that no slot decides
