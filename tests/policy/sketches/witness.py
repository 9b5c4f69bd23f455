"""Steers nothing but a fixed rate, and keeps what it is shown, for tests to record."""

import numpy as np

NEEDS = ["telemetry"]


class Params:
    share: float = 1.0


class State:
    hops: int
    is_started: bool
    is_acked: bool
    times_s = np.zeros(3)
    rates_bps = np.zeros(3)
    sent_bytes: int
    peak_bytes: int
    acked_bytes: int


class ReceiverState:
    hops: int


class HostState:
    heard_s: float


def on_start(conn):
    conn.rate_bps *= conn.params.share
    conn.state.is_started = True


def on_receive(receiver, packet):
    assert receiver.host_now_s >= receiver.host.heard_s
    receiver.host.heard_s, receiver.state.hops = receiver.host_now_s, receiver.hops


def on_ack(conn, ack):
    state = conn.state
    state.hops, state.sent_bytes, state.is_acked = len(ack.telemetry), ack.telemetry[-1].sent_bytes, True
    state.acked_bytes += ack.payload_bytes
    for number, hop in enumerate(ack.telemetry):
        state.times_s[number], state.rates_bps[number] = hop.time_s, hop.line_rate_bps
        state.peak_bytes = max(state.peak_bytes, hop.queued_bytes)
