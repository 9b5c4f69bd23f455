"""The packet engine, stopped at chosen instants. All that the environment knows of the engine's insides is here."""

from typing import Any

import numpy as np

from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import EngineOptions, drive
from fabric.jit.records import NEVER
from fabric.plan.prepare import Prepared
from fabric.results.recorder import Recorder
from fabric.study.execute import Observer
from fabric.study.steps import explain_steps

_AGENT = 0  # the scenario's own policy comes first, in the mix and in each connection's state
_OPTIONS = EngineOptions(pool_slots=1024)  # small pools make a quick reset, and grow if they must


class Stepped:
    """Connections go by their slots, which last for the run."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._recorder = prepared, Recorder(prepared.plan)
        self.engine = PacketEngine(prepared.plan, _OPTIONS, Observer().announce)
        self.engine.keeps_slots, self.arrays = True, self.engine.arrays
        self.time_ps = prepared.plan.program.start_ps  # every event before it has run

    def run_until(self, time_ps: int) -> None:
        def has_arrived() -> bool:
            # With nothing left to happen, the run ends instead.
            self.engine.pause_ps = time_ps if self._next_ps < self._prepared.plan.stop_ps else NEVER
            return self.engine.is_paused

        self.time_ps = time_ps
        for done in drive(self.engine, has_arrived):
            if any(map(len, done)):
                self._recorder.add(*done)

    @property
    def quiet_until_ps(self) -> int:
        """Nothing happens before then."""
        return max(self.time_ps, self._next_ps)

    @property
    def _next_ps(self) -> int:
        return min(self.engine.next_event_ps, self.engine.next_fault_ps)

    @property
    def states(self) -> np.ndarray:
        """By slot, the agent's `State`, to read and write until the engine next runs."""
        words, slots = self.arrays["sender_states"], len(self.arrays["senders"])
        dtype = self._prepared.plan.mix.policies[_AGENT].records["State"].dtype
        return np.ndarray(slots, dtype, words, strides=[words.nbytes // slots])  # other policies' lie between

    def are_busy(self) -> np.ndarray:
        """By slot: whether the agent governs it, and it has anything outstanding."""
        senders = self.arrays["senders"]
        return (
            (senders["policy"] == _AGENT) & (senders["hooks"] != 0) & (senders["acked_packet"] < senders["end_packet"])
        )

    def in_order(self, slots: np.ndarray) -> np.ndarray:
        """Jobs' ranks, and then flows, as the scenario lists them."""
        senders = self.arrays["senders"][slots]
        return slots[np.lexsort([senders[name] for name in ("queue_pair", "dst", "rank")])]

    def hosts(self, slots: np.ndarray) -> np.ndarray:
        """Rows of source and destination."""
        return np.stack([self.arrays["senders"][end][slots] for end in ("src", "dst")], axis=1)

    def summary(self) -> dict[str, Any]:
        """Call once, when the run is over."""
        record = self._recorder.finish(self.engine.outcome(), self._prepared.assumptions)
        explain_steps(self._prepared.plan, record, Observer().announce)
        return record.summary
