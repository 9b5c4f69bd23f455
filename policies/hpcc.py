"""HPCC: switches report their load on every packet, and the sender scales its window to the fullest link.

It follows Li et al., SIGCOMM 2019. The window is kept as the rate that paces it, W / T. The `ns3` preset is their
simulator's CC_MODE 3 as its script runs it, where `network.window` is the window.

Departures: T is each connection's own base round trip, unless `round_trip` gives one for all, as the paper does. Only a
path's last eight switches are watched. A hop whose port has changed since the last ACK is passed over.
"""

import numpy as np

from fabric.policy import Ack, Connection

NEEDS = ["telemetry"]
MOST_HOPS = 8


class Params:
    target: float = 0.95  # eta, the share of a link to fill
    additive_rounds: int = 5  # maxStage
    additive_bytes: int = 80  # W_AI
    additive_rate_bps: float = 0.0  # in its place, if not zero
    round_trip_s: float = 0.0  # T
    min_rate_bps: float = 10e6
    reacts_to_every_ack: bool = True  # or only once a round trip
    sets_window: bool = True
    sent_unit_bytes: int = 128  # the header's units
    queue_unit_bytes: int = 80


PRESETS = {"paper": {}, "ns3": {"additive_rounds": 0, "sets_window": False}}


def check_params(params: Params) -> None:
    if not 0 < params.target <= 1:
        raise ValueError("target must be above 0 and at most 1")
    if min(params.min_rate_bps, params.sent_unit_bytes, params.queue_unit_bytes) < 1:
        raise ValueError("min_rate, sent_unit and queue_unit must be above zero")


class State:
    load: float = 1.0  # U
    reference_bps: float  # Wc / T
    stage: int
    acked_bytes: int
    round_end_bytes: int
    # The last record from each hop.
    ports = np.full(MOST_HOPS, -1, np.int32)
    times_s = np.zeros(MOST_HOPS)
    sent_bytes = np.zeros(MOST_HOPS, np.int64)
    queued_bytes = np.zeros(MOST_HOPS, np.int64)


def on_start(conn: Connection) -> None:
    conn.state.reference_bps = conn.line_rate_bps
    set_rate(conn, conn.line_rate_bps)


def on_ack(conn: Connection, ack: Ack) -> None:
    state, params = conn.state, conn.params
    state.acked_bytes += ack.acked_bytes
    ends_round = state.acked_bytes > state.round_end_bytes
    if ends_round:
        state.round_end_bytes = state.acked_bytes + conn.in_flight_bytes
    if not (ends_round or params.reacts_to_every_ack) or not measure_load(conn, ack):
        return
    scales = state.load >= params.target or state.stage >= params.additive_rounds
    factor = params.target / max(state.load, 1e-9) if scales else 1.0
    step_bps = params.additive_rate_bps or 8 * params.additive_bytes / round_trip_s(conn)
    set_rate(conn, state.reference_bps * factor + step_bps)
    if ends_round:
        state.reference_bps, state.stage = conn.rate_bps, 0 if scales else state.stage + 1


def measure_load(conn: Connection, ack: Ack) -> bool:
    """Returns whether any hop had an earlier record to compare with."""
    state, params, base_s = conn.state, conn.params, round_trip_s(conn)
    highest, its_interval_s = -1.0, 0.0
    for at, hop in enumerate(ack.telemetry[-MOST_HOPS:]):
        sent_bytes = hop.sent_bytes - hop.sent_bytes % params.sent_unit_bytes
        queued_bytes = hop.queued_bytes - hop.queued_bytes % params.queue_unit_bytes
        if hop.port == state.ports[at]:
            interval_s = hop.time_s - state.times_s[at]
            if interval_s <= 0:
                continue  # the packet was overtaken
            standing_bytes = min(queued_bytes, state.queued_bytes[at])
            load = 8 * (standing_bytes / base_s + (sent_bytes - state.sent_bytes[at]) / interval_s) / hop.line_rate_bps
            if load > highest:
                highest, its_interval_s = load, interval_s
        state.ports[at], state.times_s[at] = hop.port, hop.time_s
        state.sent_bytes[at], state.queued_bytes[at] = sent_bytes, queued_bytes
    state.load += min(its_interval_s / base_s, 1.0) * (highest - state.load)
    return highest >= 0


def set_rate(conn: Connection, rate_bps: float) -> None:
    conn.rate_bps = min(max(rate_bps, conn.params.min_rate_bps), conn.line_rate_bps)
    if conn.params.sets_window:
        conn.window_bytes = conn.rate_bps / 8 * round_trip_s(conn)


def round_trip_s(conn: Connection) -> float:
    return conn.params.round_trip_s or conn.base_rtt_s
