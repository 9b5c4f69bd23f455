"""ABM (Addanki et al., SIGCOMM 2022), on DCTCP. Run it with `network.flow_control = "none"`.

A queue's share of the free buffer falls with the number of congested queues, and with how slowly it drains.
"""

from fabric.policies.dctcp import *

from fabric.policies import dctcp
from fabric.policy import Port, Timer, Transit


class Params(dctcp.Params):
    alpha: float = 0.5
    period_s: float = 10e-6


class SwitchState:
    congested: int


class PortState:
    is_timed: bool
    is_congested: bool
    sent_bytes: int
    drain_share: float = 1.0


def limit_bytes(port: Port) -> float:
    return port.params.alpha / max(port.switch.congested, 1) * port.free_pool_bytes * port.state.drain_share


def on_enqueue(port: Port, packet: Transit) -> None:
    if not port.state.is_timed:
        port.state.is_timed = True
        port.start_timer(0, port.params.period_s)
    if port.queued_bytes + packet.wire_bytes > limit_bytes(port):
        port.drop()


def on_port_timer(port: Port, timer: Timer) -> None:
    state, is_congested = port.state, port.queued_bytes >= 0.9 * limit_bytes(port)
    port.switch.congested += int(is_congested) - int(state.is_congested)
    drained_bps = 8 * (port.sent_bytes - state.sent_bytes) / (timer.periods * port.params.period_s)
    is_steady = is_congested and state.is_congested
    state.drain_share = min(max(drained_bps / port.line_rate_bps, 0.1), 1.0) if is_steady else 1.0
    state.is_congested, state.sent_bytes = is_congested, port.sent_bytes
