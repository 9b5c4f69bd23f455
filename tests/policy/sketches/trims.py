"""Gives each packet a path of its own, and counts its trims."""

NEEDS = ["trimming", "marks"]


class State:
    trims: int
    trimmed_bytes: int


def on_send(conn, packet):
    conn.entropy += 1


def on_loss(conn, loss):
    conn.state.trims += loss.trimmed
    conn.state.trimmed_bytes += loss.payload_bytes
