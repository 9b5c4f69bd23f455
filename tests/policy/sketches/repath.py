"""Takes another path when the one in use is marked."""

NEEDS = ["marks"]


def on_start(conn):
    conn.window_bytes = 1.1 * conn.line_rate_bps / 8 * conn.base_rtt_s


def on_ack(conn, ack):
    if ack.marked and ack.entropy == conn.entropy and conn.random() < 0.1:
        conn.entropy += 1
