"""DCQCN's published rule, flow by flow, on a fluid queue: a check that shares no code with the engine or the policy.

It has what the fluid model averages away, which is random marks and timers that take time. It has no byte counter.
"""

import numba
import numpy as np

from validation.papers.fluid import Dcqcn
from validation.series import Series

TICK_S = 1e-6
FLOW = np.dtype([("rate", float), ("target", float), ("alpha", float), ("marked", bool), ("since_cut", int)])


def queue_kb(model: Dcqcn, duration_s: float, by_departures: bool = True) -> Series:
    """A switch marks the packets that leave, at the link's rate. The fluid model counts those that are sent."""
    queue, capacity = np.zeros(round(duration_s / TICK_S)), model.capacity * TICK_S
    flows = np.recarray(model.flows, FLOW)
    flows[:] = capacity, capacity, 1.0, False, -1
    old_rates = np.full((round(model.delay_s / TICK_S), model.flows), capacity)
    _run(queue, flows, old_rates, capacity, model.step * TICK_S, float(model.kmax), model.pmax, by_departures)
    return Series(TICK_S, queue)


@numba.njit
def _run(
    queue: np.ndarray,
    flows: np.recarray,
    old_rates: np.ndarray,
    capacity: float,
    step: float,
    kmax: float,
    pmax: float,
    by_departures: bool,
) -> None:
    """Times are in microseconds, and sizes in packets."""
    np.random.seed(1)
    delay = len(old_rates)
    for tick in range(1, len(queue)):
        total = old_total = 0.0
        for number in range(len(flows)):
            total, old_total = total + flows[number].rate, old_total + old_rates[tick % delay, number]
        queue[tick] = max(queue[tick - 1] + total - capacity, 0.0)
        seen = queue[max(tick - delay, 0)]
        marking = 1.0 if seen > kmax else pmax * max(seen - 5, 0.0) / (kmax - 5)
        if by_departures:
            marking *= capacity / old_total
        for number in range(len(flows)):
            flow = flows[number]
            flow.marked |= np.random.random() < marking * old_rates[tick % delay, number]
            flow.since_cut += flow.since_cut >= 0
            if flow.marked and not 0 <= flow.since_cut < 50:
                flow.target = flow.rate
                flow.rate = max(flow.rate * (1 - flow.alpha / 2), capacity / 100)
                flow.alpha += (1 - flow.alpha) / 256
                flow.marked, flow.since_cut = False, 0
            elif flow.since_cut > 0 and flow.since_cut % 55 == 0:
                flow.alpha -= flow.alpha / 256
                flow.target = min(flow.target + step * (flow.since_cut >= 5 * 55), capacity)
                flow.rate = (flow.rate + flow.target) / 2
            old_rates[tick % delay, number] = flow.rate
