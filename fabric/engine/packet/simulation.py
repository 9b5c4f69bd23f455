"""Drives the packet engine in slices. Between them it collects results, grows pools and extends the series."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fabric.engine.outcome import Evidence, Outcome
from fabric.engine.packet.bins import Bins, first_width_ps
from fabric.engine.packet.diagnosis import explain_failure, explain_standstill, is_doomed
from fabric.engine.packet.faults import Faults
from fabric.engine.packet.layout import lay_out, rows_per_slot
from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.plan.partitions import partition
from fabric.engine.packet.plugins import notes_on_samples, state_samples, with_changed_params
from fabric.engine.packet.recycling import spent_connections
from fabric.engine.packet.state.codes import CONNECTIONS, CONTENTS, MAIL_CHUNKS, POOLS
from fabric.engine.packet.tails.counts import fillers, pause_trees
from fabric.engine.packet.tails.slowest import Slowest
from fabric.engine.packet.threads import Threads, load_engine
from fabric.engine.pools import Pools
from fabric.engine.state import DONE, MESSAGES, NEVER, OPEN, RUNNING, SPANS, UNUSED
from fabric.inputs.errors import InputError
from fabric.inputs.units import MAX_TIME_PS
from fabric.policy.compiled import hooks_address
from fabric.scenario.network import MOST_QUEUE_PAIRS
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.trace import Kind

_COUNTERS = ("data_packet_hops", "retransmits", "timeouts", "sent_packets", "delivered_packets", "discarded_packets")
_CNPS = ("cnps_sent", "cnps_received")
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
        addresses = [hooks_address(policy, announce) for policy in model.mix.policies]
        engine = load_engine(announce)
        partitions = partition(model.fabric, tuning.partition_ports)
        longest_ps = _MOST_BINS_PER_WINDOW * first_width_ps(model)
        self.arrays = lay_out(
            model, replace(partitions, lookahead_ps=min(partitions.lookahead_ps, longest_ps)), addresses
        )
        self._clock = self.arrays["clock"][0]
        self._bins = Bins(self.arrays, model)
        self._faults = Faults(self.arrays, model)
        self._pools = Pools(self.arrays, rows_per_slot(self.arrays), tuning.threads)
        self._pools.restock(dict.fromkeys(range(POOLS), tuning.pool_slots) | {MAIL_CHUNKS: tuning.pool_slots // 8})
        self._threads = Threads(engine, self.arrays, self._pools.stocks, tuning.pool_slots // 8)
        self._limit_ps = int(self._clock["stop_ps"])
        self._progress = self._events_at_progress = self._sent_at_progress = self._last_done_ps = 0
        self._slowest = Slowest(model) if model.scenario.output.explain_tail else None
        self._ever_withdrawn = self.arrays["ports"]["is_withdrawn"].copy()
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
        clock["pause_ps"] = self._next_fault_ps()
        if self._has_reached(clock["pause_ps"]) and clock["pause_ps"] != NEVER:
            self._apply_fault()
        if not self._is_finished() and not clock["is_open"] and clock["next_ps"] < self._limit_ps:
            self._bins.reach(int(clock["next_ps"]))
        clock["until_ps"] = NEVER if self._is_finished() else self._bins.until_ps
        clock["until_events"] = self._total("events") + self._tuning.slice_events
        self._threads.run_slice()
        if self.arrays["workers"]["failure"].any():
            raise InputError(explain_failure(self._model, self.arrays, self._threads.raised))
        for number in with_changed_params(self._model, self.arrays):
            path = self._model.mix.policies[number].path
            raise InputError(f"{path}: a hook changed params, which are read only; use state")
        has_run_out = self._has_reached(min(self._limit_ps, _LAST_PS)) and self._next_fault_ps() == NEVER
        self.is_over = has_run_out or self._has_stalled()
        low = self._low_pools()
        done = self.collect(self.is_over or MESSAGES in low or SPANS in low)
        self._restock(low)
        return done

    def _has_reached(self, time_ps: int) -> bool:
        """Whether every event before it has run."""
        return not self._clock["is_open"] and max(self._clock["done_ps"], self._clock["next_ps"]) >= time_ps

    def _next_fault_ps(self) -> int:
        return NEVER if self._is_finished() or self._faults.next_ps >= self._limit_ps else self._faults.next_ps

    def _apply_fault(self) -> None:
        clock = self._clock
        self._faults.apply_next()
        self._ever_withdrawn |= self.arrays["ports"]["is_withdrawn"]
        clock["is_changing"] = True
        while clock["reroutes"] or clock["untold"]:
            self._threads.run_slice()
            self._restock(self._low_pools())
        clock["is_changing"], clock["pause_ps"] = False, self._next_fault_ps()

    def _low_pools(self) -> list[int]:
        return [pool for pool in range(POOLS) if self._pools.is_low(pool)]

    def _remembers_slots(self) -> bool:
        """Whether anything knows a connection by its slot, which then cannot go to another."""
        return bool(self._model.recorded)

    def _restock(self, low: list[int]) -> None:
        if CONNECTIONS in low and not self._remembers_slots():
            self._pools.recycle(CONNECTIONS, spent_connections(self.arrays, self._pools.in_use(CONTENTS)))
        if low:
            self._pools.restock(dict.fromkeys(low, 0))

    def collect(self, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Take the messages and spans that are done out of their pools."""
        done = []
        for pool, name, ended in ((MESSAGES, "messages", "acknowledged_ps"), (SPANS, "spans", "end_ps")):
            table = self.arrays[name] if wanted else self.arrays[name][:0]
            slots = np.flatnonzero(table["phase"] == DONE)
            done.append(table.take(slots))
            if self._slowest and len(slots):
                self._slowest.add(pool, self.arrays, slots)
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
            pause_log=np.sort(
                arrays["pause_log"][arrays["pause_log"]["is_used"]], order=["time_ps", "port", "is_pause"]
            ),
            states=state_samples(self._model, arrays),
            notes=notes_on_samples(self._model, arrays),
            evidence=self._evidence(end_ps),
        )

    def _evidence(self, end_ps: int) -> Evidence | None:
        if self._slowest is None:
            return None
        trees = pause_trees(self.arrays, end_ps)
        return Evidence(*self._slowest.finish(), *fillers(self.arrays), trees, self._ever_withdrawn)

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
        is_early = senders["last_sent_ps"] + senders["last_wire_bytes"] * senders["gap_ps_per_byte"] > self.now_ps
        return bool((has_room & is_early & (senders["next_packet"] < senders["end_packet"])).any())

    def _verdict(self) -> tuple[str, list[str], int]:
        next_ps, last_ps = self._clock["next_ps"], self._limit_ps - 1
        if self._is_finished():
            return "completed", [], self._last_done_ps
        if not self.is_over:
            return "interrupted", [], self.now_ps
        has_future = next_ps < NEVER or self._faults.next_ps < NEVER
        if has_future and self._has_reached(self._limit_ps):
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
        senders, ranks = self.arrays["senders"], self.arrays["ops"]["rank"][messages["op"]]
        sent_bytes = np.minimum(senders["fresh_packet"] * self.arrays["settings"]["mtu_bytes"], senders["end_byte"])
        unbounded = messages["size_bytes"] > UNBOUNDED_BYTES // (2 * MOST_QUEUE_PAIRS)  # even if some parts have ended
        messages["size_bytes"][unbounded] = np.bincount(senders["rank"], sent_bytes)[ranks[unbounded]]
        return messages

    def _port_totals(self, end_ps: int) -> dict[str, np.ndarray]:
        ports, tallies = self.arrays["ports"], self.arrays["tallies"]
        # What is on the wire after the end does not count.
        busy_ps = np.maximum(self._faults.busy_ps - np.maximum(ports["free_ps"] - end_ps, 0), 0)
        totals = {name: tallies[name] for name in ("marks", "pauses", "max_queue_bytes", "trims", *_CNPS)}
        late_trips, late_ps = self._watchdog_after(end_ps)
        return totals | {
            "watchdog_trips": tallies["watchdog_trips"] - late_trips,
            "paused_ps": tallies["paused_ps"] - late_ps,
            "sent_bytes": ports["sent_bytes"],
            "busy_ps": busy_ps,
            "drops": tallies["drops"] + tallies["corrupted"][ports["peer"]],
        }

    def _watchdog_after(self, end_ps: int) -> tuple[np.ndarray | int, np.ndarray | int]:
        """By port: the trips that a storm caused when the work was over, and the pause that they ended too late."""
        tallies, settings = self.arrays["tallies"], self.arrays["settings"][0]
        if not settings["watchdog_detect_ps"]:
            return 0, 0
        watches = self.arrays["watches"].reshape(len(tallies), -1)
        is_discarding = (tallies["tripped"] & tallies["paused"])[:, None] >> np.arange(settings["lanes"]) & 1
        has_just_tripped = watches["reminder_ps"] == watches["changed_ps"] + settings["watchdog_detect_ps"]
        late_ps = np.maximum(watches["reminder_ps"] - end_ps, 0) * is_discarding * has_just_tripped
        return np.count_nonzero(late_ps, axis=1), late_ps.max(axis=1)
