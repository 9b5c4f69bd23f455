"""The bytes and the counters of each port, for the instances that were replayed."""

import numpy as np

from fabric.engine.timeline.tables import COUNTERS, PEER_COUNTERS, Tables
from fabric.jit.records import NONE


class ReplayedTraffic:
    """What replays would have sent, by bundle. Routes and rates hold only between faults, so it adds up by spans."""

    def __init__(self, tables: Tables, ports: np.ndarray) -> None:
        self._tables, self._ports = tables, ports
        self.sent_bytes, self.busy_ps, self.hops = np.zeros(len(ports)), np.zeros(len(ports)), 0.0
        self._replayed, self._first_sample = np.zeros(len(tables["patterns"])), 0

    def close_span(self, is_exact: bool, sampled_bytes: np.ndarray | None = None) -> None:
        """Call before a fault, and at the end. Unless traced paths are exact, the samples' own bytes correct them.

        Those are tallied, or given by port for an engine that keeps no counters as it goes.
        """
        patterns, loads = self._tables["patterns"], self._tables["loads"]
        replayed, self._replayed = patterns["replayed"] - self._replayed, patterns["replayed"].copy()
        sent_bytes = self._by_port(loads, replayed) * (1 if is_exact else self._corrections(sampled_bytes))
        self.sent_bytes += sent_bytes
        self.busy_ps += sent_bytes * self._ports["ps_per_byte"]
        self.hops += float((replayed * patterns["hops"]).sum())
        self._first_sample = len(self._tables["samples"])

    def counters(self) -> dict[str, np.ndarray]:
        """By port: what the engine counted in each sample, times the sample's weight."""
        names = (COUNTERS + PEER_COUNTERS)[: len(self._tables["counters"])]
        return dict(zip(names, self._tallied(self._tables["samples"]["weight"])[1:], strict=True))

    def shared_out(self, counts: np.ndarray, simulated: np.ndarray) -> np.ndarray:
        """Each bundle's count among its ports, in the proportions that were simulated, or else evenly."""
        bundles = self._tables["bundles"]
        totals = self._by_bundle(simulated)[bundles["first"]]
        return counts[bundles["first"]] * np.divide(simulated, totals, out=1 / bundles["ports"], where=totals > 0)

    def _by_bundle(self, counts: np.ndarray) -> np.ndarray:
        return np.bincount(self._tables["bundles"]["first"], counts, len(counts))

    def _corrections(self, sampled_bytes: np.ndarray | None) -> np.ndarray:
        samples, patterns = self._tables["samples"], self._tables["patterns"]
        counts = (samples["tallies"] > 0) & (samples["finished"] == patterns["members"][samples["pattern"]])
        counts[: self._first_sample] = False
        shares = np.bincount(samples["pattern"], samples["share"] * counts, len(patterns))
        traced_bytes = self._by_port(self._tables["loads"], shares)
        sampled_bytes = self._tallied(counts)[0] if sampled_bytes is None else self._by_bundle(sampled_bytes)
        return np.divide(sampled_bytes, traced_bytes, out=np.ones(len(traced_bytes)), where=traced_bytes > 0)

    def _by_port(self, loads: np.ndarray, instances: np.ndarray) -> np.ndarray:
        return np.bincount(loads["port"], loads["wire_bytes"] * instances[loads["pattern"]], len(self._ports))

    def _tallied(self, weights: np.ndarray) -> list[np.ndarray]:
        """By counter and port, with each sample's tallies times its weight."""
        samples, width = self._tables["samples"], len(self._tables["counters"]) + 1
        tallies, is_tallied = self._tables["tallies"].reshape(-1, width), samples["tallies_at"] != NONE
        lengths = np.diff(samples["tallies_at"][is_tallied] // width, append=len(tallies))
        by_row = np.repeat(weights[is_tallied], lengths)
        return [np.bincount(column["port"], column["count"] * by_row, len(self._ports)) for column in tallies.T]
