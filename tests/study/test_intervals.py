import numpy as np
import pytest
from scipy import stats

from fabric.study.intervals import intervals_of, verdict_on


@pytest.mark.parametrize(("seeds", "least"), [(5, 0.88), (10, 0.92)])
def test_intervals_hold_the_true_mean_about_as_often_as_they_claim(seeds, least):
    """A plain percentile interval would reach 84% and 90%."""
    samples = np.random.default_rng(seeds).normal(3, 1, (600, seeds)).tolist()
    assert least < np.mean([low < 3 < high for low, high in intervals_of(samples)]) < 0.98


def test_with_many_seeds_it_is_the_t_interval_whatever_is_done_beside_it():
    sample = np.random.default_rng(0).normal(0, 1, 60).tolist()
    [interval] = intervals_of([sample])
    assert interval == pytest.approx(stats.t.interval(0.95, 59, np.mean(sample), stats.sem(sample)), abs=0.02)
    assert intervals_of([sample[:9], sample[::-1], sample])[2] == pytest.approx(interval, rel=1e-12)


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ([0], "too few samples"),
        ([5, 6, 5, 6], "too few samples"),
        ([5, -1], "within the noise"),
        ([0] * 5, "within the noise"),
        ([5, -4, 3, -2, 1], "within the noise"),
        ([5, 6, 5, 6, 5], "higher"),
        ([-2] * 5, "lower"),
    ],
)
def test_verdicts(differences, verdict):
    assert verdict_on(differences, *intervals_of([differences])) == verdict
