"""A growing graph whose operations remember when they ended in the recording."""

from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import replace

from fabric.workload.trace import Kind, Operation
from fabric.workload.traces.common import PS_PER_US
from fabric.workload.traces.kineto.recording import Work

COMPUTE, GAP = Kind.COMPUTE, Kind.GAP
ON_HOST = "time on the host"
_ROUNDING_PS = 2 * PS_PER_US  # old profiles give whole microseconds
REACTION_PS = 20 * PS_PER_US  # whatever waits for an event goes on within this time of it


class Timeline:
    def __init__(self, start_ps: int) -> None:
        self.operations: list[Operation] = []
        self.ends_ps = array("q")
        self._start_ps = start_ps
        self._work_ends_ps = array("q")  # sorted
        self._work_positions = array("q")  # in the same order
        self._communication: set[int] = set()
        self._durations_ps: dict[int, int] = {}  # equal ones share an object, to save memory

    def add(self, operation: Operation, after: Iterable[int], end_ps: int) -> int:
        self.operations.append(replace(operation, after=tuple(sorted(after))))
        self.ends_ps.append(end_ps)
        return len(self.operations) - 1

    def add_span(self, kind: Kind, name: str, after: Collection[int], start_ps: int, end_ps: int) -> int:
        """Compute, or a gap. This runs for most events, so it is kept lean."""
        if end_ps < start_ps:
            end_ps = start_ps
        duration_ps = self._durations_ps.setdefault(end_ps - start_ps, end_ps - start_ps)
        self.operations.append(Operation(kind, name, (*after,) if len(after) < 2 else (*sorted(after),), duration_ps))
        self.ends_ps.append(end_ps)
        return len(self.operations) - 1

    def add_work(self, work: Work, after: set[int]) -> int:
        if len(work.transfers) == 1:
            position = self.add(work.transfers[0], after, work.end_ps)
        elif work.is_communication:  # a batch, or a kernel that is left out; either way its own time is not kept
            parts = [self.add(transfer, after, work.end_ps) for transfer in work.transfers]
            position = self.add_span(GAP, work.name, parts or after, work.end_ps, work.end_ps)
        else:
            position = self.add_span(COMPUTE if work.is_kernel else GAP, work.name, after, work.start_ps, work.end_ps)
        index = bisect_right(self._work_ends_ps, work.end_ps)
        self._work_ends_ps.insert(index, work.end_ps)
        self._work_positions.insert(index, position)
        if work.is_communication:
            self._communication.add(position)
        return position

    def ready_ps(self, after: set[int]) -> int:
        """When all of these had ended."""
        if len(after) == 1:
            [position] = after
            return self.ends_ps[position]
        return max((self.ends_ps[position] for position in after), default=self._start_ps)

    def ended_by(self, position: int, time_ps: int) -> bool:
        return self.ends_ps[position] <= time_ps + _ROUNDING_PS

    def cause_of_stall(self, ready_ps: int, resumed_ps: int, promptly: bool = False) -> set[int]:
        """The GPU work, if any, whose end explains why something stood still between two times.

        Best is work that ended just before, then a collective that ended at any time in between, unless
        `promptly`. Collectives win ties, since missing one would replay its time as a gap.
        """
        if resumed_ps - ready_ps <= REACTION_PS:
            return set()
        first = bisect_right(self._work_ends_ps, ready_ps)
        last = bisect_right(self._work_ends_ps, resumed_ps + _ROUNDING_PS, first)
        if first == last:
            return set()
        suspects = [
            (resumed_ps - end_ps <= REACTION_PS, position in self._communication, end_ps, position)
            for end_ps, position in zip(self._work_ends_ps[first:last], self._work_positions[first:last], strict=True)
        ]
        just_before, is_communication, _, position = max(suspects)
        return {position} if just_before or (is_communication and not promptly) else set()
