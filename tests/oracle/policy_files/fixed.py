"""A fixed share of the line rate, and a fixed window."""


class Params:
    share: float = 1.0
    window_bytes: int = 10**9


def on_start(conn):
    conn.rate_bps = conn.line_rate_bps * conn.params.share
    conn.window_bytes = conn.params.window_bytes
