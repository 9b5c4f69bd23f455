"""Confidence intervals for a mean over seeds, and what they say of a difference."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95
FEWEST_SEEDS = 5  # by chance alone, four differences have the same sign one time in eight
HIGHER, LOWER, NOISE, TOO_FEW = "higher", "lower", "within the noise", "too few samples"
_RESAMPLES, _BATCH, _CELLS_AT_ONCE = 9999, 1000, 2000

Interval = tuple[float, float]


def intervals_of(samples: Sequence[Sequence[float]]) -> list[Interval | None]:
    """For the mean of each sample; None where it is too small. They are done together, which is far faster."""
    found: list[Interval | None] = [None] * len(samples)
    by_size = defaultdict(list)
    for index, sample in enumerate(samples):
        if len(sample) >= FEWEST_SEEDS and min(sample) == max(sample):
            found[index] = sample[0], sample[0]
        elif len(sample) >= FEWEST_SEEDS:
            by_size[len(sample)].append(index)
    for size, indices in by_size.items():
        step = max(_CELLS_AT_ONCE // size, 1)
        for chunk in (indices[start : start + step] for start in range(0, len(indices), step)):
            for index, interval in zip(chunk, _bootstrap(np.array([samples[at] for at in chunk], float)), strict=True):
                found[index] = interval
    return found


def verdict_on(differences: Sequence[float], interval: Interval | None) -> str:
    """With too few seeds for an interval, differences that disagree in sign are still surely within the noise."""
    low, high = interval or (min(differences), max(differences))
    if len(differences) > 1 and low <= 0 <= high:
        return NOISE
    return TOO_FEW if interval is None else HIGHER if low > 0 else LOWER


def _bootstrap(rows: np.ndarray) -> list[Interval]:
    """The expanded percentile interval. The plain one is too narrow for few samples, as a z interval is beside a t."""
    from scipy import stats

    size = rows.shape[1]
    reach = math.sqrt(size / (size - 1)) * stats.t.ppf((1 + CONFIDENCE) / 2, size - 1)
    low, high = stats.bootstrap(
        (rows,),
        np.mean,
        axis=-1,
        n_resamples=_RESAMPLES,
        batch=_BATCH,
        confidence_level=1 - 2 * stats.norm.sf(reach),
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return list(zip(low.tolist(), high.tolist(), strict=True))
