"""What the flow engine adds to the core's state."""

from fabric.engine.core.heap import Entry
from fabric.engine.core.state import Core
from fabric.jit.records import Record, Table, f64, flag, i32, i64, link

# Kinds of event. Their subjects are, in turn: a host, a connection, a link twice, a connection twice, a message twice.
ALARM, READY, WINDOW_FULL, DRAINED, STOP, ADAPTATION, ARRIVAL, ACKNOWLEDGEMENT = range(8)
KIND_BITS = 3


class Run(Record):
    now_ps: i64
    last_event_ps: i64
    stop_ps: i64  # no event runs from here on, until Python moves it
    until_ps: i64  # the series have bins before this
    next_ps: i64  # where a slice that needed more would have gone on
    bin: i64
    bin_end_ps: i64
    events_left: i64  # in this slice

    host: link  # whose alarms are ringing
    has_started: flag
    has_new_rates: flag
    has_new_routes: flag
    has_faults: flag
    splits: flag  # a connection takes all its shortest paths at once
    adapts: flag  # and moves to those that have room
    adaptations: i64
    next_sharing_ps: i64  # until then, what flows leave when they stop may go unused
    searches: i64  # for such paths
    ack_share: f64  # bytes of ACKs for each byte of full packets

    first_interface: i64  # links are the ports, then two for each host if interfaces are few, then one a connection
    first_window: i64
    crossings: i64  # in use
    spare_crossings: i64  # as many as one connection may need
    senders: i64  # in `sending`

    sent_bytes: i64  # of payload
    sent_packets: i64
    data_packet_hops: i64


class Wire(Record):
    """What the engine adds to a link."""

    rate_bps: f64
    drained_ps: i64  # its event, for the first of the flows that it limits to finish a message; 0 for none
    acknowledged: i64  # connections whose ACKs it carries
    ack_bytes: f64  # that it has carried
    uncounted_bytes: f64  # the fraction of a byte that the series have yet to count

    # For adaptive routing.
    joins_switches: flag
    crossing: i32  # where `add_share` last put it
    own_bps: f64  # of the flow that is being split anew
    surveyed_ps: i64  # when, and in which of the solver's rounds, the last three were found
    surveyed_round: i64
    spare_bps: f64
    hindered_flows: i32  # that a link between switches holds back
    limited_flows: i32


class Visit(Record):
    """How many of a switch's ways on a search for paths has done with."""

    search: i64
    tried: i64


class Stream(Record):
    """What the engine adds to a connection, and how far it is with its oldest message."""

    rate_bps: f64
    since_ps: i64
    sent_bytes: f64  # on the wire, by then
    wire_bytes: i64
    drained_ps: i64
    counted_bytes: i64  # of `wire_bytes`, in the series
    payload_bytes: i64  # that has been counted, of all its messages

    # The path, if `is_traced`.
    hops: i32
    ack_crossings: i32  # they follow the flow's own
    room: i32  # for crossings
    place: i32  # in `sending`
    ack_ps: i64
    timed_bytes: i64  # the size that the next two are for
    alone_ps: i64
    lag_ps: i64  # from draining to arriving
    last_arrival_ps: i64
    is_traced: flag

    # For adaptive routing.
    has_choice: flag  # among paths that are not alike
    has_adapted: flag
    tries: i32  # that are left at `period_start_ps`
    setbacks: i32  # how often, of late, a new split has gained it nothing
    left_rate_bps: f64  # that it had before its last, until that is judged
    period_start_ps: i64
    period_end_ps: i64
    adapts_ps: i64  # when it next tries; set as it is traced


class Flows(Core):
    run: Run
    event_queue: Table[Entry]
    wires: Table[Wire]  # by link
    streams: Table[Stream]  # by connection, which is also its flow's number
    sending: Table[i32]  # the connections whose flows run
    node_shares: Table[f64]  # zeros, but while a path is being split
    visits: Table[Visit]  # two for each node: before a sidestep, and after
    search_links: Table[i32]  # the path so far

    # What is simulated in each one's place: links and ops in a fold (`symmetry.py`), links and nodes in `bundles.py`.
    twin_links: Table[i32]
    twin_nodes: Table[i32]
    twin_ops: Table[i32]
