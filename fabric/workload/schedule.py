"""How collectives run, as the executor reads it. No table grows with a collective's size, or with its steps.

A member of a collective has a role: subchannels that run side by side, each a chain of passes. A pass takes a series of
pieces from each of its sources and sends a series to each of its targets. A protocol says how large the pieces are,
and what they cost the host.
"""

from dataclasses import dataclass

import numpy as np

from fabric.jit.records import Record, f64, flag, i32, i64, link, u8

SEND_PASSES = 2  # the first passes are those of a plain send and its receive
# Clear-to-sends have connections of their own, counted down from the last, so as not to queue behind data. One for all
# channels would not keep up, as a port gives each connection a packet in turn.
CLEAR_TO_SEND_CHANNEL, CLEAR_TO_SEND_CHANNELS = 127, 32


class Role(Record):
    subchannels_at: i32  # in `first_passes`
    subchannels: i32
    peers: i32  # about how many connections it opens
    sent_share: f64  # of the buffer
    cut_share: f64  # the same, had it sent the whole of each piece that it sends a stripe of
    messages: f64  # if no pipeline is cut into pieces


class Pass(Record):
    """It works on `units` from `first_unit` on, of the `all_units` even parts of the buffer."""

    first_unit: i64
    units: i64
    all_units: i64
    chunks: i32  # a ring's members; otherwise 1
    first_chunk: i32  # each turn sends the chunk before the last
    turns: i32
    # Each piece of a bundle has a slice of so many chunks, `stride` apart. A pass that is no bundle has 0.
    bundled: i32
    stride: i32
    peers_at: i32  # in `peers`: its targets, then its sources
    targets: i32
    sources: i32
    # An all-to-all lists one peer for all. In each lap they begin `shift + lap * laps_apart` members away.
    shift: i32
    laps_apart: i32
    next: link
    channel: u8
    # Of `stripes` even parts of each piece it sends one, or the n-th to its n-th target. With 0 it sends them whole.
    stripe: u8
    stripes: u8
    scatters: flag
    is_result: flag  # it passes a finished sum on, and adds nothing
    is_pipelined: flag


class Peer(Record):
    member: i32
    meets: i32  # its pass


class Protocol(Record):
    piece_bytes: i64  # the most, in a pipeline
    chunk_bytes: i64  # the most that a turn of a ring sends, in `slices` pieces
    most_pieces: i64
    launch_ps: i64
    step_ps: i64
    sum_ps: i64  # more, for a step of any pass but a result's
    message_ps: i64  # for each that a step sends or takes, or each chunk of a bundle
    network_delay_ps: i64  # before a message to another server is posted; the subchannel goes on meanwhile
    copy_ps_per_byte: f64
    sum_ps_per_byte: f64  # for each source of such a step
    least_ps_per_byte: f64  # a subchannel's top speed
    framing: f64  # bytes that are sent beside each byte of data
    slices: i32
    slots: i32  # pieces that may be sent before the target has taken them; 0 for any number
    most_unacknowledged: i32  # 0 for any number
    connections: i32  # to a peer in another server, which a pass's pieces take in turn
    nics: i32  # of a host, if each channel keeps to one
    is_streamed: flag  # inside a server, a piece leaves while it is being copied
    is_serial: flag  # one processor does the work of all subchannels
    keeps_to_rails: flag  # PXN


class Home(Record):
    """A host's server."""

    first_host: i32
    rails: i32  # its hosts, if they are numbered in a row; otherwise 0
    is_rail_only: flag


@dataclass(frozen=True)
class Schedules:
    """Role 0 and protocol 0 are those of a plain send, so a fresh op needs no more."""

    roles: np.ndarray
    first_passes: np.ndarray
    passes: np.ndarray
    peers: np.ndarray
    protocols: np.ndarray
    homes: np.ndarray
