import numpy as np
import pytest

from fabric.tools.bench.calibrate import find_outliers
from fabric.tools.bench.fitting import fit

SIZES = np.logspace(-2, 3, 10)


def fitted(model, measured, count):
    return fit(model, measured, np.ones(count), np.full(count, 0.05), np.full(count, 5.0))


@pytest.mark.parametrize("seed", range(5))
def test_an_outlier_does_not_move_the_fit_and_trials_are_few(seed):
    chance, trials = np.random.default_rng(seed), []
    planted = chance.uniform(0.4, 3, 2)

    def model(costs):
        trials.append(costs)
        return np.hypot(costs[0], costs[1] * SIZES)

    measured = model(planted)
    measured[chance.integers(10)] *= 4
    found = fitted(model, measured, 2)
    assert found.costs == pytest.approx(planted, rel=0.03)
    assert found.errors.max() < 0.05 and len(trials) <= 20


def test_costs_that_act_alike_or_not_at_all_are_not_determined():
    found = fitted(lambda costs: costs[0] + costs[1] + costs[2] * SIZES, 3 + 2 * SIZES, 4)
    assert [found.costs[:2].sum(), *found.costs[2:]] == pytest.approx([3, 2, 1], rel=0.01)
    assert found.errors[:2].min() > 1 and found.errors[2] < 0.05 and found.errors[3] == np.inf


def test_bounds_hold():
    assert fitted(lambda costs: costs[0] * SIZES, 50 * SIZES, 1).costs == pytest.approx([5], rel=1e-3)


def test_outliers_are_rows_slower_than_larger_ones():
    times_s = dict(enumerate([2000, 40, 41, 90, 42, 45, 10, 80, 160]))
    assert find_outliers(times_s) == {0, 3}
