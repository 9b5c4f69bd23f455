"""What a pace's samples say: how fast it goes beside which neighbours, how surely, and whether it needs more."""

import math

from fabric.engine.core.hashing import mix
from fabric.engine.timeline.state import LOADS, Instance, Pace, Pattern, Sample, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

FEWEST_SAMPLES, FEWEST_SAMPLES_WITHOUT_POLICY = 12, 4
_MOST_IN_USE = 256
NEAR = 0.1  # in contention, or in skew as a share of the time
_SAME_EXCHANGE = 0.3  # nearer: at one place in its iteration, a job meets its own other traffic in the same way
_ALLOWANCES_AT_MOST = 3  # with samples beside new neighbours, and as a neighbour
_PRIOR_SPREAD = 0.02  # fair sharing counts as much as samples whose contention has this sum of squares
_MOST_SENSITIVITY, _MOST_CORRELATION = 1.3, 0.8
# Half-widths of 95% intervals where samples cannot show them. A part's is the worst error that parts have shown.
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
def restart(sim: Timeline, pace: Pace) -> None:
    """Conditions have changed for good, so its samples are stale. Each time it has less, to keep the cost in bounds."""
    pace.probe_ps = 0
    if pace.samples:
        pace.samples, pace.last_sample, pace.spent, pace.restarts = 0, NONE, 0, pace.restarts + 1
        sim.progress.spare_cost = max(sim.progress.spare_cost, sim.progress.spare_budget / (pace.restarts + 1))


@kernel
def restart_neighbours(sim: Timeline, job: int) -> None:
    """The job has begun or ended."""
    sim.progress.stamp += 1
    for at in range(sim.fills[LOADS].used):
        if sim.patterns[sim.loads[at].pattern].job == job:
            sim.links[sim.loads[at].port].stamp = sim.progress.stamp
    for at in range(sim.fills[LOADS].used):
        pattern = sim.patterns[sim.loads[at].pattern]
        if pattern.job != job and sim.links[sim.loads[at].port].stamp == sim.progress.stamp:
            restart(sim, sim.paces[pattern.pace])


@kernel
def add_sample(sim: Timeline, pace: Pace, index: int, has_policy: bool) -> None:
    sample = sim.samples[index]
    sample.previous, pace.last_sample, pace.samples = pace.last_sample, index, pace.samples + 1
    alone_ps = sample.time_ps * (1 - sample.contention)
    pace.alone_ps = alone_ps if pace.samples == 1 else min(pace.alone_ps, alone_ps)
    _fit_sensitivity(sim, pace)
    pace.error = _error_of_mean(sim, pace, has_policy) + _PART_ERROR * (1 - sample.share)
    # Timeouts may be too rare to have come yet, and still cost much. With 95% confidence, the rate is under 3 in n.
    pace.error += min(pace.timeouts, 3 / (pace.samples * sample.share)) * sim.settings.timeout_ps / pace.alone_ps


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
def _error_of_mean(sim: Timeline, pace: Pace, has_policy: bool) -> float:
    """From the scatter of the samples' times alone, and from any drift between their halves."""
    count, at = count_in_use(pace), int(pace.last_sample)
    if count < 2:
        return _LONE_SAMPLE_ERROR * has_policy
    total = squares = later = steps = before_ps = 0.0
    for nth in range(count):
        sample, at = sim.samples[at], int(sim.samples[at].previous)
        alone_ps = sample.time_ps * speed(pace, sample.contention)
        total, squares, later = total + alone_ps, squares + alone_ps**2, later + alone_ps * (nth < count // 2)
        steps, before_ps = steps + (alone_ps - before_ps) ** 2 * (nth > 0), alone_ps
    variance = max(squares * count / total**2 - 1, 0) * count / (count - 1)
    drift = later / (count // 2) * count / total - 1
    # A policy's state carries over, so samples in a row are alike, and count as fewer.
    correlation = min(
        max(1 - steps * count**2 / (2 * (count - 1) * total**2 * max(variance, 1e-12)), 0), _MOST_CORRELATION
    )
    variance *= (1 + correlation) / (1 - correlation)
    pace.chaos = 1.96 * math.sqrt(2 * variance / pace.instances)
    scatter = variance * (1 / count + 1 / pace.instances)  # the instances that are replayed would have scattered too
    return math.sqrt(_student_t(max(count - 1, 3)) ** 2 * scatter + max(drift**2 - variance / count, 0) * 4)


@inline
def _student_t(freedom: int) -> float:
    """Its 97.5% point, to within 2%."""
    return 1.96 + 2.3 / freedom + 3.2 / freedom**2 + 5.2 / freedom**5


@kernel
def draw(sim: Timeline, instance: Instance, contention: float) -> tuple[int, bool]:
    """In turn, one of the samples that were taken in about these conditions. Also returns whether any was near."""
    pace, least, count = sim.paces[sim.patterns[instance.pattern].pace], math.inf, 0
    at = int(pace.last_sample)
    for _ in range(count_in_use(pace)):
        least, at = min(least, _distance(sim.samples[at], instance, contention)), int(sim.samples[at].previous)
    at = int(pace.last_sample)
    for _ in range(count_in_use(pace)):
        count += _distance(sim.samples[at], instance, contention) <= least + NEAR
        at = int(sim.samples[at].previous)
    turn, at = (mix(instance.exchange, 0) % count + instance.iteration) % count, int(pace.last_sample)
    while True:
        turn -= _distance(sim.samples[at], instance, contention) <= least + NEAR
        if turn < 0:
            return at, least + _SAME_EXCHANGE * (sim.samples[at].exchange == instance.exchange) <= NEAR
        at = int(sim.samples[at].previous)


@inline
def _distance(sample: Sample, instance: Instance, contention: float) -> float:
    """Skew matters as members that are early get part of their work done."""
    skew_ps = instance.ready_ps - instance.first_ps
    skew = abs(sample.skew_ps - skew_ps) / (max(sample.skew_ps, skew_ps) + sample.time_ps)
    return abs(sample.contention - contention) + skew - _SAME_EXCHANGE * (sample.exchange == instance.exchange)


@inline
def replay_error(pace: Pace, sample: Sample, contention: float) -> float:
    """Half the 95% interval of a replay's time, as a share. It is wider beside neighbours that the sample lacked."""
    return pace.error + _UNSEEN_ERROR * max(abs(sample.contention - contention) - 2 * NEAR, 0) / (1 - contention)


@inline
def rate_per_ps(pace: Pace, sample: Sample, contention: float) -> float:
    """A part may get more than its share of a link for as long as it lasts, but the whole cannot keep that up."""
    rate = speed(pace, contention) / speed(pace, sample.contention) / sample.time_ps
    return min(rate, (1 - contention) / max(sample.least_ps, 1e-9))


@kernel
def wants_sample(sim: Timeline, pattern: Pattern) -> bool:
    pace = sim.paces[pattern.pace]
    if pace.is_pooled and (pace.open_samples if pace.samples else pace.running):
        return False
    if pace.samples < 1 + pattern.has_policy:
        return True
    fewest = FEWEST_SAMPLES if pattern.has_policy else FEWEST_SAMPLES_WITHOUT_POLICY
    if _is_noisy(sim, pace):
        is_short = is_within(pace, pace.noisy_allowance)
    else:
        is_short = pace.samples < fewest and is_within(pace, pace.allowance)
    return is_short or (pattern.is_novel and can_afford(sim, pace))


@inline
def is_within(pace: Pace, allowance: float) -> bool:
    return pace.spent + pace.share / 2 <= allowance / (pace.restarts + 1)


@inline
def _is_noisy(sim: Timeline, pace: Pace) -> bool:
    return count_in_use(pace) > 1 and pace.error - _PART_ERROR * (1 - pace.share) > sim.progress.precision


@inline
def can_afford(sim: Timeline, pace: Pace) -> bool:
    """A steady pace may spend as much as a noisy one, or that would be sampled without its neighbours."""
    has_spare = (
        pace.spent < _ALLOWANCES_AT_MOST * pace.noisy_allowance and sim.progress.spare_cost >= pace.cost * pace.share
    )
    return is_within(pace, pace.noisy_allowance) or has_spare
