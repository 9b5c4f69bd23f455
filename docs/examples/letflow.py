"""LetFlow, as a routing file: a flow that has paused takes a new port at random."""

import numpy as np

from fabric.policy import Switch, Transit

KEEPS_ORDER = True


class Params:
    gap_s: float = 50e-6


class SwitchState:
    last_s = np.full(1024, -1.0)
    draws = np.zeros(1024)


def on_route(switch: Switch, packet: Transit) -> None:
    state, slot = switch.state, packet.flow % 1024
    if switch.now_s - state.last_s[slot] > switch.params.gap_s:
        state.draws[slot] = switch.random()
    state.last_s[slot] = switch.now_s
    switch.choice = int(state.draws[slot] * len(switch.ports))
