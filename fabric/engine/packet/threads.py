"""What each thread of the packet engine has to itself, and how many of them a slice uses."""

import time

import numpy as np

from fabric.engine.core.executor.state import Status
from fabric.engine.core.pools import grow
from fabric.engine.core.slices import Kernels
from fabric.engine.core.state import PacketEvent
from fabric.engine.packet.kernels.event_queue import SPARE_EVENTS
from fabric.engine.packet.state import (
    BUCKETS,
    DELAY_BUCKETS,
    QUEUE_BUCKETS,
    TICKET_CELLS,
    WINDOW_QUEUES,
    Contender,
    Worker,
)
from fabric.jit.records import NONE, Arrays, aligned_zeros, new_table
from fabric.policy.call import Call, CandidateRecord

_TELLING_SLICE_S = 0.01  # a shorter one says little of how busy the machine is
_MOST_SLICES_PER_TRIAL = 32


class Threads:
    def __init__(self, kernels: Kernels, arrays: Arrays, free_lists: np.ndarray, events: int) -> None:
        self._kernels, self._arrays = kernels, arrays
        count = len(free_lists)
        arrays["workers"], arrays["statuses"], calls = (new_table(record, count) for record in (Worker, Status, Call))
        arrays["workers"]["index"] = np.arange(count)
        for name in ("mtu_bytes", "ack_every", "chooses_path"):
            calls[name] = arrays["settings"][name]
        window_queues = count * WINDOW_QUEUES * arrays["settings"]["queue_stride"][0]
        arrays["last_events"] = np.full(window_queues, NONE, np.int32)
        arrays["has_events"] = aligned_zeros(window_queues // 64, np.dtype(np.int64))
        arrays["has_events_words"] = aligned_zeros(count * WINDOW_QUEUES, np.dtype(np.int64))
        arrays["tickets"] = aligned_zeros((1 + count) * TICKET_CELLS, np.dtype(np.int64))
        arrays["workers"]["wanted_events"] = events + SPARE_EVENTS
        queues = int(arrays["settings"]["queue_histograms"][0])
        arrays["delay_counts"] = np.zeros((count, DELAY_BUCKETS), np.int64)
        arrays["queue_ticks"] = np.zeros((count, queues * QUEUE_BUCKETS), np.int64)
        self._own = [
            {
                "worker": arrays["workers"][thread : thread + 1],
                "status": arrays["statuses"][thread : thread + 1],
                "call": calls[thread : thread + 1],
                "scratch": new_table(PacketEvent, 1),
                "candidates": new_table(CandidateRecord, int(arrays["nodes"]["ports"].max())),
                "free_lists": free_lists[thread],
                "control_header": aligned_zeros(len(arrays["fresh_header"]), np.dtype(np.int64)),
                "delay_counts": arrays["delay_counts"][thread],
                "queue_ticks": arrays["queue_ticks"][thread],
                "contenders": new_table(Contender, 0),
                "outbox": new_table(PacketEvent, 0),
                "outbox_places": np.zeros(0, np.int32),
                "first_events": np.zeros(BUCKETS, np.int32),
                "used_buckets": aligned_zeros(BUCKETS // 64, np.dtype(np.int64)),
            }
            for thread in range(count)
        ]
        self._active, self._slices_until_trial, self._shortfalls = count, 0, 0

    def arrays_of(self, thread: int) -> Arrays:
        """Every member of its `Sim`, until a table next grows."""
        _make_room_for_events(self._own[thread])
        return self._arrays | self._own[thread]

    def run(self) -> None:
        claims = self._arrays["workers"]["claimed"].tolist()
        members = [self.arrays_of(thread) for thread, claimed in enumerate(claims) if thread < self._active or claimed]
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        self._kernels.enter(members, self._arrays["statuses"])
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
    wanted = int(own["worker"]["wanted_events"][0])
    if wanted >= len(own["contenders"]):
        grow(own, dict.fromkeys(("contenders", "outbox", "outbox_places"), 2 * wanted))
