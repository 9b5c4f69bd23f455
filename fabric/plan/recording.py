"""What a run is to record, such as the fields of the policies' state that `output.record` names."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fabric.inputs.errors import suggest
from fabric.policy.definition import Policy
from fabric.scenario.output import Output
from fabric.scenario.section import time_ps

# Whose state a probe reads.
OF_SENDER, OF_RECEIVER, OF_HOST, OF_PORT = range(4)
RECORD_OF = {OF_SENDER: "State", OF_RECEIVER: "ReceiverState", OF_HOST: "HostState", OF_PORT: "PortState"}
FOLLOWED_CONNECTIONS = 8  # the first so many of each rank that the rate series follows
_SET_BY_HOOKS = ("rate_bps", "window_bytes")


@dataclass(frozen=True)
class Recorded:
    """One number."""

    name: str
    policy: int
    source: int
    offset_bytes: int | None = None  # in the policy's record; none for the rate and the window
    dtype: np.dtype | None = None


@dataclass(frozen=True)
class Recording:
    most_rows: int | None  # of a table; none for all
    series_interval_ps: int | None  # unless it is left to grow with the run
    explains_tail: bool
    logs_pauses: bool
    has_file_numbers: bool  # hosts go by their numbers in the topology's file
    fields: list[Recorded]
    explains_steps: bool = False


def plan_recording(output: Output, policies: list[Policy], warnings: list[str]) -> Recording:
    return Recording(
        most_rows=None if output.max_rows == "all" else int(output.max_rows),
        series_interval_ps=time_ps(output.series_interval) if output.series_interval else None,
        explains_tail=output.explain_tail,
        logs_pauses=output.pfc_file is not None,
        has_file_numbers=output.file_numbers,
        fields=_fields(output.record, policies, warnings),
        explains_steps=output.explain_step,
    )


def _fields(names: list[str], policies: list[Policy], warnings: list[str]) -> list[Recorded]:
    """A name that no policy has is no error, since one scenario serves every policy of a comparison."""
    offered = [each for number, policy in enumerate(policies) for each in _offered(number, policy)] if names else []
    fields = dict.fromkeys(each.name.partition("[")[0] for each in offered)
    for name in names:
        if name not in fields and all(each.name != name for each in offered):
            hint = suggest(name, fields) if fields else "a policy without hooks has no state"
            warnings.append(f"output.record names {name!r}, which no policy of this run has ({hint}).")
    return [each for each in offered if each.name in names or each.name.partition("[")[0] in names]


def _offered(number: int, policy: Policy) -> Iterator[Recorded]:
    """A field whose name is taken goes by its class's too. Each element of an array is one."""
    if not policy.hooks:
        return
    yield from (Recorded(name, number, OF_SENDER) for name in _SET_BY_HOOKS)
    taken = set(_SET_BY_HOOKS)
    for source, record in RECORD_OF.items():
        for field, (dtype, offset, *_) in (policy.records[record].dtype.fields or {}).items():
            name = f"{record}.{field}" if field in taken else field
            taken.add(field)
            for at, index in enumerate(np.ndindex(dtype.shape)):
                label = f"{name}{list(index)}" if index else name
                yield Recorded(label, number, source, offset + at * dtype.base.itemsize, dtype.base)
