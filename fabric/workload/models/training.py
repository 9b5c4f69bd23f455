"""The keys of a model that say how it is trained, with their defaults filled in."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from fabric.scenario.section import size_bytes
from fabric.workload.models.layout import Layout
from fabric.workload.models.processors import Processor

_BEFORE_FLASH_ATTENTION = ("V100", "A100")


@dataclass(frozen=True)
class Training:
    layout: Layout
    micro_batches: int
    gradient_bytes: float
    bucket_bytes: int
    sequence_parallel: bool
    flash_attention: bool
    hidden: int = 0
    sequence: int = 0
    micro_batch: int = 1
    precision: str = "bf16"
    value_bytes: float = 2
    zero: int = 0
    recompute: bool | str = False
    overlap: Collection[str] = ("data", "pipeline")
    dispatch: str = "direct"
    servers_per_token: int | None = None
    expert_imbalance: float = 0

    @property
    def tokens(self) -> float:
        """Of a micro-batch, on one rank of a context group."""
        return self.micro_batch * self.sequence / self.layout.context

    @property
    def activation_bytes(self) -> float:
        """Of those tokens, between layers."""
        return self.tokens * self.hidden * self.value_bytes

    @property
    def input_share(self) -> float:
        """Of its bytes, that a value keeps once it has been cast for a matrix."""
        return min(1 / self.value_bytes, 1) if self.precision == "fp8" else 1

    @property
    def exchanged_zero(self) -> int:
        """The stage whose traffic it has. A pipeline keeps weights and gradients whole until its last micro-batch."""
        return min(self.zero, 1) if self.layout.pipeline > 1 else self.zero


def training_of(keys: dict[str, Any], layout: Layout, processor: Processor | None) -> Training:
    value_bytes, is_old = keys.get("value_bytes", 2), processor and processor.name in _BEFORE_FLASH_ATTENTION
    is_mixed = "hidden" in keys and value_bytes == 2 and keys.get("precision") != "fp16"
    defaults: dict[str, Any] = {
        "layout": layout,
        "micro_batches": 4 * layout.pipeline if layout.pipeline > 1 else 1,  # for a bubble of under a quarter
        "gradient_bytes": 4 if is_mixed else value_bytes,
        "bucket_bytes": size_bytes(keys.get("bucket", "25MiB")),
        "sequence_parallel": "experts" in keys or "tensor" in keys.get("overlap", ()),
        "flash_attention": keys.get("family") == "llama" or not is_old,
    }
    return Training(**defaults | {field.name: keys[field.name] for field in fields(Training) if field.name in keys})
