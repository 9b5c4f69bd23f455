"""Writes a rank's operations: a main stream that computes, and communication that it starts and waits for."""

import math
from collections.abc import Sequence

from fabric.inputs.errors import InputError
from fabric.inputs.units import MAX_SIZE_BYTES, MAX_TIME_PS, PS_PER_S, format_size
from fabric.workload.trace import Kind, Operation

Started = tuple[int, ...]  # positions of operations


class Streams:
    """Compute with nothing in between becomes one operation. Groups go by their kind."""

    def __init__(self, group_sizes: dict[str, int]) -> None:
        self.name = ""  # of what is written next
        self._sizes, self._operations = group_sizes, list[Operation]()
        self._main: Started = ()
        self._unwritten_s, self._unwritten_name = 0.0, ""

    def compute(self, seconds: float) -> None:
        self._unwritten_name = self._unwritten_name if self._unwritten_s else self.name
        self._unwritten_s += seconds

    def start(
        self, kind: Kind, group: str, input_bytes: float, after: Started = (), splits: Sequence[float] = ()
    ) -> Started:
        """A collective, unless the group has one member or nothing to send."""
        if self._sizes[group] == 1 or not input_bytes:
            return ()
        self._write_compute()
        split_bytes = tuple(map(_whole, splits))
        size_bytes, after = sum(split_bytes) or _whole(input_bytes), tuple(sorted({*self._main, *after}))
        return self._add(Operation(kind, self.name, after, 0, size_bytes, group, split_bytes=split_bytes))

    def delay(self, seconds: float) -> Started:
        """Time that passes beside the compute."""
        self._write_compute()
        return self._add(Operation(Kind.GAP, self.name, self._main, round(seconds * PS_PER_S)))

    def transfer(self, kind: Kind, peer: int, tag: int, size_bytes: float) -> Started:
        self._write_compute()
        return self._add(Operation(kind, self.name, self._main, 0, _whole(size_bytes), peer=peer, tag=tag))

    def wait(self, started: Started) -> None:
        if started:
            self._write_compute()
            implied = {before for at in started for before in self._operations[at].after}
            self._main = tuple(sorted({*self._main, *started} - implied))

    def finish(self) -> list[Operation]:
        self._write_compute()
        return self._operations

    def _write_compute(self) -> None:
        if not self._unwritten_s:
            return
        duration_ps, self._unwritten_s = round(self._unwritten_s * PS_PER_S), 0
        if duration_ps > MAX_TIME_PS:
            raise InputError("a pass would compute past the limit of 30 days; check the shape and teraflops")
        self._main = self._add(Operation(Kind.COMPUTE, self._unwritten_name, self._main, duration_ps))

    def _add(self, operation: Operation) -> Started:
        self._operations.append(operation)
        return (len(self._operations) - 1,)


def _whole(size_bytes: float) -> int:
    if size_bytes > MAX_SIZE_BYTES:
        raise InputError(f"one transfer would be over the limit of {format_size(MAX_SIZE_BYTES)}; check the shape")
    return math.ceil(round(size_bytes, 3))
