"""Makes results whole: what a sample measured stands for the instances that replayed it too."""

from typing import TypeVar

import numpy as np

from fabric.engine.core.executor.state import Message
from fabric.engine.core.hashing import mix_all
from fabric.engine.outcome import Repeats
from fabric.engine.timeline.tables import COUNTERS, PEER_COUNTERS, Tables
from fabric.jit.records import NONE, concatenate, new_table

Rows = TypeVar("Rows", np.ndarray, dict[str, np.ndarray])

_MOST_KEPT = 500_000
_IDENTITY = ("op", "iteration", "target_step", "dst", "target_pass")


class SampledMessages:
    """Keeps about as many messages of each sample, by their hashes, so that the order of collection does not matter."""

    def __init__(self, tables: Tables, job_ops: int) -> None:
        self._tables, self._job_ops = tables, job_ops
        self._held, self._highest_key = [new_table(Message, 0)], np.inf
        self._counts = np.zeros(0)  # by sample

    def of_parts(self, messages: np.ndarray) -> np.ndarray:
        """Which are of samples that run only a share. They may be scaled down, so only their repeats are results."""
        is_part = messages["op"] < self._job_ops
        is_part[is_part] = self._tables["samples"]["share"][messages["iteration"][is_part]] < 1
        return is_part

    def add(self, messages: np.ndarray) -> None:
        """As the engine gives them: with the number of their sample in place of their iteration."""
        samples, own = self._tables["samples"], messages.compress(messages["op"] < self._job_ops)
        own = own.compress(samples["finishes_at"][own["iteration"]] != NONE)
        self._counts = np.append(self._counts, np.zeros(len(samples) - len(self._counts)))
        np.add.at(self._counts, own["iteration"], 1)
        self._held.append(own.compress(self._keys(own) <= self._highest_key))
        if sum(map(len, self._held)) > 2 * _MOST_KEPT:
            self._thin()

    def with_iterations(self, rows: Rows) -> Rows:
        is_own = rows["op"] < self._job_ops
        rows["iteration"][is_own] = self._tables["samples"]["iteration"][rows["iteration"][is_own]]
        return rows

    def repeats(self, warmup_ps: int) -> Repeats:
        self._thin()
        samples, messages = self._tables["samples"], self._held[0]
        patterns = self._tables["patterns"][samples["pattern"]]
        is_closed_part = (samples["share"] < 1) & (samples["finished"] == patterns["members"])
        instances = samples["late_weight"] + samples["share"] * is_closed_part * (samples["start_ps"] >= warmup_ps)
        messages = messages.take(np.lexsort([messages[name] for name in _IDENTITY]))
        numbers = messages["iteration"].copy()
        weights = (instances * patterns["messages"])[numbers] / np.bincount(numbers)[numbers]
        counts = np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.int64)
        scales = np.minimum((samples["share"] * patterns["messages"])[numbers] / self._counts[numbers], 1)
        _scale_up(messages, scales)
        return Repeats(self.with_iterations(messages.compress(counts > 0)), counts[counts > 0])

    def _keys(self, messages: np.ndarray) -> np.ndarray:
        hashes, samples = np.zeros(len(messages), np.int64), self._tables["samples"]
        for name in _IDENTITY:
            hashes = mix_all(hashes, messages[name])
        numbers = messages["iteration"]
        sizes = samples["share"][numbers] * self._tables["patterns"]["messages"][samples["pattern"][numbers]]
        return hashes.view(np.uint64) * sizes

    def _thin(self) -> None:
        messages = concatenate(self._held)
        if len(messages) > _MOST_KEPT:
            keys = self._keys(messages)
            self._highest_key = np.partition(keys, _MOST_KEPT)[_MOST_KEPT]
            messages = messages.compress(keys <= self._highest_key)
        self._held = [messages]


def _scale_up(messages: np.ndarray, scales: np.ndarray) -> None:
    messages["size_bytes"], messages["alone_ps"] = messages["size_bytes"] / scales, messages["alone_ps"] / scales
    for name in ("arrived_ps", "acknowledged_ps"):
        messages[name] = messages["posted_ps"] + np.ceil((messages[name] - messages["posted_ps"]) / scales).astype(int)


class ReplayedTraffic:
    """What replays would have sent by each port. Routes and rates hold only between faults, so it adds up by spans."""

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

    def _corrections(self, sampled_bytes: np.ndarray | None) -> np.ndarray:
        samples, patterns = self._tables["samples"], self._tables["patterns"]
        counts = (samples["tallies"] > 0) & (samples["finished"] == patterns["members"][samples["pattern"]])
        counts[: self._first_sample] = False
        shares = np.bincount(samples["pattern"], samples["share"] * counts, len(patterns))
        traced_bytes = self._by_port(self._tables["loads"], shares)
        sampled_bytes = self._tallied(counts)[0] if sampled_bytes is None else sampled_bytes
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
