"""The scheduler's own clock, in seconds. It jumps from one change to the next."""

import heapq
import math
from bisect import insort
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np

from fabric.cluster.accounts import Account, Allocation, Progress
from fabric.cluster.admission import on_hosts
from fabric.cluster.paces.activities import Activity, Purpose, Task
from fabric.cluster.paces.pacer import Pacer
from fabric.cluster.queueing import Place, Start, backfill, fifo
from fabric.cluster.runner import StandstillError
from fabric.cluster.submissions import Submission
from fabric.inputs.limits import MAX_CLUSTER_TIME_S, MAX_CLUSTER_YEARS
from fabric.scenario.scheduled import long_time_s
from fabric.scenario.scheduler import Scheduler

_FAILURES_STREAM = 2**34 + 2
_MAX_FRUITLESS = 1000  # failures of one job with no checkpoint between them


@dataclass(eq=False)
class _Run:
    """A job, from when it gets hosts until it gives them back."""

    account: Account
    hosts: np.ndarray
    start_s: float
    expected_end_s: float
    failing_host: int = 0
    tasks: dict[Purpose, Task] = field(default_factory=dict)
    writing: Progress = field(default_factory=Progress)  # what its latest checkpoint holds

    def activity(self, purpose: Purpose) -> Activity | None:
        return self.tasks[purpose].activity if purpose in self.tasks else None


class Events:
    def __init__(
        self, keys: Scheduler, accounts: list[Account], pacer: Pacer, place: Place, hosts: int, seed: int
    ) -> None:
        self._keys, self._accounts, self._pacer, self._place, self._seed = keys, accounts, pacer, place, seed
        self._coming = deque(sorted((account.submission for account in accounts), key=_order))
        self._waiting: list[Submission] = []
        self._running: dict[int, _Run] = {}
        self._events: list[tuple[float, int, Callable[[], None]]] = []  # some are out of date
        self._repairs: list[tuple[float, int]] = []  # of hosts
        self._fruitless, self._ties = [0] * len(accounts), count()
        self._is_free, self._may_start = np.ones(hosts, bool), False
        self.now_s, self.unfinished = 0.0, len(accounts)

    def run(self, until_s: float, on_change: Callable[[], None]) -> None:
        try:
            while self.unfinished:
                next_s = min([self._next_arrival_s(), *(heap[0][0] for heap in (self._events, self._repairs) if heap)])
                if next_s == math.inf:
                    raise StandstillError(
                        "stuck", [f"Job {self._waiting[0].name} finds no place on the empty machine."]
                    )
                if min(next_s, until_s) > MAX_CLUSTER_TIME_S:
                    raise StandstillError("stuck", [f"Time ran past its limit of {MAX_CLUSTER_YEARS} years."])
                self.now_s = min(next_s, until_s)
                if next_s > until_s:
                    break
                self._step()
                on_change()
        finally:
            for run in self._running.values():
                for activity in filter(None, map(run.activity, Purpose)):
                    self._pacer.settle(activity, self.now_s)
                run.account.allocations.append(Allocation(run.start_s, self.now_s, run.hosts, "unfinished"))

    def _step(self) -> None:
        """All that happens at one time comes before any pace is worked out."""
        while self._coming and self._coming[0].arrival_s <= self.now_s:
            self._waiting.append(self._coming.popleft())
            self._may_start = True
        while self._events and self._events[0][0] <= self.now_s:
            heapq.heappop(self._events)[2]()
        while self._repairs and self._repairs[0][0] <= self.now_s:
            self._is_free[heapq.heappop(self._repairs)[1]] = self._may_start = True
        for job, hosts in self._starts() if self._may_start else ():
            self._waiting.remove(job)
            self._start(self._accounts[job.index], hosts)
        self._may_start = False
        for activity in self._pacer.refresh(self.now_s):
            self._at(activity.next_s, partial(self._look_at, activity))

    def _at(self, time_s: float, act: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(time_s, self.now_s), next(self._ties), act))

    def _next_arrival_s(self) -> float:
        return self._coming[0].arrival_s if self._coming else math.inf

    def _starts(self) -> list[Start]:
        if self._keys.queue == "fifo":
            return fifo(self._waiting, self._is_free, self._place)
        releases = [(max(run.expected_end_s - self.now_s, 0), run.hosts) for run in self._running.values()]
        releases += [(time_s - self.now_s, np.array([host])) for time_s, host in self._repairs]
        return backfill(self._waiting, self._is_free, self._place, releases, self._estimate_s)

    def _estimate_s(self, job: Submission) -> float:
        account = self._accounts[job.index]
        return account.estimate_s * (1 - account.saved.iterations / account.iterations)

    def _start(self, account: Account, hosts: np.ndarray) -> None:
        job, failures = account.submission, self._keys.failures
        self._running[job.index] = run = _Run(account, hosts, self.now_s, self.now_s + self._estimate_s(job))
        if failures:
            random = np.random.default_rng([self._seed, _FAILURES_STREAM, job.stream, len(account.allocations)])
            life_s = random.exponential(long_time_s(failures.host_mtbf) / job.host_count)
            run.failing_host = int(random.choice(hosts))
            self._at(self.now_s + life_s, partial(self._fail, run))
        if failures and account.allocations:
            self._at(self.now_s + long_time_s(failures.restart_time), partial(self._restart, run))
        else:
            self._train(run)

    def _is_running(self, run: _Run) -> bool:
        return self._running.get(run.account.submission.index) is run

    def _restart(self, run: _Run) -> None:
        checkpoint = run.account.submission.job.checkpoint
        if self._is_running(run) and checkpoint and checkpoint.size_bytes and run.account.checkpoints:
            self._begin(run, Purpose.READING, 0, 1)
        elif self._is_running(run):
            self._train(run)

    def _train(self, run: _Run) -> None:
        account, first = run.account, round(run.account.progress.iterations)
        checkpoint = account.submission.job.checkpoint
        last = first + checkpoint.period(account.iteration_s) if checkpoint else account.iterations
        self._begin(run, Purpose.TRAINING, first, min(last, account.iterations))

    def _write(self, run: _Run) -> None:
        checkpoint, run.writing = run.account.submission.job.checkpoint, run.account.progress
        assert checkpoint
        if checkpoint.size_bytes:
            self._begin(run, Purpose.WRITING, 0, 1)
        else:
            self._save(run)
        if checkpoint.background or not checkpoint.size_bytes:
            self._train(run)

    def _begin(self, run: _Run, purpose: Purpose, first: int, goal: int) -> None:
        if purpose not in run.tasks:
            run.tasks[purpose] = self._pacer.add(run.account, purpose, on_hosts(run.account.submission, run.hosts))
        self._pacer.begin(run.tasks[purpose], first, goal, self.now_s)

    def _look_at(self, activity: Activity) -> None:
        if activity.ended_s == math.inf and activity.due_s <= self.now_s:
            self._pacer.end(activity, self.now_s)
            self._go_on(self._running[activity.task.account.submission.index], activity)
        elif activity.review_s <= self.now_s:
            self._pacer.review(activity)

    def _go_on(self, run: _Run, ended: Activity) -> None:
        """A checkpoint in the background waits only for the one before."""
        account, checkpoint = run.account, run.account.submission.job.checkpoint
        if ended.task.purpose is Purpose.TRAINING:
            account.progress = account.progress._replace(iterations=ended.goal)
            if ended.goal == account.iterations:
                self._leave(run, "completed")
                self.unfinished -= 1
            elif not run.activity(Purpose.WRITING):
                self._write(run)
        elif ended.task.purpose is Purpose.READING:
            self._train(run)
        elif checkpoint and checkpoint.background:
            self._save(run)
            if not run.activity(Purpose.TRAINING):
                self._write(run)
        else:
            run.writing = account.progress
            self._save(run)
            self._train(run)

    def _save(self, run: _Run) -> None:
        account = run.account
        account.saved, account.checkpoints = run.writing, account.checkpoints + 1
        self._fruitless[account.submission.index] = 0

    def _fail(self, run: _Run) -> None:
        job = run.account.submission
        if not (self._is_running(run) and self._keys.failures):
            return
        self._leave(run, "failed")
        run.account.progress, self._is_free[run.failing_host] = run.account.saved, False
        heapq.heappush(self._repairs, (self.now_s + long_time_s(self._keys.failures.repair_time), run.failing_host))
        insort(self._waiting, job, key=_order)
        self._fruitless[job.index] += 1
        if self._fruitless[job.index] == _MAX_FRUITLESS:
            why = f"Job {job.name} failed {_MAX_FRUITLESS:,} times in a row with no checkpoint; save more often."
            raise StandstillError("stuck", [why])

    def _leave(self, run: _Run, outcome: str) -> None:
        for task in run.tasks.values():
            if task.activity:
                self._pacer.end(task.activity, self.now_s)
            self._pacer.remove(task)
        del self._running[run.account.submission.index]
        self._is_free[run.hosts] = self._may_start = True
        run.account.allocations.append(Allocation(run.start_s, self.now_s, run.hosts, outcome))


def _order(job: Submission) -> tuple[float, int]:
    return job.arrival_s, job.index
