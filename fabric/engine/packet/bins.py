"""The bins of the time series. When they are used up, pairs merge, so a run of any length fits in them."""

import numpy as np

from fabric.engine.packet.layout import Arrays
from fabric.engine.packet.state import PortBin, RateBin
from fabric.native.records import grown, new_table
from fabric.scenario.scenario import Output
from fabric.scenario.section import time_ps

_FIRST_WIDTH_PS = 10**6
_FEWEST_BINS, _MOST_BINS = 8, 512
_CELLS, _CELLS_WHEN_ASKED = 2**18, 2**25
_WATCHED_RANKS = 256


class Bins:
    def __init__(self, arrays: Arrays, output: Output, start_ps: int) -> None:
        self._arrays, self._clock = arrays, arrays["clock"][0]
        ranks = len(arrays["ranks"])
        watched = min(ranks, ranks if output.max_rows == "all" else _WATCHED_RANKS)
        self.watched_ranks = np.arange(watched) * ranks // watched
        arrays["rank_indices"]["column"][self.watched_ranks] = np.arange(watched)
        self._widths = {"port_bins": len(arrays["ports"]), "rate_bins": watched}
        fitting = (_CELLS_WHEN_ASKED if output.series_interval else _CELLS) // sum(self._widths.values())
        self._most = max(fitting if output.series_interval else min(fitting, _MOST_BINS), _FEWEST_BINS)
        self._clock["first_bin_ps"], self._clock["bins"], self._clock["columns"] = start_ps, _FEWEST_BINS, watched
        self._clock["bin_ps"] = time_ps(output.series_interval) if output.series_interval else _FIRST_WIDTH_PS
        arrays["port_bins"] = new_table(PortBin, _FEWEST_BINS * self._widths["port_bins"])
        arrays["rate_bins"] = new_table(RateBin, _FEWEST_BINS * watched)

    @property
    def width_ps(self) -> int:
        return int(self._clock["bin_ps"])

    @property
    def end_ps(self) -> int:
        return int(self._clock["first_bin_ps"]) + int(self._clock["bins"]) * self.width_ps

    def table(self, name: str) -> np.ndarray:
        """By bin, then by port or watched rank."""
        return self._arrays[name].reshape(self._clock["bins"], self._widths[name])

    def reach(self, time_ps: int) -> None:
        while time_ps >= self.end_ps:
            if 2 * self._clock["bins"] <= self._most:
                self._clock["bins"] *= 2
                for name, width in self._widths.items():
                    self._arrays[name] = grown(self._arrays[name], self._clock["bins"] * width)
            else:
                self._clock["bin_ps"] *= 2
                _merge_pairs(self.table("port_bins"), {"sent_bytes": np.add, "peak_bytes": np.maximum, "paused_ps": np.add})
                _merge_pairs(self.table("rate_bins"), {"acked_bytes": np.add, "lowest_rate_bps": _lowest_if_set})


def _lowest_if_set(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.where((one == 0) | (other == 0), one + other, np.minimum(one, other))


def _merge_pairs(table: np.ndarray, rules: dict) -> None:
    half = len(table) // 2
    for field, merge in rules.items():
        table[field][:half] = merge(table[field][0::2], table[field][1::2])
        table[field][half:] = 0
