"""DART's core: a receiver with n active senders grants each 1/n of its rate, on the ACKs."""


class Header:
    grant_bps: float


class HostState:
    senders: int


class ReceiverState:
    is_active: bool


def on_receive(receiver, packet):
    if not receiver.state.is_active:
        receiver.state.is_active = True
        receiver.host.senders += 1
    packet.header.grant_bps = receiver.line_rate_bps / receiver.host.senders
    if packet.ends_message:
        receiver.state.is_active = False
        receiver.host.senders -= 1


def on_ack(conn, ack):
    conn.rate_bps = ack.header.grant_bps
