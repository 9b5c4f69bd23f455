"""The heart of NDP: the receiver grants one packet of credit for each that it got, at its link's pace."""

from fabric.policy import Connection, Packet, Receiver

NEEDS = ["trimming"]


class ReceiverState:
    owed: int


def on_start(conn: Connection) -> None:
    conn.credit_bytes = conn.line_rate_bps / 8 * conn.base_rtt_s + conn.mtu_bytes


def on_receive(receiver: Receiver, packet: Packet) -> None:
    receiver.state.owed += 1
    ask(receiver)


on_trim = on_receive


def ask(receiver: Receiver) -> None:
    receiver.request_turn(8 * (receiver.mtu_bytes + receiver.header_bytes) / receiver.line_rate_bps, 0)


def on_turn(receiver: Receiver) -> None:
    receiver.send_control()
    receiver.state.owed -= 1
    if receiver.state.owed:
        ask(receiver)


def on_notification(conn: Connection, packet: Packet) -> None:
    conn.credit_bytes += conn.mtu_bytes
