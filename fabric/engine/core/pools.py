"""Pools of slots, each of which is a row in some tables. Kernels use them through `slots`."""

import numpy as np

from fabric.engine.core.executor.state import FreeList
from fabric.engine.core.slots import RESERVE_SLOTS
from fabric.inputs.limits import check_count, check_memory
from fabric.jit.records import grown, new_table

_MAX_ROWS = 2**31 - 1  # kernels keep a row's number in 32 bits
_WHAT = "packets, messages or connections under way"
_FIX = "use fewer ranks or flows, a smaller buffer, a network.window, or a policy that sends fewer control packets"

_LISTS_PER_THREAD = 12  # whole cache lines


def grow(arrays: dict[str, np.ndarray], rows: dict[str, int], what: str = _WHAT, fix: str = _FIX) -> None:
    """Lengthen the named tables to so many rows."""
    records = max((count for name, count in rows.items() if arrays[name].dtype.names), default=0)
    check_count(records, _MAX_ROWS, what, fix)
    check_memory(sum(count * arrays[name].itemsize for name, count in rows.items()), f"more {what}", fix)
    for name, count in rows.items():
        arrays[name] = grown(arrays[name], count)


class Pools:
    """Keeps every thread supplied, growing the tables in `arrays` that each pool indexes."""

    def __init__(self, arrays: dict[str, np.ndarray], rows_per_slot: list[dict[str, int]], threads: int) -> None:
        self._arrays = arrays
        self._rows_per_slot = rows_per_slot  # by pool and table
        self._sizes = [0] * len(rows_per_slot)
        self.free_lists = new_table(FreeList, threads * _LISTS_PER_THREAD).reshape(threads, -1)
        arrays["free_slots"] = np.zeros(0, np.int32)

    def low(self) -> list[int]:
        free_lists = self.free_lists[:, : len(self._sizes)]
        return np.flatnonzero((free_lists["top"] - free_lists["bottom"]).min(axis=0) < RESERVE_SLOTS).tolist()

    def release(self, pool: int, slots: np.ndarray) -> None:
        top = self.free_lists["top"][0, pool]
        self._arrays["free_slots"][top : top + len(slots)] = slots
        self.free_lists["top"][0, pool] += len(slots)

    def in_use(self, pool: int) -> np.ndarray:
        is_used = np.ones(self._sizes[pool], bool)
        is_used[self._free_slots(pool)] = False
        return is_used

    def recycle(self, pool: int, slots: np.ndarray) -> None:
        """Release slots, with their rows as zeros again."""
        for name, rows in self._rows_per_slot[pool].items():
            table, size = self._arrays[name], self._sizes[pool]
            table[len(table) - rows * size :].view(np.uint8).reshape(size, -1)[slots] = 0
        self.release(pool, slots)

    def refill(self, at_least: dict[int, int]) -> None:
        """Share out the free slots of the given pools, first growing any that is over half used or too small."""
        threads, sizes = len(self.free_lists), self._sizes.copy()
        free = {pool: self._free_slots(pool) for pool in at_least}
        for pool, fewest in at_least.items():
            size, spare = sizes[pool], 2 * RESERVE_SLOTS * threads
            if len(free[pool]) < max(size // 2, spare) or size < fewest:
                self._grow(pool, max(2 * size, size + spare, fewest))
                free[pool] = np.concatenate(
                    [np.arange(self._sizes[pool] - 1, size - 1, -1, dtype=np.int32), free[pool]]
                )
        if sizes != self._sizes:
            self._move_stacks()
        for pool, slots in free.items():
            for free_list, own in zip(self.free_lists[:, pool], np.array_split(slots, threads), strict=True):
                free_list["top"] = free_list["bottom"] + len(own)
                self._arrays["free_slots"][free_list["bottom"] : free_list["top"]] = own

    def _free_slots(self, pool: int) -> np.ndarray:
        return np.concatenate(
            [self._arrays["free_slots"][bottom:top] for bottom, top in self.free_lists[:, pool].tolist()]
        )

    def _move_stacks(self) -> None:
        """Any thread may come to hold all of a pool's slots. Pages that none does are never touched."""
        stacks, start = np.empty(len(self.free_lists) * sum(self._sizes), np.int32), 0
        for pool, size in enumerate(self._sizes):
            for thread, (bottom, top) in enumerate(self.free_lists[:, pool].tolist()):
                stacks[start : start + top - bottom] = self._arrays["free_slots"][bottom:top]
                self.free_lists[thread, pool] = start, start + top - bottom
                start += size
        self._arrays["free_slots"] = stacks

    def _grow(self, pool: int, size: int) -> None:
        arrays, more = self._arrays, size - self._sizes[pool]
        grow(arrays, {name: len(arrays[name]) + rows * more for name, rows in self._rows_per_slot[pool].items()})
        self._sizes[pool] = size
