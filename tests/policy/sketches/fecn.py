"""InfiniBand's marking rule alone: every so many packets over a threshold, and only at the root of the congestion."""


class Params:
    threshold_bytes: int = 10_000
    marking_rate: int = 0  # packets between marks
    marks_victims: bool = False


class PortState:
    eligible: int
    chance: float


def on_forward(port, packet):
    is_root = port.has_credit or port.faces_host or port.params.marks_victims
    port.state.chance = port.random()
    if is_root and port.queued_bytes >= port.params.threshold_bytes:
        port.state.eligible += 1
        if port.state.eligible % (port.params.marking_rate + 1) == 0:
            port.mark()
