"""The receiver reports each mark; the sender cuts its rate, and climbs back by a timer."""

NEEDS = ["marks"]


class Params:
    period_s: float = 1e-6


class Header:
    marks: int


class ReceiverState:
    marks: int


def on_receive(receiver, packet):
    if packet.marked:
        receiver.state.marks += 1
        receiver.send_control().marks = receiver.state.marks


def on_notification(conn, packet):
    cut = 0.5 if packet.header.marks % 2 else 0.75
    conn.rate_bps = max(conn.rate_bps * cut, conn.line_rate_bps / 16)
    conn.start_timer(0, conn.params.period_s)


def on_timer(conn, timer):
    for _ in range(timer.periods):
        conn.rate_bps = min(conn.rate_bps + conn.line_rate_bps / 8, conn.line_rate_bps)
    if conn.rate_bps == conn.line_rate_bps:
        conn.stop_timer(0)
