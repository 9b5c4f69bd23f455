"""The link model: how long a job's burst takes, over every set of neighbours that may be bursting too."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fabric.cluster.footprints import Footprint

# From the overloads of links: the share of each that the policy gets, and the relative error of those.
Efficiency = Callable[[np.ndarray], tuple[np.ndarray, float]]

HOT = 1.02  # a link that can be offered more than this of what it has left may hold a job up
_MOST_LISTED = 8  # neighbours; the sets of more are drawn at random


class Estimate(NamedTuple):
    times_s: np.ndarray
    chances: np.ndarray
    mean_s: float
    error_s: float
    harm_s: np.ndarray  # by neighbour: its part of the mean


def estimate(own: Footprint, others: Sequence[Footprint], spare: np.ndarray, efficiency: Efficiency) -> Estimate:
    """`spare` is the share of each of its ports that data loading leaves.

    It finds each neighbour bursting as often as that would be if the job itself were not there, as in the arrival
    theorem of queueing networks. For two jobs in no fixed step on one fairly shared link, that is exact.
    """
    sources = [own, *others]
    senders = np.zeros((len(sources), len(own.ports)))
    for row, source in zip(senders, sources, strict=True):
        _, mine, theirs = np.intersect1d(own.ports, source.ports, assume_unique=True, return_indices=True)
        row[mine] = source.senders[theirs]
    line_bps, room_bps = np.array([source.sender_bps for source in sources]), own.rates_bps * spare
    is_hot = line_bps @ senders > HOT * room_bps
    if not is_hot.any():
        return Estimate(np.array([own.time_s]), np.ones(1), own.time_s, 0.0, np.zeros(len(others)))
    senders, room_bps = senders[:, is_hot], room_bps[is_hot]
    top_bps = np.array([source.sender_bits / source.burst_s for source in sources])

    def speeds(is_on: np.ndarray) -> tuple[np.ndarray, float]:
        shares, error = efficiency((is_on * line_bps) @ senders / room_bps)
        return _fair_rates_bps(is_on, senders, top_bps, room_bps * shares) / top_bps, error

    duties = np.array([min(source.burst_s / source.time_s, 1) for source in others])
    if len(others) > 1:
        is_on, chances = _sets(duties)
        is_on[:, 0] = False
        on, moved = (chances @ is_on)[1:], (chances @ speeds(is_on)[0])[1:]
        longer = duties * np.divide(on, moved, out=np.ones_like(on), where=moved > 0)
        duties = longer / (1 - duties + longer)
    is_on, chances = _sets(duties)
    found, error = speeds(is_on)
    stretch = 1 / found[:, 0]
    times_s = own.stretched_s(stretch)
    error_s = chances @ (own.stretched_s(stretch * (1 + error * (stretch > 1))) - times_s)
    pressures = is_on[:, 1:] * (senders[1:] * top_bps[1:, None] / room_bps).max(axis=1)
    pressures /= np.maximum(pressures.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    harm_s = (chances * (times_s - times_s[0])) @ pressures
    return Estimate(times_s, chances, float(chances @ times_s), float(error_s), harm_s)


def _sets(duties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of who is bursting, the job itself first, and the chance of each. In the first row it is alone."""
    if len(duties) <= _MOST_LISTED:
        is_on = np.arange(2 ** len(duties))[:, None] >> np.arange(len(duties)) & 1 > 0
        chances = np.where(is_on, duties, 1 - duties).prod(axis=1)
    else:
        draws = 2**_MOST_LISTED
        strata = np.tile((np.arange(draws)[:, None] + 0.5) / draws, len(duties))
        is_on = np.vstack([np.zeros(len(duties), bool), np.random.default_rng(0).permuted(strata, axis=0) < duties])
        chances = np.append(0, np.full(draws, 1 / draws))
    is_kept = (chances > 0) | (np.arange(len(chances)) == 0)
    return np.column_stack([np.ones(len(is_on), bool), is_on])[is_kept], chances[is_kept]


def _fair_rates_bps(is_on: np.ndarray, senders: np.ndarray, top_bps: np.ndarray, room_bps: np.ndarray) -> np.ndarray:
    """For each set, the max-min fair rate of each source's senders. A source moves at the pace of its slowest."""
    rates_bps, is_rising = np.zeros(is_on.shape), is_on.copy()
    while is_rising.any():
        weights = is_rising @ senders
        with np.errstate(divide="ignore", invalid="ignore"):
            full_at_bps = np.where(weights > 0, (room_bps - rates_bps @ senders) / weights, np.inf)
        level_bps = np.minimum(full_at_bps.min(axis=1), np.where(is_rising, top_bps, np.inf).min(axis=1))[:, None]
        stops = is_rising & ((top_bps <= level_bps) | ((full_at_bps <= level_bps) @ senders.T > 0))
        rates_bps, is_rising = np.where(stops, level_bps, rates_bps), is_rising & ~stops
    return rates_bps
