"""How long a rank computes.

A kernel takes its arithmetic at the rate of a large matrix, plus its bytes at the rate of memory, plus a launch. So
small matrices are less efficient. With a flat rate, only the arithmetic counts.
"""

import math
from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.scenario.models import Model
from fabric.workload.models.layers import Attention, Block, Layer, Matrix
from fabric.workload.models.processors import Processor
from fabric.workload.models.training import Training

_LAUNCH_S, _MEMORY_EFFICIENCY = 5e-6, 0.65
_LISTED_EFFICIENCY, _USUAL_TERAFLOPS = 0.55, 150
# How often a value is read or written, forward and backward.
_NORM_PASSES = 5, 7  # with the residual
_ACTIVATION_PASSES = 1, 2
_SCORE_PASSES = 6.5, 9.5  # of attention that is not fused: its products, softmax and dropout
_LOSS_PASSES = 8, 4  # in 32 bits, so twice for each
_OPTIMIZER_BYTES = 40  # for a parameter: Adam's state in and out, and its gradient's norm, scaling and clearing
_FLASH_WORK = 0.5, 1.25  # of the unmasked forward arithmetic: the mask halves it, and the backward pass repeats some


class Rates(NamedTuple):
    matrix_flops: float  # each second, like the next three
    wide_matrix_flops: float  # of the output, which is never in FP8
    attention_flops: float | None = None  # of a fused kernel
    memory_bytes: float = math.inf
    launch_s: float = 0
    note: str = ""


class Times(NamedTuple):
    """Of one block and micro-batch, in seconds."""

    first: float  # its first matrices; backward, the gradient of their input
    attention: float
    last: float  # likewise
    first_weights: float  # backward, the gradient of those matrices themselves
    rest: float


def peak_flops(processor: Processor, training: Training) -> float:
    return (
        processor.peak_teraflops * 1e12 * (2 if training.precision == "fp8" else 1) / (1 + (training.value_bytes > 2))
    )


def rate_key(model: Model, processor: Processor | None) -> tuple[str, float]:
    """The key that sets its rate of compute, and the value in force."""
    keys = model.in_force
    if model.efficiency and not processor:
        raise InputError("efficiency: the topology names no GPU; give topology.server.gpu, or use teraflops")
    if model.teraflops or not processor:
        return "teraflops", keys.get("teraflops", _USUAL_TERAFLOPS)
    usual = _usual_efficiency(processor, keys.get("precision") == "fp8")
    return "efficiency", keys.get("efficiency", _LISTED_EFFICIENCY if "parameters" in keys else usual)


def rates_of(model: Model, training: Training, processor: Processor | None) -> Rates:
    key, value = rate_key(model, processor)
    if key == "teraflops" or not processor:
        return _flat(value * 1e12, "" if model.teraflops else ", as the topology names no GPU")
    peak, is_fp8, efficiency = peak_flops(processor, training), training.precision == "fp8", value
    share = f"{100 * efficiency:.3g}% of the {processor.name}'s {'FP8 ' * is_fp8}peak"
    if not training.hidden:
        return _flat(efficiency * peak, f", {share}")
    wide_peak = peak / (1 + is_fp8) * efficiency / _usual_efficiency(processor, is_fp8)
    attention = "fused, as in FlashAttention" if training.flash_attention else "not fused"
    return Rates(
        efficiency * peak,
        wide_peak * processor.matrix_efficiency,
        wide_peak * processor.attention_efficiency if training.flash_attention else None,
        processor.memory_bytes_per_s * _MEMORY_EFFICIENCY,
        _LAUNCH_S,
        f"Large matrices run at {share}, and attention is {attention}.",
    )


def _usual_efficiency(processor: Processor, is_fp8: bool) -> float:
    if (efficiency := processor.fp8_efficiency if is_fp8 else processor.matrix_efficiency) is None:
        raise InputError(f'precision: the {processor.name} has no FP8; give "bf16", or teraflops')
    return efficiency


def _flat(flops: float, reason: str) -> Rates:
    return Rates(
        flops, flops, note=f"A rank computes at {flops / 1e12:.4g} TFLOP/s{reason}, and the optimiser takes no time."
    )


class Compute:
    """On one rank, for one micro-batch. `load` is what its experts get, over the mean."""

    def __init__(self, rates: Rates, training: Training, load: float = 1) -> None:
        self._rates, self._training, self._load = rates, training, load
        self._tensor = training.layout.tensor

    def block(self, block: Block, is_backward: bool) -> Times:
        training, rate = self._training, self._rates.matrix_flops
        tokens = training.tokens * block.top_k * (self._load if block.experts else 1)
        copies = block.experts / training.layout.expert or 1
        first = [Matrix(each.inputs, each.outputs / self._tensor) for each in block.first]
        last = Matrix(block.last.inputs / self._tensor, block.last.outputs)
        values = _ACTIVATION_PASSES[is_backward] * tokens * (sum(each.outputs for each in first) + last.inputs)
        outside = training.tokens * training.hidden / (self._tensor if training.sequence_parallel else 1)
        values += outside * (_NORM_PASSES[is_backward] * block.has_norm + 4 * block.top_k * bool(block.experts))
        return Times(
            first=sum(self._product_s(tokens, each, rate, copies) for each in first),
            attention=self._attention_s(block.attention, is_backward) if block.attention else 0,
            last=self._product_s(tokens, last, rate, copies),
            first_weights=sum(self._product_s(tokens, each, rate, copies, True) for each in first) * is_backward,
            rest=self._passes_s(values, 3) + self._product_s(tokens, last, rate, copies, True) * is_backward,
        )

    def outside_blocks_s(self, layer: Layer, is_backward: bool) -> float:
        rate, tokens = self._rates.wide_matrix_flops, self._training.tokens
        seconds = layer.flops * self._training.micro_batch * (1 + is_backward) / rate
        if layer.logits:
            matrix = Matrix(layer.logits.inputs, layer.logits.outputs / self._tensor)
            seconds += (
                self._product_s(tokens, matrix, rate) + self._product_s(tokens, matrix, rate, 1, True) * is_backward
            )
            seconds += self._passes_s(_LOSS_PASSES[is_backward] * tokens * matrix.outputs, 3)
        return seconds

    def optimizer_s(self, parameters: float) -> float:
        return parameters * _OPTIMIZER_BYTES / self._rates.memory_bytes

    def _product_s(
        self, tokens: float, matrix: Matrix, flops: float, copies: float = 1, is_summed: bool = False
    ) -> float:
        """`is_summed` into the gradient of the matrix. The tokens are shared among its copies."""
        training, weights = self._training, matrix.inputs * matrix.outputs
        size_bytes = tokens * (matrix.inputs + matrix.outputs) * training.value_bytes
        size_bytes += copies * weights * (2 * training.gradient_bytes if is_summed else training.value_bytes)
        return 2 * tokens * weights / flops + size_bytes / self._rates.memory_bytes + self._rates.launch_s

    def _attention_s(self, attention: Attention, is_backward: bool) -> float:
        pairs = self._training.tokens * self._training.sequence / self._tensor
        flops, rates = 2 * pairs * attention.width, self._rates
        if rates.attention_flops:
            return flops * _FLASH_WORK[is_backward] / rates.attention_flops + rates.launch_s
        scores = _SCORE_PASSES[is_backward] * pairs * attention.heads
        return flops * (1 + is_backward) / rates.wide_matrix_flops + self._passes_s(scores, 4)

    def _passes_s(self, values: float, kernels: int) -> float:
        return values * self._training.value_bytes / self._rates.memory_bytes + kernels * self._rates.launch_s
