"""Which connection each row of an observation shows. A space has one shape, while connections come and go."""

import numpy as np

VACANT = -1


class Rows:
    """A connection keeps its row until it is idle and another needs one."""

    def __init__(self, count: int) -> None:
        self.slots = np.full(count, VACANT)

    def unseated(self, is_active: np.ndarray) -> np.ndarray:
        """The slots that are active and have no row."""
        waits = is_active.copy()
        waits[self.slots[self.slots != VACANT]] = False
        return np.flatnonzero(waits)

    def seat(self, slots: np.ndarray, is_active: np.ndarray) -> np.ndarray:
        """Give rows to as many as there is room for, from the first. Returns those rows."""
        is_vacant = self.slots == VACANT
        free = np.concatenate([np.flatnonzero(is_vacant), np.flatnonzero(~is_vacant & ~is_active[self.slots])])
        rows = free[: len(slots)]
        self.slots[rows] = slots[: len(rows)]
        return rows
