"""The bins of the time series, which start about as wide as they will end: a run takes less time than many merges."""

import numpy as np

from fabric.engine.packet import bins
from fabric.engine.packet.layout import Arrays
from fabric.engine.packet.plan.model import Model
from fabric.inputs.units import PS_PER_S
from fabric.native.records import NONE
from fabric.workload.volume import Volume

_CELLS, _FEWEST_BINS = 2**16, 8


class Bins(bins.Bins):
    _MERGES = bins.Bins._MERGES | {"port_bins": {"sent_bytes": np.add}}

    def __init__(self, arrays: Arrays, model: Model, volume: Volume) -> None:
        super().__init__(arrays, model)
        if not model.scenario.output.series_interval:
            self._most = max(min(self._most, _CELLS // sum(self._columns.values())), _FEWEST_BINS)
            ports, ranks = model.fabric.ports, model.program.ranks
            line_bps = np.bincount(ports.node, ports.rate_bps, model.fabric.nodes)[ranks["host"]]
            least_ps = 8 * PS_PER_S * (volume.size_bytes / np.maximum(line_bps, 1)).max()
            least_ps = min(least_ps, self._clock["stop_ps"] - self._start_ps)
            while least_ps >= self._most * self._width_ps:
                self._clock["bin_ps"] *= 2

    def sent_bytes(self) -> np.ndarray:
        """By port."""
        return self._table("port_bins")["sent_bytes"].sum(axis=0)

    def watch(self, ranks: np.ndarray) -> None:
        """Some of these in place of the usual sample, before the run."""
        self._watched_ranks, columns = ranks[: len(self._watched_ranks)], self._arrays["rank_indices"]["column"]
        columns[:] = NONE
        columns[self._watched_ranks] = np.arange(len(self._watched_ranks))
