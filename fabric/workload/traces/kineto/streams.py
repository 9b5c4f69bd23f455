"""What each GPU stream has queued, and which collectives nothing has waited for yet."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

from fabric.workload.traces.kineto.recording import Sync, Ticket
from fabric.workload.traces.kineto.timeline import Timeline


class Streams:
    """For each stream, the operations that its next work must follow, now and after every earlier call."""

    def __init__(self, keep_history: bool) -> None:
        """The history is of use only if the trace names the events that were waited for."""
        self._keep_history = keep_history
        self._tails: dict[str, set[int]] = {}
        self._history: dict[str, list[tuple[int, ...]]] = defaultdict(list)  # a correlation, then the positions

    def tail(self, stream: str) -> set[int]:
        return set(self._tails.get(stream, ()))

    def all_tails(self) -> set[int]:
        return set().union(*self._tails.values())

    def set_tail(self, stream: str, correlation: int, positions: set[int]) -> None:
        self._tails[stream] = positions
        if self._keep_history:
            self._history[stream].append((correlation, *positions))

    def event(self, sync: Sync) -> set[int]:
        """What an event stands for: the tail of its stream when it was recorded."""
        history = self._history.get(sync.event_stream or "", [])
        index = bisect_right(history, sync.event_correlation, key=lambda entry: entry[0])
        return set(history[index - 1][1:]) if index else set()


class Wait(NamedTuple):
    """A stream wait whose event the trace does not name."""

    before: int  # it is for an operation before this position
    ticket: Ticket | None


class Outstanding:
    """Collectives whose results are still to be asked for."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._tickets: dict[int, Ticket | None] = {}  # by position
        self._positions: dict[Ticket | None, list[int]] = defaultdict(list)  # in order; None has them all

    def add(self, position: int, ticket: Ticket | None) -> None:
        self._tickets[position] = ticket
        for key in {None, ticket}:
            self._positions[key].append(position)

    def settle(self, positions: set[int]) -> None:
        for position in positions:
            for key in {None, self._tickets.pop(position)} if position in self._tickets else ():
                own = self._positions[key]
                del own[bisect_left(own, position)]
                if not own:
                    del self._positions[key]

    def awaited(self, waits: list[Wait], resumed_ps: int) -> set[int]:
        """For each wait, the newest collective that it can have been for, given when the waiter went on."""
        found: set[int] = set()
        for wait in waits:
            candidates = self._positions.get(wait.ticket, [])
            for index in reversed(range(bisect_left(candidates, wait.before))):
                if candidates[index] not in found and self._timeline.ended_by(candidates[index], resumed_ps):
                    found.add(candidates[index])
                    break
        return found
