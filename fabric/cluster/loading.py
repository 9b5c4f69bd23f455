"""Data loading: steady reads from storage, which take room on links, and starve their jobs where there is none."""

import numpy as np

from fabric.cluster.footprints import Footprint

_LEAST_SPARE = 0.5  # bursts get at least this much of a link
_DIGITS = 2  # smaller changes of load are not followed


class Loading:
    """Jobs go by their indices, and loads are shares of a port's rate."""

    def __init__(self, ports: int) -> None:
        self._own: dict[int, Footprint] = {}  # what each reads in a second
        self._loads = np.zeros(ports)

    def change(self, job: int, second: Footprint | None) -> tuple[np.ndarray, list[int]]:
        """To what it reads in a second. Returns the ports with another load, and the jobs that may starve or not."""
        if second is None:
            self._own.pop(job, None)
        else:
            self._own[job] = second
        before, loads = self._loads, np.zeros(len(self._loads))
        for own in self._own.values():
            loads[own.ports] += own.bits / own.rates_bps
        self._loads = loads.round(_DIGITS)
        has_changed = before != self._loads
        is_full = has_changed & (np.maximum(before, self._loads) > 1)
        return np.flatnonzero(has_changed), [each for each, own in self._own.items() if is_full[own.ports].any()]

    def spare(self, ports: np.ndarray, only: int | None = None) -> np.ndarray:
        """What all jobs leave, or what that one does."""
        loads = self._loads if only is None else self._loads_of(only)
        return np.maximum(1 - loads[ports].round(_DIGITS), _LEAST_SPARE)

    def hunger(self, job: int, is_alone: bool = False) -> tuple[float, int]:
        """The load on the fullest port that it reads through, and that port."""
        if job not in self._own:
            return 0.0, 0
        own = self._loads_of(job)
        loads = own.round(_DIGITS) if is_alone else self._loads * (own > 0)
        return float(loads.max()), int(loads.argmax())

    def readers(self, port: int, but: int) -> dict[int, float]:
        """The share of each other job in the port's load."""
        bits = {job: float(own.bits[own.ports == port].sum()) for job, own in self._own.items() if job != but}
        total = sum(bits.values())
        return {job: own / total for job, own in bits.items() if own}

    def _loads_of(self, job: int) -> np.ndarray:
        loads = np.zeros(len(self._loads))
        if own := self._own.get(job):
            loads[own.ports] = own.bits / own.rates_bps
        return loads
