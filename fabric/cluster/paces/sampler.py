"""Takes samples: runs some jobs on the timeline, with more and more packets until their paces are known."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fabric.cluster.paces.footprints import Footprint, are_in_step, footprint_of
from fabric.cluster.paces.ledger import Ledger
from fabric.cluster.paces.measured import Measured, iteration_ends_s, measured_in, traffic_of
from fabric.cluster.runner import LONGEST_RUN_S, MOST_OPERATIONS, Runner
from fabric.inputs.units import PS_PER_S
from fabric.plan.plan import Plan
from fabric.results.record import RunRecord
from fabric.scenario.scheduler import Scheduler
from fabric.scenario.traffic import Job
from fabric.topology.fabric import Medium

FIRST_HOPS, GROWTH = 500_000, 6
_FEWEST_HOPS = 10_000
_DOUBT = 0.25  # a sample's error, as a share of what it added to the one before, or to the time with no queues
_LEAST_DOUBT = 0.2  # as a share of its interval, which is cautious: two rough samples may agree by chance
_MOST_STORAGE_SHARE = 1 / 4  # of a job's error
_MOST_LENIENCY, _FIRST_CHANGES = 10, 3
# A sample's length: so many iterations of its slowest job, as operations allow, and each job's within these bounds.
_ITERATIONS, _FEWEST_ITERATIONS, _MOST_ITERATIONS = 1000, 2, 200_000
_SHORT_LIFE = 200  # iterations, of which the first cold ones matter
_WARMUP_SHARE = 1 / 8
_LENGTHENINGS, _LENGTHENING = 4, 4  # for a job that its neighbours slow beyond all expectation
_PHASES = 32  # that are told apart, in jobs that are in step


class Work(NamedTuple):
    """What a job repeats on its hosts: an iteration of training, or the writing or reading of a checkpoint."""

    job: Job  # with its name, hosts and number
    kind: Hashable  # equal for those that would do the same on the same hosts
    operations: int  # in one iteration
    between_s: float = 0.0  # the training between two checkpoints

    def leniency(self, time_s: float) -> float:
        """So many times the precision will do, for what is a small part of a run."""
        return min(max(_MOST_STORAGE_SHARE * self.between_s / time_s, 1), _MOST_LENIENCY)

    @property
    def hosts(self) -> np.ndarray:
        return np.array(self.job.hosts)

    @property
    def identity(self) -> Hashable:
        return self.kind, self.hosts.tobytes(), self.job._number


class Alone(NamedTuple):
    measured: Measured
    shortest_s: float  # its mean in the shortest sample
    footprint: Footprint
    traffic: dict[tuple[str, str], float]  # in one iteration, by its keys in a summary


class Member(NamedTuple):
    """Of a sample, whose clock starts when the first of them does."""

    work: Work
    alone: Alone
    start_s: float
    iterations: int  # that it has left from then
    is_past: bool  # it has ended, and only shapes the iterations that the others are in
    life: int  # all its iterations
    samples: int  # that it has had beside others

    @property
    def changes_per_s(self) -> float:
        """Of its neighbours, so far. The first few say too little."""
        return max(self.samples - _FIRST_CHANGES, 0) / (max(self.life - self.iterations, 1) * self.alone_s)

    def leniency(self, span_s: float, changes_per_s: float | None) -> float:
        """So many times the precision will do. Errors in many conditions largely cancel; a short span matters less."""
        if self.is_past:
            return math.inf
        if changes_per_s is None:
            return min(self.life / min(self.iterations, span_s / self.alone_s), _MOST_LENIENCY)
        return min(math.sqrt(1 + changes_per_s * self.life * self.alone_s), _MOST_LENIENCY)

    @property
    def alone_s(self) -> float:
        return self.alone.measured.mean_s


class Together(NamedTuple):
    measured: list[Measured]
    ends_s: list[np.ndarray] | None  # of each member's iterations, if some of them end; otherwise the paces are steady


class Sampler:
    def __init__(self, runner: Runner, keys: Scheduler, ledger: Ledger, servers: np.ndarray) -> None:
        self._runner, self._keys, self._ledger, self._servers = runner, keys, ledger, servers
        self._alone: dict[Hashable, Alone] = {}
        self._steady: dict[Hashable, Together] = {}

    def alone(self, work: Work, iterations: int, expected_s: float | None) -> Alone:
        """`expected_s` is its time with no queues. By default that is the time of its busiest link."""
        most = min(_ITERATIONS, MOST_OPERATIONS // work.operations, LONGEST_RUN_S / 4 // (expected_s or 1))
        most = max(int(most), _FEWEST_ITERATIONS)
        is_whole = iterations <= min(most, _SHORT_LIFE)
        count = iterations if is_whole else most
        key, anywhere = ((place, count, is_whole) for place in (work.identity, self._on_any_server(work)))
        if found := self._alone.get(key) or self._alone.get(anywhere):
            found.measured.sample.entry["uses"] += 1
            return found
        plan = self._runner.plan([work.job.model_copy(update={"iterations": count})])
        counted = [slice(0 if is_whole else math.ceil(_WARMUP_SHARE * count), None)]
        first = self._take(plan, FIRST_HOPS)
        expected_s = expected_s or first.outcome.ports["busy_ps"].max(initial=1) / PS_PER_S
        record, (measured,) = self._lengthen(plan, first, [work], [expected_s], [1], lambda _: counted)
        shortest_s = measured_in(first, measured.sample, counted)[0].mean_s
        measured.sample.entry["kind"] = "whole" if is_whole else "jobs"
        spans_servers = len(np.unique(self._servers[work.hosts])) > 1
        waiting = 1 - measured.ideal_s / measured.mean_s if spans_servers or work.between_s else None
        footprint = footprint_of(record, self._runner.fabric, waiting)
        traffic = {name: total / count for name, total in traffic_of(record).items()}
        self._alone[key if len(footprint.ports) else anywhere] = found = Alone(measured, shortest_s, footprint, traffic)
        return found

    def _on_any_server(self, work: Work) -> Hashable:
        """Its identity, should it turn out to stay on NVLink: where no policy runs, only the links matter."""
        job, fabric = work.job, self._runner.fabric
        hosts = np.unique(work.hosts)
        own = np.concatenate([np.arange(*fabric.ports.first[host : host + 2]) for host in hosts])
        own = own[fabric.ports.medium[own] == Medium.NVLINK] if len(hosts) > 1 else own[:0]
        changed = [port for change in self._runner.idle.plan.paths.timeline.values() for port in change.conditions]
        is_special = np.isin([own, fabric.ports.peer[own]], changed).any() or np.ptp(self._servers[hosts])
        if is_special or job.jitter or job.stragglers or job._storage.read_bytes or job._storage.write_bytes:
            return work.identity
        nodes = np.unique([fabric.ports.node[own], fabric.ports.peer_node[own]], return_inverse=True)[1]
        links = fabric.ports.rate_bps[own], fabric.ports.delay_ps[own], fabric.ports.loss_rate[own], nodes
        return work.kind, np.searchsorted(hosts, work.hosts).tobytes(), *(each.tobytes() for each in links)

    def together(self, members: Sequence[Member], now_s: float) -> Together:
        """From `now_s` on the sample's clock. One in which no member ends serves again for the same members."""
        present = [member for member in members if not member.is_past]
        slowest_s, operations_per_s = max(each.alone_s for each in present), _operations_per_s(present)
        span_s = max(
            min(_ITERATIONS * slowest_s, MOST_OPERATIONS / operations_per_s), 1.5 * _FEWEST_ITERATIONS * slowest_s
        )
        if all(each.start_s + each.iterations * each.alone_s > now_s + span_s for each in present):
            if (key := _identity(present)) not in self._steady:
                self._steady[key] = self._run(present, now_s, span_s, is_steady=True)
            else:
                self._steady[key].measured[0].sample.entry["uses"] += 1
            return self._steady[key]
        return self._run(members, now_s, span_s, is_steady=False)

    def _run(self, members: Sequence[Member], now_s: float, span_s: float, is_steady: bool) -> Together:
        def counted(record: RunRecord) -> list[slice]:
            from_s = now_s + _WARMUP_SHARE * span_s * is_steady
            ends_s = (iteration_ends_s(record, job) for job in range(len(members)))
            return [slice(min(int(np.searchsorted(each, from_s)), max(len(each) - 1, 0)), None) for each in ends_s]

        def is_long_enough(record: RunRecord) -> bool:
            ends_s = (iteration_ends_s(record, job) for job in range(len(members)))
            return all(
                (each > now_s).sum() >= _FEWEST_ITERATIONS or len(each) == entry.iterations
                for each, entry in zip(ends_s, record.program.jobs, strict=True)
            )

        for attempt in range(_LENGTHENINGS + 1):
            duration_s = min(now_s + span_s, LONGEST_RUN_S / 2)
            plan = self._runner.plan([_job_of(member, duration_s, is_steady) for member in members], duration_s)
            first = self._take(plan, FIRST_HOPS * len(members))
            if is_long_enough(first) or attempt == _LENGTHENINGS:
                break
            span_s *= _LENGTHENING
        changes_per_s = max(member.changes_per_s for member in members) if is_steady else None
        leniencies = [member.leniency(span_s, changes_per_s) for member in members]
        alone_s = [member.alone.shortest_s if is_steady else member.alone_s for member in members]
        record, measured = self._lengthen(plan, first, [each.work for each in members], alone_s, leniencies, counted)
        measured[0].sample.entry["kind"] = "jobs" if is_steady else "whole"
        if is_steady and record is first:  # it lacks what longer samples added to each job alone
            for each, member in zip(measured, members, strict=True):
                each.stretch(member.alone_s / member.alone.shortest_s)
        return Together(measured, None if is_steady else [iteration_ends_s(record, job) for job in range(len(members))])

    def _lengthen(
        self,
        plan: Plan,
        record: RunRecord,
        works: Sequence[Work],
        expected_s: Sequence[float],
        leniencies: Sequence[float],
        counted: Callable[[RunRecord], list[slice]],
    ) -> tuple[RunRecord, list[Measured]]:
        """Until each pace has a narrow interval, or is about as it was with fewer packets or, at first, as expected."""
        hops, before_s, sample = FIRST_HOPS * len(works), np.array(expected_s), self._ledger.open(plan)
        while True:
            measured = measured_in(record, sample, counted(record))
            means_s, errors = np.array([(each.mean_s, each.error) for each in measured]).T
            allowed = np.multiply(leniencies, list(map(Work.leniency, works, means_s))) * self._keys.precision
            is_known = np.clip(_DOUBT * abs(1 - before_s / means_s), _LEAST_DOUBT * errors, errors) <= allowed
            spent = _count_spent(record)
            if is_known.all() or hops >= self._keys.sample_hops or spent < hops / GROWTH:
                self._ledger.close(sample, record, measured)
                return record, measured
            hops, before_s = GROWTH * max(hops, spent), means_s
            record = self._take(plan, hops)

    def _take(self, plan: Plan, hops: int) -> RunRecord:
        budget = int(max(min(hops, self._keys.sample_hops), _FEWEST_HOPS))
        record = self._runner.run(replace(plan, sample_hops=budget, sample_precision=self._keys.precision))
        self._ledger.spend(record)
        return record


def _count_spent(record: RunRecord) -> int:
    """Of its budget. None of that matters if nothing was skipped."""
    hybrid = record.summary.get("hybrid", {})
    return round(hybrid["sample_hops"]) if hybrid.get("skipped_share") else 0


def _operations_per_s(members: Sequence[Member]) -> float:
    return sum(member.work.operations / member.alone_s for member in members)


def _job_of(member: Member, duration_s: float, is_steady: bool) -> Job:
    """A pace may be a little quicker than it was alone."""
    iterations = min(math.ceil(1.2 * duration_s / member.alone_s), _MOST_ITERATIONS)
    iterations = iterations if is_steady else min(iterations, member.iterations)
    return member.work.job.model_copy(update={"arrival": f"{member.start_s:.12f}s", "iterations": iterations})


def _identity(members: Sequence[Member]) -> Hashable:
    offsets = [
        round((one.start_s - other.start_s) / one.alone_s * _PHASES) % _PHASES
        for one, other in combinations(members, 2)
        if are_in_step(one.alone_s, other.alone_s)
    ]
    return *(member.work.identity for member in members), *offsets
