"""Pools of slots. Kernels take and give slots; when a pool runs low they return, and Python grows it."""

import numpy as np

from fabric.engine.state import Stock, Work
from fabric.native.kernel import inline
from fabric.native.records import grown, new_table

# More than any one event takes from a pool, so that the event that crosses the line can finish.
RESERVE_SLOTS = 48
_MOST_SLOTS = 2**30
_STOCKS_PER_THREAD = 12  # whole cache lines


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


class Pools:
    """Keeps every thread stocked, growing the tables in `arrays` that each pool indexes."""

    def __init__(self, arrays: dict[str, np.ndarray], rows_per_slot: list[dict[str, int]], threads: int) -> None:
        self._arrays = arrays
        self._rows_per_slot = rows_per_slot  # by pool and table
        self._sizes = [0] * len(rows_per_slot)
        self.stocks = new_table(Stock, threads * _STOCKS_PER_THREAD).reshape(threads, -1)
        arrays["free_slots"] = np.zeros(0, np.int32)

    def is_low(self, pool: int) -> bool:
        stocks = self.stocks[:, pool]
        return bool((stocks["top"] - stocks["bottom"]).min() < RESERVE_SLOTS)

    def release(self, pool: int, slots: np.ndarray) -> None:
        top = self.stocks["top"][0, pool]
        self._arrays["free_slots"][top : top + len(slots)] = slots
        self.stocks["top"][0, pool] += len(slots)

    def in_use(self, pool: int) -> np.ndarray:
        is_used = np.ones(self._sizes[pool], bool)
        for bottom, top in self.stocks[:, pool].tolist():
            is_used[self._arrays["free_slots"][bottom:top]] = False
        return is_used

    def recycle(self, pool: int, slots: np.ndarray) -> None:
        """Release slots, with their rows as zeros again."""
        for name, rows in self._rows_per_slot[pool].items():
            table, size = self._arrays[name], self._sizes[pool]
            table[len(table) - rows * size :].view(np.uint8).reshape(size, -1)[slots] = 0
        self.release(pool, slots)

    def restock(self, at_least: dict[int, int]) -> None:
        """Share out the free slots of the given pools, first growing any that is over half used or too small."""
        threads = len(self.stocks)
        free = [[self._arrays["free_slots"][bottom:top] for bottom, top in stocks.tolist()] for stocks in self.stocks.T]
        for pool, fewest in at_least.items():
            slots, size = np.concatenate(free[pool]), self._sizes[pool]
            spare = 2 * RESERVE_SLOTS * threads
            if len(slots) < max(size // 2, spare) or size < fewest:
                self._grow(pool, max(2 * size, size + spare, fewest))
                slots = np.concatenate([np.arange(self._sizes[pool] - 1, size - 1, -1, dtype=np.int32), slots])
            free[pool] = np.array_split(slots, threads)
        # Any thread may come to hold all of a pool's slots. Pages that none does are never touched.
        stacks = np.empty(threads * sum(self._sizes), np.int32)
        bottom = 0
        for pool, size in enumerate(self._sizes):
            for thread, slots in enumerate(free[pool]):
                stacks[bottom : bottom + len(slots)] = slots
                self.stocks[thread, pool] = bottom, bottom + len(slots)
                bottom += size
        self._arrays["free_slots"] = stacks

    def _grow(self, pool: int, size: int) -> None:
        if size > _MOST_SLOTS:
            raise MemoryError(f"over {_MOST_SLOTS:,} packets, messages or connections at once")
        for name, rows in self._rows_per_slot[pool].items():
            table = self._arrays[name]
            self._arrays[name] = grown(table, len(table) + rows * (size - self._sizes[pool]))
        self._sizes[pool] = size
