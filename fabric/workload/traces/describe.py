"""What a trace holds, for `fabricsim inspect`."""

from typing import Any

from fabric.inputs.units import PS_PER_S
from fabric.workload.trace import Kind, Operation, Trace

_ALWAYS_LISTED = (
    Kind.ALLREDUCE,
    Kind.ALLTOALL,
    Kind.ALLGATHER,
    Kind.REDUCESCATTER,
    Kind.BROADCAST,
    Kind.SEND,
    Kind.RECV,
    Kind.COMPUTE,
)


def describe_trace(trace: Trace) -> dict[str, Any]:
    """Counts and totals by rank and kind, ready for JSON. Bytes are input bytes on that rank."""
    return {
        "format": trace.format,
        "kind": "trace",
        "ranks": len(trace.ranks),
        "world_size": trace.world_size,
        "per_rank": {str(rank): _describe_rank(trace.ranks[rank]) for rank in sorted(trace.ranks)},
        "groups": {name: list(members) for name, members in trace.groups.items()},
        "steps": trace.steps,
        "recorded_step_s": trace.recorded_step_s,
        "assumptions": list(trace.assumptions),
    }


def _describe_rank(operations: list[Operation]) -> dict[str, Any]:
    by_kind: dict[Kind, list[Operation]] = {kind: [] for kind in _ALWAYS_LISTED}
    for operation in operations:
        by_kind.setdefault(operation.kind, []).append(operation)
    return {kind.label: _totals(kind, members) for kind, members in by_kind.items()}


def _totals(kind: Kind, operations: list[Operation]) -> dict[str, Any]:
    if kind in (Kind.COMPUTE, Kind.GAP):
        return {"count": len(operations), "time_s": sum(each.duration_ps for each in operations) / PS_PER_S}
    sizes = [each.input_bytes for each in operations if each.input_bytes is not None]
    return {"count": len(operations), "bytes": sum(sizes) if len(sizes) == len(operations) else None}
