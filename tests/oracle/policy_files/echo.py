"""A window that halves when an ACK echoes a mark, otherwise grows, and starts afresh after a loss."""

NEEDS = ["marks"]


class Params:
    window_bytes: int = 20_000
    step_bytes: int = 500
    reroutes: bool = False


def on_start(conn):
    conn.window_bytes = conn.params.window_bytes


def on_ack(conn, ack):
    if ack.marked:
        conn.window_bytes = max(conn.window_bytes / 2, 1)
        conn.entropy += conn.params.reroutes
    else:
        conn.window_bytes += conn.params.step_bytes


def on_loss(conn, loss):
    conn.window_bytes = conn.params.window_bytes
