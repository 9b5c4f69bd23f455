"""From cases to results: check them all, reuse those that are stored, and run the rest."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fabric.inputs.errors import InputError, located
from fabric.inputs.reads import reusing
from fabric.results.folders import check_folder
from fabric.results.result import Result, result_in
from fabric.results.stored import FORMAT_VERSION, summary_in
from fabric.study import signals
from fabric.study.batch.inputs import Digests, InputFinder
from fabric.study.batch.local import WorkerPool, room_for_workers
from fabric.study.batch.results import FailedResult, StoredResult
from fabric.study.batch.store import Store, run_key, setup_key
from fabric.study.batch.tasks import Reply, Task, perform
from fabric.study.cases import Case
from fabric.study.execute import Observer, options_for
from fabric.study.run import check

MAX_WORKERS = 1024


@dataclass(frozen=True)
class Resources:
    threads: int = 1
    workers: int | None = None
    scheduler: object = None
    starts_here: bool = False  # with neither of those two, whether this process makes runs too

    def __post_init__(self) -> None:
        options_for(self.threads)
        if self.workers is not None and self.scheduler is not None:
            raise InputError("workers: counts processes on this machine, and a cluster has its own; give just one")
        if self.workers is not None and (type(self.workers) is not int or not 1 <= self.workers <= MAX_WORKERS):
            raise InputError(f"workers: {self.workers!r} will not do; give 1 to {MAX_WORKERS:,}")


class Runs(NamedTuple):
    results: list[Result]  # in the order of the cases; Ctrl-C leaves some out
    reused_runs: int


def run_cases(cases: Sequence[Case], resources: Resources, out: Path | None, observer: Observer) -> Runs:
    if out is not None:
        check_folder(out, {case.scenario._source for case in cases})
    with reusing():
        return _Batch(out, observer).run(cases, resources)


class _Batch:
    def __init__(self, out: Path | None, observer: Observer) -> None:
        self._out, self._observer, self._digests = out, observer, Digests()
        self._store = Store(out, self._digests)
        self._outcomes: dict[str, Result | Path | str] = {}  # by key: in memory, in the store, or an error

    def run(self, cases: Sequence[Case], resources: Resources) -> Runs:
        with signals.prompt():
            tasks = self._checked(self._with_the_same_work(cases), resources.threads)
            if self._out is not None:
                check_folder(self._out, input_files={path for task in tasks for path in task.inputs.files})
            self._outcomes = {task.key: entry for task in tasks if (entry := self._store.find(task.key))}
        signals.note_work()
        if reused := sum(task.key in self._outcomes for task in tasks):
            self._observer.announce(f"Reusing {reused:,} of {len(tasks):,} runs, which are stored in {self._out}.")
        waiting: dict[str, Task] = {}
        for task in tasks:
            if task.key not in self._outcomes:
                waiting.setdefault(task.key, task)
        try:
            if waiting:
                self._perform(list(waiting.values()), resources)
        except KeyboardInterrupt:
            if not self._outcomes:
                raise
        done = [(case, task) for case, task in zip(cases, tasks, strict=True) if task.key in self._outcomes]
        return Runs([self._result(case, self._outcomes[task.key]) for case, task in done], reused)

    def _with_the_same_work(self, cases: Sequence[Case]) -> Sequence[Case]:
        """For the logged and generated jobs of each. A worker then has no reference to measure."""
        if not any(case.scenario._has_arrivals for case in cases):
            return cases
        from fabric.cluster.reference import References
        from fabric.study.cluster import context_for

        references, keys = References(cases[0].written, context_for(options_for(1), self._observer)), {}
        for case in {case.setup: case for case in cases}.values():
            with located(case.place):
                keys[case.setup] = {"scheduler": references.fixed(case.scenario).scheduler}
        return [replace(case, scenario=case.scenario.model_copy(update=keys[case.setup])) for case in cases]

    def _checked(self, cases: Sequence[Case], threads: int) -> list[Task]:
        """Refuse now what would fail later. One seed stands for all; a fault that only another shows fails that run."""
        finder, setups, tasks = InputFinder(self._digests), {}, []
        for number, case in enumerate(cases, start=1):
            if case.setup not in setups:
                with located(case.place):
                    inputs = finder.find(case.scenario, partial(check, case.scenario, self._observer))
                # With no folder to reuse them from, runs need only be told apart, which is quicker.
                setups[case.setup] = setup_key(case.scenario, inputs) if self._out else str(case.setup), inputs
            key, inputs = setups[case.setup]
            title = f"Run {number} of {len(cases)}: {case.title}"
            tasks.append(Task(run_key(key, case.scenario.seed), title, case.scenario, inputs, threads))
        return tasks

    def _perform(self, tasks: list[Task], resources: Resources) -> None:
        if resources.scheduler is not None:
            from fabric.study.batch.remote import run_on_dask

            with signals.prompt():
                return run_on_dask(resources.scheduler, tasks, self._keep, self._observer)
        pool = WorkerPool(tasks, self._keep, self._observer)
        needs_terminal = any(task.scenario.policy.debug for task in tasks)  # for a breakpoint's prompt
        if resources.workers is None and (resources.starts_here or needs_terminal):
            here = partial(perform, digests=self._digests, as_files=self._out is not None)
            return pool.run_here(here, is_alone=needs_terminal)
        return pool.run_in_workers(resources.workers or room_for_workers(resources.threads))

    def _keep(self, task: Task, reply: Reply) -> None:
        if error := reply.error or self._doubt(task, reply):
            self._outcomes[task.key] = error
            self._observer.announce(f"{task.title} failed: {error}")
        else:
            self._outcomes[task.key] = reply.result or self._stored(task, reply)
        if reply.result and reply.result.summary["status"] == "interrupted":
            raise KeyboardInterrupt

    def _stored(self, task: Task, reply: Reply) -> Result | Path:
        try:
            return self._store.add(task.key, reply.files, reply.read)
        except InputError as error:
            self._observer.announce(f"Warning: {error}. Until then, finished runs are kept only in memory.")
            return result_in(reply.files)

    def _doubt(self, task: Task, reply: Reply) -> str | None:
        """A result must never go under the key of files that it was not made from."""
        checked = task.inputs.files
        names = {Path(path).name for path in checked}
        for path, digest in reply.read.items():
            if checked.get(path, digest) != digest:
                return f"{path} is not as it was when the runs were checked, or differs on the worker; run them again"
            if path not in checked and Path(path).name in names and self._digests.of(path) != digest:
                return f"its worker read its own {path} in place of the input of that name; rename one of the two"
        return None

    def _result(self, case: Case, outcome: Result | Path | str) -> Result:
        if isinstance(outcome, str):
            about = {
                "name": case.scenario.name,
                "engine": case.scenario.engine.replace("auto", "packet"),
                "policy": case.policy,
            }
            failure = {"status": "failed", "error": outcome, **about, "seed": case.scenario.seed}
            return FailedResult({"format_version": FORMAT_VERSION} | failure | case.labels)
        if isinstance(outcome, Path):
            return StoredResult(summary_in(outcome) | case.labels, outcome, self._store)
        result = copy.copy(outcome)  # two cases may come to the same run
        result.summary = outcome.summary | case.labels
        return result
