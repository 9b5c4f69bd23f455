"""Communication that a trace holds no sizes for: it takes the job's `missing_sizes`, or else its recorded time."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S, format_time
from fabric.scenario.traffic import MissingSize
from fabric.workload.operation_table import OperationTable
from fabric.workload.trace import Kind, Operation, Trace

_PLACE = re.compile(r"^node \d+ | at ts .*")  # what the readers add to a kernel's or a call's name
_MOST_NAMES = 6


def with_sizes(trace: Trace, given: Sequence[MissingSize] = ()) -> Trace:
    """Its `caveat` is set if the fabric can make little or no difference to its time."""
    distinct = {id(operations): operations for operations in trace.ranks.values()}  # ranks may share their lists
    unsized = {key: _unsized_names(operations) for key, operations in distinct.items()}
    names, sizes = {name for own in unsized.values() for name in own.values()}, {each.name: each for each in given}
    for name in sorted(sizes.keys() - names)[:1]:
        fix = f"use one of {', '.join(sorted(names))}" if names else "remove missing_sizes"
        raise InputError(f"{trace.path}: nothing called {name!r} lacks a size; {fix}")
    ranks, groups, kept_ps = dict(trace.ranks), dict(trace.groups), Counter[str]()
    for rank, recorded in trace.ranks.items():
        if not (own := unsized[id(recorded)]):
            continue
        operations = ranks[rank] = list(recorded)
        for at, name in own.items():
            if name in sizes:
                operations[at] = _sized(operations[at], sizes[name], rank, trace, groups)
            elif duration_ps := operations[at].duration_ps:
                operations[at] = Operation(Kind.GAP, operations[at].name, operations[at].after, duration_ps)
                kept_ps[name] += duration_ps
    return _with_warning(replace(trace, ranks=ranks, groups=groups), kept_ps)


def _unsized_names(operations: Sequence[Operation]) -> dict[int, str]:
    if isinstance(operations, OperationTable):
        return {}
    return {at: _PLACE.sub("", each.name) for at, each in enumerate(operations) if each.input_bytes is None}


def _sends(operations: Sequence[Operation]) -> bool:
    if isinstance(operations, OperationTable):
        return bool((operations.kinds >= Kind.SEND).any())
    return any(each.kind >= Kind.SEND for each in operations)


def _sized(
    operation: Operation, given: MissingSize, rank: int, trace: Trace, groups: dict[str, tuple[int, ...]]
) -> Operation:
    group = operation.group
    if (ranks := given.group_ranks) and operation.kind.is_collective:
        if trace.world_size % ranks:
            raise InputError(
                f"{trace.path}: its {trace.world_size:,} ranks make no groups of {ranks:,}; give a divisor"
            )
        first = rank - rank % ranks
        group = f"ranks {first}-{first + ranks - 1}"
        groups.setdefault(group, tuple(range(first, first + ranks)))
    shards = (len(groups.get(group, ())) or trace.world_size) if operation.kind is Kind.ALLGATHER else 1
    return replace(operation, input_bytes=given.size_bytes // shards, group=group, duration_ps=0)


def _with_warning(trace: Trace, kept_ps: Counter[str]) -> Trace:
    sends = any(map(_sends, trace.ranks.values()))
    if not kept_ps:
        if sends or trace.world_size == 1:
            return trace
        return replace(trace, caveat=f"Its {trace.world_size:,} ranks send nothing, so no fabric changes its time.")
    kept_s = kept_ps.total() / PS_PER_S / len(trace.ranks)
    recorded_s = sum(own.get("recorded_comm_s", 0) for own in trace.details.values()) / len(trace.ranks)
    names = [name for name, _ in kept_ps.most_common(_MOST_NAMES)]
    step = f" of {format_time(trace.recorded_step_s)}" if trace.recorded_step_s else ""
    sentence = (
        f"In each step{step}, {format_time(kept_s / trace.steps)} of communication has no recorded size "
        f"({', '.join(names)}). It takes its recorded time, whatever the fabric. To simulate it, give the job "
        f'missing_sizes = [{{ name = "{names[0]}", size = "100MB" }}, ...].'
    )
    if sends and kept_s < recorded_s / 2:
        return replace(trace, warnings=(sentence, *trace.warnings))
    return replace(trace, caveat=sentence)
