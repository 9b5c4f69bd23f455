"""How a model is spread over the ranks: the degrees of parallelism, the groups, and the layers of each stage."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fabric.inputs.errors import InputError
from fabric.workload.models.layers import Architecture, Layer
from fabric.workload.scaling.grid import divisors

_PARAMETERS_PER_RANK = 4e9  # at 16 bytes each with Adam's state, they take 64 GB
_RANKS_PER_SERVER = 8


class Group(StrEnum):
    TENSOR = "tensor"
    CONTEXT = "context"
    DATA = "data"  # all that hold the same weights, so the context group too
    EXPERT = "expert"
    EXPERT_DATA = "expert data"
    EXPERT_SERVER = "expert server"  # those of an expert group in one server
    EXPERT_RAIL = "expert rail"  # and in one place of each server
    EMBEDDING = "embedding"  # the first stage and the last


@dataclass(frozen=True)
class Layout:
    tensor: int
    context: int
    data: int
    pipeline: int
    virtual: int = 1  # chunks of layers on each stage
    expert: int = 1  # ranks of a data group that hold one set of experts between them
    experts_in_server: int = 1  # of those ranks
    is_data_last: bool = False  # in the order of the ranks

    @cached_property
    def grid(self) -> np.ndarray:
        """The ranks, by stage, place in the data group and place in the tensor group."""
        ranks: np.ndarray = np.arange(self.pipeline * self.data * self.context * self.tensor)
        if self.is_data_last:
            ranks = ranks.reshape(self.data, self.pipeline, -1).swapaxes(0, 1)
        return ranks.reshape(self.pipeline, -1, self.tensor)

    @cached_property
    def sizes(self) -> dict[Group, int]:
        return {group: size for group, (_, size) in self._runs.items()}

    def members(self, group: Group) -> np.ndarray:
        """A row for each such group."""
        stride, size = self._runs[group]
        ranks = self.grid[[0, -1]] if group is Group.EMBEDDING else self.grid
        return ranks.reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size)

    @property
    def _runs(self) -> dict[Group, tuple[int, int]]:
        """Each group's stride in the grid, and its size."""
        tensor, replicas, local = self.tensor, self.data * self.context, self.experts_in_server
        return {
            Group.TENSOR: (1, tensor),
            Group.CONTEXT: (tensor, self.context),
            Group.DATA: (tensor, replicas),
            Group.EXPERT: (tensor, self.expert),
            Group.EXPERT_DATA: (tensor * self.expert, replicas // self.expert),
            Group.EXPERT_SERVER: (tensor, local),
            Group.EXPERT_RAIL: (tensor * local, self.expert // local),
            Group.EMBEDDING: (tensor * replicas, min(self.pipeline, 2)),
        }


def lay_out(keys: dict[str, Any], given: set[str], model: Architecture, ranks: int, server_ranks: int) -> Layout:
    """A degree that the scenario has `given` must fit. A bundled or default one is lowered until it does."""
    if "parameters" in keys:
        return Layout(1, 1, ranks, 1)
    wanted, layers, experts = _defaults(keys, model) | keys, len(model.layers), keys.get("experts", 1)
    names = ("tensor_parallel", "pipeline_parallel", "context_parallel", "expert_parallel")
    tensor, pipeline, context, expert = (keys[name] if name in given else 0 for name in names)
    if ranks % (fixed := (tensor or 1) * (pipeline or 1) * math.lcm(context or 1, expert or 1)):
        factors = " x ".join(f"{name} = {keys[name]}" for name in names if name in given)
        raise InputError(f"{factors} does not divide the job's {ranks:,} ranks; change one or the other")
    free = ranks // fixed
    if not tensor:
        free //= (tensor := math.gcd(wanted["tensor_parallel"], free))
    pipeline = pipeline or max(each for each in divisors(free) if each <= min(wanted["pipeline_parallel"], layers))
    replicas = ranks // (tensor * pipeline)
    context = context or math.gcd(wanted["context_parallel"], replicas)
    expert = expert or math.gcd(wanted["expert_parallel"], experts, replicas)
    if pipeline > layers:
        raise InputError(f"pipeline_parallel = {pipeline} is more than the {layers} layers; give at most that")
    if experts % expert:
        raise InputError(f"expert_parallel = {expert} does not divide the {experts} experts; give a factor")
    return Layout(
        tensor,
        context,
        replicas // context,
        pipeline,
        _count_virtual(wanted["virtual_stages"], "virtual_stages" in given, pipeline, model),
        expert,
        math.gcd(max(server_ranks // tensor, 1), expert),
        is_data_last=keys.get("rank_order") == "tp-cp-pp-dp",
    )


def split_layers(model: Architecture, count: int) -> list[list[Layer]]:
    """Into so many chunks. Where they cannot be even, the embedding and the output count as a layer each."""
    layers, ends = model.layers, int(bool(model.output and len(model.layers) % count))
    bounds = [max(chunk * (len(layers) + 2 * ends) // count - ends, 0) for chunk in range(count)]
    chunks = [layers[start:end] for start, end in pairwise([*bounds, len(layers)])]
    if model.embedding and model.output:
        copied = model.tied_parameters * (count > 1)
        chunks[0].insert(0, model.embedding)
        chunks[-1].append(model.output._replace(parameters=model.output.parameters + copied))
    return chunks


def _count_virtual(wanted: int, is_given: bool, pipeline: int, model: Architecture) -> int:
    most = len(model.all_layers) // pipeline if pipeline > 1 else 1
    if is_given and wanted > most:
        reason = f"{pipeline} stages of {len(model.layers)} layers" if pipeline > 1 else "a job with no pipeline"
        raise InputError(f"virtual_stages = {wanted} is too many for {reason}; give at most {most}")
    return min(wanted, most)


def _defaults(keys: dict[str, Any], model: Architecture) -> dict[str, int]:
    """As few ranks to a replica as its weights and optimiser fit in: a server first, and then a pipeline of them."""
    experts = keys.get("experts", 1)
    parameters = sum(layer.parameters + layer.expert_parameters / experts for layer in model.all_layers)
    needed = 1 if keys.get("zero") == 3 else 1 << (math.ceil(parameters / _PARAMETERS_PER_RANK) - 1).bit_length()
    tensor = keys.get("tensor_parallel", min(needed, _RANKS_PER_SERVER))
    degrees = {"tensor_parallel": tensor, "pipeline_parallel": math.ceil(needed / tensor), "expert_parallel": experts}
    return degrees | {"context_parallel": 1, "virtual_stages": 1}
