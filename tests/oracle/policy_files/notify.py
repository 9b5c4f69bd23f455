"""The receiver reports marks, at most once in each gap; the sender cuts its rate, and climbs back by a timer."""

NEEDS = ["marks"]


class Params:
    period_s: float = 1e-6
    gap_s: float = 1e-6


class Header:
    marks: int


class ReceiverState:
    marks: int
    reported: int
    holds_off: bool


def on_receive(receiver, packet):
    state = receiver.state
    state.marks += packet.marked
    if packet.marked and not state.holds_off:
        receiver.send_control().marks = state.reported = state.marks
        state.holds_off = True
        receiver.start_timer(0, receiver.params.gap_s)


def on_receiver_timer(receiver, timer):
    state = receiver.state
    if state.marks > state.reported:
        receiver.send_control().marks = state.reported = state.marks
    else:
        state.holds_off = False
        receiver.stop_timer(0)


def on_notification(conn, packet):
    cut = 0.5 if packet.header.marks % 2 else 0.75
    conn.rate_bps = max(conn.rate_bps * cut, conn.line_rate_bps / 16)
    conn.start_timer(0, conn.params.period_s)


def on_timer(conn, timer):
    for _ in range(timer.periods):
        conn.rate_bps = min(conn.rate_bps + conn.line_rate_bps / 8, conn.line_rate_bps)
    if conn.rate_bps == conn.line_rate_bps:
        conn.stop_timer(0)
