"""Percentiles by nearest rank, in bounded memory, and the same in whatever order the samples come."""

import copy
import math
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np

PERCENTILES = {"p50": Fraction(1, 2), "p95": Fraction(95, 100), "p99": Fraction(99, 100), "p999": Fraction(999, 1000)}
EXACT_SAMPLES = 10**6
_BUCKET_RATIO = 1.001  # a bucket's middle is within 0.05% of anything in it
_HALF_BITS = 27


def has_enough_samples(percentile: str, count: int) -> bool:
    """With fewer, the percentile is just the maximum."""
    return count * (1 - PERCENTILES[percentile]) >= 1


class Distribution:
    """Samples that are zero or above."""

    def __init__(self) -> None:
        self._count, self._sum, self._least, self._most = 0, Fraction(0), math.inf, 0.0
        self._held: list[np.ndarray] = []
        self._buckets: Counter[float] = Counter()

    def add(self, samples: np.ndarray) -> "Distribution":
        if len(samples):
            self._count += len(samples)
            self._sum += _exact_sum(samples)
            self._least, self._most = min(self._least, float(samples.min())), max(self._most, float(samples.max()))
            self._held.append(samples)
        while self._count > EXACT_SAMPLES and self._held:
            self._add_to_buckets(*np.unique(_bucket_of(self._held.pop()), return_counts=True))
        return self

    def add_repeated(self, samples: np.ndarray, counts: np.ndarray) -> None:
        """Each so many times, and once at least."""
        if self._count + counts.sum() <= EXACT_SAMPLES:
            self.add(np.repeat(samples, counts))
            return
        more = counts - 1
        self._count += int(more.sum())
        self._sum += _exact_sum(samples * more) if len(samples) else 0
        buckets, numbers = np.unique(_bucket_of(samples), return_inverse=True)
        self._add_to_buckets(buckets, np.bincount(numbers, more).astype(np.int64))
        self.add(samples)

    def _add_to_buckets(self, buckets: np.ndarray, counts: np.ndarray) -> None:
        self._buckets.update(dict(zip(buckets.tolist(), counts.tolist(), strict=True)))

    def copy(self) -> "Distribution":
        twin = copy.copy(self)
        twin._held, twin._buckets = self._held.copy(), self._buckets.copy()
        return twin

    def stats(self) -> dict[str, Any]:
        if not self._count:
            return {"count": 0} | dict.fromkeys(["mean", *PERCENTILES, "max"])
        ranks = [math.ceil(share * self._count) for share in PERCENTILES.values()]
        if self._held:
            values = np.sort(np.concatenate(self._held))[np.array(ranks) - 1]
        else:
            buckets, counts = np.array(sorted(self._buckets.items())).T
            middles = _BUCKET_RATIO ** (buckets[np.searchsorted(np.cumsum(counts), ranks)] + 0.5)
            values = middles.clip(self._least, self._most)
        percentiles = dict(zip(PERCENTILES, values.tolist(), strict=True))
        return {"count": self._count, "mean": float(self._sum / self._count)} | percentiles | {"max": self._most}


def weighted_stats(values: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """As `Distribution.stats`, but for the count."""
    values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return dict.fromkeys(["mean", *PERCENTILES, "max"])
    order = np.argsort(values, kind="stable")
    totals = np.cumsum(weights[order])
    places = np.searchsorted(totals, [float(share * Fraction(totals[-1].item())) for share in PERCENTILES.values()])
    percentiles = dict(zip(PERCENTILES, values[order[places]].tolist(), strict=True))
    return {"mean": float(np.average(values, weights=weights))} | percentiles | {"max": float(values.max())}


def _bucket_of(samples: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.floor(np.log(samples) / math.log(_BUCKET_RATIO))


def _exact_sum(samples: np.ndarray) -> Fraction:
    """Floats added in another order round differently, so add their mantissas as integers, exponent by exponent."""
    fractions, exponents = np.frexp(samples)
    mantissas, lowest = np.ldexp(fractions, 53).astype(np.int64), int(exponents.min())
    total = 0
    for shift, half in ((0, mantissas & (2**_HALF_BITS - 1)), (_HALF_BITS, mantissas >> _HALF_BITS)):
        sums = np.zeros(exponents.max() - lowest + 1, np.int64)
        np.add.at(sums, exponents - lowest, half)
        total += sum(part << (shift + exponent) for exponent, part in enumerate(sums.tolist()))
    return total * Fraction(2) ** (lowest - 53)
