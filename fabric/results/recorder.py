"""Gathers a run's messages and spans as they come, and makes its summary at the end."""

from typing import Any

import numpy as np

from fabric.engine.guard import Guard
from fabric.engine.outcome import Outcome
from fabric.inputs.units import PS_PER_S, format_time
from fabric.plan.plan import Plan
from fabric.plan.wires import FLOW_CONTROLS
from fabric.results.fairness import FlowLog, Goodput, endless_summary
from fabric.results.in_force import settings_in_force
from fabric.results.jobs import Columns, JobLog
from fabric.results.messages import MessageLog
from fabric.results.queues import delay_summary, queue_distribution, queue_summary
from fabric.results.record import RunRecord
from fabric.results.spans import SpanLog
from fabric.results.stored import FORMAT_VERSION
from fabric.topology.fabric import Fabric


class Recorder:
    """Takes messages and spans while the engine runs."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._guard = plan, Guard(plan)
        self._max_rows = plan.recording.most_rows
        self._messages = MessageLog(plan.program, plan.warmup_ps, self._max_rows)
        self._jobs = JobLog(plan.program, plan.warmup_ps)
        self._flows, self._spans = FlowLog(plan.program), SpanLog(plan.program, self._max_rows)

    def add(self, messages: np.ndarray, spans: np.ndarray) -> None:
        self._guard.check_progress(messages, spans)
        self._messages.add(messages)
        self._flows.add(messages)
        if len(spans):
            self._jobs.add(spans)
            self._spans.add(spans)

    def finish(self, outcome: Outcome, assumptions: list[str]) -> RunRecord:
        self._guard.check_outcome(outcome)
        self._messages.add(outcome.open_messages)
        self._flows.add(outcome.open_messages)
        if outcome.repeats:
            self._messages.add_repeats(outcome.repeats)
        plan, goodput = self._plan, Goodput(self._plan.program, self._plan.program.flow_tags, self._flows, outcome)
        tables = {"collectives": self._jobs.collectives(), "iterations": self._jobs.iterations()}
        counts = {"messages": self._messages.count} | {name: len(columns["job"]) for name, columns in tables.items()}
        notes = [*assumptions, *outcome.notes, *self._notes_on_samples(outcome, counts), *goodput.notes()]
        queues = queue_distribution(outcome, max(plan.program.start_ps, plan.warmup_ps))
        summary = self._summary(outcome, tables, queues, notes)
        for tag, figures in zip(summary["tags"], goodput.summaries(plan.warmup_ps), strict=True):
            tag |= figures
        for job, policy in zip(summary["jobs"], plan.mix.of_jobs, strict=True):
            job["policy"] = plan.mix.policies[policy].name
        if summary["messages"]["completed"] and not summary["messages"]["fct_s"]["count"]:
            summary["assumptions"].append("Every completed message began in the warmup, so none is in the statistics.")
        if outcome.tail_data:
            from fabric.results.tails.section import tail_section

            summary["tail"] = tail_section(plan, outcome, outcome.tail_data, summary)
        collectives, iterations = map(self._sample, tables.values())
        return RunRecord(
            plan.fabric,
            plan.program,
            outcome,
            summary,
            self._messages.rows(),
            collectives,
            iterations,
            tables["iterations"],
            goodput,
            self._spans,
            queues,
        )

    def _sample(self, columns: Columns) -> Columns:
        count = len(columns["job"])
        if self._max_rows is None or count <= self._max_rows:
            return columns
        rows = np.sort(np.random.default_rng(self._plan.seed).choice(count, self._max_rows, replace=False))
        return {name: column[rows] for name, column in columns.items()}

    def _notes_on_samples(self, outcome: Outcome, counts: dict[str, int]) -> list[str]:
        in_full = 'output.max_rows = "all" keeps them all'
        if outcome.repeats:
            in_full += ", but simulates every message, which takes far longer"
        notes = [
            f"The {name} table is a sample of {self._max_rows:,} of {count:,} rows; {in_full}."
            for name, count in counts.items()
            if self._max_rows is not None and count > self._max_rows
        ]
        series, ranks = outcome.series, len(self._plan.program.ranks)
        asked_ps = self._plan.recording.series_interval_ps
        if len(series.watched_ranks) < ranks:
            notes.append(
                f"The rate series follows a sample of {len(series.watched_ranks)} of {ranks:,} ranks and flows; "
                f"{in_full}."
            )
        if asked_ps and series.bin_ps != asked_ps:
            notes.append(
                f"Series at {format_time(asked_ps / PS_PER_S)} would not fit in memory, so their interval is "
                f"{format_time(series.bin_ps / PS_PER_S)}."
            )
        return notes

    def _summary(
        self, outcome: Outcome, tables: dict[str, Columns], queues: Columns, assumptions: list[str]
    ) -> dict[str, Any]:
        plan, ports = self._plan, outcome.ports
        makespan_ps = outcome.end_ps - plan.program.start_ps
        return {
            "format_version": FORMAT_VERSION,
            "name": plan.name,
            "status": outcome.status,
            "waiting": outcome.waiting,
            "engine": outcome.engine,
            "policy": plan.mix.name,
            "flow_control": list(FLOW_CONTROLS)[plan.wires.network_flow_control],
            "in_force": settings_in_force(plan),
            "seed": plan.seed,
            "assumptions": assumptions,
            "makespan_s": makespan_ps / PS_PER_S,
            **self._messages.summaries(outcome),
            "packet_delay_s": delay_summary(outcome),
            "queue_bytes": queue_summary(outcome, queues),
            "flows": self._flows.summary(),
            "endless_flows": endless_summary(plan.program, self._flows, outcome, plan.warmup_ps),
            "collectives": self._jobs.collective_summary(tables["collectives"], outcome.open_collectives),
            "jobs": self._jobs.job_summaries(tables["iterations"], outcome.end_ps),
            "network": {
                "hosts": plan.fabric.compute_hosts,
                **outcome.counters,
                **{name: int(ports[name].sum()) for name in ("pauses", "drops", "marks", "trims", "watchdog_trips")},
                "max_queue_bytes": int(ports["max_queue_bytes"].max(initial=0)),
                "max_link_utilization": float(ports["busy_ps"].max(initial=0)) / max(makespan_ps, 1),
            },
            "tiers": tier_crossings(plan.fabric, ports["sent_bytes"]),
        } | outcome.extras


def tier_crossings(fabric: Fabric, sent_bytes: np.ndarray) -> list[dict[str, Any]]:
    """From the bytes that each port sent. Shares are of what left hosts."""
    names, tier = list(fabric.tiers), np.repeat(np.arange(len(fabric.tiers)), list(fabric.tiers.values()))
    totals = np.zeros(len(names) ** 2, np.int64)
    np.add.at(totals, tier[fabric.ports.node] * len(names) + tier[fabric.ports.peer_node], sent_bytes.astype(np.int64))
    from_hosts_bytes = max(int(totals[: len(names)].sum()), 1)
    return [
        {"from": names[at // len(names)], "to": names[at % len(names)], "sent_bytes": total}
        | {"share": total / from_hosts_bytes}
        for at, total in enumerate(totals.tolist())
        if total
    ]
