"""Where each job's mean iteration goes. A part is what the job would gain if that cause of delay were taken away."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fabric.engine.protocol import Announce, EngineOptions, drive
from fabric.engine.start import start_engine
from fabric.inputs.units import PS_PER_S
from fabric.plan.baselines import with_perfect_fabric, without_contention
from fabric.plan.plan import Plan
from fabric.results.jobs import Columns, JobLog
from fabric.results.record import RunRecord
from fabric.results.shown import STEP_PARTS
from fabric.workload.program import Program, ProgramJob
from fabric.workload.trace import Kind

Step = dict[str, float]
Exposed = list[np.ndarray]  # by job and iteration, in picoseconds

_UNEVEN_REPEATS = 32
_ROOM = 3  # times what a job's iterations really took, for its turn in a baseline


class _Iterations(NamedTuple):
    """Of one job."""

    time_ps: np.ndarray
    exposed_ps: np.ndarray
    is_counted: np.ndarray  # it began after the warmup


def explain_steps(
    plan: Plan, record: RunRecord, announce: Announce, must_stop: Callable[[], bool] = lambda: False
) -> None:
    """Gives the summary's jobs their steps, if the plan wants them."""
    if plan.recording.explains_steps and plan.program.jobs and not must_stop():
        steps = _steps(plan, record.every_iteration, announce, must_stop)
        for job, step in zip(record.summary["jobs"], steps, strict=True):
            job["step"] = step


def _steps(plan: Plan, iterations: Columns, announce: Announce, must_stop: Callable[[], bool]) -> list[Step | None]:
    """By job; none for one with no iteration in its statistics."""
    program, jobs = plan.program, _by_job(iterations, plan)
    lengths = np.array([_count_needed(job, own) for job, own in zip(program.jobs, jobs, strict=True)])
    if not lengths.any():
        return [None] * len(jobs)
    spans_ps = np.array([_ROOM * (own.time_ps[:count].sum() + 1) for own, count in zip(jobs, lengths, strict=True)])
    baseline, (shares_domains, leaves_domains) = without_contention(plan, lengths, spans_ps), _reach(program)
    alone = [own.exposed_ps for own in jobs] if _is_its_own_baseline(plan) else _exposed(baseline, announce, must_stop)
    inside = alone
    if (shares_domains & leaves_domains).any():
        inside = _exposed(with_perfect_fabric(baseline), announce, must_stop)
    steps: list[Step | None] = [None] * len(jobs)
    for index in np.flatnonzero(lengths).tolist():
        if min(len(alone[index]), len(inside[index])) >= lengths[index]:
            own = jobs[index]
            alone_ps, inside_ps = (_mean_over(each[index], own.is_counted) for each in (alone, inside))
            compute_ps = _compute_ps(program, program.jobs[index], own.is_counted)
            steps[index] = _split(own, compute_ps, inside_ps * shares_domains[index], alone_ps, leaves_domains[index])
    return steps


def _by_job(columns: Columns, plan: Plan) -> list[_Iterations]:
    starts = np.searchsorted(columns["job"], np.arange(1, len(plan.program.jobs)))
    whole = columns["end_ps"] - columns["start_ps"], columns["exposed_ps"], columns["start_ps"] >= plan.warmup_ps
    return [_Iterations(*own) for own in zip(*(np.split(column, starts) for column in whole), strict=True)]


def _count_needed(job: ProgramJob, own: _Iterations) -> int:
    """The first iteration, and enough others to stand for the rest."""
    period = job.checkpoint_period or 1
    cycle = -(-_UNEVEN_REPEATS // period) * period if job.is_uneven else period
    return min(len(own.time_ps), 1 + cycle) * bool(own.is_counted.any())


def _reach(program: Program) -> tuple[np.ndarray, np.ndarray]:
    """By job: whether two of its hosts share an NVLink domain, and whether any two do not."""
    ranks = program.ranks[(program.ranks["job"] >= 0) & ~program.ranks["is_reducer"]]
    hosts, domains = (
        np.bincount(np.unique(ranks["job"].astype(np.int64) << 32 | places) >> 32)
        for places in (ranks["host"], program.schedules.homes["first_host"][ranks["host"]])
    )
    return hosts > domains, domains > 1


def _is_its_own_baseline(plan: Plan) -> bool:
    is_alone = len(plan.program.jobs) == 1 and not (plan.program.flow_tags or plan.paths.timeline)
    return plan.engine == "flow" and is_alone and not plan.fabric.joins_switches.any()


def _exposed(plan: Plan, announce: Announce, must_stop: Callable[[], bool]) -> Exposed:
    log = JobLog(plan.program, 0)
    for _, spans in drive(start_engine(plan, EngineOptions(), announce), must_stop):
        log.add(spans)
    return [own.exposed_ps for own in _by_job(log.iterations(), plan)]


def _mean_over(exposed_ps: np.ndarray, is_counted: np.ndarray) -> float:
    """Those after the first repeat."""
    return float(np.append(exposed_ps[:1], np.resize(exposed_ps[1:], len(is_counted) - 1))[is_counted].mean())


def _compute_ps(program: Program, job: ProgramJob, is_counted: np.ndarray) -> float:
    """The mean of its ranks, in an iteration."""
    ranks = program.ranks[job.first_rank :][: job.ranks]
    ops = program.ops[ranks["first_op"][0] :][: ranks["ops"].sum()]
    by_rank = np.bincount(ops["rank"] - job.first_rank, ops["duration_ps"] * (ops["kind"] == Kind.COMPUTE))
    if job.is_uneven:
        by_rank *= program.slowdowns[ranks["slowdowns_at"][:, None] + np.flatnonzero(is_counted)].mean(axis=1)
    return float(by_rank.mean())


def _split(own: _Iterations, compute_ps: float, inside_ps: float, alone_ps: float, leaves_domain: bool) -> Step:
    """Each cause adds to those before it. None can take more than was really there."""
    time_ps = own.time_ps[own.is_counted].mean()
    ideal_ps = max(time_ps - own.exposed_ps[own.is_counted].mean(), 0)
    inside_ps = inside_ps if leaves_domain else alone_ps
    totals_ps = np.array([compute_ps, ideal_ps, ideal_ps + inside_ps, ideal_ps + alone_ps, time_ps])
    parts_ps = np.diff(np.minimum.accumulate(totals_ps[::-1])[::-1], prepend=0)
    return dict(zip(STEP_PARTS, (parts_ps.round(3) / PS_PER_S).tolist(), strict=True))
