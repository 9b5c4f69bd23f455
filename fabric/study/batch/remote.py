"""Tasks on a Dask cluster, whose workers need share no disk with this machine."""

import hashlib
import os
import shutil
import signal
import sys
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from fabric.inputs.errors import InputError
from fabric.inputs.extras import import_extra
from fabric.scenario.paths import with_paths
from fabric.study.batch.inputs import canonical, is_users
from fabric.study.batch.local import Keep
from fabric.study.batch.mirror import Origin, forget, perform_away
from fabric.study.batch.store import own_version
from fabric.study.batch.tasks import Reply, Task
from fabric.study.execute import Observer

CONNECT_S = 10.0
_SLURM_SETTINGS = "under jobqueue.slurm in ~/.config/dask/jobqueue.yaml (docs/guide/studies.md has an example)"


@dataclass(frozen=True)
class SlurmJobs:
    """A cluster to start for this batch alone, as dask-jobqueue's own settings describe it."""

    count: int


def run_on_dask(scheduler: object, tasks: Sequence[Task], keep: Keep, observer: Observer) -> None:
    distributed = import_extra("distributed", "dask")
    import_path = tuple(path for path in map(os.path.realpath, sys.path) if is_users(path) and Path(path).is_dir())
    origin = Origin(uuid.uuid4().hex, own_version(), str(Path.cwd()), import_path)
    with _connected(scheduler) as client:
        if not client.nthreads():
            observer.announce("The cluster has no workers yet; waiting for them.")
        pending: dict[Any, Task] = {}
        try:
            pending.update(_submitted(client, origin, tasks))
            for future in distributed.as_completed(list(pending), loop=client.loop):
                task = pending.pop(future)
                observer.on_run(task.title)
                keep(task, _reply_of(future))
                future.release()
        finally:
            with suppress(Exception):  # the cluster may be gone
                if client.status == "running":
                    client.cancel(list(pending))
                    client.run(forget, origin.batch, on_error="ignore", callback_timeout=CONNECT_S)


def _submitted(client: Any, origin: Origin, tasks: Sequence[Task]) -> Iterator[tuple[Any, Task]]:
    @cache
    def parcel(files: tuple[tuple[str, str], ...]) -> Any:
        """It is a task, not scattered data, so that the scheduler can give it to a worker that replaces a lost one."""
        contents = _Parcel({path: _read(path, digest) for path, digest in files})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(_Parcel.opened, contents, key=f"inputs-{uuid.uuid4().hex}")

    for number, task in enumerate(tasks):
        folders = defaultdict(list)
        for path, digest in task.inputs.files.items():
            folders[str(Path(path).parent)].append((path, digest))
        parcels = [parcel(tuple(files)) for files in folders.values()]
        portable, moved = _with_canonical_paths(task, {*folders, *task.inputs.files})
        key = f"run-{uuid.uuid4().hex}"
        yield client.submit(perform_away, origin, portable, moved, *parcels, key=key, priority=-number), task


class _Parcel:
    """Dask would search a bare dict for tasks."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files

    def opened(self) -> dict[str, bytes]:
        return self._files


def _read(path: str, digest: str) -> bytes:
    with suppress(OSError):
        if hashlib.sha256(data := Path(path).read_bytes()).hexdigest() == digest:
            return data
    raise InputError(f"{path}: changed while the runs were being checked; start them again")


def _with_canonical_paths(task: Task, shipped: set[str]) -> tuple[Task, frozenset[str]]:
    moved = set()

    def spelled(path: str) -> str:
        if canonical(path) not in shipped:
            return path
        moved.add(canonical(path))
        return canonical(path)

    return replace(task, scenario=with_paths(task.scenario, spelled)), frozenset(moved)


def _reply_of(future: Any) -> Reply:
    try:
        return future.result()
    except ModuleNotFoundError as error:
        return Reply(error=f"the cluster has no module {error.name}; install fabricsim on its scheduler and workers")
    except Exception as error:  # its workers kept dying, or the scheduler did
        return Reply(error=f"Dask gave it up: {type(error).__name__}: {error}")


@contextmanager
def _connected(scheduler: object) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    with ExitStack() as opened:
        if isinstance(scheduler, SlurmJobs):
            scheduler = opened.enter_context(_slurm_cluster(scheduler.count))
        if isinstance(scheduler, distributed.Client):
            yield scheduler
            return
        if not (scheduler.strip() if isinstance(scheduler, str) else hasattr(scheduler, "scheduler_address")):
            raise InputError(f"scheduler: {scheduler!r} will not do; give an address, or Dask's client or cluster")
        try:
            client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"scheduler: cannot reach {scheduler} ({error}); give the address that `dask scheduler` printed"
            ) from None
        yield opened.enter_context(client)


@contextmanager
def _slurm_cluster(jobs: int) -> Iterator[Any]:
    jobqueue = import_jobqueue()
    settings = import_extra("dask", "dask").config.get("jobqueue.slurm")
    options = settings.get("scheduler-options") or {}
    if not shutil.which("sbatch"):
        raise InputError("--slurm: there is no sbatch here; run this on the cluster's login node")
    if not (settings.get("cores") and settings.get("memory")):
        raise InputError(f"--slurm: the size of a job is not set; give cores and memory {_SLURM_SETTINGS}")
    # Whoever reaches a scheduler can run code as its user, so it never listens on every network by default.
    if not (settings.get("interface") or options.keys() & {"host", "interface"}):
        raise InputError(f"--slurm: the cluster's network is not set; give its interface {_SLURM_SETTINGS}")
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"} | options
    # Even with no dashboard, a worker serves HTTP on every interface. A later address overrides this.
    worker_arguments = ["--dashboard-address", "127.0.0.1:0", *(settings.get("worker-extra-args") or ())]
    with ExitStack() as opened:
        try:
            cluster = jobqueue.SLURMCluster(scheduler_options=options, worker_extra_args=worker_arguments)
            opened.callback(_close, cluster)
            cluster.sync(_submit_jobs, cluster, jobs)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"--slurm: the jobs did not start: {error}\nCheck the settings {_SLURM_SETTINGS}"
            ) from None
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # replaces those that reach their time limit
        yield cluster


async def _submit_jobs(cluster: Any, jobs: int) -> None:
    """Left to itself, the cluster would only log that sbatch refuses them, and we would wait for ever."""
    cluster.scale(jobs=jobs)
    await cluster


def _close(cluster: Any) -> None:
    with suppress(AssertionError):  # its last step checks that every job was stopped, even one that was refused
        cluster.close()


def import_jobqueue() -> Any:
    """Importing it makes Ctrl-C exit at once, which would lose the finished runs."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        return import_extra("dask_jobqueue", "dask")
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)
