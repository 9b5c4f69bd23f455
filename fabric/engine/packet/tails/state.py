"""What a run keeps to explain its tail. docs/guide/results.md defines the parts."""

from fabric.jit.records import Record, f64, flag, i32, i64, u8

# A port's row of `Sim.counts`: where each list starts in it, and its length.
FLOWS_AT, FLOW_COUNTS, OWNERS_AT, OWNER_COUNTS, ROOTS_AT, ROOT_COUNTS, COUNTS_PER_PORT = 0, 32, 32, 8, 40, 8, 48
HOST_BITS = 24  # a flow's key is its rank and then its destination
FOLLOWED_ONE_IN = 16  # of the packets that cannot be the one to complete their message
STANDING_PACKETS = 4  # a shorter wait is jitter, and no port is blamed for it


class Split(Record):
    """The time up to `end_ps`, in parts."""

    wire_ps: i64
    nic_ps: i64
    policy_ps: i64
    window_ps: i64
    queueing_ps: i64
    pause_ps: i64
    retransmission_ps: i64
    software_ps: i64
    acknowledgement_ps: i64
    end_ps: i64
    worst_ps: i64  # the longest that a packet waited at one place; 0 if none did
    port: i32  # that it waited for
    stamp: i32  # of an op's chain: 1 + its iteration


class Trip(Record):
    """A followed packet's waits since it left its host."""

    padded = True

    queueing_ps: i64
    pause_ps: i64
    intake_ps: i64
    worst_ps: i64
    stalled_ps: i64  # its lane's total when it last joined a queue
    flow: i64
    port: i32
    owner: i32
    stands_for_bytes: i32  # its own, and those sent since the last that was followed


class Gap(Record):
    """What a sender has been through since its last packet left."""

    wire_end_ps: i64
    shut_until_ps: i64
    ready_ps: i64  # when it joined its port's queue
    stalled_ps: i64  # its lane's total then
    worst_ps: i64  # the longest pause since it last sent a followed packet
    root: i32  # of that
    unfollowed_bytes: i32
    unopened: i32  # the first message whose time has yet to start
    shut_by: u8
    is_shut: flag
    was_resent: flag


class Stall(Record):
    """The time in which a pause, or want of credit, has kept one lane of a port off a free wire.

    Ports are given as 1 + their index, or 0 for none, in `heard` and `holdup`.
    """

    padded = True

    total_ps: i64
    since_ps: i64
    ended_ps: i64  # the last
    uncounted_ps: i64  # of the total, what has yet to be counted against `root`
    heard_ps: i64  # the last signal
    holdup_until_ps: i64
    root: i32
    heard: i32  # the root that the last signal named
    holdup: i32  # the root of the waits of what comes in by this lane
    is_stalled: flag


class Count(Record):
    """An entry in a short list that keeps the heaviest keys (Metwally, Agrawal and El Abbadi's Space-Saving)."""

    key: i64
    amount: f64  # 0 while it is free
    inherited: f64  # of that, from the keys that it displaced
