"""InfiniBand's marking rule: only the port where congestion starts marks, and only some of its packets."""

from fabric.policy import Port, Transit


class Params:
    threshold_bytes: int = 16_000
    marking_rate: int = 1  # packets between marks


class PortState:
    eligible: int


def on_forward(port: Port, packet: Transit) -> None:
    is_root = port.has_credit or port.faces_host
    if is_root and port.queued_bytes > port.params.threshold_bytes:
        port.state.eligible += 1
        if port.state.eligible % (port.params.marking_rate + 1) == 0:
            port.mark()
