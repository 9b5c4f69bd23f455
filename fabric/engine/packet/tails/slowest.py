"""Keeps the slowest messages and collectives of each owner as they finish, with their splits."""

from functools import partial

import numpy as np

from fabric.engine.core.collecting import MESSAGE_IDENTITY, is_in_fabric
from fabric.engine.core.executor.state import MESSAGES, Message, Span
from fabric.engine.packet.tails.state import Split
from fabric.jit.records import NONE, new_table
from fabric.plan.plan import Plan
from fabric.workload.program import owners_of_ranks

Columns = dict[str, np.ndarray]

MESSAGE_PARTS = ("wire", "nic", "policy", "window", "queueing", "pause", "retransmission")
_CHAIN_PARTS = (*MESSAGE_PARTS, "software", "acknowledgement")
COLLECTIVE_PARTS = (*_CHAIN_PARTS, "late_rank")
MOST_KEPT = 100  # of each owner


class Slowest:
    """`among` is how many the row's owner finished after the warmup.

    Messages that stay on NVLink are kept only until one has crossed the fabric.
    """

    def __init__(self, plan: Plan, arrays: Columns) -> None:
        self._arrays, self._ops, self._warmup_ps = arrays, plan.program.ops, plan.warmup_ps
        self._owners = owners_of_ranks(plan.program)
        owners, no_splits = int(self._owners.max()) + 1, new_table(Split, 0)
        self._rank_messages = partial(
            _Ranking, owners, self._message_rows(new_table(Message, 0), no_splits), MESSAGE_IDENTITY
        )
        self._messages, self._has_crossed = self._rank_messages(), False
        self._unfinished = self._span_rows(new_table(Span, 0), no_splits)
        self._collectives = _Ranking(owners, self._unfinished, ("op", "iteration"))

    def add(self, pool: int, slots: np.ndarray) -> None:
        arrays = self._arrays
        if pool == MESSAGES:
            self._add_messages(arrays, slots)
        else:
            ops = arrays["spans"]["op"][slots]
            slots = slots[(ops != NONE) & (self._ops["members"][ops] > 1)]
            self._add_spans(self._span_rows(arrays["spans"].take(slots), arrays["span_splits"].take(slots)))

    def finish(self) -> tuple[Columns, Columns]:
        collectives = self._collectives.rows()
        late_ps = collectives["time_ps"] - sum(collectives[f"{part}_ps"] for part in _CHAIN_PARTS)
        return self._messages.rows(), collectives | {"late_rank_ps": late_ps}

    def _add_messages(self, arrays: dict[str, np.ndarray], slots: np.ndarray) -> None:
        messages = arrays["messages"]
        slots = slots[messages["posted_ps"][slots] >= self._warmup_ps]
        crosses = is_in_fabric(arrays["homes"], messages.take(slots))
        if crosses.any() and not self._has_crossed:
            self._messages, self._has_crossed = self._rank_messages(), True
        slots = slots[crosses] if self._has_crossed else slots
        owners = self._owners[self._ops["rank"][messages["op"][slots]]]
        slots = slots[self._messages.admit(owners, messages["arrived_ps"][slots] - messages["posted_ps"][slots])]
        self._messages.add(self._message_rows(messages.take(slots), arrays["message_splits"].take(slots)))

    def _add_spans(self, rows: Columns) -> None:
        """Each collective keeps the row of its last rank out, with the start of its first rank in."""
        if not len(rows["op"]):
            return
        rows = _joined(self._unfinished, rows)
        group = self._ops["members_at"][rows["op"]]
        order = np.lexsort([rows["op"], -rows["end_ps"], rows["iteration"], group])
        firsts = np.flatnonzero(np.diff(group[order], prepend=-1) | np.diff(rows["iteration"][order], prepend=-1))
        start_ps = np.minimum.reduceat(rows["start_ps"][order], firsts)
        merged = {name: how.reduceat(rows[name][order], firsts) for name, how in _MERGED.items()}
        rows = _taken(rows, order[firsts]) | merged | {"start_ps": start_ps}
        rows["time_ps"], is_whole = rows["end_ps"] - start_ps, rows["ranks"] == self._ops["members"][rows["op"]]
        self._unfinished, rows = _taken(rows, ~is_whole), _taken(rows, is_whole & (start_ps >= self._warmup_ps))
        self._collectives.add(_taken(rows, self._collectives.admit(rows["owner"], rows["time_ps"])))

    def _message_rows(self, messages: np.ndarray, splits: np.ndarray) -> Columns:
        rows = {name: messages[name] for name in (*MESSAGE_IDENTITY, "size_bytes")}
        times = {"start_ps": messages["posted_ps"], "time_ps": messages["arrived_ps"] - messages["posted_ps"]}
        return rows | times | self._parts(messages["op"], splits, MESSAGE_PARTS)

    def _span_rows(self, spans: np.ndarray, chains: np.ndarray) -> Columns:
        is_stale = chains["stamp"] != spans["iteration"] + 1  # no message came or went
        chains[is_stale] = 0
        chains["software_ps"] += spans["end_ps"] - np.where(is_stale, spans["start_ps"], chains["end_ps"])
        rows = {name: spans[name] for name in ("op", "iteration", "start_ps", "end_ps")}
        rows |= {"time_ps": spans["end_ps"] - spans["start_ps"], "ranks": np.ones(len(spans), np.int64)}
        rows["size_bytes"] = self._ops["size_bytes"][spans["op"]]
        return rows | self._parts(spans["op"], chains, _CHAIN_PARTS)

    def _parts(self, ops: np.ndarray, splits: np.ndarray, parts: tuple[str, ...]) -> Columns:
        return {f"{part}_ps": splits[f"{part}_ps"] for part in parts} | {
            "owner": self._owners[self._ops["rank"][ops]],
            "port": np.where(splits["worst_ps"] > 0, splits["port"], NONE),
        }


_MERGED: dict[str, np.ufunc] = {"ranks": np.add, "size_bytes": np.maximum}


class _Ranking:
    """Ties go by `names`, so that the order of collection does not matter."""

    def __init__(self, owners: int, no_rows: Columns, names: tuple[str, ...]) -> None:
        self._rows, self._names = no_rows, names
        self._counts, self._floors_ps = np.zeros((2, owners), np.int64)

    def admit(self, owners: np.ndarray, times_ps: np.ndarray) -> np.ndarray:
        """Count these, and return which are slow enough to be worth adding."""
        self._counts += np.bincount(owners, minlength=len(self._counts))
        return times_ps >= self._floors_ps[owners]

    def add(self, rows: Columns) -> None:
        if not len(rows["owner"]):
            return
        rows = _joined(self._rows, rows)
        order = np.lexsort([*self._keys(rows), rows["owner"]])
        owners = rows["owner"][order]
        places = np.arange(len(order)) - np.searchsorted(owners, owners)
        last = order[places == MOST_KEPT - 1]
        self._floors_ps[rows["owner"][last]] = rows["time_ps"][last]
        self._rows = _taken(rows, order[places < MOST_KEPT])

    def rows(self) -> Columns:
        rows = _taken(self._rows, np.lexsort(self._keys(self._rows)))
        return rows | {"among": self._counts[rows["owner"]]}

    def _keys(self, rows: Columns) -> list[np.ndarray]:
        return [*(rows[name] for name in reversed(self._names)), rows["start_ps"], -rows["time_ps"]]


def _taken(rows: Columns, which: np.ndarray) -> Columns:
    return {name: column[which] for name, column in rows.items()}


def _joined(rows: Columns, more: Columns) -> Columns:
    return {name: np.concatenate([column, more[name]]) for name, column in rows.items()}
