"""Which ranks share a collective. Tensor groups are neighbours, then come data replicas, then pipeline stages."""

from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.workload.scaling.grid import divisors
from fabric.workload.traces.common import MAX_RANKS, Notes
from fabric.workload.traces.layers.table import RECOMMENDERS, TRANSFORMERS, Column, Layer, Phase, Table


class Division(NamedTuple):
    """A way to divide the ranks into groups."""

    role: str
    stride: int
    size: int


class Grid:
    def __init__(self, table: Table, ranks: int, notes: Notes) -> None:
        self.ranks = ranks
        self.stage_ranks = ranks // table.stages
        self.groups: dict[str, tuple[int, ...]] = {}
        self.data_parallel: dict[str, None] = {}
        self._table = table
        replica = (table.tensor or 1) * table.stages
        if ranks % replica or ranks > MAX_RANKS:
            raise InputError(
                f"needs {replica:,} ranks for each copy of the model, and the job has {ranks:,}; give a multiple of "
                f"{replica:,}, up to {MAX_RANKS:,}"
            )
        self._inner = self._inner_size(notes)
        self._expert_stride = self._inner
        if self.stage_ranks % (self._inner * table.experts):
            if table.ranks != ranks or self.stage_ranks % table.experts:
                multiple = self._inner * table.experts * table.stages
                raise InputError(
                    f"has groups of {table.experts} experts, which {ranks:,} ranks cannot fill; give a multiple of "
                    f"{multiple:,}"
                )
            notes.add("There are more experts than data replicas, so a group of experts is taken to be neighbours.")
            self._expert_stride = 1

    def _inner_size(self, notes: Notes) -> int:
        """The length of the first dimension, whose members are neighbours."""
        table, ranks = self._table, self.stage_ranks
        if table.tensor:
            return ranks // table.tensor if table.parallelism == "HYBRID_MODEL_DATA" else table.tensor
        if table.parallelism in TRANSFORMERS:
            raise InputError("does not state its tensor parallelism; add model_parallel_NPU_group: N to its first line")
        if not any(layer.parallelism in ("HYBRID_DATA_MODEL", "HYBRID_MODEL_DATA") for layer in table.layers):
            return 1
        size = max(each for each in divisors(ranks) if each * each <= ranks)
        notes.add(
            f"ASTRA-sim takes this table's groups from its network's dimensions, which are taken to be {size} by "
            f"{ranks // size}. To choose, add model_parallel_NPU_group: N to the first line."
        )
        return size

    def division(self, layer: Layer, phase: Phase) -> Division:
        ranks, experts = self.stage_ranks, self._table.experts
        if phase.suffix == "_EP":
            return Division("expert", self._expert_stride, experts)
        if phase.suffix == "_DP_EP":
            return Division("expert-data", self._expert_stride * experts, ranks // (self._expert_stride * experts))
        is_data = phase.column == Column.WEIGHT_GRADIENT
        role = "data" if is_data else "model"
        if layer.parallelism in RECOMMENDERS and layer is self._table.layers[0]:  # the embedding spans all ranks
            return Division(role, 1, ranks)
        if layer.parallelism in ("DATA", "MICRO", *RECOMMENDERS):
            return Division(role, 1, ranks if is_data else 1)
        if layer.parallelism in ("MODEL", "DISTRIBUTED_INFERENCE"):
            return Division(role, 1, 1 if is_data else ranks)
        if is_data == (layer.parallelism == "HYBRID_MODEL_DATA"):
            return Division(role, 1, self._inner)
        return Division(role, self._inner, ranks // self._inner)

    def group(self, division: Division, rank: int) -> str:
        """The key of the rank's group, which is registered on the way."""
        first = rank - rank // division.stride % division.size * division.stride
        key = (
            f"{division.role} {first}:{first + division.size * division.stride}:{division.stride}"
            if division.size < self.ranks
            else ""
        )
        if key and key not in self.groups:
            self.groups[key] = tuple(range(first, first + division.size * division.stride, division.stride))
        if division.role.endswith("data"):
            self.data_parallel[key] = None
        return key
