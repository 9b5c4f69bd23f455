"""Data loading: steady reads from storage, which take room on links, and starve their jobs where there is none."""

import numpy as np

from fabric.cluster.footprints import Footprint

_LEAST_SPARE = 0.5  # bursts get at least this much of a link
_DIGITS = 2  # smaller changes of load are not followed


class Loading:
    """Jobs go by their indices, and loads are shares of a port's rate."""

    def __init__(self, ports: int) -> None:
        self._own: dict[int, np.ndarray] = {}
        self._loads = np.zeros(ports)

    def change(self, job: int, second: Footprint | None) -> tuple[np.ndarray, list[int]]:
        """To what it reads in a second. Returns the ports with another load, and the jobs that may starve or not."""
        if second is None:
            self._own.pop(job, None)
        else:
            self._own[job] = np.zeros(len(self._loads))
            self._own[job][second.ports] = second.bits / second.rates_bps
        before, self._loads = self._loads, sum(self._own.values(), np.zeros(len(self._loads))).round(_DIGITS)
        ports = np.flatnonzero(before != self._loads)
        full = ports[np.maximum(before, self._loads)[ports] > 1]
        return ports, [each for each, loads in self._own.items() if len(full) and loads[full].any()]

    def spare(self, ports: np.ndarray, only: int | None = None) -> np.ndarray:
        """What all jobs leave, or what that one does."""
        if only is None:
            return np.maximum(1 - self._loads[ports], _LEAST_SPARE)
        own = self._own[only][ports].round(_DIGITS) if only in self._own else np.zeros(len(ports))
        return np.maximum(1 - own, _LEAST_SPARE)

    def hunger(self, job: int, is_alone: bool = False) -> tuple[float, int]:
        """The load on the fullest port that it reads through, and that port."""
        if job not in self._own:
            return 0.0, 0
        loads = self._own[job].round(_DIGITS) if is_alone else self._loads * (self._own[job] > 0)
        return float(loads.max()), int(loads.argmax())

    def readers(self, port: int, but: int) -> dict[int, float]:
        """The share of each other job in the port's load."""
        loads = {job: float(loads[port]) for job, loads in self._own.items() if job != but and loads[port]}
        total = sum(loads.values())
        return {job: load / total for job, load in loads.items()}
