"""The order of a stage's passes: one forward and one backward in turn, interleaved as in Megatron-LM."""

from itertools import pairwise
from typing import NamedTuple

from fabric.workload.models.training import Training


class Pass(NamedTuple):
    is_backward: bool
    batch: int
    chunk: int  # counted through the whole model, so stage s has s, s + stages, and so on


def passes_of(stage: int, training: Training) -> list[Pass]:
    """Micro-batches go in groups of at least one for each stage. A group takes one chunk after another."""
    stages, virtual, batches = training.layout.pipeline, training.layout.virtual, training.micro_batches
    groups = max(batches // stages, 1)
    bounds = [group * batches // groups for group in range(groups + 1)]
    table = [(batch, turn) for span in pairwise(bounds) for turn in range(virtual) for batch in range(*span)]
    forward = [Pass(False, batch, stage + turn * stages) for batch, turn in table]
    backward = [Pass(True, batch, stage + (virtual - 1 - turn) * stages) for batch, turn in table]
    later = stages - 1 - stage
    ahead = min(later if virtual == 1 else 2 * later + (virtual - 1) * -(-batches // groups), len(table))
    steady = [each for pair in zip(forward[ahead:], backward, strict=False) for each in pair]
    return [*forward[:ahead], *steady, *backward[len(table) - ahead :]]
