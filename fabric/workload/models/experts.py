"""Where a mixture's tokens go: each rank's load, and the all-to-alls that take tokens to their experts and back."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fabric.workload.models.layers import Block
from fabric.workload.models.layout import Group
from fabric.workload.models.training import Training

_FP8_SCALE_BYTES = 4 / 128  # for each value


class Exchange(NamedTuple):
    group: Group
    size_bytes: float
    splits: tuple[float, ...] = ()  # by member, unless they are even


def rank_loads(block: Block, training: Training) -> np.ndarray:
    """By place in the expert group, with a mean of one. Experts' loads are log-normal, and in no order."""
    sigma = math.sqrt(math.log1p(training.expert_imbalance**2))
    if not sigma:
        return np.ones(training.layout.expert)
    quantiles = [NormalDist(0, sigma).inv_cdf((expert + 0.5) / block.experts) for expert in range(block.experts)]
    loads = np.random.default_rng(0).permutation(np.exp(quantiles)).reshape(training.layout.expert, -1).mean(axis=1)
    return np.asarray(loads / loads.mean())


def exchanges(block: Block, training: Training, place: int) -> tuple[list[Exchange], list[Exchange]]:
    """Those that dispatch, which run side by side; and those that combine."""
    layout, loads = training.layout, rank_loads(block, training)
    if training.dispatch == "direct":
        hops = [(Group.EXPERT, loads * block.top_k / layout.expert, place)]
    else:
        by_server = loads.reshape(-1, layout.experts_in_server)
        servers, (server, local) = len(by_server), divmod(place, layout.experts_in_server)
        to_server = np.minimum(by_server.mean(axis=1) * _chance(block, training, layout.experts_in_server), 1)
        to_rank = np.minimum(by_server[server] * _chance(block, training, 1), 1)
        hops = [(Group.EXPERT_RAIL, to_server, server), (Group.EXPERT_SERVER, servers * to_rank, local)]
    back_bytes = training.activation_bytes / layout.tensor
    out_bytes = back_bytes * training.input_share * (1 + _FP8_SCALE_BYTES * (training.input_share < 1))
    dispatch = [
        Exchange(
            group, out_bytes * copies.sum(), tuple((out_bytes * copies).tolist()) * bool(training.expert_imbalance)
        )
        for group, copies, _ in hops
    ]
    return dispatch, [Exchange(group, back_bytes * copies[own] * len(copies)) for group, copies, own in hops]


def _chance(block: Block, training: Training, ranks: int) -> float:
    """That a token has an expert on so many ranks of one server. It draws servers, and then experts in those."""
    layout = training.layout
    servers, per_rank = layout.expert // layout.experts_in_server, block.experts // layout.expert
    per_server = per_rank * layout.experts_in_server
    drawn = min(max(training.servers_per_token or servers, math.ceil(block.top_k / per_server)), servers)
    offered = drawn * per_server
    return drawn / servers * (1 - math.comb(offered - ranks * per_rank, block.top_k) / math.comb(offered, block.top_k))
