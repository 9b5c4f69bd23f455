"""DART: a receiver with n senders grants each 1/n of its rate, and congestion elsewhere falls back to DCQCN.

It follows the abstract of Xue et al., IEEE/ACM Transactions on Networking, 2020; the details are ours. Marks that come
while the receiver's link is full are its own congestion, and are ignored. Any others drive DCQCN with its paper's
constants, and the lower of the two rates holds.

Departures: switches do not deflect flows, which takes new hardware. Connections are counted, not hosts. A receiver with
several ports, as on a torus, shares out each among the senders that arrive by it. Grants that add up to the whole
link would never drain a queue, so `drain_share` comes off them while a full link's packets are marked.
"""

import numpy as np

from fabric.policy import Ack, Connection, Packet, Receiver, Timer

NEEDS = ["marks"]
HEADER_BYTES = 4
PORTS = 32  # that a host may have


class Params:
    full_share: float = 0.85  # a link is full when payload arrives at this share of its rate
    drain_share: float = 0.1  # taken off a grant while a full link's packets are marked, or its queue would stay
    idle_s: float = 100e-6  # a sender that is silent for this long, beyond its pace, no longer counts
    gain: float = 1 / 256  # the rest are DCQCN's: g
    cut_period_s: float = 50e-6  # tau
    increase_period_s: float = 55e-6  # T, and alpha's period
    byte_counter_bytes: int = 10_000_000  # B
    recovery_steps: int = 5  # F
    additive_step: float = 40e6 / 40e9  # Rai, as a share of the line rate
    hyper_step: float = 200e6 / 40e9  # Rhai
    rate_floor: float = 0.001


def check_params(params: Params) -> None:
    for name in ("full_share", "gain", "additive_step", "hyper_step", "rate_floor"):
        if not 0 < getattr(params, name) <= 1:
            raise ValueError(f"{name} must be above 0 and at most 1")
    if not 0 <= params.drain_share < 1:
        raise ValueError("drain_share must be at least 0 and under 1")
    if min(params.idle_s, params.increase_period_s) < 1e-9 or params.byte_counter_bytes < 1:
        raise ValueError("idle and increase_period must be at least 1 ns, and byte_counter at least a byte")


class Header:
    is_last: bool  # nothing more is posted
    grant_bps: float
    congested_elsewhere: bool


class HostState:
    senders = np.zeros(PORTS, np.int64)
    received_bytes = np.zeros(PORTS, np.int64)


class ReceiverState:
    counts: bool
    port: int
    since_s: float  # when that port had received `since_bytes`
    since_bytes: int
    link_is_full: bool


class State:
    grant_bps: float
    fallback_bps: float
    target_bps: float
    alpha: float = 1.0
    cut_s: float = -1e9
    timer_steps: int
    counted_bytes: int


IDLE = INCREASE = 0


def on_receive(receiver: Receiver, packet: Packet) -> None:
    state, host, port = receiver.state, receiver.host, packet.arrival_port % PORTS
    host.received_bytes[port] += packet.payload_bytes
    if state.counts and state.port != port:
        leave(receiver)
    if not state.counts:
        host.senders[port] += 1
        state.counts, state.port, state.link_is_full = True, port, True
        state.since_s, state.since_bytes = receiver.now_s, host.received_bytes[port]
    elif receiver.now_s - state.since_s >= receiver.base_rtt_s:
        measure_link(receiver)
    grant_bps = receiver.line_rate_bps / host.senders[port]
    grant_bps *= 1 - receiver.params.drain_share * (packet.marked and state.link_is_full)
    packet.header.grant_bps, packet.header.congested_elsewhere = grant_bps, not state.link_is_full
    if packet.header.is_last:
        leave(receiver)
    else:
        receiver.start_timer(IDLE, receiver.params.idle_s + 8 * receiver.mtu_bytes / grant_bps)


def measure_link(receiver: Receiver) -> None:
    state, received_bytes = receiver.state, receiver.host.received_bytes[receiver.state.port]
    port_bytes = receiver.line_rate_bps / 8 * (receiver.now_s - state.since_s)
    state.link_is_full = received_bytes - state.since_bytes >= receiver.params.full_share * port_bytes
    state.since_s, state.since_bytes = receiver.now_s, received_bytes


def on_receiver_timer(receiver: Receiver, timer: Timer) -> None:
    leave(receiver)


def leave(receiver: Receiver) -> None:
    receiver.state.counts = False
    receiver.host.senders[receiver.state.port] -= 1
    receiver.stop_timer(IDLE)


def on_start(conn: Connection) -> None:
    conn.state.grant_bps = conn.state.fallback_bps = conn.line_rate_bps


def on_send(conn: Connection, packet: Packet) -> None:
    packet.header.is_last = conn.in_flight_bytes + packet.payload_bytes >= conn.remaining_bytes


def on_ack(conn: Connection, ack: Ack) -> None:
    state, params = conn.state, conn.params
    state.grant_bps = ack.header.grant_bps if conn.remaining_bytes else conn.line_rate_bps
    if ack.marked and ack.header.congested_elsewhere and conn.now_s - state.cut_s >= params.cut_period_s:
        state.target_bps = conn.rate_bps
        state.fallback_bps = max(conn.rate_bps * (1 - state.alpha / 2), params.rate_floor * conn.line_rate_bps)
        state.alpha += params.gain * (1 - state.alpha)
        state.cut_s, state.timer_steps, state.counted_bytes = conn.now_s, 0, 0
        conn.start_timer(INCREASE, params.increase_period_s)
    elif state.fallback_bps < conn.line_rate_bps:
        state.counted_bytes += ack.acked_bytes
        if state.counted_bytes % params.byte_counter_bytes < ack.acked_bytes:
            increase(conn)
    conn.rate_bps = min(state.grant_bps, state.fallback_bps)


def on_timer(conn: Connection, timer: Timer) -> None:
    state = conn.state
    state.alpha *= (1 - conn.params.gain) ** timer.periods
    for _ in range(timer.periods):
        if state.fallback_bps == conn.line_rate_bps:
            break
        state.timer_steps += 1
        increase(conn)
    conn.rate_bps = min(state.grant_bps, state.fallback_bps)


def increase(conn: Connection) -> None:
    state, params = conn.state, conn.params
    byte_steps = state.counted_bytes // params.byte_counter_bytes
    if max(state.timer_steps, byte_steps) >= params.recovery_steps:
        both_past = min(state.timer_steps, byte_steps) - params.recovery_steps
        step = params.hyper_step * both_past if both_past > 0 else params.additive_step
        state.target_bps += step * conn.line_rate_bps
    state.fallback_bps = min((state.fallback_bps + state.target_bps) / 2, conn.line_rate_bps)
