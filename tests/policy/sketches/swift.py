"""Swift's core: a window steered to a delay target, which paces once it is under a packet."""


class Params:
    target_s: float = 20e-6
    per_hop_s: float = 1e-6
    beta: float = 0.8


class State:
    packets: float
    cut_s: float = -1.0


def on_start(conn):
    conn.state.packets = conn.line_rate_bps * conn.base_rtt_s / 8 / conn.mtu_bytes
    apply(conn, conn.base_rtt_s)


def on_ack(conn, ack):
    state, target_s = conn.state, conn.params.target_s + conn.hops * conn.params.per_hop_s
    if ack.rtt_s < target_s:
        state.packets += ack.acked_bytes / conn.mtu_bytes / max(state.packets, 1)
    elif conn.now_s - state.cut_s > ack.rtt_s:
        state.packets *= max(1 - conn.params.beta * (ack.rtt_s - target_s) / ack.rtt_s, 0.5)
        state.cut_s = conn.now_s
    apply(conn, ack.rtt_s)


def on_loss(conn, loss):
    conn.state.packets = 0.01 if loss.timed_out else conn.state.packets / 2
    apply(conn, conn.base_rtt_s)


def apply(conn, rtt_s):
    conn.window_bytes = conn.state.packets * conn.mtu_bytes
    conn.rate_bps = conn.line_rate_bps if conn.state.packets >= 1 else 8 * conn.window_bytes / rtt_s
