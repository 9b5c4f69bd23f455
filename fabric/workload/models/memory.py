"""The least memory that a rank needs: its weights, gradients and optimiser, and the activations that it keeps."""

from itertools import accumulate
from typing import NamedTuple

from fabric.workload.models.layers import Block, Layer
from fabric.workload.models.pipeline import passes_of
from fabric.workload.models.replicas import held
from fabric.workload.models.training import Training

_MOMENTS_BYTES, _MASTER_BYTES = 8, 4  # Adam's, and a 32-bit copy of a narrower weight
_SCORE_COPIES = 2.5  # before and after dropout, and its mask


class Memory(NamedTuple):
    state_bytes: float
    activation_bytes: float


def memory_needed(chunks: list[list[Layer]], training: Training) -> Memory:
    """On the stage that needs most."""
    stages = training.layout.pipeline
    kept_bytes = [sum(_kept_bytes(layer, training) for layer in chunk) for chunk in chunks]

    def on_stage(stage: int) -> Memory:
        changes = (kept_bytes[each.chunk] * (-1 if each.is_backward else 1) for each in passes_of(stage, training))
        state_bytes = sum(_state_bytes(layer, training) for chunk in chunks[stage::stages] for layer in chunk)
        return Memory(state_bytes, max(accumulate(changes)))

    return max(map(on_stage, range(stages)), key=sum)


def _state_bytes(layer: Layer, training: Training) -> float:
    optimizer_bytes = _MOMENTS_BYTES + _MASTER_BYTES * (training.value_bytes < _MASTER_BYTES)
    widths = optimizer_bytes, training.gradient_bytes, training.value_bytes  # as ZeRO's stages shard them
    sharded, whole = sum(widths[: training.zero]), sum(widths[training.zero :])
    return sum(
        count * (whole + sharded / training.layout.sizes[group]) for group, count in held(layer, training).items()
    )


def _kept_bytes(layer: Layer, training: Training) -> float:
    """For the backward pass of one micro-batch."""
    input_bytes = training.activation_bytes / (training.layout.tensor if training.sequence_parallel else 1)
    if training.recompute is True:
        return input_bytes * bool(layer.blocks)
    return sum(
        input_bytes * (1 + training.input_share) * block.has_norm + _inside_bytes(block, training)
        for block in layer.blocks
    )


def _inside_bytes(block: Block, training: Training) -> float:
    kept = block.first[:1] if training.recompute else block.first  # latent attention can expand its values again
    values = (sum(matrix.outputs for matrix in kept) + block.last.inputs * training.input_share) * block.top_k
    if block.attention and not (training.flash_attention or training.recompute):
        values += _SCORE_COPIES * block.attention.heads * training.sequence
    return values * training.tokens * training.value_bytes / training.layout.tensor
