"""A small neural network that sets the rate from the last two round trips, once for each probe."""

import numpy as np


class Params:
    hidden = np.zeros((3, 2))
    output = np.zeros(3)


class State:
    seen = np.ones(2)


class Header:
    sent_s: float


def on_start(conn):
    conn.send_control().sent_s = conn.now_s


def on_receive(receiver, packet):
    if packet.is_control:
        receiver.send_control().sent_s = packet.header.sent_s


def on_notification(conn, packet):
    seen = conn.state.seen
    seen[1], seen[0] = seen[0], (conn.now_s - packet.header.sent_s) / conn.base_rtt_s
    activations = np.tanh((conn.params.hidden * seen).sum(axis=1) + 1)
    conn.rate_bps = conn.line_rate_bps / (1 + np.exp(-(conn.params.output * activations).sum()))
    conn.send_control().sent_s = conn.now_s
