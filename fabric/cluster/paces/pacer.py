"""Keeps each activity at a pace that was measured beside the neighbours that it has."""

import math
from collections import Counter
from collections.abc import Hashable

import numpy as np

from fabric.cluster.accounts import Account
from fabric.cluster.paces.activities import Activity, Conditions, Pace, Purpose, Task, work_of
from fabric.cluster.paces.footprints import are_in_step, sharing_of
from fabric.cluster.paces.ledger import Ledger
from fabric.cluster.paces.measured import Measured
from fabric.cluster.paces.sampler import Member, Sampler
from fabric.cluster.runner import MOST_OPERATIONS
from fabric.scenario.traffic import Job

# Shares of the precision: the harm that makes a neighbour; and, of a job's length, the most that may go unmeasured.
_LEAST_HARM, _MOST_UNMEASURED = 1 / 4, 1 / 4
_CROWDED = 0.5  # on a link so busy, all who use it are neighbours, however little each could do
_MOST_DOUBT = 1  # that can wait at all
_MOST_STEADY = 4
_WARMUP_ITERATIONS = 8  # of the past, which a sample repeats to bring the policy to its present state


class Pacer:
    def __init__(self, sampler: Sampler, ledger: Ledger, precision: float, ports: int) -> None:
        self._sampler, self._ledger, self._precision = sampler, ledger, precision
        self._on_fabric: dict[Task, None] = {}
        self._utilizations = np.zeros(ports)
        self._stale: dict[Activity, None] = {}
        self.changes = 0  # of pace

    def add(self, account: Account, purpose: Purpose, job: Job) -> Task:
        """It is measured alone. `job` has its hosts."""
        work = work_of(account, purpose, job)
        if purpose is Purpose.TRAINING:
            alone = self._sampler.alone(work, account.iterations, account.iteration_s)
        else:
            alone = self._sampler.alone(work, 1, None)
        task = Task(account, purpose, work, alone)
        own, is_used = task.alone.footprint, np.zeros(len(self._utilizations), bool)
        is_used[own.ports] = True
        for other in self._on_fabric if len(own.ports) else ():
            if is_used[other.alone.footprint.ports].any():
                both_train = task.purpose is other.purpose is Purpose.TRAINING
                is_in_step = both_train and are_in_step(task.alone.measured.mean_s, other.alone.measured.mean_s)
                task.sharers[other] = sharing_of(own, other.alone.footprint, is_in_step)
                other.sharers[task] = sharing_of(other.alone.footprint, own, is_in_step)
        if len(own.ports):
            self._on_fabric[task] = None
        return task

    def remove(self, task: Task) -> None:
        self._on_fabric.pop(task, None)
        for other in task.sharers:
            del other.sharers[task]
        task.sharers, task.steady = {}, []

    def begin(self, task: Task, first: int, goal: int, now_s: float) -> None:
        pace = _steady_pace(Conditions(task.alone.measured, {}, {}), now_s, first)
        task.activity = Activity(task, now_s, first, goal, first, pace, now_s)
        self._change(task, 1)

    def end(self, activity: Activity, now_s: float) -> None:
        """If that is sooner than a sample had it, those who followed the sample no longer can."""
        is_early = activity.due_s > now_s
        self.settle(activity, now_s, None if is_early else activity.goal)
        for other in activity.pace.companions if is_early else ():
            other.pace.companions = []
            self.review(other)
        self._change(activity.task, -1)
        activity.ended_s, activity.task.activity, activity.pace.companions = now_s, None, []

    def review(self, activity: Activity) -> None:
        self._stale[activity] = None

    def refresh(self, now_s: float) -> list[Activity]:
        """Those whose next event may have moved."""
        stale, self._stale = [each for each in self._stale if each.ended_s == math.inf], {}
        for activity in stale:
            self._choose(activity, now_s)
        moved = dict.fromkeys(stale)
        for activity in stale:
            lag_s = (self._most_unmeasured_s(activity.task) - activity.task.unmeasured_s) / (activity.doubt or 1)
            if activity.doubt and (activity.doubt >= _MOST_DOUBT or lag_s < activity.task.alone.measured.mean_s):
                moved |= dict.fromkeys(self._measure(activity, now_s))
            elif activity.doubt:
                activity.review_s = min(activity.review_s, now_s + lag_s)
        self.changes += bool(moved)
        return list(moved)

    def settle(self, activity: Activity, now_s: float, done: float | None = None) -> None:
        task, conditions, time_s = activity.task, activity.pace.conditions, now_s - activity.settled_s
        amount = max(min(done or activity.pace.done_at(now_s), activity.goal) - activity.done, 0)
        activity.done, activity.settled_s = activity.done + amount, now_s
        if not (time_s or amount):
            return
        account, alone_s = task.account, amount * task.alone.measured.mean_s
        task.unmeasured_s += activity.doubt * time_s
        account.charge(time_s * (conditions.measured.error + activity.doubt / 2), time_s - alone_s, conditions.blame)
        if task.purpose is Purpose.TRAINING:
            account.train(conditions.measured, amount, time_s, alone_s)
        elif task.purpose is Purpose.WRITING:
            account.write(time_s, alone_s)
        self._ledger.count(conditions.measured, account.submission.name, task.alone.traffic, amount)

    def _change(self, task: Task, sign: int) -> None:
        self._utilizations[task.alone.footprint.ports] += sign * task.alone.footprint.utilizations
        self._stale |= {each.activity: None for each in (task, *task.sharers) if each.activity}

    def _most_unmeasured_s(self, task: Task) -> float:
        return _MOST_UNMEASURED * self._precision * task.account.iterations * task.account.iteration_s

    def _neighbours(self, activity: Activity) -> dict[Activity, float]:
        """With the harm that each could do to it."""
        task, neighbours = activity.task, {}
        for other, sharing in task.sharers.items():
            if other.activity is None:
                continue
            if self._utilizations[sharing.ports].max() > _CROWDED:
                neighbours[other.activity] = sharing.harm
            elif max(_uncrowded_harm(task, other), _uncrowded_harm(other, task)) >= _LEAST_HARM * self._precision:
                neighbours[other.activity] = _uncrowded_harm(task, other)
        return neighbours

    def _choose(self, activity: Activity, now_s: float) -> None:
        """The sample that it follows, while that lasts; or else the steady pace whose neighbours were most like its."""
        self.settle(activity, now_s)
        task, pace, neighbours = activity.task, activity.pace, self._neighbours(activity)
        if pace.companions and now_s < pace.times_s[-1]:
            activity.doubt = sum(harm for other, harm in neighbours.items() if other not in pace.companions)
            activity.review_s = float(pace.times_s[-1])
            return
        harms = _by_token(activity, neighbours)

        def doubt(known: Conditions) -> float:
            return sum(
                harm for token, harm in (harms | known.harms).items() if (token in harms) != (token in known.harms)
            )

        best = min([Conditions(task.alone.measured, {}, {}), *task.steady], key=doubt)
        activity.pace, activity.doubt, activity.review_s = (
            _steady_pace(best, now_s, activity.done),
            doubt(best),
            math.inf,
        )

    def _measure(self, first: Activity, now_s: float) -> list[Activity]:
        """It, and all that shared links join it to. Returns them."""
        group = [first]
        for activity in group:
            self.settle(activity, now_s)
            group += [other for other in self._neighbours(activity) if other not in group]
        group.sort(key=lambda each: (each.task.work.job.hosts, each.task.purpose.value))
        back = min(_WARMUP_ITERATIONS, MOST_OPERATIONS // 8 // sum(each.task.work.operations for each in group))
        since_s = min(now_s, *(each.iteration_at(now_s, back)[1] for each in group))
        past = {other: None for each in group for other in each.pace.companions if since_s < other.ended_s <= now_s}
        firsts = {each: each.iteration_at(since_s) for each in (*group, *past)}
        origin_s = min(since_s, *(start_s for _, start_s in firsts.values()))
        members = [
            Member(
                each.task.work,
                each.task.alone,
                start_s - origin_s,
                each.goal - number,
                each in past,
                each.task.account.iterations if each.task.purpose is Purpose.TRAINING else 1,
                each.task.samples,
            )
            for each, (number, start_s) in firsts.items()
        ]
        found = self._sampler.together(members, now_s - origin_s)
        for at, activity in enumerate(group):
            task, conditions = activity.task, self._conditions(activity, found.measured[at])
            task.samples, task.unmeasured_s, activity.doubt, activity.review_s = task.samples + 1, 0.0, 0.0, math.inf
            activity.pace, (number, start_s) = _steady_pace(conditions, now_s, activity.done), firsts[activity]
            if found.ends_s is None:
                task.steady = [conditions, *task.steady][:_MOST_STEADY]
            elif len(ends_s := found.ends_s[at]):
                times_s = np.append(start_s, origin_s + ends_s)
                activity.pace = Pace(conditions, times_s, number + np.arange(len(times_s)), list(firsts))
                activity.review_s = float(times_s[-1]) if times_s[-1] > now_s else math.inf
        return group

    def _conditions(self, activity: Activity, measured: Measured) -> Conditions:
        neighbours, harms = self._neighbours(activity), Counter[int]()
        for other, harm in neighbours.items():
            if other.task.account is not activity.task.account:
                harms.update({other.task.account.submission.index: harm})
        blame = {job: harm / harms.total() for job, harm in harms.items() if harm}
        return Conditions(measured, _by_token(activity, neighbours), blame)


def _uncrowded_harm(task: Task, other: Task) -> float:
    """Data has a whole iteration to arrive in."""
    return 0.0 if task.alone.footprint.waiting is None else task.sharers[other].harm


def _by_token(activity: Activity, neighbours: dict[Activity, float]) -> dict[Hashable, float]:
    """A neighbour that is in step counts as another once either has paused, as their offset is then new."""
    return {
        (other.task, activity.began_s, other.began_s)
        if activity.task.sharers[other.task].is_in_step
        else other.task: harm
        for other, harm in neighbours.items()
    }


def _steady_pace(conditions: Conditions, now_s: float, done: float) -> Pace:
    return Pace(conditions, np.array([now_s]), np.array([done]))
