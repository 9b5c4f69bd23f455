"""Loads the compiled engine, and runs a slice of it on one or more threads."""

import ctypes
import sys
import threading
from collections.abc import Callable

import numpy as np

from fabric.engine.packet.layout import Arrays
from fabric.engine.packet.state import DONE_TICKETS, IS_RUNNING, Sim, Worker
from fabric.engine.state import NEVER, Status
from fabric.native.cache import Compiled, digest_of_module, load_function
from fabric.native.records import aligned_zeros, bind, new_table
from fabric.policy.call import Call


def load_engine(announce: Callable[[str], None]) -> Callable[[int], int]:
    def build() -> Compiled:
        announce("Compiling the packet engine, which takes about half a minute; later runs reuse it.")
        from fabric.engine.packet.kernels.windows import run_slice
        from fabric.native.compiler import compile_entry

        return compile_entry(run_slice)

    address = load_function(digest_of_module("fabric.engine.packet.kernels.windows"), build)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)


class Threads:
    def __init__(self, engine: Callable[[int], int], arrays: Arrays, stocks: np.ndarray) -> None:
        self._engine, self._arrays = engine, arrays
        count = len(stocks)
        arrays["workers"], arrays["statuses"], calls = (new_table(record, count) for record in (Worker, Status, Call))
        arrays["workers"]["index"], calls["mtu_bytes"] = np.arange(count), arrays["settings"]["mtu_bytes"]
        self._own = [
            {
                "worker": arrays["workers"][thread : thread + 1],
                "status": arrays["statuses"][thread : thread + 1],
                "call": calls[thread : thread + 1],
                "stocks": stocks[thread],
                "control_header": aligned_zeros(len(arrays["fresh_header"]), np.dtype(np.int64)),
            }
            for thread in range(count)
        ]
        self.raised: list[BaseException] = []  # by compiled code, which cannot pass an exception up

    def run_slice(self) -> None:
        leader, *others = [bind(Sim, self._arrays | own) for own in self._own]
        shared, returned = self._arrays["shared"], [1] * len(self._own)

        def run(thread: int, frame: np.ndarray) -> None:
            returned[thread] = self._engine(frame.ctypes.data)
            if not returned[thread]:
                self._arrays["statuses"]["must_return"], shared[DONE_TICKETS] = 1, NEVER  # or the leader would wait

        helpers = [threading.Thread(target=run, args=numbered) for numbered in enumerate(others, start=1)]
        self._arrays["statuses"]["must_return"], shared[IS_RUNNING] = 0, 1
        hook, sys.unraisablehook = sys.unraisablehook, lambda report: self.raised.append(report.exc_value)
        try:
            for helper in helpers:
                helper.start()
            run(0, leader)
        finally:
            shared[IS_RUNNING] = 0
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
            sys.unraisablehook = hook
        if not all(returned):
            raise RuntimeError("the packet engine failed; please report this") from next(iter(self.raised), None)
