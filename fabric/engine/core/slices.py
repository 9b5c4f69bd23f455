"""Loads an engine's compiled half, and runs it a slice at a time.

Kernels can return after any event, and are asked to when a slice's time is up, so that Python hears Ctrl-C.
"""

import ctypes
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fabric.inputs.limits import memory_budget, usable_cores
from fabric.jit.cache import build_ahead, load_function
from fabric.jit.compile_process import compile_apart
from fabric.jit.linking import Compiled
from fabric.jit.records import Frame, bind
from fabric.jit.sources import digest_of_module

_ENTRY_MODULES = {"packet": "windows", "flow": "events", "timeline": "entry", "fluid": "steps"}
_MOST_COMPILERS = 4  # for one engine; more would save little, as one of them must then optimise the whole
_BYTES_PER_COMPILER = 600 * 10**6  # twice its own, as other engines may be compiling too
_SLICE_S = 0.2
_OVERDUE_CPU_S = 5
_OVERDUE = "One event is taking very long. If a hook of the policy never returns, press Ctrl-C twice to leave it."
_this_thread = threading.local()


def compile_ahead(engines: list[str], announce: Callable[[str], None]) -> None:
    """Those of these that are not in the cache compile side by side. The first is the largest, and gets most cores."""
    started: list[str] = []
    for engine in engines:
        if build_ahead(*_code_of(engine, 0.5 if started else 1), announce):
            started.append(engine)
    if started:
        names = f"{', '.join(started[:-1])} and {started[-1]} engines" if started[1:] else f"{started[0]} engine"
        announce(f"Compiling the {names}, which takes 10 to 20 seconds; later runs reuse the code.")


def _code_of(engine: str, share_of_machine: float = 1) -> tuple[str, Callable[[], Compiled]]:
    module = f"fabric.engine.{engine}.kernels.{_ENTRY_MODULES[engine]}"
    return digest_of_module(module), lambda: compile_apart(module, "run_slice", _count_compilers(share_of_machine))


def _count_compilers(share_of_machine: float) -> int:
    room = min(usable_cores(), memory_budget().spare_bytes // _BYTES_PER_COMPILER)
    return min(max(math.ceil(share_of_machine * room), 1), _MOST_COMPILERS)


class Kernels:
    """An engine's kernel `run_slice` takes these frames, and returns zero only if it fails."""

    def __init__(self, engine: str, frames: list[type[Frame]], announce: Callable[[str], None]) -> None:
        compile_ahead([engine], announce)
        self.address = load_function(*_code_of(engine), announce)
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * len(frames))(self.address)
        self._engine, self._frames, self._announce = engine, frames, announce
        self.raised: list[BaseException] = []  # by hooks

    def enter(self, arrays_by_thread: list[dict[str, np.ndarray]], statuses: np.ndarray) -> int:
        """On new threads, as a hook may never return. Once one ends, all are asked to. Returns the first's value."""
        must_return = statuses["must_return"]
        calls = [_Call(self._entry, self._frames, arrays, must_return) for arrays in arrays_by_thread]
        threads = [threading.Thread(target=call.run, daemon=True) for call in calls]
        must_return.fill(0)
        try:
            for thread in reversed(threads):
                thread.start()
            threads[0].join(_SLICE_S)
        finally:
            must_return.fill(1)
        for thread in threads:
            self._wait_for(thread)
        for call in calls:
            self._check(call)
        return calls[0].returned

    def enter_here(self, arrays: dict[str, np.ndarray], status: np.ndarray) -> None:
        """For kernels that call no hook. A thread for each slice would cost a small run a tenth of its time."""
        call = _Call(self._entry, self._frames, arrays, status["must_return"])
        status["must_return"] = 0
        with _ticker.asking(status["must_return"]):
            call.run()
        self._check(call)

    def _check(self, call: "_Call") -> None:
        if not call.returned:
            cause = call.raised[-1] if call.raised else None
            raise RuntimeError(f"the {self._engine} engine failed; please report this") from cause
        self.raised += call.raised

    def _wait_for(self, thread: threading.Thread) -> None:
        overdue_s = time.process_time() + _OVERDUE_CPU_S
        while thread.is_alive():
            thread.join(_SLICE_S)
            if time.process_time() > overdue_s:
                self._announce(_OVERDUE)
                overdue_s = float("inf")


class _Call:
    """One thread's part in a slice. It holds its arrays, since one that is stuck in a hook outlives its run."""

    def __init__(
        self, entry: Any, frames: list[type[Frame]], arrays: dict[str, np.ndarray], must_return: np.ndarray
    ) -> None:
        self._entry, self._arrays, self._must_return = entry, arrays, must_return
        self._bound = [bind(frame, arrays) for frame in frames]
        self.returned = 0
        self.raised: list[BaseException] = []
        if not isinstance(sys.unraisablehook, _Listener):
            sys.unraisablehook = _Listener(sys.unraisablehook)

    def run(self) -> None:
        _this_thread.raised = self.raised
        try:
            self.returned = self._entry(*(frame.ctypes.data for frame in self._bound))
        finally:
            del _this_thread.raised
            self._must_return.fill(1)


class _Ticker:
    """Sets flags a few times a second. Its one thread serves slice after slice, and ends when it finds none."""

    def __init__(self) -> None:
        self._flags: dict[int, np.ndarray] = {}
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @contextmanager
    def asking(self, flags: np.ndarray) -> Iterator[None]:
        try:
            with self._lock:
                self._flags[id(flags)] = flags
                if not (self._thread and self._thread.is_alive()):
                    self._thread = threading.Thread(target=self._tick, daemon=True)
                    self._thread.start()
            yield
        finally:
            with self._lock:
                self._flags.pop(id(flags), None)

    def _tick(self) -> None:
        while True:
            time.sleep(_SLICE_S)
            with self._lock:
                for flags in self._flags.values():
                    flags.fill(1)
                if not self._flags:
                    self._thread = None
                    return


_ticker = _Ticker()


class _Listener:
    """Compiled code cannot pass an exception up, and hands it to `sys.unraisablehook`."""

    def __init__(self, usual: Callable[[Any], object]) -> None:
        self._usual = usual

    def __call__(self, report: Any) -> None:
        if hasattr(_this_thread, "raised"):
            _this_thread.raised.append(report.exc_value)
        else:
            self._usual(report)
