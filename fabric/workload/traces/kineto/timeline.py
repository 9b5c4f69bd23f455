"""A growing graph whose operations remember when they ended in the recording."""

from bisect import bisect_right, insort
from collections.abc import Iterable
from dataclasses import replace

from fabric.workload.trace import Kind, Operation
from fabric.workload.traces.common import PS_PER_US
from fabric.workload.traces.kineto.recording import Work

ROUNDING_PS = 2 * PS_PER_US  # old profiles give whole microseconds
REACTION_PS = 20 * PS_PER_US  # whatever waits for an event goes on within this time of it


class Timeline:
    def __init__(self, start_ps: int) -> None:
        self.operations: list[Operation] = []
        self.ends_ps: list[int] = []
        self._start_ps = start_ps
        self._works: list[tuple[int, int, bool]] = []  # end, position, is communication; sorted

    def add(self, operation: Operation, after: Iterable[int], end_ps: int) -> int:
        self.operations.append(replace(operation, after=tuple(sorted(set(after)))))
        self.ends_ps.append(end_ps)
        return len(self.operations) - 1

    def add_gap(self, name: str, after: Iterable[int], start_ps: int, end_ps: int) -> int:
        return self.add(Operation(Kind.GAP, name, duration_ps=max(0, end_ps - start_ps)), after, max(start_ps, end_ps))

    def add_work(self, work: Work, after: set[int]) -> int:
        if len(work.transfers) == 1:
            position = self.add(work.transfers[0], after, work.end_ps)
        elif work.is_communication:  # a batch, or a kernel that is left out; either way its own time is not kept
            parts = [self.add(transfer, after, work.end_ps) for transfer in work.transfers]
            position = self.add_gap(work.name, parts or after, work.end_ps, work.end_ps)
        else:
            kind = Kind.COMPUTE if work.is_kernel else Kind.GAP
            position = self.add(Operation(kind, work.name, duration_ps=work.end_ps - work.start_ps), after, work.end_ps)
        insort(self._works, (work.end_ps, position, work.is_communication))
        return position

    def ready_ps(self, after: Iterable[int]) -> int:
        """When all of these had ended."""
        return max((self.ends_ps[position] for position in after), default=self._start_ps)

    def ended_by(self, position: int, time_ps: int) -> bool:
        return self.ends_ps[position] <= time_ps + ROUNDING_PS

    def cause_of_stall(self, ready_ps: int, resumed_ps: int, promptly: bool = False) -> set[int]:
        """The GPU work, if any, whose end explains why something stood still between two times.

        Best is work that ended just before, then a collective that ended at any time in between, unless
        `promptly`. Collectives win ties, since missing one would replay its time as a gap.
        """
        if resumed_ps - ready_ps <= REACTION_PS:
            return set()
        first, last = (
            bisect_right(self._works, time_ps, key=lambda work: work[0])
            for time_ps in (ready_ps, resumed_ps + ROUNDING_PS)
        )
        suspects = [
            (resumed_ps - end_ps <= REACTION_PS, is_communication, end_ps, position)
            for end_ps, position, is_communication in self._works[first:last]
        ]
        just_before, is_communication, _, position = max(suspects, default=(False, False, 0, 0))
        return {position} if just_before or (is_communication and not promptly) else set()
