"""A model's trace: each stage's operations, copied to the stage's ranks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fabric.inputs.limits import MAX_RUN_OPERATIONS, OPERATION_BYTES, WRITTEN_OPERATION_BYTES, check_items
from fabric.inputs.units import format_size
from fabric.scenario.models import Model
from fabric.workload.copies import Change, Original
from fabric.workload.models.compute import Compute, Rates, peak_flops, rates_of
from fabric.workload.models.experts import rank_loads
from fabric.workload.models.layers import Architecture, Layer, architecture_of, forward_flops
from fabric.workload.models.layout import Group, Layout, lay_out, split_layers
from fabric.workload.models.memory import memory_needed
from fabric.workload.models.processors import Processor
from fabric.workload.models.stage import Stage
from fabric.workload.models.training import Training, training_of
from fabric.workload.trace import Operation, Trace, UsefulWork


def model_trace(keys: Model, ranks: int, processor: Processor | None = None, server_ranks: int = 1) -> Trace:
    in_force, given = keys.in_force, set(keys.model_dump(exclude_none=True))
    model = architecture_of(in_force)
    layout = lay_out(in_force, given, model, ranks, server_ranks)
    training = training_of(in_force, layout, processor)
    rates = rates_of(keys, training, processor)
    routed = next((block for block in model.layers[-1].blocks if block.experts), None)
    loads = rank_loads(routed, training) if routed and training.expert_imbalance else np.ones(1)
    _check_size(model, training, rates, len(loads))
    chunks = _numbered(split_layers(model, layout.pipeline * layout.virtual))
    groups, operations = _Groups(layout), {}
    for stage, place in np.ndindex(layout.pipeline, len(loads)):
        written = Stage(stage, chunks, training, Compute(rates, training, float(loads[place])), place)
        original = Original(written.operations(model.tied_parameters))
        for line in layout.grid[:, place :: len(loads)].reshape(layout.pipeline, -1).T.tolist():
            regroup = {kind: groups.of(line[stage], Group(kind)) for kind in original.collectives}
            operations[line[stage]] = original.copy(regroup, partial(_to_peer, line))
    return Trace(
        Path(keys.name or "model"),
        "model",
        ranks,
        dict(sorted(operations.items())),
        groups.members,
        assumptions=(_describe(model, training), rates.note),
        useful_work=_useful_work(model, training, processor),
        warnings=tuple(_check_memory(chunks, training, processor)),
    )


class _Groups:
    """Each is named by its kind and its first rank."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._by_rank = layout, dict[Group, dict[int, tuple[str, Change]]]()
        self.members: dict[str, tuple[int, ...]] = {}

    def of(self, rank: int, kind: Group) -> tuple[str, Change]:
        if kind not in self._by_rank:
            named = {f"{kind} {members[0]}": tuple(members) for members in self._layout.members(kind).tolist()}
            self.members |= named
            self._by_rank[kind] = {member: (name, partial(_in_group, name)) for name in named for member in named[name]}
        return self._by_rank[kind][rank]


def _in_group(group: str, each: Operation) -> Operation:
    """Like the next, it makes millions, and takes half the time of `dataclasses.replace`."""
    return Operation(each.kind, each.name, each.after, 0, each.input_bytes, group, None, 0, each.split_bytes)


def _to_peer(line: list[int], each: Operation) -> Operation:
    """`line` has the rank's counterpart on each stage."""
    return Operation(each.kind, each.name, each.after, 0, each.input_bytes, "", line[each.peer or 0], each.tag)


def _numbered(chunks: list[list[Layer]]) -> list[list[Layer]]:
    numbers = iter(range(sum(map(len, chunks))))
    return [
        [layer._replace(name=f"layer {next(numbers)}") if layer.name == "layer" else layer for layer in chunk]
        for chunk in chunks
    ]


def _check_size(model: Architecture, training: Training, rates: Rates, variants: int) -> None:
    """From what one more micro-batch adds to one layer."""
    layout = training.layout
    lone = replace(training, layout=replace(layout, pipeline=1, virtual=1), zero=training.exchanged_zero)
    fewer, more = (
        len(Stage(0, [model.layers[-1:]], replace(lone, micro_batches=count), Compute(rates, lone)).operations())
        for count in (1, 2)
    )
    written = max(more - fewer, 1) * len(model.layers) * training.micro_batches
    stage_ranks = layout.tensor * layout.context * layout.data
    each_bytes = OPERATION_BYTES + WRITTEN_OPERATION_BYTES * variants / stage_ranks
    check_items(
        written * stage_ranks, MAX_RUN_OPERATIONS, each_bytes, "operations", "use fewer ranks, layers or micro_batches"
    )


def _useful_work(model: Architecture, training: Training, processor: Processor | None) -> UsefulWork | None:
    if not training.sequence:
        return None
    samples = training.micro_batch * training.micro_batches * training.layout.data
    flops = 3 * samples * sum(forward_flops(layer, training.sequence) for layer in model.all_layers)
    at_peak_s = flops / (peak_flops(processor, training) * training.layout.grid.size) if processor else None
    return UsefulWork(samples * training.sequence, at_peak_s)


def _describe(model: Architecture, training: Training) -> str:
    layout, parameters = training.layout, model.parameters
    count = f"{parameters / 1e9:,.1f} billion" if parameters >= 1e9 else f"{parameters / 1e6:,.3g} million"
    clauses = {
        f" x context {layout.context}": layout.context > 1,
        f" x data {layout.data:,} x pipeline {layout.pipeline}": True,
        f", with {layout.virtual} virtual stages": layout.virtual > 1,
        f", with the experts spread over {layout.expert} replicas": model.layers[-1].expert_parameters,
        f", under ZeRO stage {training.zero}": training.zero,
    }
    batch = training.micro_batch * training.micro_batches * layout.data
    return (
        f"A model of {count} parameters runs as tensor {layout.tensor}{''.join(filter(clauses.get, clauses))}. "
        f"The global batch is {batch:,}: {training.micro_batches:,} x {training.micro_batch:,} on each replica."
    )


def _check_memory(chunks: list[list[Layer]], training: Training, processor: Processor | None) -> Iterator[str]:
    if processor and sum(needed := memory_needed(chunks, training)) > processor.memory_bytes:
        state, activations, memory = (format_size(float(f"{each:.3g}")) for each in (*needed, processor.memory_bytes))
        fix = (
            "recompute, or use a smaller micro_batch" if needed.activation_bytes > needed.state_bytes else "raise zero"
        )
        yield (
            f"The model does not fit in the {processor.name}'s {memory}. A rank needs {state} for its weights, "
            f"gradients and optimiser, and {activations} for activations; split the model over more ranks, or {fix}."
        )
