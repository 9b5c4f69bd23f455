"""Reads the executor's messages and spans back: those that are done, and those that a run leaves open."""

from collections.abc import Callable

import numpy as np

from fabric.engine.core.executor.state import DONE, MESSAGES, OPEN, RUNNING, SPANS, UNUSED
from fabric.engine.core.hashing import mix_all
from fabric.engine.core.pools import Pools
from fabric.engine.protocol import Done
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.trace import Kind

MESSAGE_IDENTITY = ("op", "iteration", "target_step", "dst", "target_pass")  # the fields that tell one from all others

_LEAST_UNBOUNDED_BYTES = UNBOUNDED_BYTES // 256  # what is left of one when all its parts but one have ended


class Collector:
    """`inspect` is shown each pool's slots that are done, before they are freed."""

    def __init__(
        self, arrays: dict[str, np.ndarray], pools: Pools, inspect: Callable[[int, np.ndarray], None] | None = None
    ) -> None:
        self._arrays, self._pools, self._inspect = arrays, pools, inspect
        self._last_done_ps = 0

    @property
    def end_ps(self) -> int:
        """Of the last that was collected, or of a timeline's last rank."""
        return max(self._last_done_ps, int(self._arrays["handover"]["done_ps"][0]))

    def collect(self) -> Done:
        """Take those that are done out of their pools."""
        return self._take(MESSAGES, "messages", "acknowledged_ps"), self._take(SPANS, "spans", "end_ps")

    def collect_if_low(self, low: list[int]) -> Done:
        """Only if that frees slots that are needed, since it looks through them all."""
        if MESSAGES in low or SPANS in low:
            return self.collect()
        return self._arrays["messages"][:0], self._arrays["spans"][:0]

    def _take(self, pool: int, name: str, ended: str) -> np.ndarray:
        table = self._arrays[name]
        slots = np.flatnonzero(table["phase"] == DONE)
        done = table.take(slots)
        if self._inspect and len(slots):
            self._inspect(pool, slots)
        table["phase"][slots] = UNUSED
        self._pools.release(pool, slots)
        self._last_done_ps = max(self._last_done_ps, int(done[ended].max(initial=0)))
        return done


def open_messages(arrays: dict[str, np.ndarray], sent_bytes: np.ndarray) -> np.ndarray:
    """An unbounded flow is as large as what it has sent, which `sent_bytes` gives by connection."""
    messages = arrays["messages"].compress(arrays["messages"]["phase"] == OPEN)
    is_unbounded = messages["size_bytes"] > _LEAST_UNBOUNDED_BYTES
    if is_unbounded.any():
        by_rank = np.bincount(arrays["senders"]["rank"], sent_bytes)
        messages["size_bytes"][is_unbounded] = np.ceil(by_rank[arrays["ops"]["rank"][messages["op"][is_unbounded]]])
    return messages


def hash_messages(messages: np.ndarray) -> np.ndarray:
    """By their identity, so that a choice among them does not depend on the order of collection."""
    hashes = np.zeros(len(messages), np.int64)
    for name in MESSAGE_IDENTITY:
        hashes = mix_all(hashes, messages[name])
    return hashes


def is_in_fabric(homes: np.ndarray, messages: np.ndarray) -> np.ndarray:
    """By message: whether it leaves its NVLink domain."""
    return homes["first_host"][messages["src"]] != homes["first_host"][messages["dst"]]


def open_collectives(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Rows of op and iteration."""
    running = np.flatnonzero(arrays["op_states"]["phase"] == RUNNING)
    running = running[arrays["ops"]["kind"][running] >= Kind.ALLREDUCE]
    return np.stack([running, arrays["op_states"]["iteration"][running].astype(np.int64)], axis=1)
