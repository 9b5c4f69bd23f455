"""What a pace's samples say: how fast it goes beside which neighbours, how surely, and whether it needs more."""

import math

from fabric.engine.timeline.state import Pace, Pattern, Sample, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

FEWEST_SAMPLES, FEWEST_SHELTERED_SAMPLES = 12, 4
_MOST_IN_USE = 256
_TIGHT = 0.01
_NEAR = 0.1  # in contention
_FEWEST_NEAR = 2
_ALLOWANCES_AT_MOST = 2  # with samples beside new neighbours, and as a neighbour
_PRIOR_SPREAD = 0.02  # fair sharing counts as much as samples whose contention has this sum of squares
_MOST_SENSITIVITY = 1.3
# Half-widths of 95% intervals where samples cannot show them. docs/hybrid.md says where they come from.
_LONE_SAMPLE_ERROR, _PART_ERROR, _UNSEEN_ERROR = 0.1, 0.1, 0.5


@inline
def speed(pace: Pace, contention: float) -> float:
    """As a share of its speed alone. It is linear, so the mean contention gives the mean speed."""
    return max(1 - pace.sensitivity * contention, (1 - contention) / 2)


@inline
def count_in_use(pace: Pace) -> int:
    """The latest two thirds: policies take a while to settle, and cold connections mislead."""
    return min(pace.samples - max(pace.samples // 3, pace.samples > 1), _MOST_IN_USE)


@kernel
def add_sample(sim: Timeline, pace: Pace, index: int, is_sheltered: bool) -> None:
    sample = sim.samples[index]
    sample.previous, pace.last_sample, pace.samples = pace.last_sample, index, pace.samples + 1
    alone_ps = sample.time_ps * (1 - sample.contention)
    pace.alone_ps = alone_ps if pace.samples == 1 else min(pace.alone_ps, alone_ps)
    _fit_sensitivity(sim, pace)
    pace.error = _error_of_mean(sim, pace, is_sheltered) + _PART_ERROR * (1 - sample.share)


@inline
def _fit_sensitivity(sim: Timeline, pace: Pace) -> None:
    """The slope of speed against contention, by least squares, drawn towards that of fair sharing."""
    count, at = count_in_use(pace), int(pace.last_sample)
    mean_x = mean_y = sum_xx = sum_xy = 0.0
    for _ in range(count):
        sample, at = sim.samples[at], int(sim.samples[at].previous)
        x, y = sample.contention, 1 / sample.time_ps
        mean_x, mean_y, sum_xx, sum_xy = mean_x + x / count, mean_y + y / count, sum_xx + x * x, sum_xy + x * y
    fall = (count * mean_x - sum_xy / mean_y + _PRIOR_SPREAD / (1 - mean_x)) / (
        sum_xx - count * mean_x**2 + _PRIOR_SPREAD
    )
    pace.sensitivity = min(fall / (1 + fall * mean_x), _MOST_SENSITIVITY) if fall > 0 else 0


@inline
def _error_of_mean(sim: Timeline, pace: Pace, is_sheltered: bool) -> float:
    """From the scatter of the samples' times alone, and from any drift between their halves."""
    count, at = count_in_use(pace), int(pace.last_sample)
    if count < 2:
        return _LONE_SAMPLE_ERROR * (not is_sheltered)
    total = squares = later = 0.0
    for nth in range(count):
        sample, at = sim.samples[at], int(sim.samples[at].previous)
        alone_ps = sample.time_ps * speed(pace, sample.contention)
        total, squares, later = total + alone_ps, squares + alone_ps**2, later + alone_ps * (nth < count // 2)
    variance = max(squares * count / total**2 - 1, 0) * count / (count - 1)
    drift = later / (count // 2) * count / total - 1
    # The instances that are replayed would have scattered too.
    scatter = variance * (1 / count + 1 / pace.instances)
    return math.sqrt(_student_t(count - 1) ** 2 * scatter + max(drift**2 - variance / count, 0) * 4)


@inline
def _student_t(freedom: int) -> float:
    """Its 97.5% point, to within 2%."""
    return 1.96 + 2.3 / freedom + 3.2 / freedom**2 + 5.2 / freedom**5


@kernel
def draw(sim: Timeline, pattern: Pattern) -> int:
    """One of the samples whose contention was near that of the pattern's last instance, in turn."""
    pace = sim.paces[pattern.pace]
    reach = _least_distance(sim, pace, pattern.last_contention) + _NEAR
    turn, at = pattern.begun % _count_within(sim, pace, pattern.last_contention, reach), int(pace.last_sample)
    while True:
        turn -= abs(sim.samples[at].contention - pattern.last_contention) <= reach
        if turn < 0:
            return at
        at = int(sim.samples[at].previous)


@inline
def replay_error(sim: Timeline, pace: Pace, contention: float) -> float:
    """Half the 95% interval of a replay's time, as a share. It is wider beside neighbours that no sample had."""
    return pace.error + _UNSEEN_ERROR * max(_least_distance(sim, pace, contention) - _NEAR, 0) / (1 - contention)


@inline
def rate_per_ps(pace: Pace, sample: Sample, contention: float) -> float:
    return speed(pace, contention) / speed(pace, sample.contention) / sample.time_ps


@kernel
def wants_sample(sim: Timeline, pattern: Pattern) -> bool:
    pace = sim.paces[pattern.pace]
    if pace.is_pooled and pace.running:
        return False
    if pace.samples < 2 - pattern.is_sheltered:
        return True
    fewest = FEWEST_SHELTERED_SAMPLES if pattern.is_sheltered else FEWEST_SAMPLES
    if is_within_allowance(pace) and (pace.samples < fewest or pace.error - _PART_ERROR * (1 - pace.share) > _TIGHT):
        return True
    return can_afford(sim, pace) and _count_within(sim, pace, pattern.last_contention, _NEAR) < min(
        _FEWEST_NEAR, count_in_use(pace)
    )


@inline
def is_within_allowance(pace: Pace) -> bool:
    return pace.spent + pace.share / 2 <= pace.allowance


@inline
def can_afford(sim: Timeline, pace: Pace) -> bool:
    has_spare = pace.spent < _ALLOWANCES_AT_MOST * pace.allowance and sim.progress.spare_cost >= pace.cost * pace.share
    return is_within_allowance(pace) or has_spare


@kernel
def _least_distance(sim: Timeline, pace: Pace, contention: float) -> float:
    least, at = 1.0, int(pace.last_sample)
    for _ in range(count_in_use(pace) * (at != NONE)):
        least, at = min(least, abs(sim.samples[at].contention - contention)), int(sim.samples[at].previous)
    return least


@kernel
def _count_within(sim: Timeline, pace: Pace, contention: float, reach: float) -> int:
    count, at = 0, int(pace.last_sample)
    for _ in range(count_in_use(pace)):
        count, at = count + (abs(sim.samples[at].contention - contention) <= reach), int(sim.samples[at].previous)
    return count
