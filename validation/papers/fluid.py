"""The delayed fluid models of Zhu et al., "ECN or Delay", CoNEXT 2016. They share no code with the policies."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.integrate import RK23
from scipy.optimize import brentq

from validation.series import Series

Past = Callable[[float, int], float]  # a time and a variable's place, to its value then
Slopes = Callable[[float, list[float], Past], list[float]]
STEP_S = 20e-6  # of the series that come out


def integrate(
    slopes: Slopes, start: list[float], longest_step_s: Callable[[list[float]], float], duration_s: float
) -> list[np.ndarray]:
    """Each variable at every STEP_S. No step may outlast a delay, so that the past it needs is already known."""
    times, states = [0.0], [start]

    def past(time_s: float, place: int) -> float:
        after = bisect_right(times, time_s)
        if after in (0, len(times)):
            return states[max(after - 1, 0)][place]
        part = (time_s - times[after - 1]) / (times[after] - times[after - 1])
        return (1 - part) * states[after - 1][place] + part * states[after][place]

    def slopes_at(time_s: float, state: np.ndarray) -> list[float]:
        return slopes(time_s, state.tolist(), past)

    solver = RK23(slopes_at, 0.0, start, duration_s, max_step=longest_step_s(start), rtol=1e-4, atol=1e-4)
    while solver.status == "running":
        if failure := solver.step():
            raise RuntimeError(failure)
        times.append(solver.t)
        states.append(solver.y.tolist())
        solver.max_step = longest_step_s(states[-1])
    grid = np.arange(round(duration_s / STEP_S)) * STEP_S
    return [np.interp(grid, times, values) for values in np.transpose(states)]


def _held(slope: float, value: float, most: float = math.inf) -> float:
    """Keeps a variable between zero and `most`."""
    return 0.0 if (value <= 0 and slope < 0) or (value >= most and slope > 0) else slope


@dataclass(frozen=True)
class Dcqcn:
    """Equal flows that start at the line rate. Sizes are in packets of 1000 B, and rates in packets a second."""

    flows: int
    delay_s: float = 4e-6
    kmax: float = 200
    pmax: float = 0.01
    step: float = 40e6 / 8000  # Rai

    capacity = 40e9 / 8000
    kmin = 5
    gain = 1 / 256
    notification_gap_s = 50e-6
    period_s = 55e-6  # of both alpha and the increases
    counter = 10_000
    recovery_steps = 5

    def fixed_queue_kb(self) -> float:
        """Where the queue stands still, on the ramp continued as far as it takes."""
        rate = self.capacity / self.flows

        def imbalance(marking: float) -> float:
            cuts, alpha, increases, raises = self._events(marking, rate)
            return cuts**2 * alpha - increases * raises * self.step / rate

        return self.kmin + (self.kmax - self.kmin) * brentq(imbalance, 1e-9, 0.2, xtol=1e-12) / self.pmax

    def queue_kb(self, duration_s: float) -> Series:
        start = [0.0, self.capacity, self.capacity, 1.0]
        queue = integrate(self._slopes, start, lambda state: self.delay_s, duration_s)[0]
        return Series(STEP_S, queue.clip(0))

    def _slopes(self, time_s: float, state: list[float], past: Past) -> list[float]:
        queue, rate, target, alpha = state
        old_queue, old_rate = past(time_s - self.delay_s, 0), past(time_s - self.delay_s, 1)
        marking = 1.0 if old_queue > self.kmax else self.pmax * (old_queue - self.kmin) / (self.kmax - self.kmin)
        cuts, notified, increases, raises = self._events(marking, old_rate)
        return [
            _held(self.flows * rate - self.capacity, queue),
            _held(((target - rate) * increases - rate * alpha * cuts) / 2, rate, self.capacity),
            _held(self.step * raises - (target - rate) * cuts, target, self.capacity),
            self.gain / self.period_s * (notified - alpha),
        ]

    def _events(self, marking: float, rate: float) -> tuple[float, float, float, float]:
        """Cuts a second, the chance of one in a period, increases a second, and those that raise the target."""
        marking, rate = min(max(marking, 1e-12), 1 - 1e-12), max(rate, 1e-3)  # the limits at either end
        log_unmarked = math.log1p(-marking)
        increases = raises = 0.0
        for packets in (self.counter, self.period_s * rate):
            per_s = rate * marking * math.exp(packets * log_unmarked) / -math.expm1(packets * log_unmarked)
            increases += per_s
            raises += per_s * math.exp(self.recovery_steps * packets * log_unmarked)
        cuts = -math.expm1(self.notification_gap_s * rate * log_unmarked) / self.notification_gap_s
        return cuts, -math.expm1(self.period_s * rate * log_unmarked), increases, raises


@dataclass(frozen=True)
class Timely:
    """Sizes are in kB, and rates in kB a second. Each starting rate stands for `copies` equal flows."""

    start_gbps: Sequence[float]
    last_start_s: float = 0.0  # when the last flow begins
    copies: int = 1
    patched: bool = False
    blend_slope: float = 2.0

    kb_per_gb = 1e6 / 8
    capacity = 10 * kb_per_gb
    step = 0.01 * kb_per_gb
    segment = 16
    low, high = capacity * 50e-6, capacity * 500e-6
    min_rtt_s = 20e-6
    empty_delay_s = 4e-6 + 1 / capacity
    weight, beta, patched_beta = 0.875, 0.8, 0.008

    def queue_and_rates(self, duration_s: float) -> tuple[Series, list[Series]]:
        """In kB and Gb/s."""
        flows = len(self.start_gbps)
        start = [0.0, *(gbps * self.kb_per_gb for gbps in self.start_gbps), *[0.0] * flows]
        queue, *rest = integrate(self._slopes, start, self._longest_step_s, duration_s)
        rest[flows - 1][: round(self.last_start_s / STEP_S)] = 0
        return Series(STEP_S, queue.clip(0)), [Series(STEP_S, rate / self.kb_per_gb) for rate in rest[:flows]]

    def _slopes(self, time_s: float, state: list[float], past: Past) -> list[float]:
        flows, queue, slopes = len(self.start_gbps), state[0], [0.0] * len(state)
        begun = flows - (time_s < self.last_start_s)
        slopes[0] = _held(self.copies * sum(state[1 : 1 + begun]) - self.capacity, queue)
        seen_s = time_s - queue / self.capacity - self.empty_delay_s
        seen = past(seen_s, 0)
        for place in range(1, 1 + begun):
            rate, gradient = state[place], state[place + flows]
            interval_s = max(self.segment / max(rate, 1.0), self.min_rtt_s)
            newest = (seen - past(seen_s - interval_s, 0)) / (self.capacity * self.min_rtt_s)
            slopes[place] = _held(self._change(rate, gradient, seen) / interval_s, rate, self.capacity)
            slopes[place + flows] = self.weight * (newest - gradient) / interval_s
        return slopes

    def _longest_step_s(self, state: list[float]) -> float:
        """The delay grows with the queue, which can drain during the step."""
        return min(self.empty_delay_s + max(state[0], 0.0) / self.capacity / 2, STEP_S)

    def _change(self, rate: float, gradient: float, queue: float) -> float:
        if queue < self.low:
            return self.step
        if queue > self.high:
            return -self.beta * (1 - self.high / queue) * rate
        if self.patched:
            blend = min(max(self.blend_slope * gradient + 0.5, 0.0), 1.0)
            return (1 - blend) * self.step - blend * self.patched_beta * rate * (queue - self.low) / self.low
        return self.step if gradient <= 0 else -self.beta * gradient * rate
