"""Joins the ranks' spans into whole collectives and whole iterations."""

from typing import Any

import numpy as np

from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NEVER, NONE
from fabric.results.statistics import Distribution
from fabric.workload.columns import distinct_rows
from fabric.workload.program import Program
from fabric.workload.trace import Kind, UsefulWork

Columns = dict[str, np.ndarray]


class _Meetings:
    """For each kind of meeting and each of its iterations: the first rank in, the last out, and how many are out."""

    def __init__(self, iterations: np.ndarray) -> None:
        self._firsts = np.cumsum(iterations) - iterations
        # Zeros cost no memory until they are written, so a start is kept as its distance from NEVER.
        columns = np.zeros((5, iterations.sum()), np.int64)
        self._earliness_ps, self._end_ps, self._ranks_out, self._idle_ps, self._ideal_end_ps = columns

    def add(self, which: np.ndarray, spans: np.ndarray, ranks: np.ndarray) -> None:
        at = self._firsts[which] + spans["iteration"]
        np.maximum.at(self._earliness_ps, at, NEVER - spans["start_ps"])
        np.maximum.at(self._end_ps, at, spans["end_ps"])
        np.add.at(self._ranks_out, at, 1)
        np.add.at(self._idle_ps, at, spans["idle_ps"] // ranks)
        np.maximum.at(self._ideal_end_ps, at, spans["ideal_end_ps"])

    def count_begun(self, also_which: np.ndarray, also_iteration: np.ndarray) -> int:
        also = np.unique(self._firsts[also_which] + also_iteration)
        return int(np.count_nonzero(self._ranks_out) + np.count_nonzero(self._ranks_out[also] == 0))

    def complete(self, ranks: np.ndarray) -> Columns:
        at = np.flatnonzero(self._ranks_out)
        which = np.searchsorted(self._firsts, at, side="right") - 1
        is_complete = self._ranks_out[at] == ranks[which]
        at, which = at[is_complete], which[is_complete]
        times = {
            "start_ps": NEVER - self._earliness_ps[at],
            "end_ps": self._end_ps[at],
            "idle_ps": self._idle_ps[at],
            "ideal_end_ps": self._ideal_end_ps[at],
        }
        return {"which": which, "iteration": at - self._firsts[which]} | times


def _lasting_growth(lags_ps: np.ndarray) -> np.ndarray:
    """By iteration: how much further a job fell behind its ideal clock. What a later wait absorbs has cost nothing."""
    return np.diff(np.minimum.accumulate(lags_ps[::-1])[::-1], prepend=0)


def throughput(work: UsefulWork | None, iteration_s: float | None) -> dict[str, float | None]:
    tokens, at_peak_s = work or (None, None)
    amounts = {"mfu": at_peak_s, "tokens_per_s": tokens}
    return {key: amount / iteration_s if amount and iteration_s else None for key, amount in amounts.items()}


class JobLog:
    def __init__(self, program: Program, warmup_ps: int) -> None:
        self._program, self._warmup_ps = program, warmup_ps
        ops = program.ops
        leaders = np.flatnonzero((ops["kind"] >= Kind.ALLREDUCE) & (ops["member"] == 0))
        self._leaders = ops[leaders[np.argsort(ops["members_at"][leaders])]]  # one op of each collective
        self._numbers = np.zeros(len(program.members), np.int32)  # by `members_at`
        self._numbers[self._leaders["members_at"]] = np.arange(len(leaders))
        self._collectives = _Meetings(program.ranks["iterations"][self._leaders["rank"]])
        self._job_ranks = np.array([job.ranks for job in program.jobs], np.int64)
        self._iterations = _Meetings(np.array([job.iterations for job in program.jobs], np.int64))

    def add(self, spans: np.ndarray) -> None:
        passes, collectives = spans.compress(spans["op"] == NONE), spans.compress(spans["op"] != NONE)
        collectives = collectives.compress(self._program.ops["kind"][collectives["op"]] >= Kind.ALLREDUCE)
        passes = passes.compress(~self._program.ranks["is_helper"][passes["rank"]])
        jobs = self._program.ranks["job"][passes["rank"]]
        self._iterations.add(jobs, passes, self._job_ranks[jobs])
        which = self._collective_of(collectives["op"])
        self._collectives.add(which, collectives, self._leaders["members"][which])

    def collectives(self) -> Columns:
        """Those that every rank finished, in the order they began."""
        columns = self._collectives.complete(self._leaders["members"])
        leaders = self._leaders[columns["which"]]
        # The members of an all-to-all may differ in size.
        sizes = np.zeros(len(self._leaders), np.int64)
        ops = np.flatnonzero(self._program.ops["kind"] >= Kind.ALLREDUCE)
        np.maximum.at(sizes, self._collective_of(ops), self._program.ops["size_bytes"][ops])
        columns |= {
            "job": self._program.ranks["job"][leaders["rank"]],
            "kind": leaders["kind"],
            "ranks": leaders["members"],
        }
        columns["size_bytes"] = sizes[columns["which"]]
        order = np.argsort(columns["start_ps"], kind="stable")
        return {name: column[order] for name, column in columns.items()}

    def iterations(self) -> Columns:
        """An iteration runs from when the last rank left the one before, so that they add up to the job's run."""
        columns = self._iterations.complete(self._job_ranks)
        columns["start_ps"] = np.where(columns["iteration"] > 0, np.roll(columns["end_ps"], 1), columns["start_ps"])
        lags_ps = np.split(columns["end_ps"] - columns["ideal_end_ps"], np.flatnonzero(columns["iteration"] == 0))
        return columns | {"job": columns["which"], "exposed_ps": np.concatenate(list(map(_lasting_growth, lags_ps)))}

    def collective_summary(self, columns: Columns, open_collectives: np.ndarray) -> dict[str, Any]:
        """Of what `collectives` returned."""
        traits = [columns[key] for key in ("job", "kind", "size_bytes")]
        firsts, groups = distinct_rows(*traits)
        keys, order = np.stack([trait[firsts] for trait in traits], axis=1), np.argsort(groups, kind="stable")
        begun = self._program.ops[open_collectives[:, 0]]
        open_collectives = open_collectives[begun["member"] < begun["members"]]  # reducers wait from the start
        return {
            "count": self._collectives.count_begun(self._collective_of(open_collectives[:, 0]), open_collectives[:, 1]),
            "completed": len(order),
            "time_s": self._times(columns, order),
            "by_job_and_size": [
                {"job": self._program.jobs[job].name, "collective": Kind(kind).label, "size_bytes": size_bytes}
                | {"completed": len(rows), "time_s": self._times(columns, rows)}
                for (job, kind, size_bytes), rows in zip(
                    keys.tolist(), np.split(order, np.cumsum(np.bincount(groups))), strict=False
                )
            ],
        }

    def job_summaries(self, columns: Columns, run_end_ps: int) -> list[dict[str, Any]]:
        """Of what `iterations` returned."""
        summaries = []
        for index, job in enumerate(self._program.jobs):
            rows = np.arange(*np.searchsorted(columns["job"], [index, index + 1]))
            end_ps = int(columns["end_ps"][rows[-1]]) if len(rows) == job.iterations else None
            iteration_s = self._times(columns, rows)
            open_ps = run_end_ps - (int(columns["end_ps"][rows[-1]]) if len(rows) else job.arrival_ps)
            summaries.append(
                {
                    "name": job.name,
                    "ranks": job.ranks,
                    "arrival_s": job.arrival_ps / PS_PER_S,
                    "start_s": job.arrival_ps / PS_PER_S if job.arrival_ps <= run_end_ps else None,
                    "end_s": None if end_ps is None else end_ps / PS_PER_S,
                    "turnaround_s": None if end_ps is None else (end_ps - job.arrival_ps) / PS_PER_S,
                    "iteration_s": iteration_s,
                    "open_iteration_s": open_ps / PS_PER_S if end_ps is None and open_ps >= 0 else None,
                    "exposed_comm_s": int(columns["exposed_ps"][rows].sum()) / PS_PER_S,
                    "checkpoints": max(len(rows) - 1, 0) // job.checkpoint_period if job.checkpoint_period else 0,
                    "recorded_step_s": job.recorded_step_s,
                    "replayed_step_s": iteration_s["mean"] / job.steps
                    if job.op_names and iteration_s["count"]
                    else None,
                    "step": None,
                }
                | throughput(job.useful_work, iteration_s["mean"])
                | ({"caveat": job.caveat} if job.caveat else {})
            )
        return summaries

    def _collective_of(self, ops: np.ndarray) -> np.ndarray:
        return self._numbers[self._program.ops["members_at"][ops]]

    def _times(self, columns: Columns, rows: np.ndarray) -> dict[str, Any]:
        start_ps, end_ps = columns["start_ps"][rows], columns["end_ps"][rows]
        return Distribution().add((end_ps - start_ps)[start_ps >= self._warmup_ps] / PS_PER_S).stats()
