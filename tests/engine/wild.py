"""A policy that now and then sets whatever it may to a value at the edge of what is allowed, or past it."""

import math

NEEDS = ["marks"]

RATES_BPS = (1.0, 1e3, 1e9, 1e11, 1e300, math.inf, 0.0, -1.0, math.nan)
WINDOWS_BYTES = (0.0, 1e-300, 1.0, 5e4, 1e300, math.inf, -1.0, -math.inf, math.nan)
PERIODS_S = (1e-9, 3e-9, 1e-6, 1e-4, 1.0, 86_400.0, 0.0, math.inf, math.nan)
ENTROPIES = (0, 1, 65_535, 65_536, -1, 2**63 - 1, -(2**63), 7, 8)


class Params:
    chance: float = 0.1
    first: int = 0  # of each tuple's values; the last three are mistakes
    values: int = 6
    actions: int = 63  # a bit each


def value(end, values):
    return values[end.params.first + int(end.random() * end.params.values)]


def acts(end, action):
    return end.params.actions >> action & 1 and end.random() < end.params.chance


def meddle(end):
    if acts(end, 0):
        end.start_timer(int(end.random() * 4), value(end, PERIODS_S))
    if acts(end, 1):
        end.stop_timer(int(end.random() * 4))
    if acts(end, 2):
        end.send_control()


def steer(conn):
    meddle(conn)
    if acts(conn, 3):
        conn.rate_bps = value(conn, RATES_BPS)
    if acts(conn, 4):
        conn.window_bytes = value(conn, WINDOWS_BYTES)
    if acts(conn, 5):
        conn.entropy = value(conn, ENTROPIES)


def on_start(conn):
    steer(conn)


def on_ack(conn, event):
    steer(conn)


def on_receive(receiver, event):
    meddle(receiver)


on_send = on_notification = on_loss = on_timer = on_ack
on_receiver_timer = on_receive
