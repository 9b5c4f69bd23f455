"""What a study asks of an engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fabric.engine.outcome import Outcome
from fabric.plan.plan import Plan

Done = tuple[np.ndarray, np.ndarray]  # messages and spans
Announce = Callable[[str], None]


@dataclass(frozen=True)
class EngineOptions:
    """None of these changes a result."""

    threads: int = 1
    slice_events: int = 2_000_000
    pool_slots: int = 8192
    partition_ports: int | None = None
    patience_events: int = 100_000_000  # with no data delivered and no op finished; then the run is stuck


class Engine(Protocol):
    """It runs a plan in slices, each of a fraction of a second, and is in one piece between them."""

    @property
    def is_over(self) -> bool: ...

    @property
    def now_ps(self) -> int: ...

    @property
    def share_done(self) -> float:
        """Of its work, roughly."""

    def advance(self) -> Done:
        """Run one slice. Returns some of what is done; by the last slice, all of it."""

    def collect(self) -> Done:
        """All that is done, and has not been returned yet."""

    def outcome(self) -> Outcome:
        """Call once, after `collect`."""


def share_of_run(plan: Plan, delivered_bytes: int, now_ps: int) -> float:
    by_bytes = delivered_bytes / max(plan.volume.size_bytes.sum(), 1)
    return min(max(by_bytes, now_ps / (plan.duration_ps or np.inf)), 1.0)


def hops_to_check(hops: float) -> float:
    """Of a run that skips some of so many: how many a check runs as packets, from the first that were skipped."""
    return min(max(hops / 10, 1e7), 3e8)


def drive(engine: Engine, must_stop: Callable[[], bool] = lambda: False) -> Iterator[Done]:
    """Run it to its end, or until it must stop. Yields after each slice."""
    while not engine.is_over and not must_stop():
        yield engine.advance()
    yield engine.collect()
