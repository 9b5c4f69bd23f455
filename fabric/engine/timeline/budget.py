"""Shares a budget of hops among the paces: how many samples each may take, and how much of an instance each runs."""

from typing import NamedTuple

import numpy as np

from fabric.engine.timeline.kernels.paces import FEWEST_SAMPLES, FEWEST_SAMPLES_WITHOUT_POLICY
from fabric.engine.timeline.tables import Tables
from fabric.plan.forecast import MOST_AUTO_PACKET_HOPS
from fabric.plan.plan import Plan

# The budget buys so many whole samples of each pace, but keeps such a gain, and lies between these bounds.
_WHOLE_SAMPLES, _LEAST_GAIN, _LEAST_HOPS, _MOST_HOPS = 6, 110, 1e8, 6e8
_LEAST_NOISY_HOPS = 3e8  # for paces whose samples scatter
_SPARE = 0.125  # of that, on top, for neighbours
# Of a pace's instances. At 1, neighbours would be sampled for the same time; at 1/2, with the least variance.
_ALLOWANCE_POWER = 0.75
_FEWEST_PACKETS_IN_PART = 1024  # for each member
_FEWEST_PIECES_IN_PART, _MOST_OVERSPENDING = 32, 4
_TURNS_IN_PART = 32  # of a ring with no policy, whose turns are all alike


class Costs(NamedTuple):
    """In hops."""

    whole: float  # of simulating every instance
    repeated: float  # of the fewest whole samples
    least: float  # of sampling, if every pace is steady
    most: float


def share_budget(plan: Plan, tables: Tables) -> Costs:
    """A pace that cannot have two whole samples has two parts, unless all the traffic could be simulated."""
    paces, patterns = tables["paces"], tables["patterns"]
    examples, cost = patterns[np.unique(patterns["pace"], return_index=True)[1]], paces["cost"]
    fewest = np.where(examples["has_policy"], FEWEST_SAMPLES, FEWEST_SAMPLES_WITHOUT_POLICY).clip(
        max=paces["instances"]
    )
    most = np.where(examples["is_sheltered"], 2 * fewest, np.inf).clip(max=paces["instances"])
    whole = _total(cost, paces["instances"])
    hops = plan.sample_hops or min(max(min(_WHOLE_SAMPLES * cost.sum(), whole / _LEAST_GAIN), _LEAST_HOPS), _MOST_HOPS)
    allowance = _allowances(paces, most, hops)
    is_cut = (allowance < most) & bool(plan.sample_hops or whole > MOST_AUTO_PACKET_HOPS)
    paces["share"] = np.where(is_cut, _part_shares(examples, allowance / 2), 1)
    is_long_ring = ~examples["has_policy"] & (examples["turns"] >= 3 * _TURNS_IN_PART)
    paces["share"][is_long_ring] = _TURNS_IN_PART / examples["turns"][is_long_ring]
    paces["probe_share"] = np.minimum(1 / examples["pieces"], paces["share"] / 4) * (paces["share"] < 1)
    paces["allowance"] = np.maximum(allowance, 2 * paces["share"]).clip(max=paces["instances"])
    noisy_hops = plan.sample_hops or max(hops, _LEAST_NOISY_HOPS)
    paces["noisy_allowance"] = np.maximum(_allowances(paces, most, noisy_hops), paces["allowance"])
    tables.progress["spare_cost"] = tables.progress["spare_budget"] = _SPARE * noisy_hops
    least = _total(cost, np.minimum(paces["allowance"], fewest * paces["share"]))
    return Costs(
        whole, _total(cost, fewest), least, min(_total(cost, paces["noisy_allowance"]) + _SPARE * noisy_hops, whole)
    )


def _part_shares(examples: np.ndarray, affordable: np.ndarray) -> np.ndarray:
    """A part needs enough pieces to fill its windows, and a pipeline's to outlast its filling, whatever that costs."""
    by_packets = _FEWEST_PACKETS_IN_PART * examples["members"] / np.maximum(examples["packets"], 1)
    pieces = _FEWEST_PIECES_IN_PART + examples["members"] * examples["is_rooted"]  # a root's may be one long chain
    most = np.where(examples["is_pipeline"], 1, _MOST_OVERSPENDING * affordable)
    return np.maximum.reduce([affordable, by_packets, np.minimum(pieces / examples["pieces"], most)]).clip(max=1)


def _allowances(paces: np.ndarray, most: np.ndarray, hops: float) -> np.ndarray:
    weights, low, high = paces["instances"] ** _ALLOWANCE_POWER, 1e-12, 1e6
    while high > 1.001 * low:
        middle = (low * high) ** 0.5
        low, high = (
            (middle, high) if _total(paces["cost"], np.minimum(middle * weights, most)) < hops else (low, middle)
        )
    return np.minimum(low * weights, most)


def _total(cost: np.ndarray, instances: np.ndarray) -> float:
    return float((cost * instances).sum())
