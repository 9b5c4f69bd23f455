"""Tasks on this machine's cores."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from fabric.inputs.limits import memory_budget, usable_cores
from fabric.study import signals
from fabric.study.batch.tasks import Reply, Task
from fabric.study.batch.worker import Worker
from fabric.study.execute import Observer, peak_rss_bytes

PATIENCE_S = 1.5  # a batch that is over by then never starts a process
WORTH_A_WORKER_S = 3.0  # of waiting work; a worker takes about half of this to start
_POLL_S = 0.1
_MEMORY_MARGIN = 1.5

Keep = Callable[[Task, Reply], None]


def room_for_workers(threads: int) -> int:
    """As many as there are cores for, and memory if each grows a little larger than this process has."""
    own_bytes = peak_rss_bytes()
    memory_bytes = own_bytes + memory_budget().spare_bytes
    return max(1, int(min(usable_cores() / threads, memory_bytes / (_MEMORY_MARGIN * own_bytes))))


class WorkerPool:
    """Takes tasks from one queue, in order. Each worker process has a thread here that waits on it."""

    def __init__(self, tasks: Sequence[Task], keep: Keep, observer: Observer) -> None:
        self._waiting, self._keep, self._observer = deque(tasks), keep, observer
        self._threads = tasks[0].threads
        self._unfinished = len(tasks)
        self._latest: Task | None = None
        self._workers: list[tuple[Worker, threading.Thread]] = []
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._raised: BaseException | None = None
        self._run_s, self._begun_s = 0.0, time.monotonic()  # of this process's last run, and of its present one

    def run_in_workers(self, count: int) -> None:
        try:
            for _ in range(min(count, len(self._waiting))):
                self._start_worker(is_spare=False)
            self._wait()
        finally:
            self._close()

    def run_here(self, perform: Callable[[Task, Observer], Reply], is_alone: bool) -> None:
        """This process starts at once. Workers join it only if there is enough to do, and so never slow it down."""
        starter = threading.Thread(target=None if is_alone else self._start_as_needed, daemon=True)
        try:
            starter.start()
            while task := self._take():
                self._begun_s = time.monotonic()
                reply = perform(task, self._follower(task))
                self._run_s = time.monotonic() - self._begun_s
                self._finish(task, reply)
            self._wait()
        finally:
            self._is_over.set()
            starter.join()
            self._close()

    def _wait(self) -> None:
        while not self._is_over.wait(_POLL_S):
            signals.raise_if_interrupted()

    def _start_as_needed(self) -> None:
        self._is_over.wait(PATIENCE_S)
        while not self._is_over.is_set():
            waiting_s = len(self._waiting) * max(self._run_s, time.monotonic() - self._begun_s)
            wanted = min(len(self._waiting), int(waiting_s / WORTH_A_WORKER_S), room_for_workers(self._threads) - 1)
            for _ in range(wanted - len(self._workers)):
                self._start_worker(is_spare=True)
            self._is_over.wait(_POLL_S)

    def _start_worker(self, is_spare: bool) -> None:
        worker = Worker()
        thread = threading.Thread(target=self._serve, args=(worker, is_spare), daemon=True)
        thread.start()
        self._workers.append((worker, thread))

    def _serve(self, worker: Worker, is_spare: bool) -> None:
        try:
            # A spare that cannot start leaves the tasks to this process. Any other has to say why they fail.
            while self._waiting and (worker.start() or not is_spare) and (task := self._take()):
                reply = worker.perform(task, self._follower(task))
                if not self._is_over.is_set():
                    self._finish(task, reply)
        except BaseException as error:
            self._raised = error
            self._is_over.set()
        finally:
            worker.release()

    def _follower(self, task: Task) -> Observer:
        return _Follower(self._observer, lambda: self._latest is task)

    def _take(self) -> Task | None:
        with self._lock:
            if self._is_over.is_set() or not self._waiting:
                return None
            self._latest = self._waiting.popleft()
            self._observer.on_run(self._latest.title)
            return self._latest

    def _finish(self, task: Task, reply: Reply) -> None:
        with self._lock:
            self._keep(task, reply)
            self._unfinished -= 1
            if not self._unfinished:
                self._is_over.set()

    def _close(self) -> None:
        self._is_over.set()
        for worker, _ in self._workers:
            worker.close()
        for _, thread in self._workers:
            thread.join()
        if self._raised:
            raise self._raised


class _Follower(Observer):
    """There is one progress bar, and it follows the run that began last."""

    def __init__(self, observer: Observer, is_latest: Callable[[], bool]) -> None:
        self._observer, self._is_latest = observer, is_latest

    def announce(self, notice: str) -> None:
        self._observer.announce(notice)

    def on_progress(self, share: float, now_s: float) -> None:
        if self._is_latest():
            self._observer.on_progress(share, now_s)
