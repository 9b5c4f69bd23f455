"""The timeline as an `Engine`. Another engine, which it hands ops to, takes its samples."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fabric.engine.core.collecting import is_in_fabric
from fabric.engine.outcome import Outcome, TailData, Totals
from fabric.engine.protocol import Announce, Done, Engine, hops_to_check
from fabric.engine.timeline import state
from fabric.engine.timeline.budget import share_budget
from fabric.engine.timeline.survey import find_patterns, foresee_timeouts, trace_patterns
from fabric.engine.timeline.tables import Tables
from fabric.engine.timeline.weights import ReplayedTraffic, SampledMessages
from fabric.inputs.units import PS_PER_S
from fabric.jit.records import Arrays, new_table
from fabric.plan.plan import Plan
from fabric.workload.trace import Kind

_MOST_SPANS = 200
_MOST_OVERFILL = 1.1  # an estimate of a link's traffic may pass its rate by so much, and is then cut to it


class Sampler(Engine, Protocol):
    """An engine on the core that calls a timeline, once its `handover` has an address."""

    arrays: Arrays

    @property
    def next_fault_ps(self) -> int: ...

    @property
    def is_at_fault(self) -> bool: ...

    def apply_fault(self) -> None: ...


class TimelineEngine:
    """Making one only surveys the program, so that its `costs` can be weighed. The sampler is its own from `start`."""

    def __init__(self, plan: Plan, sampler: Sampler, announce: Announce) -> None:
        self._plan, self._sampler, self._handover = plan, sampler, sampler.arrays["handover"][0]
        self._tables = tables = Tables(plan, sampler.arrays, announce)
        find_patterns(plan, tables)
        self.costs = share_budget(plan, tables)
        self._messages = SampledMessages(tables, len(plan.program.ops) - len(plan.program.flow_tags))
        self._traffic = ReplayedTraffic(tables, sampler.arrays["ports"])
        self._part_bytes = np.zeros(2)  # that samples of a share have delivered: in all, and on NVLink

    def start(self) -> "TimelineEngine":
        tables, program = self._tables, self._plan.program
        ranks, patterns = int(tables.progress["ranks"]), tables["patterns"]
        edges = int((np.bincount(program.ops["rank"], program.ops["successors"] + 2)).max()) * state.MOST_SOURCES
        tables.set_margins(vertices=len(tables["visits"]), edges=edges)
        tables.run(state.CONTRACT, ranks)
        members = int((patterns["members"] + patterns["reducers"]).max())
        tables.progress["most_events"] = 2 * members + tables.progress["most_edges"] * members
        tables.progress["next_fault_ps"], self._handover["now_ps"] = self._sampler.next_fault_ps, program.start_ps
        tallies = len(tables["counted"])
        tables.set_margins(vertices=0, edges=0, finishes=members, tallies=tallies, done_spans=members)
        tables.progress["unchecked_hops"] = hops_to_check(self.costs.whole)
        self._foresee_timeouts()
        tables.run(state.START, ranks)
        self._handover["window_ps"] = 1
        return self

    @property
    def is_over(self) -> bool:
        return self._sampler.is_over

    @property
    def now_ps(self) -> int:
        return self._sampler.now_ps

    @property
    def share_done(self) -> float:
        """Samples take nearly all the time, and most of them come early."""
        patterns, paces = self._tables["patterns"], self._tables["paces"]
        simulated, replayed = (
            float((paces["cost"][patterns["pace"]] * patterns[name]).sum()) for name in ("simulated", "replayed")
        )
        sampled, passed = min(simulated / self.costs.most, 1), simulated + replayed
        by_time = self.now_ps / (self._plan.duration_ps or np.inf)
        return 1 - (1 - 0.9 * sampled) * (1 - min(max(passed / self.costs.whole, by_time), 1))

    def advance(self) -> Done:
        if self._sampler.is_at_fault:
            self._apply_fault()
        self._tables.hand_over()
        return self._results(self._sampler.advance()[0])

    def collect(self) -> Done:
        return self._results(self._sampler.collect()[0])

    def _results(self, messages: np.ndarray) -> Done:
        spans = self._tables["done_spans"].copy()
        self._tables.clear("done_spans")
        if len(messages):
            self._messages.add(messages)
            is_part = self._messages.of_parts(messages)
            is_local = ~is_in_fabric(self._sampler.arrays["homes"], messages)
            self._part_bytes += [messages["size_bytes"].sum(where=each) for each in (is_part, is_part & is_local)]
            messages = self._messages.with_iterations(messages.compress(~is_part))
        return messages, spans

    def _apply_fault(self) -> None:
        """Paths are traced anew, and every pace that it could reach starts over."""
        tables = self._tables
        self._traffic.close_span(self._has_exact_paths())
        self._handover["now_ps"] = max(self._handover["now_ps"], self._sampler.next_fault_ps)
        self._sampler.apply_fault()
        tables.progress["next_fault_ps"] = self._sampler.next_fault_ps
        tables.progress["epoch"], self._handover["is_current"] = tables.progress["epoch"] + 1, False
        tables["links"][:], tables["usages"][:] = new_table(state.Link, 1), 0
        trace_patterns(self._plan, tables)
        self._foresee_timeouts()
        tables.run(state.RELOAD, len(tables["patterns"]) + 1)

    def _foresee_timeouts(self) -> None:
        if "loss_rates" in self._sampler.arrays:
            foresee_timeouts(self._tables, self._sampler.arrays["loss_rates"])

    def _has_exact_paths(self) -> bool:
        settings = self._sampler.arrays["settings"][0]
        if self._plan.engine == "flow":
            return not self._plan.routing.adapts
        return not (self._tables["patterns"]["spreads"].any() or settings["may_lose"] or settings["telemetry_hops"])

    def outcome(self) -> Outcome:
        tables, own = self._tables, self._sampler.outcome()
        self._handover["now_ps"] = max(self._handover["now_ps"], own.end_ps)
        tables.run(state.CLOSE, len(tables["instances"]))
        self._traffic.close_span(self._has_exact_paths(), None if len(tables["counters"]) else own.ports["sent_bytes"])
        whole, on_nvlink = (self._totals(own, is_local) for is_local in (False, True))
        ports = self._port_totals(own)
        outcome = replace(
            own,
            open_messages=self._messages.with_iterations(own.open_messages),
            open_collectives=self._open_collectives(),
            delivered_bytes=whole.delivered_bytes,
            unlisted_messages=whole.unlisted_messages,
            unlisted_bytes=whole.unlisted_bytes,
            on_nvlink=on_nvlink,
            repeats=self._messages.repeats(self._plan.warmup_ps),
            counters=self._counters(own, ports),
            ports=ports,
            tail_data=own.tail_data and self._tail_data(own.tail_data),
        )
        return replace(outcome, notes=[*own.notes, self._describe(outcome)])

    def _describe(self, outcome: Outcome) -> str:
        figures = self.figures(outcome)
        return (
            f"The {self._plan.engine} engine simulated {1 - figures['skipped_share']:.2%} of the traffic, in "
            f"{figures['samples']:,} samples, and replayed the rest at the paces that those showed. The makespan "
            f"is within {figures['error']:.1%} of a whole run's, with 95% confidence. Statistics and counters are "
            "weighted to stand for all the traffic. Series, queues, logs and the explained tail show only the samples."
            + ' output.max_rows = "all" simulates every one.'
            * (self._plan.engine == "flow")
        )

    def figures(self, outcome: Outcome) -> dict[str, Any]:
        """Its part of the summary."""
        program, vertices = self._plan.program, self._tables["vertices"]
        boundaries = vertices[self._tables["boundaries"]["vertex"]]
        errors_ps, job_errors = [], []
        for job in program.jobs:
            own = boundaries[job.first_rank :][: job.ranks]
            last = own[own["ready_ps"].argmax()]
            is_done = (own["iteration"] == program.ranks["iterations"][job.first_rank]).all()
            end_ps = last["ready_ps"] if is_done else outcome.end_ps
            job_errors.append(float(last["error_ps"] / max(last["ready_ps"] - job.arrival_ps, 1)))
            # A job that ends near the last could be the last.
            errors_ps.append(job_errors[-1] * (end_ps - job.arrival_ps) - (outcome.end_ps - end_ps))
        return {
            "skipped_share": self._traffic.hops / max(outcome.counters["data_packet_hops"], 1),
            "error": float(max(*errors_ps, 0) / max(outcome.end_ps - program.start_ps, 1)),
            "job_errors": job_errors,
            "samples": len(self._tables["samples"]),
            "measured_spans_s": self._measured_spans_s(outcome.end_ps),
        }

    def check_until_ps(self, outcome: Outcome) -> int:
        """The end of the slice that a check runs."""
        return (
            int(self._tables.progress["checked_ps"]) if self._tables.progress["unchecked_hops"] <= 0 else outcome.end_ps
        )

    def _totals(self, own: Outcome, is_local: bool) -> Totals:
        """Samples of a share count as the share that they stand for, so that a whole run's totals are exact."""
        patterns, samples = self._tables["patterns"], self._tables["samples"]
        is_closed = samples["finished"] == patterns["members"][samples["pattern"]]
        is_part = samples["share"] < 1
        unlisted = patterns["replayed"] + np.bincount(
            samples["pattern"], samples["share"] * (is_part & is_closed), len(patterns)
        )
        names = ("nvlink_messages", "nvlink_bytes") if is_local else ("messages", "size_bytes")
        part_bytes = round(self._part_bytes[int(is_local)])
        if self._tables.progress["finished_ranks"] == self._tables.progress["ranks"]:
            unlisted = patterns["instances"] - np.bincount(samples["pattern"], ~is_part, len(patterns))
        messages, size_bytes = (round(float((unlisted * patterns[name]).sum())) for name in names)
        size_bytes = max(size_bytes, part_bytes) if not is_closed.all() else size_bytes
        delivered_bytes = own.on_nvlink.delivered_bytes if is_local else own.delivered_bytes
        return Totals(delivered_bytes - part_bytes + size_bytes, messages, size_bytes)

    def _port_totals(self, own: Outcome) -> dict[str, np.ndarray]:
        traffic, span_ps = self._traffic, own.end_ps - self._plan.program.start_ps
        more = traffic.counters()
        if more:
            more["drops"] += more.pop("corrupted")
        room_ps = np.maximum(span_ps - own.ports["busy_ps"], 0)
        is_overfull = (traffic.busy_ps > room_ps) & (traffic.busy_ps - room_ps < (_MOST_OVERFILL - 1) * span_ps)
        fitting = np.divide(room_ps, traffic.busy_ps, out=np.ones(len(room_ps)), where=is_overfull)
        more |= {"sent_bytes": traffic.sent_bytes * fitting, "busy_ps": traffic.busy_ps * fitting}
        ports = own.ports | {name: own.ports[name] + _rounded(counts) for name, counts in more.items()}
        return ports | {"paused_ps": np.minimum(ports["paused_ps"], np.maximum(own.ports["paused_ps"], span_ps))}

    def _counters(self, own: Outcome, ports: dict[str, np.ndarray]) -> dict[str, int]:
        """Those that no port counts go with the nearest that one does."""

        def growth(*names: str) -> float:
            return sum(int(ports[name].sum()) for name in names) / max(
                sum(int(own.ports[name].sum()) for name in names), 1
            )

        counters, patterns = own.counters, self._tables["patterns"]
        losses = growth("drops", "trims") or growth("sent_bytes")
        factors = {"retransmits": losses, "timeouts": losses, "discarded_packets": losses, "cnps": growth("cnps_sent")}
        more = {name: round(counters[name] * max(factor - 1, 0)) for name, factor in factors.items()}
        more["sent_packets"] = round(float((patterns["replayed"] * patterns["packets"]).sum())) + more["retransmits"]
        more["delivered_packets"] = more["sent_packets"] - more["discarded_packets"]
        more["data_packet_hops"] = round(self._traffic.hops)
        return counters | {name: counters[name] + count for name, count in more.items()}

    def _open_collectives(self) -> np.ndarray:
        vertices = self._tables["vertices"].compress(self._tables["vertices"]["is_in"])
        vertices = vertices[self._plan.program.ops["kind"][vertices["op"]] >= Kind.ALLREDUCE]
        return np.stack([vertices["op"], vertices["iteration"]], axis=1).astype(np.int64)

    def _tail_data(self, data: TailData) -> TailData:
        for rows in (data.messages, data.collectives):
            self._messages.with_iterations(rows)
        return data

    def _measured_spans_s(self, end_ps: int) -> list[list[float]]:
        """When the fabric was simulated, with the shortest gaps closed if there are many."""
        samples = self._tables["samples"]
        patterns = self._tables["patterns"][samples["pattern"]]
        ends_ps = np.where(samples["finished"] == patterns["members"], samples["end_ps"], end_ps)
        is_shown = ~patterns["is_sheltered"] | patterns["is_sheltered"].all()
        starts_ps, ends_ps = samples["opened_ps"][is_shown], np.maximum.accumulate(ends_ps[is_shown])
        gaps_ps = starts_ps[1:] - ends_ps[:-1]
        cuts = np.sort(np.argsort(-gaps_ps, kind="stable")[: min(_MOST_SPANS - 1, np.count_nonzero(gaps_ps > 0))])
        spans_ps = np.append(starts_ps[:1], starts_ps[cuts + 1]), np.append(ends_ps[cuts], ends_ps[-1:])
        return (np.stack(spans_ps, axis=1) / PS_PER_S).tolist()


def _rounded(counts: np.ndarray) -> np.ndarray:
    """To whole numbers that keep their sum. Large ones keep their own precision instead."""
    whole = np.floor(counts)
    return whole.astype(np.int64) + np.diff(np.rint(np.cumsum(counts - whole)), prepend=0).astype(np.int64)
