"""The jobs that come to the scheduler: those listed, those of a log, and those generated."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

import numpy as np

from fabric.cluster.logs import read_log
from fabric.inputs.errors import InputError, located
from fabric.inputs.limits import CLUSTER_JOB_BYTES, MAX_CLUSTER_JOBS, check_items
from fabric.scenario.scenario import Scenario
from fabric.scenario.scheduled import long_time_s
from fabric.scenario.scheduler import Arrivals, JobLog, Scheduler, Traffic
from fabric.scenario.traffic import Job
from fabric.topology.fabric import Fabric
from fabric.workload.domains import Domains
from fabric.workload.placement import count_ranks
from fabric.workload.sources import own_trace

_USUAL_TRAFFIC = {"compute": "200ms", "collective": "allreduce", "size": "100MB"}
_NOT_TRAFFIC = {"name", "hosts", "placement", "arrival", "iterations", "checkpoint", "data_rate", "estimate"}
_ARRIVALS_STREAM, _TRAFFIC_STREAM = 2**34, 2**34 + 1  # apart from the placements' random numbers


@dataclass(frozen=True, eq=False, slots=True)
class Submission:
    index: int
    stream: int  # seeds its placement and its failures, whatever other jobs are listed
    name: str
    job: Job  # with the scheduler's keys where it had none. Those of one rule and size share it
    traffic: str  # equal for jobs whose iterations are
    ranks: int
    arrival_s: float
    duration_s: float | None  # of a logged or generated job, which gives no iterations
    estimate_s: float | None
    source: str  # the table that made it, for errors
    rule: int | None  # of a logged or generated job

    @property
    def traffic_source(self) -> str:
        return self.source if self.rule is None else f"scheduler.traffic.{self.rule}"

    @property
    def host_count(self) -> int:
        return len(set(self.job.hosts)) if self.job.hosts else -(-self.ranks // self.job.ranks_per_host)


class _Arrival(NamedTuple):
    name: str
    ranks: int
    arrival_s: float
    duration_s: float
    source: str
    stream: int
    estimate_s: float | None = None
    label: str = ""


def submissions_of(scenario: Scenario, scheduler: Scheduler, fabric: Fabric, notes: list[str]) -> list[Submission]:
    found = [_listed(index, name, scenario, scheduler, fabric) for index, name in enumerate(scenario.job_names)]
    arrivals = _logged(scheduler.log, fabric, notes) if scheduler.log else []
    generated = scheduler.arrivals.jobs if scheduler.arrivals else 0
    with located("scheduler.arrivals.jobs" if generated > len(arrivals) else "scheduler.log.jobs"):
        check_items(len(found) + len(arrivals) + generated, MAX_CLUSTER_JOBS, CLUSTER_JOB_BYTES, "jobs", "give fewer")
    arrivals += _generated(scheduler.arrivals, scenario.seed, len(found)) if scheduler.arrivals else []
    if arrivals and not scheduler.traffic:
        notes.append("With no [[scheduler.traffic]], each job computes for 200 ms and then allreduces 100 MB.")
    return [*found, *_with_traffic(arrivals, scenario, scheduler)]


def rules_of(traffic: list[Traffic]) -> list[Traffic]:
    return traffic or [Traffic.model_validate(_USUAL_TRAFFIC)]


def sizes_by_rule(scheduler: Scheduler, fabric: Callable[[], Fabric]) -> set[tuple[int, int]]:
    """The number of a rule and a count of ranks, for each logged or generated job that any seed could bring."""
    jobs = {(each.ranks, each.label) for each in _logged(scheduler.log, fabric(), [])} if scheduler.log else set()
    jobs |= {(ranks, "") for ranks in scheduler.arrivals.ranks} if scheduler.arrivals else set()
    return {(rule, ranks) for ranks, label in jobs for rule in _suited(ranks, label, rules_of(scheduler.traffic))}


def _listed(index: int, name: str, scenario: Scenario, scheduler: Scheduler, fabric: Fabric) -> Submission:
    job, key = scenario.jobs[index], f"jobs.{index}"
    trace = own_trace(index, scenario, fabric)
    ranks = trace.world_size if trace else count_ranks(job) or fabric.compute_hosts * job.ranks_per_host
    if not (trace or count_ranks(job)):
        job = job.model_copy(update={"ranks": ranks})
    return Submission(
        index,
        index,
        name,
        *_completed(job, ranks, scheduler),
        ranks=ranks,
        arrival_s=long_time_s(job.arrival),
        duration_s=None,
        estimate_s=long_time_s(job.estimate) if job.estimate else None,
        source=key,
        rule=None,
    )


def _with_traffic(arrivals: list[_Arrival], scenario: Scenario, scheduler: Scheduler) -> Iterator[Submission]:
    rules, taken = rules_of(scheduler.traffic), Counter(scenario.job_names)
    draws = np.random.default_rng([scenario.seed, _TRAFFIC_STREAM]).random(len(arrivals))
    job_of = cache(lambda number, ranks: _completed(rules[number].job(ranks), ranks, scheduler))
    suited: dict[tuple[int, str], tuple[list[int], list[float]]] = {}
    for index, (each, draw) in enumerate(zip(arrivals, draws.tolist(), strict=True), start=len(scenario.jobs)):
        if (each.ranks, each.label) not in suited:
            suited[each.ranks, each.label] = _rules_for(each, rules)
        numbers, ends = suited[each.ranks, each.label]
        number = numbers[bisect_left(ends, draw * ends[-1])]
        yield Submission(
            index,
            each.stream,
            _free_name(each.name, taken),
            *job_of(number, each.ranks),
            ranks=each.ranks,
            arrival_s=each.arrival_s,
            duration_s=each.duration_s,
            estimate_s=each.estimate_s,
            source=each.source,
            rule=number,
        )


def _completed(job: Job, ranks: int, scheduler: Scheduler) -> tuple[Job, str]:
    """A submission's job and traffic."""
    keys = ("checkpoint", "data_rate") if job.hosts or job.shape else ("checkpoint", "data_rate", "placement")
    job = job.model_copy(update={key: getattr(job, key) or getattr(scheduler, key) for key in keys})
    return job, f"{ranks} {job.model_dump_json(exclude=_NOT_TRAFFIC, exclude_none=True)}"


def _free_name(stem: str, taken: Counter[str]) -> str:
    """`taken` has each name in use, with its last copy's number."""
    name = stem
    while name in taken:
        taken[stem] += 1
        name = f"{stem} ({taken[stem]})"
    taken[name] = 1
    return name


def _rules_for(arrival: _Arrival, rules: list[Traffic]) -> tuple[list[int], list[float]]:
    """Those that suit it, and their running weights."""
    if not (suited := _suited(arrival.ranks, arrival.label, rules)):
        label = f" and the label {arrival.label!r}" if arrival.label else ""
        raise InputError(
            f"scheduler.traffic: no rule suits job {arrival.name}, with {arrival.ranks:,} ranks{label}; "
            "add one, or widen min_ranks, max_ranks or match"
        )
    return suited, np.cumsum([rules[number].weight for number in suited]).tolist()


def _suited(ranks: int, label: str, rules: list[Traffic]) -> list[int]:
    """A rule that matches the label comes before any that does not ask."""
    suited = [
        number
        for number, rule in enumerate(rules)
        if rule.min_ranks <= ranks <= (rule.max_ranks or ranks)
        and fnmatchcase(label.lower(), (rule.match or "*").lower())
    ]
    return [number for number in suited if rules[number].match] or suited


def _generated(keys: Arrivals, seed: int, first_number: int) -> list[_Arrival]:
    """A Poisson process with a given count is that many uniform times. Durations are log-normal."""
    times, sizes, lengths = np.random.default_rng([seed, _ARRIVALS_STREAM]).spawn(3)
    weights = np.array(keys.weights or np.ones(len(keys.ranks)), float)
    columns = (
        sizes.choice(keys.ranks, keys.jobs, p=weights / weights.sum()),
        np.sort(times.uniform(0, long_time_s(keys.over), keys.jobs)),
        long_time_s(keys.duration) * lengths.lognormal(-(keys.spread**2) / 2, keys.spread, keys.jobs),
    )
    rows = enumerate(zip(*(column.tolist() for column in columns), strict=True))
    return [
        _Arrival(f"job{first_number + n}", ranks, at_s, length_s, "scheduler.arrivals", 2 * MAX_CLUSTER_JOBS + n)
        for n, (ranks, at_s, length_s) in rows
    ]


def _logged(keys: JobLog, fabric: Fabric, notes: list[str]) -> list[_Arrival]:
    with located("scheduler.log.path"):
        log = read_log(keys.path, keys.columns)
    per_node = keys.ranks_per_node or int(np.bincount(Domains(fabric).servers).max())
    ran = [entry for entry in log.entries if entry.has_run]
    found = [
        _Arrival(
            name, count * per_node ** (unit == "nodes"), at_s or 0, length_s, "scheduler.log", 0, estimate_s, label
        )
        for name, at_s, length_s, count, unit, estimate_s, label in ran
    ]
    fitting = [each for each in found if each.ranks <= (keys.max_ranks or each.ranks)]
    if not fitting:
        why = f"has {keys.max_ranks:,} ranks or fewer" if ran else "has a submit time, a run time and a size"
        raise InputError(f"scheduler.log: no job in {keys.path} {why}; check the log, its columns and max_ranks")
    units = {entry.unit for entry in ran}
    sentences = {
        f"{len(log.entries) - len(ran):,} logged jobs never ran, and are left out.": len(ran) < len(log.entries),
        f"{len(found) - len(fitting):,} logged jobs are over max_ranks, and are left out.": len(fitting) < len(found),
        f"A logged job with no count of GPUs has {per_node:,} ranks for each of its nodes.": "nodes" in units,
        "A logged job with no count of GPUs or nodes has a rank for each processor.": "processors" in units,
    }
    notes += [*log.notes, *(sentence for sentence, applies in sentences.items() if applies)]
    kept = sorted(fitting, key=lambda each: each.arrival_s)[: keys.jobs]
    return [
        each._replace(arrival_s=(each.arrival_s - kept[0].arrival_s) / keys.speedup, stream=MAX_CLUSTER_JOBS + n)
        for n, each in enumerate(kept)
    ]
