"""Gathers messages as an engine finishes them: statistics of all, and rows of a bounded sample."""

import copy
from operator import sub
from typing import Any

import numpy as np

from fabric.engine.core.collecting import MESSAGE_IDENTITY, hash_messages, is_in_fabric
from fabric.engine.core.executor.state import Message
from fabric.engine.outcome import Outcome, Repeats, Totals
from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NEVER, concatenate, new_table
from fabric.results.statistics import Distribution
from fabric.workload.program import UNBOUNDED_BYTES, Program


class _Group:
    def __init__(self) -> None:
        self.count = self.completed = self.size_bytes = 0
        self.latency_s, self.fct_s, self.slowdown = Distribution(), Distribution(), Distribution()
        self.awaited_since_ps = np.zeros(0, np.int64)  # when those that have not arrived were posted

    def add(self, messages: np.ndarray, warmup_ps: int, is_endless: np.ndarray) -> None:
        """`is_endless` is by op."""
        posted_ps, arrived_ps, acknowledged_ps = (
            messages[name] for name in ("posted_ps", "arrived_ps", "acknowledged_ps")
        )
        self.count += len(messages)
        self.completed += int((acknowledged_ps != NEVER).sum())
        self.size_bytes += int(messages["size_bytes"].sum())
        counts = posted_ps >= warmup_ps
        self.latency_s.add((arrived_ps - posted_ps)[counts & (arrived_ps != NEVER)] / PS_PER_S)
        awaited = np.flatnonzero(counts & (arrived_ps == NEVER))
        awaited = awaited[~is_endless[messages["op"][awaited]]]
        self.awaited_since_ps = np.append(self.awaited_since_ps, posted_ps[awaited])
        counts &= acknowledged_ps != NEVER
        fct_ps = (acknowledged_ps - posted_ps)[counts]
        self.fct_s.add(fct_ps / PS_PER_S)
        self.slowdown.add(fct_ps / np.maximum(messages["alone_ps"][counts], 1))

    def add_repeats(self, messages: np.ndarray, counts: np.ndarray) -> None:
        """To the statistics alone: the outcome has their totals."""
        fct_ps = messages["acknowledged_ps"] - messages["posted_ps"]
        self.latency_s.add_repeated((messages["arrived_ps"] - messages["posted_ps"]) / PS_PER_S, counts)
        self.fct_s.add_repeated(fct_ps / PS_PER_S, counts)
        self.slowdown.add_repeated(fct_ps / np.maximum(messages["alone_ps"], 1), counts)

    def summary(self, end_ps: int) -> dict[str, Any]:
        stats = {name: getattr(self, name).stats() for name in ("latency_s", "fct_s", "slowdown")}
        ages_s = np.maximum(end_ps - self.awaited_since_ps, 0) / PS_PER_S
        stats["censored_latency_s"] = self.latency_s.copy().add(ages_s).stats() if len(ages_s) else None
        return {"count": self.count, "completed": self.completed, "bytes": self.size_bytes} | stats


class MessageLog:
    def __init__(self, program: Program, warmup_ps: int, max_rows: int | None) -> None:
        self._warmup_ps, self._max_rows = warmup_ps, max_rows
        self._homes, self._is_endless = program.schedules.homes, program.ops["size_bytes"] == UNBOUNDED_BYTES
        has_nvlink = np.bincount(self._homes["first_host"]).max() > 1
        self._all = _Group()
        self._fabric = _Group() if has_nvlink else self._all
        self._tags = {tag: _Group() for tag in program.flow_tags if tag is not None}
        numbers = {tag: number for number, tag in enumerate(self._tags)}
        self._tag_of_op = np.full(len(program.ops), -1)  # the flows' ops come last
        self._tag_of_op[len(program.ops) - len(program.flow_tags) :] = [
            -1 if tag is None else numbers[tag] for tag in program.flow_tags
        ]
        self._held, self._repeats = [new_table(Message, 0)], Repeats(new_table(Message, 0), np.zeros(0, np.int64))
        self._highest_hash = np.iinfo(np.int64).max

    @property
    def count(self) -> int:
        return self._all.count + int(self._repeats.counts.sum())

    def add(self, messages: np.ndarray) -> None:
        if not len(messages):
            return
        self._all.add(messages, self._warmup_ps, self._is_endless)
        if self._fabric is not self._all:
            self._fabric.add(messages.compress(is_in_fabric(self._homes, messages)), self._warmup_ps, self._is_endless)
        tags, groups = self._tag_of_op[messages["op"]], list(self._tags.values())
        order = np.argsort(tags, kind="stable")
        numbers, starts = np.unique(tags[order], return_index=True)
        for tag, rows in zip(numbers, np.split(order, starts[1:]), strict=True):
            if tag >= 0:
                groups[tag].add(messages.take(rows), self._warmup_ps, self._is_endless)
        self._held.append(messages.compress(hash_messages(messages) <= self._highest_hash))
        if self._max_rows is not None and sum(map(len, self._held)) > 2 * self._max_rows:
            self._thin(self._max_rows)

    def add_repeats(self, repeats: Repeats) -> None:
        """Once, after all the messages."""
        self._repeats, is_own = repeats, is_in_fabric(self._homes, repeats.messages)
        self._all.add_repeats(*repeats)
        if self._fabric is not self._all:
            self._fabric.add_repeats(repeats.messages.compress(is_own), repeats.counts[is_own])

    def summaries(self, outcome: Outcome) -> dict[str, Any]:
        """Those of the run's summary, by key."""
        whole = Totals(outcome.delivered_bytes, outcome.unlisted_messages, outcome.unlisted_bytes)
        in_fabric = Totals(*map(sub, whole, outcome.on_nvlink))
        found = {group: group.summary(outcome.end_ps) for group in {self._all, self._fabric}}
        return {
            "messages": _with_totals(found[self._all], whole),
            "fabric_messages": _with_totals(copy.deepcopy(found[self._fabric]), in_fabric),
            "tags": [{"tag": tag} | group.summary(outcome.end_ps) for tag, group in self._tags.items()],
        }

    def rows(self) -> np.ndarray:
        """The repeats have their share of the rows, evenly spaced among them."""
        ends, skipped = np.cumsum(self._repeats.counts), self.count - self._all.count
        wanted = self.count if self._max_rows is None else min(self._max_rows, self.count)
        copies = wanted * skipped // max(self.count, 1)
        self._thin(wanted - copies)
        chosen = np.searchsorted(ends, (np.arange(copies) + 0.5) * skipped / max(copies, 1))
        rows = concatenate([self._held[0], self._repeats.messages.take(chosen)])
        return rows.take(np.lexsort([rows[name] for name in reversed(("posted_ps", *MESSAGE_IDENTITY))]))

    def _thin(self, count: int) -> None:
        """Keep the lowest hashes: a uniform sample that does not depend on the order of collection."""
        rows = concatenate(self._held)
        if len(rows) > count:
            hashes = hash_messages(rows)
            order = np.argpartition(hashes, count)
            rows, self._highest_hash = rows.take(order[:count]), hashes[order[count]]
        self._held = [rows]


def _with_totals(group: dict[str, Any], totals: Totals) -> dict[str, Any]:
    counts = {name: group[name] + totals.unlisted_messages for name in ("count", "completed")}
    counts["skipped"] = totals.unlisted_messages
    return group | counts | {"bytes": group["bytes"] + totals.unlisted_bytes, "delivered_bytes": totals.delivered_bytes}
