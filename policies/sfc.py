"""Source flow control on DCQCN: a switch tells the senders into a long queue to pause for as long as it needs to drain.

After Le et al., "SFC: Near-Source Congestion Signaling and Flow Control", 2023. The signal goes straight back as a
packet joins the queue, and pauses only that connection, so PFC has little left to do.

We could consult only the paper's abstract, so the rule is from memory.

Departures: the two thresholds are our own, and lie just above the start of ECN's ramp. Switches near the sources keep
no cache of pauses. A table takes the place of the Bloom filter that holds back repeated signals.
"""

import numpy as np

from fabric.policies import dcqcn
from fabric.policy import Connection, Packet, Port, Timer, Transit

NEEDS, PRESETS, State, ReceiverState = dcqcn.NEEDS, dcqcn.PRESETS, dcqcn.State, dcqcn.ReceiverState
on_ack, on_receive, on_receiver_timer = dcqcn.on_ack, dcqcn.on_receive, dcqcn.on_receiver_timer
HEADER_BYTES = 0  # only the signal carries it

PAUSE, REMEMBERED_FLOWS = 2, 128


class Params(dcqcn.Params):
    trigger_s: float = 44e-6  # the queue that sets off a signal, as the time to send it
    target_s: float = 32e-6  # and the one that should be left when the pause ends
    repeat_s: float = 4e-6  # a switch signals a connection at most once in this


def check_params(params: Params) -> None:
    dcqcn.check_params(params)
    if params.trigger_s < params.target_s + 1e-9:
        raise ValueError("trigger must be above target")


class Header:
    pause_s: float


class SwitchState:
    flows = np.zeros(REMEMBERED_FLOWS, np.int64)
    quiet_until_s = np.zeros(REMEMBERED_FLOWS)


def on_enqueue(port: Port, packet: Transit) -> None:
    drain_s, switch, at = 8 * port.queued_bytes / port.line_rate_bps, port.switch, packet.flow % REMEMBERED_FLOWS
    is_quiet = switch.flows[at] == packet.flow and port.now_s < switch.quiet_until_s[at]
    if drain_s > port.params.trigger_s and not is_quiet:
        switch.flows[at], switch.quiet_until_s[at] = packet.flow, port.now_s + port.params.repeat_s
        port.send_control().pause_s = drain_s - port.params.target_s


def on_notification(conn: Connection, packet: Packet) -> None:
    if packet.header.pause_s:
        conn.credit_bytes = 0
        conn.start_timer(PAUSE, packet.header.pause_s)
    else:
        dcqcn.on_notification(conn, packet)


def on_timer(conn: Connection, timer: Timer) -> None:
    if timer.number == PAUSE:
        conn.credit_bytes = np.inf
        conn.stop_timer(PAUSE)
    else:
        dcqcn.on_timer(conn, timer)
