"""What a trace holds, for `fabricsim inspect`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fabric.inputs.units import PS_PER_S
from fabric.workload.trace import Kind, Operation, Trace

Description = dict[str, Any]

_LOCAL = (Kind.COMPUTE, Kind.GAP)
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


@dataclass
class Tally:
    """Counts and amounts by kind: picoseconds, or input bytes, which are None if any was not recorded."""

    sums: dict[Kind, tuple[int, int | None]] = field(default_factory=dict)

    def add(self, kind: Kind, amount: int | None, count: int = 1) -> None:
        """`amount` is that of all `count` operations together."""
        counted, total = self.sums.get(kind, (0, 0))
        self.sums[kind] = (counted + count, None if amount is None or total is None else total + amount)

    def described(self, also: Iterable[Kind] = ()) -> Description:
        return {
            kind.label: {"count": count} | ({"time_s": (total or 0) / PS_PER_S} if kind in _LOCAL else {"bytes": total})
            for kind, (count, total) in (dict.fromkeys(also, (0, 0)) | self.sums).items()
        }


def describe_tallies(
    format: str, world_size: int | None, tallies: Mapping[int, Tally], assumptions: Iterable[str], **more: Any
) -> Description:
    """Ready for JSON. Ranks may share a tally."""
    distinct = {id(tally): tally for tally in tallies.values()}
    described = {key: tally.described(_ALWAYS_LISTED) for key, tally in distinct.items()}
    everyone = Tally()
    for key, ranks in Counter(map(id, tallies.values())).items():
        for kind, (count, total) in distinct[key].sums.items():
            everyone.add(kind, total and total * ranks, count * ranks)
    return {
        "format": format,
        "kind": "trace",
        "ranks": len(tallies),
        "world_size": world_size,
        "per_rank": {str(rank): described[id(tallies[rank])] for rank in sorted(tallies)},
        "all_ranks": everyone.described(_ALWAYS_LISTED),
        "groups": {},
        "steps": 1,
        "recorded_step_s": None,
        "assumptions": list(assumptions),
    } | more


def describe_trace(trace: Trace) -> Description:
    distinct = {id(operations): operations for operations in trace.ranks.values()}
    found = {key: _describe_rank(operations, trace) for key, operations in distinct.items()}
    return describe_tallies(
        trace.format,
        trace.world_size,
        {rank: found[id(operations)][0] for rank, operations in trace.ranks.items()},
        trace.assumptions,
        groups={name: list(members) for name, members in trace.groups.items()},
        steps=trace.steps,
        recorded_step_s=trace.recorded_step_s,
        details={str(rank): found[id(own)][1] | trace.details.get(rank, {}) for rank, own in trace.ranks.items()},
    )


def _describe_rank(operations: Sequence[Operation], trace: Trace) -> tuple[Tally, Description]:
    whole, gathered = Tally(), Tally()
    by_group: dict[str, Tally] = {}
    for kind in _LOCAL:
        if durations_ps := [each.duration_ps for each in operations if each.kind == kind]:
            whole.add(kind, sum(durations_ps), len(durations_ps))
    transfers = Counter((each.kind, each.group, each.input_bytes) for each in operations if each.kind not in _LOCAL)
    for (kind, group, size_bytes), count in transfers.items():
        total_bytes = size_bytes and size_bytes * count
        whole.add(kind, total_bytes, count)
        if group:
            by_group.setdefault(group, Tally()).add(kind, total_bytes, count)
        if kind == Kind.ALLGATHER:
            gathered.add(kind, total_bytes and total_bytes * (len(trace.groups.get(group, ())) or trace.world_size))
    return whole, {
        "allgather_output_bytes": gathered.sums.get(Kind.ALLGATHER, (0, 0))[1],
        "by_group": {group: tally.described() for group, tally in by_group.items()},
    }
