"""Sends at a fixed rate, whatever happens."""

from fabric.policy import Connection


class Params:
    share: float = 1.0  # of the line rate, for each connection, headers included
    rate_bps: float = 0.0  # unless it is 0, replaces the share


def check_params(params: Params) -> None:
    if not 0 < params.share <= 1:
        raise ValueError("share must be above 0 and at most 1")


def on_start(conn: Connection) -> None:
    conn.rate_bps = conn.params.rate_bps or conn.params.share * conn.line_rate_bps
