"""Loads the compiled engine, and runs a slice of it on one or more threads."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable

import numpy as np

from fabric.engine.packet.kernels.agenda import NO_EVENT, SPARE_EVENTS
from fabric.engine.packet.layout import Arrays
from fabric.engine.packet.state.codes import IS_RUNNING, MAILBOXES
from fabric.engine.packet.state.packets import Event, Mail
from fabric.engine.packet.state.run import Worker
from fabric.engine.packet.state.sim import Sim
from fabric.engine.state import Status
from fabric.native.cache import Compiled, digest_of_module, load_function
from fabric.native.records import NONE, aligned_zeros, bind, grown, new_table
from fabric.policy.call import Call

_TELLING_SLICE_S = 0.01  # a shorter one says little of how busy the machine is
_MOST_SLICES_PER_TRIAL = 32


def load_engine(announce: Callable[[str], None]) -> Callable[[int], int]:
    def build() -> Compiled:
        announce("Compiling the packet engine, which takes about half a minute; later runs reuse it.")
        from fabric.engine.packet.kernels.windows import run_slice
        from fabric.native.compiler import compile_entry

        return compile_entry(run_slice)

    address = load_function(digest_of_module("fabric.engine.packet.kernels.windows"), build)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)


class Threads:
    def __init__(self, engine: Callable[[int], int], arrays: Arrays, stocks: np.ndarray, events: int) -> None:
        self._engine, self._arrays = engine, arrays
        count = len(stocks)
        arrays["workers"], arrays["statuses"], calls = (new_table(record, count) for record in (Worker, Status, Call))
        arrays["workers"]["index"], calls["mtu_bytes"] = np.arange(count), arrays["settings"]["mtu_bytes"]
        mailboxes = count * MAILBOXES * arrays["settings"]["mailbox_stride"][0]
        arrays["last_mail"], arrays["mailed"] = (
            np.full(mailboxes, NONE, np.int32),
            aligned_zeros(mailboxes // 64, np.dtype(np.int64)),
        )
        arrays["mailed_words"] = aligned_zeros(count * MAILBOXES, np.dtype(np.int64))
        arrays["workers"]["wanted_events"] = events + SPARE_EVENTS
        self._own = [
            {
                "worker": arrays["workers"][thread : thread + 1],
                "status": arrays["statuses"][thread : thread + 1],
                "call": calls[thread : thread + 1],
                "scratch": new_table(Mail, 1),
                "stocks": stocks[thread],
                "control_header": aligned_zeros(len(arrays["fresh_header"]), np.dtype(np.int64)),
            }
            | {name: new_table(Event, 0) for name in ("unsorted", "sorted", "heap")}
            for thread in range(count)
        ]
        self._active, self._slices_until_trial, self._shortfalls = count, 0, 0
        self.raised: list[BaseException | None] = []  # by compiled code, which cannot pass an exception up

    def run_slice(self) -> None:
        for own in self._own:
            _make_room_for_events(own)
        frames = [bind(Sim, self._arrays | own) for own in self._own]
        shared, returned = self._arrays["shared"], [1] * len(frames)

        def run(thread: int) -> None:
            returned[thread] = self._engine(frames[thread].ctypes.data)
            if not returned[thread]:
                self._arrays["statuses"]["must_return"] = 1  # or the leader would wait for this thread's claim
            if thread == 0:
                shared[IS_RUNNING] = 0

        # Even the leader is not the main thread, which must stay free to hear Ctrl-C.
        wanted = np.flatnonzero((np.arange(len(frames)) < self._active) | (self._arrays["workers"]["claimed"] > 0))
        threads = [threading.Thread(target=run, args=[thread], daemon=True) for thread in wanted.tolist()]
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        self._arrays["statuses"]["must_return"], shared[IS_RUNNING] = 0, 1
        hook, sys.unraisablehook = sys.unraisablehook, lambda report: self.raised.append(report.exc_value)
        try:
            for thread in reversed(threads):
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            shared[IS_RUNNING], sys.unraisablehook = 0, hook
        if not all(returned):
            raise RuntimeError("the packet engine failed; please report this") from next(iter(self.raised), None)
        self._fit_to_machine(time.process_time() - cpu_s, time.perf_counter() - wall_s)

    def _fit_to_machine(self, cpu_s: float, wall_s: float) -> None:
        """A thread that loses its core holds up a window. So use only the cores that came, and now and then try all."""
        if wall_s < _TELLING_SLICE_S:
            return
        if self._active == len(self._own):
            cores = min(max(round(cpu_s / wall_s), 1), len(self._own))
            self._shortfalls = self._shortfalls + 1 if cores < len(self._own) else 0
            if self._shortfalls > 1:  # one may be chance
                self._active, self._slices_until_trial = cores, min(2 * self._shortfalls**2, _MOST_SLICES_PER_TRIAL)
        else:
            self._slices_until_trial -= 1
            self._active = self._active if self._slices_until_trial else len(self._own)


def _make_room_for_events(own: Arrays) -> None:
    before, wanted = len(own["heap"]), own["worker"]["wanted_events"][0]
    if wanted >= before:
        for name in ("unsorted", "sorted", "heap"):
            own[name] = grown(own[name], 2 * wanted)
        own["heap"]["key"][before:], own["heap"]["key"][0] = NO_EVENT, -1
        own["bucket_starts"] = np.zeros(2 * len(own["sorted"]), np.int32)
