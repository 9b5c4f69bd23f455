"""Drives the packet engine in slices. Between them it collects results, grows pools and extends the series."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fabric.engine.outcome import Outcome
from fabric.engine.packet.bins import Bins, first_width_ps
from fabric.engine.packet.diagnosis import explain_failure, explain_standstill, is_doomed
from fabric.engine.packet.layout import Model, lay_out, rows_per_slot
from fabric.engine.packet.partitions import partition
from fabric.engine.packet.state import MAIL_CHUNKS, POOLS
from fabric.engine.packet.threads import Threads, load_engine
from fabric.engine.pools import Pools
from fabric.engine.state import DONE, MESSAGES, NEVER, OPEN, RUNNING, SPANS, UNUSED
from fabric.inputs.errors import InputError
from fabric.inputs.units import MAX_TIME_PS
from fabric.policy.compiled import hooks_address
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.trace import Kind

_COUNTERS = ("data_packet_hops", "retransmits", "timeouts", "sent_packets", "delivered_packets", "discarded_packets")
_MOST_BINS_PER_WINDOW = 16
_LAST_PS = 3 * MAX_TIME_PS // 2


@dataclass(frozen=True)
class Tuning:
    """None of these changes a result."""

    threads: int = 1
    slice_events: int = 500_000
    pool_slots: int = 8192
    partition_ports: int | None = None
    patience_events: int = 100_000_000  # with no data delivered and no op finished; then the run is stuck


class Simulation:
    def __init__(self, model: Model, tuning: Tuning, announce: Callable[[str], None]) -> None:
        self._model, self._tuning = model, tuning
        policy_address = hooks_address(model.policy, announce)
        engine = load_engine(announce)
        partitions = partition(model.fabric, tuning.partition_ports)
        longest_ps = _MOST_BINS_PER_WINDOW * first_width_ps(model)
        self.arrays = lay_out(
            model, replace(partitions, lookahead_ps=min(partitions.lookahead_ps, longest_ps)), policy_address
        )
        self._clock = self.arrays["clock"][0]
        self._bins = Bins(self.arrays, model)
        self._pools = Pools(self.arrays, rows_per_slot(self.arrays), tuning.threads)
        self._pools.restock(dict.fromkeys(range(POOLS), tuning.pool_slots) | {MAIL_CHUNKS: tuning.pool_slots // 8})
        self._threads = Threads(engine, self.arrays, self._pools.stocks, tuning.pool_slots // 8)
        self._limit_ps = int(self._clock["stop_ps"])
        self._progress = self._events_at_progress = self._sent_at_progress = self._last_done_ps = 0
        self.is_over = False

    @property
    def now_ps(self) -> int:
        return int(self.arrays["workers"]["last_event_ps"].max())

    @property
    def delivered_bytes(self) -> int:
        return self._total("delivered_bytes")

    def advance(self) -> tuple[np.ndarray, np.ndarray]:
        """Run one slice. Returns messages and spans that are done; by the last slice, all have been returned."""
        clock = self._clock
        if not self._is_finished() and not clock["is_open"]:
            self._bins.reach(int(clock["next_ps"]))
        clock["until_ps"] = min(self._limit_ps, NEVER if self._is_finished() else self._bins.until_ps)
        clock["until_events"] = self._total("events") + self._tuning.slice_events
        self._threads.run_slice()
        if self.arrays["workers"]["failure"].any():
            raise InputError(explain_failure(self._model, self.arrays, self._threads.raised))
        if not self.arrays["params"].tobytes().startswith(self._model.params.tobytes()):
            raise InputError(f"{self._model.policy.path}: a hook changed params, which are read only; use state")
        has_run_out = not clock["is_open"] and clock["next_ps"] >= min(self._limit_ps, _LAST_PS)
        self.is_over = has_run_out or self._has_stalled()
        low = [pool for pool in range(POOLS) if self._pools.is_low(pool)]
        done = self.collect(self.is_over or MESSAGES in low or SPANS in low)
        if low:
            self._pools.restock(dict.fromkeys(low, 0))
        return done

    def collect(self, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Take the messages and spans that are done out of their pools."""
        done = []
        for pool, name, ended in ((MESSAGES, "messages", "acknowledged_ps"), (SPANS, "spans", "end_ps")):
            table = self.arrays[name] if wanted else self.arrays[name][:0]
            slots = np.flatnonzero(table["phase"] == DONE)
            done.append(table.take(slots))
            table["phase"][slots] = UNUSED
            self._pools.release(pool, slots)
            self._last_done_ps = max(self._last_done_ps, int(done[-1][ended].max(initial=0)))
        return done[0], done[1]

    def outcome(self) -> Outcome:
        """Call once, after everything that is done has been collected."""
        status, waiting, end_ps = self._verdict()
        end_ps = max(end_ps, self._model.program.start_ps)
        self._bins.reach(end_ps)
        self._clock["closing_ps"] = end_ps
        if end_ps:
            self._threads.run_slice()
        arrays = self.arrays
        running = np.flatnonzero((arrays["op_states"]["phase"] == RUNNING) & (arrays["ops"]["kind"] >= Kind.ALLREDUCE))
        return Outcome(
            status,
            waiting,
            end_ps,
            open_messages=self._open_messages(),
            open_collectives=np.stack(
                [running, arrays["rank_states"]["iteration"][arrays["ops"]["rank"][running]]], axis=1
            ),
            delivered_bytes=self.delivered_bytes,
            counters={name: self._total(name) for name in _COUNTERS}
            | {"cnps": self._total("notifications"), "in_flight_packets": int(arrays["contents"]["is_data"].sum())},
            ports=self._port_totals(end_ps),
            series=self._bins.series(end_ps),
        )

    def _total(self, counter: str) -> int:
        return int(self.arrays["workers"][counter].sum())

    def _is_finished(self) -> bool:
        return self.arrays["statuses"]["finished_ranks"].sum() == len(self.arrays["ranks"])

    def _has_stalled(self) -> bool:
        """Timers, control packets or resending can keep a run busy though nothing gets through."""
        progress = self._total("delivered_packets") + int(self.arrays["statuses"]["finished_ops"].sum())
        events, sent = self._total("events"), self._total("sent_packets")
        if progress == self._progress and events - self._events_at_progress <= self._tuning.patience_events:
            return False
        if progress == self._progress and (sent > self._sent_at_progress or not self._is_pacing()):
            return True
        self._progress, self._events_at_progress, self._sent_at_progress = progress, events, sent
        return False

    def _is_pacing(self) -> bool:
        """Whether some connection waits for nothing but its own slow rate."""
        senders = self.arrays["senders"]
        has_room = senders["next_byte"] - senders["acked_byte"] < senders["window_bytes"]
        is_early = senders["last_sent_ps"] + senders["last_wire_bytes"] * senders["ps_per_byte"] > self.now_ps
        return bool((has_room & is_early & (senders["next_packet"] < senders["end_packet"])).any())

    def _verdict(self) -> tuple[str, list[str], int]:
        next_ps, last_ps = self._clock["next_ps"], self._limit_ps - 1
        if self._is_finished():
            return "completed", [], self._last_done_ps
        if not self.is_over:
            return "interrupted", [], self.now_ps
        if self._limit_ps <= next_ps < NEVER or self.arrays["workers"]["was_cut_short"].any():
            if is_doomed(self._model, self.arrays, last_ps):
                return *explain_standstill(self._model, self.arrays, last_ps), last_ps
            return "completed", [], last_ps
        if _LAST_PS <= next_ps < NEVER:
            return "stuck", ["Simulated time ran past its limit of 45 days."], self.now_ps
        status, waiting = explain_standstill(self._model, self.arrays, self.now_ps)
        if next_ps != NEVER:
            waiting.append(f"The run was stopped after {self._tuning.patience_events:,} events that delivered nothing.")
        return status, waiting, self.now_ps

    def _open_messages(self) -> np.ndarray:
        messages = self.arrays["messages"][self.arrays["messages"]["phase"] == OPEN]
        unbounded = messages["size_bytes"] == UNBOUNDED_BYTES
        sent_packets = self.arrays["senders"]["fresh_packet"][messages["connection"][unbounded]]
        messages["size_bytes"][unbounded] = sent_packets * self.arrays["settings"]["mtu_bytes"]
        return messages

    def _port_totals(self, end_ps: int) -> dict[str, np.ndarray]:
        ports, tallies = self.arrays["ports"], self.arrays["tallies"]
        # What is on the wire after the end does not count.
        busy_ps = np.maximum(ports["sent_bytes"] * ports["ps_per_byte"] - np.maximum(ports["free_ps"] - end_ps, 0), 0)
        totals = {name: tallies[name] for name in ("marks", "pauses", "paused_ps", "max_queue_bytes")}
        return totals | {
            "sent_bytes": ports["sent_bytes"],
            "busy_ps": busy_ps,
            "drops": tallies["drops"] + tallies["corrupted"][ports["peer"]],
        }
