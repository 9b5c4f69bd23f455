"""Plays a schedule on an instant network, to settle what GOAL leaves to the moment.

That is which send each receive takes, and in what order the work on a cpu takes its turns.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from fabric.inputs.errors import InputError
from fabric.jit.calling import call_kernel
from fabric.jit.records import NONE, Arrays, new_table
from fabric.jit.skew_heap import HeapNode
from fabric.workload.columns import distinct_rows
from fabric.workload.graphs import check_acyclic
from fabric.workload.operation_table import OperationTable
from fabric.workload.trace import Kind
from fabric.workload.traces.common import Notes
from fabric.workload.traces.goal import playing
from fabric.workload.traces.goal.blocks import Block
from fabric.workload.traces.goal.playing import Cpu, Dependency, Progress, Queue, Rehearsal, Task
from fabric.workload.traces.goal.scanning import ANY


class _Schedule:
    """All ranks' blocks, end to end."""

    def __init__(self, blocks: list[Block]) -> None:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(block, name) for block in blocks])

        counts = np.array([len(block.kinds) for block in blocks])
        self.world_size, self.ranks = len(blocks), np.repeat(np.arange(len(blocks), dtype=np.int32), counts)
        self.lines, self.kinds, self.amounts = joined("lines"), joined("kinds"), joined("amounts")
        self.peers, self.tags, self.cpus = joined("peers"), joined("tags"), joined("cpus")
        firsts = np.repeat(np.cumsum(counts) - counts, [len(block.waiting) for block in blocks])
        self.waiting, self.required = firsts + joined("waiting"), firsts + joined("required")
        self.on_start = joined("on_start")


def rehearse(blocks: list[Block], notes: Notes) -> list[OperationTable]:
    """Each rank's operations, in the order in which they start."""
    schedule = _Schedule(blocks)
    is_receive = schedule.kinds == Kind.RECV
    if (is_receive & ((schedule.peers == ANY) | (schedule.tags == ANY))).any():
        notes.add("A receive from any source or of any tag takes the message that it would on an instant network.")
    arrays = _lay_out(schedule) | _mailboxes(schedule)
    while not arrays["progress"]["is_over"][0]:
        call_kernel(playing.play_slice, Rehearsal, arrays)
    _refuse_cycle(schedule, arrays["tasks"])
    _refuse_unmatched(schedule, arrays["tasks"])
    return _tables(schedule, arrays)


def _lay_out(schedule: _Schedule) -> Arrays:
    count = len(schedule.kinds)
    tasks, cpus = new_table(Task, count), distinct_rows(schedule.ranks, schedule.cpus)
    tasks["rank"], tasks["kind"], tasks["cpu"] = schedule.ranks, schedule.kinds, cpus[1]
    tasks["duration_ps"] = schedule.amounts * (schedule.kinds == Kind.COMPUTE)
    tasks["unmet"] = np.bincount(schedule.waiting, minlength=count)
    arrays = {
        "progress": new_table(Progress, 1),
        "tasks": tasks,
        "cpus": new_table(Cpu, len(cpus[0])),
        "positions": np.zeros(schedule.world_size, np.int32),
        "running": new_table(HeapNode, count),
        "after": np.empty(count + len(schedule.waiting) + playing.MOST_INHERITED * schedule.on_start.sum(), np.int32),
    }
    ends = {"required": (schedule.waiting, schedule.required), "followers": (schedule.required, schedule.waiting)}
    for name, (owners, others) in ends.items():
        order, arrays[name] = np.argsort(owners, kind="stable"), new_table(Dependency, len(owners))
        arrays[name]["other"], arrays[name]["on_start"] = others[order], schedule.on_start[order]
        arrays[f"first_{name}"] = np.bincount(owners + 1, minlength=count + 1).cumsum()
    return arrays


def _mailboxes(schedule: _Schedule) -> Arrays:
    """A message waits under every pattern that could ask for it, so a wildcard searches nothing."""
    count, ranks, peers, tags = len(schedule.kinds), schedule.ranks, schedule.peers, schedule.tags
    sends, receives = (np.flatnonzero(schedule.kinds == kind) for kind in (Kind.SEND, Kind.RECV))
    mixes = np.flatnonzero(np.bincount((peers[receives] == ANY) + 2 * (tags[receives] == ANY))).tolist() or [0]
    places, patterns = [receives], [(ranks[receives], peers[receives], tags[receives])]
    for number, mix in enumerate(mixes):
        places.append(number * count + sends)
        patterns.append((peers[sends], np.where(mix & 1, ANY, ranks[sends]), np.where(mix & 2, ANY, tags[sends])))
    distinct, which = distinct_rows(*map(np.concatenate, zip(*patterns, strict=True)))
    mailboxes = np.zeros(len(mixes) * count, np.int32)
    mailboxes[np.concatenate(places)] = playing.MAILBOXES + 2 * which
    queues = new_table(Queue, playing.MAILBOXES + 2 * len(distinct))
    return {"mailboxes": mailboxes, "next_places": np.zeros_like(mailboxes), "queues": queues}


def _refuse_cycle(schedule: _Schedule, tasks: np.ndarray) -> None:
    for rank in np.unique(schedule.ranks[tasks["unmet"] > 0]).tolist():
        own, after = slice(*np.searchsorted(schedule.ranks[schedule.waiting], [rank, rank + 1])), defaultdict(list)
        for waiting, required in zip(schedule.waiting[own].tolist(), schedule.required[own].tolist(), strict=True):
            after[waiting].append(required)
        check_acyclic(rank, after, lambda at: f"{Kind(schedule.kinds[at]).label} (line {schedule.lines[at]})")


def _refuse_unmatched(schedule: _Schedule, tasks: np.ndarray) -> None:
    waiting = np.flatnonzero((tasks["kind"] == Kind.RECV) & (tasks["position"] != NONE) & (tasks["match"] == NONE))
    for at in waiting[np.lexsort((tasks["position"][waiting], tasks["rank"][waiting]))][:1]:
        raise InputError(
            f"line {schedule.lines[at]}: rank {schedule.ranks[at]}'s recv from {schedule.peers[at]} with tag "
            f"{schedule.tags[at]} never gets a message; add its send, or check that the send does not wait for it"
        )


def _tables(schedule: _Schedule, arrays: Arrays) -> list[OperationTable]:
    tasks, firsts = arrays["tasks"], np.append(0, np.cumsum(arrays["positions"]))
    rows, joined = firsts[schedule.ranks] + tasks["position"], np.flatnonzero(tasks["has_join"])
    sources = np.empty(firsts[-1], np.int64)  # by row: the operation that it is, or whose join it is
    sources[rows], sources[rows[joined] + 1] = np.arange(len(rows)), joined
    kinds, matches = schedule.kinds[sources], tasks["match"][sources]
    kinds[rows[joined] + 1] = Kind.GAP
    is_receive = kinds == Kind.RECV
    peers = np.where(is_receive, schedule.ranks[matches], schedule.peers[sources])
    tags = schedule.tags[np.where(is_receive, matches, sources)]
    is_to_itself = (kinds >= Kind.SEND) & (peers == schedule.ranks[sources])
    kinds[is_to_itself] = Kind.GAP  # it crosses no link
    amounts = schedule.amounts[sources] * (kinds != Kind.GAP)
    counts, after = _followed(arrays, sources, np.flatnonzero(is_to_itself & is_receive))
    columns, first_after = (kinds, schedule.lines[sources], amounts, peers, tags, counts), np.append(0, counts.cumsum())
    return [
        OperationTable(after[first_after[first] : first_after[end]], *(column[first:end] for column in columns))
        for first, end in pairwise(firsts.tolist())
    ]


def _followed(arrays: Arrays, sources: np.ndarray, own_receives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By row, how many positions it follows; and those. A receive from its own rank also follows its send."""
    tasks = arrays["tasks"]
    counts = (tasks["end_after"] - tasks["first_after"])[sources]
    ends = counts.cumsum()
    followed = arrays["after"][np.repeat(tasks["end_after"][sources] - ends, counts) + np.arange(counts.sum())]
    is_listed = np.zeros(len(sources), bool)
    if len(own_receives):
        owners = np.repeat(np.arange(len(sources)), counts)
        is_listed[owners[followed == tasks["match"][sources[owners]]]] = True
    lacking = own_receives[~is_listed[own_receives]]
    followed = np.insert(followed, ends[lacking], tasks["match"][sources[lacking]])
    counts[lacking] += 1
    return counts, tasks["position"][np.maximum(followed, ~followed)] + (followed < 0)
