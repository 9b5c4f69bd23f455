"""The one frame through which kernels reach everything."""

from fabric.engine.packet.state.connections import End, RankIndex, RateBin, Receiver, Repair, Sender, Timer
from fabric.engine.packet.state.packets import Contents, Event, Mail
from fabric.engine.packet.state.policies import Plugin, Probe, Sample
from fabric.engine.packet.state.ports import (
    Intake,
    Lane,
    Limits,
    Node,
    PauseEvent,
    Port,
    PortBin,
    Service,
    Share,
    Tally,
    Watch,
)
from fabric.engine.packet.state.run import Clock, Settings, Worker
from fabric.engine.packet.state.tails import Count, Gap, Split, Stall, Trip
from fabric.engine.state import HeapNode, Status, Work
from fabric.native.records import Table, f64, i32, i64, u8, u16
from fabric.policy.call import Call, HopRecord
from fabric.topology.routes import Attachment, Axis, Branch, Forwarder


class Sim(Work):
    """Everything, through one pointer. `Threads` lists what each thread has to itself."""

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
    line_rates_bps: Table[f64]  # by port; for a host's, that of its NIC
    loss_rates: Table[f64]  # by port
    services: Table[Service]  # by lane
    shares: Table[Share]  # by port and class
    watches: Table[Watch]  # by port and lane
    intakes: Table[Intake]  # by port
    interfaces_free_ps: Table[i64]  # by host, direction and interface
    pause_log: Table[PauseEvent]
    changed_ports: Table[i32]
    queued: Table[Mail]
    contents: Table[Contents]

    mail: Table[Mail]
    chunk_links: Table[i32]
    last_mail: Table[i32]  # by thread, mailbox and partition
    mailed: Table[i64]  # likewise, a bit each
    mailed_words: Table[i64]  # by thread and mailbox: bit n is for words n, n + 64, ... of `mailed`
    parked_mail: Table[Mail]
    parked_nodes: Table[HeapNode]
    first_parked: Table[i32]  # by partition
    calendar: Table[HeapNode]  # by partition: when its parked mail is due
    due_partitions: Table[i32]

    unsorted: Table[Event]
    sorted: Table[Event]
    heap: Table[Event]
    bucket_starts: Table[i32]

    branches: Table[Branch]
    axes: Table[Axis]
    coordinates: Table[i32]
    axis_ports: Table[i32]
    axis_order: Table[i32]
    attachments: Table[Attachment]
    forwarders: Table[Forwarder]
    host_groups: Table[i32]
    distances: Table[u16]
    hop_sets: Table[i32]
    hop_ports: Table[i32]
    pins: Table[i32]
    scratch: Mail  # for a packet that is on no link

    senders: Table[Sender]
    receivers: Table[Receiver]
    repairs: Table[Repair]
    rings: Table[u8]  # by end: what it knows of each packet in flight, in two bits
    ends: Table[End]
    timers: Table[Timer]  # by end and number
    rank_indices: Table[RankIndex]
    buckets: Table[i32]

    # The policies' records, as 8-byte words. Those named `fresh` hold one row's starting values.
    policies: Table[Plugin]
    call: Call
    params: Table[i64]
    fresh_sender_state: Table[i64]
    fresh_receiver_state: Table[i64]
    fresh_host_state: Table[i64]
    fresh_port_state: Table[i64]
    fresh_header: Table[i64]
    sender_states: Table[i64]
    receiver_states: Table[i64]
    host_states: Table[i64]
    port_states: Table[i64]
    headers: Table[i64]  # by contents
    control_header: Table[i64]
    hop_records: Table[HopRecord]  # by contents and hop
    hop_counts: Table[i32]  # by contents

    probes: Table[Probe]
    samples: Table[Sample]
    sample_words: Table[i64]  # by sample and probe
    last_samples: Table[i32]  # by port, then host, then end: 1 + its sample; NONE before the first; 0 if not followed

    port_bins: Table[PortBin]  # by bin and port
    rate_bins: Table[RateBin]  # by bin and column

    # These are empty unless the tail is explained.
    owners: Table[i32]  # by rank: its job, or after the jobs its flow's tag
    stalls: Table[Stall]  # by port and lane
    counts: Table[Count]  # by port
    trip_of: Table[i32]  # by contents: 1 + its trip, or 0 if it is not followed
    trips: Table[Trip]
    departures: Table[Split]  # by trip: its message's time until it left
    gaps: Table[Gap]  # by connection, like the next
    totals: Table[Split]
    openings: Table[Split]  # by message, like the next two
    leads: Table[Split]  # its op's chain when it was posted
    message_splits: Table[Split]
    chains: Table[Split]  # by op
    span_splits: Table[Split]
