"""The packet engine, stopped at chosen instants. All that the environment knows of the engine's insides is here."""

from typing import Any

import numpy as np

from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.simulation import Simulation, Tuning
from fabric.engine.state import NEVER
from fabric.results.record import Recorder
from fabric.study.execute import Observer
from fabric.study.prepare import assumptions_of

_AGENT = 0  # the scenario's own policy comes first, in the mix and in each connection's state
_TUNING = Tuning(pool_slots=1024)  # small pools make a quick reset, and grow if they must


class Stepped(Simulation):
    """The end of a step is a fault that changes nothing. Connections go by their slots, which last for the run."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, _TUNING, Observer().announce)
        self._recorder = Recorder(model)
        self.time_ps = model.program.start_ps  # every event before it has run

    def run_until(self, time_ps: int) -> None:
        self.time_ps = time_ps
        while not self.is_over and not (self._next_fault_ps() == time_ps and self._has_reached(time_ps)):
            done = self.advance()
            if any(map(len, done)):
                self._recorder.add(*done)

    @property
    def quiet_until_ps(self) -> int:
        """Nothing happens before then."""
        return max(self.time_ps, min(int(self._clock["next_ps"]), super()._next_fault_ps()))

    @property
    def has_finished(self) -> bool:
        return self._is_finished()

    @property
    def states(self) -> np.ndarray:
        """By slot, the agent's `State`, to read and write until the engine next runs."""
        words, slots = self.arrays["sender_states"], len(self.arrays["senders"])
        dtype = self._model.mix.policies[_AGENT].records["State"].dtype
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
        self._recorder.add(*self.collect())
        return self._recorder.finish(self.outcome(), assumptions_of(self._model)).summary

    def _remembers_slots(self) -> bool:
        return True

    def _next_fault_ps(self) -> int:
        fault_ps, clock = super()._next_fault_ps(), self._clock
        has_future = clock["is_open"] or min(clock["next_ps"], fault_ps) < self._limit_ps
        must_pause = has_future and self.time_ps < self._limit_ps and not self._is_finished()
        return min(fault_ps, self.time_ps if must_pause else NEVER)
