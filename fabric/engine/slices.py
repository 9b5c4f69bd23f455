"""Loads an engine's compiled half, and runs it a slice at a time.

Kernels never run on the caller's thread, which must stay free to hear Ctrl-C, and to ask them to return in time.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fabric.native.apart import compile_apart
from fabric.native.cache import load_function
from fabric.native.linking import Compiled
from fabric.native.records import Frame, bind
from fabric.native.sources import digest_of_module

_SLICE_S = 0.2
_OVERDUE_CPU_S = 5
_OVERDUE = "One event is taking very long. If a hook of the policy never returns, press Ctrl-C twice to leave it."


class Kernels:
    """`module` has the kernel `run_slice`, which takes these frames and returns zero only if it fails."""

    def __init__(self, engine: str, module: str, frames: list[type[Frame]], announce: Callable[[str], None]) -> None:
        def build() -> Compiled:
            announce(f"Compiling the {engine} engine, which takes about half a minute; later runs reuse it.")
            return compile_apart(module, "run_slice")

        address = load_function(digest_of_module(module), build, announce)
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * len(frames))(address)
        self._engine, self._frames, self._announce = engine, frames, announce
        self.raised: list[BaseException] = []  # by hooks

    def run_slice(self, arrays_by_thread: list[dict[str, np.ndarray]], statuses: np.ndarray) -> int:
        """Returns what the first thread does. Once any has returned, the others are asked to."""
        if not isinstance(sys.unraisablehook, _Listener):
            sys.unraisablehook = _Listener(sys.unraisablehook)
        must_return = statuses["must_return"]
        threads = [_Thread(self._entry, self._frames, arrays, must_return) for arrays in arrays_by_thread]
        must_return[:] = 0
        try:
            for thread in reversed(threads):
                thread.start()
            threads[0].join(_SLICE_S)
        finally:
            must_return[:] = 1
        for thread in threads:
            self._wait_for(thread)
            if not thread.returned:
                cause = thread.raised[-1] if thread.raised else None
                raise RuntimeError(f"the {self._engine} engine failed; please report this") from cause
            self.raised += thread.raised
        return threads[0].returned

    def _wait_for(self, thread: threading.Thread) -> None:
        overdue_s = time.process_time() + _OVERDUE_CPU_S
        while thread.is_alive():
            thread.join(_SLICE_S)
            if time.process_time() > overdue_s:
                self._announce(_OVERDUE)
                overdue_s = float("inf")


class _Thread(threading.Thread):
    """It holds its arrays, since one that is stuck in a hook outlives its run."""

    def __init__(
        self, entry: Any, frames: list[type[Frame]], arrays: dict[str, np.ndarray], must_return: np.ndarray
    ) -> None:
        super().__init__(daemon=True)
        self._entry, self._arrays, self._must_return = entry, arrays, must_return
        self._bound = [bind(frame, arrays) for frame in frames]
        self.returned = 0
        self.raised: list[BaseException] = []

    def run(self) -> None:
        self.returned = self._entry(*(frame.ctypes.data for frame in self._bound))
        self._must_return[:] = 1


class _Listener:
    """Compiled code cannot pass an exception up, and hands it to `sys.unraisablehook`."""

    def __init__(self, usual: Callable[[Any], object]) -> None:
        self._usual = usual

    def __call__(self, report: Any) -> None:
        if isinstance(thread := threading.current_thread(), _Thread) and report.exc_value:
            thread.raised.append(report.exc_value)
        else:
            self._usual(report)
