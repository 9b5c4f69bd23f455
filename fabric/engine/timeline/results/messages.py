"""The messages of samples, each with the number that it stands for."""

from typing import TypeVar

import numpy as np

from fabric.engine.core.collecting import MESSAGE_IDENTITY, hash_messages, is_in_fabric
from fabric.engine.core.executor.state import Message
from fabric.engine.outcome import Repeats
from fabric.engine.timeline.tables import Tables
from fabric.jit.records import NONE, concatenate, new_table
from fabric.workload.program import Program

Rows = TypeVar("Rows", np.ndarray, dict[str, np.ndarray])

_MOST_KEPT = 500_000
_PIECES_IN_FLIGHT = 2  # a longer wait is taken for a backlog that grows, and not for a queue in the fabric


class SampledMessages:
    """Keeps about as many messages of each sample, by their hashes, so that the order of collection does not matter."""

    def __init__(self, tables: Tables, program: Program) -> None:
        self._tables, self._program, self._homes = tables, program, program.schedules.homes
        self._job_ops = len(program.ops) - len(program.flow_tags)
        self._held, self._highest_key = [new_table(Message, 0)], np.inf
        self._counts = np.zeros(0)  # by sample
        self.part_bytes = self.nvlink_part_bytes = 0  # that were delivered in parts

    def add(self, messages: np.ndarray) -> np.ndarray:
        """They come with the number of their sample in place of their iteration.

        Returns those that are results as they are. A part's may be scaled down, so only their repeats are.
        """
        self._keep_some(messages)
        is_part = messages["op"] < self._job_ops
        is_part[is_part] = self._tables["samples"]["share"][messages["iteration"][is_part]] < 1
        self.part_bytes += int(messages["size_bytes"].sum(where=is_part))
        self.nvlink_part_bytes += int(messages["size_bytes"].sum(where=is_part & ~is_in_fabric(self._homes, messages)))
        return self.with_iterations(messages.compress(~is_part))

    def _keep_some(self, messages: np.ndarray) -> None:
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

    def repeats(self, warmup_ps: int) -> tuple[Repeats, np.ndarray]:
        """With how many of each count were never simulated. The rest are parts themselves."""
        self._thin()
        samples, messages = self._tables["samples"], self._held[0]
        patterns = self._tables["patterns"][samples["pattern"]]
        is_closed_part = (samples["share"] < 1) & (samples["finished"] == patterns["members"])
        instances = samples["late_weight"] + samples["share"] * is_closed_part * (samples["start_ps"] >= warmup_ps)
        messages = messages.take(np.lexsort([messages[name] for name in MESSAGE_IDENTITY]))
        numbers = messages["iteration"].copy()
        weights = (instances * patterns["messages"])[numbers] / np.bincount(numbers)[numbers]
        counts = np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.int64)
        scales = np.minimum((samples["share"] * patterns["messages"])[numbers] / self._counts[numbers], 1)
        self._add_backlog(messages, scales)
        _scale_up(messages, scales)
        kept = counts > 0
        replayed = counts[kept] * samples["late_weight"][numbers[kept]] / instances[numbers[kept]]
        return Repeats(self.with_iterations(messages.compress(kept)), counts[kept]), replayed

    def _add_backlog(self, messages: np.ndarray, scales: np.ndarray) -> None:
        """With no slots or ring to hold a sender back, its pieces pile up, and in a whole instance for longer."""
        samples = self._tables["samples"][messages["iteration"]]
        protocols = self._program.schedules.protocols[self._program.ops["protocol"][messages["op"]]]
        patterns = self._tables["patterns"][samples["pattern"]]
        is_open_loop = (protocols["slots"] == 0) & (protocols["most_unacknowledged"] == 0) & (patterns["turns"] == 1)
        run_share = np.minimum(samples["share"] / scales, 1)  # of its pieces
        pieces = run_share * patterns["pieces"]
        piece_ps = np.maximum(samples["end_ps"] - samples["start_ps"], 0) / np.maximum(pieces, 1)
        wait_ps = messages["acknowledged_ps"] - messages["posted_ps"] - messages["alone_ps"]
        more_ps = np.where(is_open_loop & (wait_ps > _PIECES_IN_FLIGHT * piece_ps), wait_ps * (1 / run_share - 1), 0)
        for name in ("arrived_ps", "acknowledged_ps"):
            messages[name] += more_ps.astype(np.int64)

    def _keys(self, messages: np.ndarray) -> np.ndarray:
        samples, numbers = self._tables["samples"], messages["iteration"]
        sizes = samples["share"][numbers] * self._tables["patterns"]["messages"][samples["pattern"][numbers]]
        return hash_messages(messages).view(np.uint64) * sizes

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
