"""Kernels take slots from pools, and give them back. When a pool runs low they return, for Python to grow it."""

from fabric.engine.state import Work
from fabric.native.kernel import inline

# More than any one event takes from a pool, so that the event that crosses the line can finish.
RESERVE_SLOTS = 48


@inline
def take(work: Work, pool: int) -> int:
    stock = work.stocks[pool]
    stock.top -= 1
    if stock.top < stock.bottom + RESERVE_SLOTS:
        work.status.must_return = 1
        assert stock.top >= stock.bottom, "an event took more than a pool's reserve"
    return work.free_slots[stock.top]


@inline
def give(work: Work, pool: int, slot: int) -> None:
    stock = work.stocks[pool]
    work.free_slots[stock.top] = slot
    stock.top += 1
