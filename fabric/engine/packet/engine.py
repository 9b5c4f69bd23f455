"""Drives the packet engine in slices. Between them it collects results, grows pools and extends the series."""

from dataclasses import replace

import numpy as np

from fabric.engine.core.bins import Bins, first_width_ps
from fabric.engine.core.collecting import Collector, open_collectives, open_messages
from fabric.engine.core.diagnosis import OUT_OF_TIME
from fabric.engine.core.executor.state import CONNECTIONS, FINISHED
from fabric.engine.core.pools import Pools
from fabric.engine.core.slices import Kernels
from fabric.engine.outcome import Outcome, TailData, Totals
from fabric.engine.packet.diagnosis import explain_failure, explain_standstill, is_doomed
from fabric.engine.packet.faults import PacketFaults
from fabric.engine.packet.histograms import packet_delays_ps, queue_times
from fabric.engine.packet.layout import lay_out, rows_per_slot
from fabric.engine.packet.partitions import partition
from fabric.engine.packet.policies import notes_on_samples, state_samples, with_changed_params
from fabric.engine.packet.state import EVENT_CHUNKS, HOST_FIELDS, POOLS, Sim
from fabric.engine.packet.suspending import empty_fabric
from fabric.engine.packet.tails.counts import fillers, pause_trees
from fabric.engine.packet.tails.slowest import Slowest
from fabric.engine.packet.threads import Threads
from fabric.engine.packet.totals import port_totals
from fabric.engine.protocol import Announce, Done, EngineOptions, share_of_run
from fabric.inputs.errors import InputError
from fabric.inputs.units import LAST_PS
from fabric.jit.records import NEVER, NONE, Arrays
from fabric.plan.plan import Plan
from fabric.policy.compiled import hooks_address

_COUNTERS = (
    "data_packet_hops",
    "retransmits",
    "timeouts",
    "link_retries",
    "sent_packets",
    "delivered_packets",
    "discarded_packets",
)
_MOST_BINS_PER_WINDOW = 16
_LONGEST_HYBRID_WINDOW_PS = 10**6  # a timeline may start an op a window late
_PATIENCE_WITH_PACING = 20  # times as much, while a connection waits for nothing but its own slow rate


class PacketEngine:
    """An `Engine` that can also be paused at any instant, and suspended there while another carries its traffic."""

    def __init__(self, plan: Plan, options: EngineOptions, announce: Announce) -> None:
        self._plan, self._options = plan, options
        addresses = [hooks_address(policy, announce) for policy in plan.mix.files]
        self._kernels = Kernels("packet", [Sim], announce)
        partitions = partition(plan.fabric, options.partition_ports)
        window_ps = min(partitions.lookahead_ps, _MOST_BINS_PER_WINDOW * first_width_ps(plan))
        window_ps = min(window_ps, _LONGEST_HYBRID_WINDOW_PS) if plan.engine == "hybrid" else window_ps
        self.arrays = lay_out(plan, replace(partitions, lookahead_ps=window_ps), addresses)
        self.bins = Bins(self.arrays, plan, window_ps)
        self._clock, self._faults = self.arrays["clock"][0], PacketFaults(self.arrays, plan)
        self._pools = Pools(self.arrays, rows_per_slot(self.arrays), options.threads)
        self._pools.refill(dict.fromkeys(range(POOLS), options.pool_slots) | {EVENT_CHUNKS: options.pool_slots // 8})
        self._threads = Threads(self._kernels, self.arrays, self._pools.free_lists, options.pool_slots // 8)
        self._progress = self._events_at_progress = self._sent_at_progress = 0
        self._checkpoint_events = options.slice_events
        self._slowest = Slowest(plan, self.arrays) if plan.recording.explains_tail else None
        self._collector = Collector(self.arrays, self._pools, self._slowest.add if self._slowest else None)
        self.pause_ps = NEVER  # no event runs from here on, until this is moved
        self.keeps_slots = bool(plan.recording.fields)  # something knows connections by slot, so none is reused
        self.is_over = False

    @property
    def now_ps(self) -> int:
        return int(max(self.arrays["workers"]["last_event_ps"].max(), self.arrays["handover"]["now_ps"][0]))

    @property
    def share_done(self) -> float:
        return share_of_run(self._plan, self.total("delivered_bytes"), self.now_ps)

    @property
    def is_finished(self) -> bool:
        return self.arrays["statuses"]["finished_ranks"].sum() == len(self.arrays["ranks"])

    @property
    def next_event_ps(self) -> int:
        """Nothing happens before then, but for faults."""
        return int(self._clock["start_ps" if self._clock["is_open"] else "next_ps"])

    @property
    def next_fault_ps(self) -> int:
        return self._within_run(self._faults.timeline.next_ps)

    @property
    def is_paused(self) -> bool:
        return self._next_stop_ps() == self.pause_ps != NEVER and self._has_reached(self.pause_ps)

    @property
    def is_at_fault(self) -> bool:
        return self._next_stop_ps() == self.next_fault_ps != NEVER and self._has_reached(self.next_fault_ps)

    def total(self, counter: str) -> int:
        return int(self.arrays["workers"][counter].sum())

    def advance(self) -> Done:
        clock, stop_ps = self._clock, self._plan.stop_ps
        if self.is_at_fault:
            self.apply_fault()
        if not self.is_finished and self._is_between_windows() and clock["next_ps"] < stop_ps:
            self.bins.reach(int(clock["next_ps"]))
        clock["until_ps"] = LAST_PS if self.is_finished else min(self.bins.until_ps, LAST_PS)
        clock["pause_ps"], clock["until_events"] = self._next_stop_ps(), self._checkpoint_events
        self._threads.run()
        self.check_policies(self._kernels.raised)
        has_run_out = self._has_reached(min(stop_ps, LAST_PS)) and self._next_stop_ps() == NEVER
        self.is_over = has_run_out or self._has_stalled()
        return self.collect() if self.is_over else self.make_room()

    def apply_fault(self) -> None:
        self._clock["pause_ps"] = self.next_fault_ps
        self._faults.apply_next()
        self._notify_changes()

    def collect(self) -> Done:
        return self._collector.collect()

    def make_room(self) -> Done:
        """In the pools that are low."""
        low = self._pools.low()
        done = self._collector.collect_if_low(low)
        self.refill(low)
        return done

    def refill(self, low: list[int] | None = None) -> None:
        low = self._pools.low() if low is None else low
        if CONNECTIONS in low and not self.keeps_slots:
            self._pools.recycle(CONNECTIONS, _spent_connections(self.arrays, self._pools.in_use(HOST_FIELDS)))
        if low:
            self._pools.refill(dict.fromkeys(low, 0))

    def check_policies(self, raised: list[BaseException]) -> None:
        if self.arrays["workers"]["failure"].any():
            raise InputError(explain_failure(self._plan, self.arrays, raised))
        for number in with_changed_params(self._plan, self.arrays):
            path = self._plan.mix.files[number].path
            raise InputError(f"{path}: a hook changed params, which are read only; use state")

    def frame(self) -> Arrays:
        """Every member of the first thread's `Sim`, until a table next grows."""
        return self._threads.arrays_of(0)

    def suspend(self, now_ps: int) -> None:
        """While it is paused: forget every packet and event. Its kernels then start none, until `resume`."""
        self._faults.release_wires(now_ps)
        empty_fabric(self._plan, self.arrays, self._pools, now_ps)
        self.arrays["nodes"]["alarm_ps"] = -1  # no alarm is sooner, so no host gets a reminder
        self.arrays["ports"]["is_awake"] = True  # so none gets a departure

    def resume(self, now_ps: int) -> None:
        empty_fabric(self._plan, self.arrays, self._pools, now_ps)  # a policy may have sent a packet of its own
        self.arrays["changed_ports"] = np.zeros(0, np.int32)
        self._clock["pause_ps"], self._clock["unnotified"] = now_ps, self._plan.fabric.hosts
        self._notify_changes()

    def _notify_changes(self) -> None:
        """Slices that are no part of the run, but let ports and hosts know what has changed."""
        self._clock["is_changing"] = True
        while self._clock["reroutes"] or self._clock["unnotified"]:
            self._threads.run()
            self.refill()
        self._clock["is_changing"] = False

    def _has_reached(self, time_ps: int) -> bool:
        """Whether every event before it has run."""
        return self._is_between_windows() and max(self._clock["done_ps"], self._clock["next_ps"]) >= time_ps

    def _is_between_windows(self) -> bool:
        """And knows where the next one starts, which a timeline has a say in."""
        handover = self.arrays["handover"][0]
        has_heard = not handover["address"] or (handover["is_current"] and handover["last_started"] == NONE)
        return bool(has_heard and not self._clock["is_open"])

    def _next_stop_ps(self) -> int:
        return self._within_run(min(self._faults.timeline.next_ps, self.pause_ps))

    def _within_run(self, time_ps: int) -> int:
        return NEVER if self.is_finished or time_ps >= self._plan.stop_ps else time_ps

    def outcome(self) -> Outcome:
        status, waiting, end_ps = self._verdict()
        end_ps = max(end_ps, self._plan.program.start_ps)
        self.bins.reach(end_ps)
        self._clock["closing_ps"] = end_ps
        if end_ps:
            self._threads.run()
        arrays = self.arrays
        senders, pause_log = arrays["senders"], arrays["pause_log"]
        sent_bytes = np.minimum(senders["fresh_packet"] * arrays["settings"]["mtu_bytes"], senders["end_byte"])
        return Outcome(
            "packet",
            status,
            waiting,
            end_ps,
            open_messages=open_messages(arrays, sent_bytes),
            open_collectives=open_collectives(arrays),
            delivered_bytes=self.total("delivered_bytes"),
            acked_bytes=np.bincount(senders["rank"], senders["acked_byte"], len(arrays["ranks"])),
            counters={name: self.total(name) for name in _COUNTERS}
            | {"cnps": self.total("notifications"), "in_flight_packets": int(arrays["host_fields"]["is_data"].sum())},
            ports=port_totals(arrays, self._faults.timeline.busy_ps, end_ps)
            | {"untimed_bytes": self._faults.untimed_bytes(end_ps)},
            series=self.bins.series(end_ps),
            pause_log=np.sort(pause_log[pause_log["is_used"]], order=["time_ps", "port", "is_pause"]),
            states=state_samples(self._plan, arrays),
            notes=notes_on_samples(self._plan, arrays),
            packet_delays_ps=packet_delays_ps(arrays),
            queue_times=queue_times(arrays, end_ps),
            tail_data=self._tail_data(end_ps),
            on_nvlink=Totals(int(arrays["statuses"]["nvlink_bytes"].sum())),
        )

    def _tail_data(self, end_ps: int) -> TailData | None:
        if self._slowest is None:
            return None
        trees = pause_trees(self.arrays, end_ps)
        return TailData(*self._slowest.finish(), *fillers(self.arrays), trees, self._faults.ever_withdrawn)

    def _has_stalled(self) -> bool:
        """Timers, control packets or resending can keep a run busy though nothing gets through.

        It is judged at checkpoints, by the count of events, since the clock on the wall may end a slice anywhere.
        """
        events, sent = self.total("events"), self.total("sent_packets")
        if self._clock["is_open"] or events < self._checkpoint_events:
            return False
        self._checkpoint_events = events + self._options.slice_events
        progress = self.total("delivered_packets") + int(self.arrays["statuses"]["finished_ops"].sum())
        if progress != self._progress:
            self._progress, self._events_at_progress, self._sent_at_progress = progress, events, sent
        patiences = (events - self._events_at_progress) / self._options.patience_events
        if 1 < patiences <= _PATIENCE_WITH_PACING and sent == self._sent_at_progress:
            return not self._is_pacing()
        return patiences > 1

    def _is_pacing(self) -> bool:
        """Whether some connection waits for nothing but its own slow rate."""
        senders = self.arrays["senders"]
        has_room = (senders["next_byte"] - senders["acked_byte"] < senders["window_bytes"]) & (
            senders["credit_bytes"] > 0
        )
        is_early = senders["last_sent_ps"] + senders["last_wire_bytes"] * senders["gap_ps_per_byte"] > self.now_ps
        return bool((has_room & is_early & (senders["next_packet"] < senders["end_packet"])).any())

    def _verdict(self) -> tuple[str, list[str], int]:
        next_ps, last_ps = self._clock["next_ps"], self._plan.stop_ps - 1
        if self.is_finished:
            return "completed", [], self._collector.end_ps
        if not self.is_over:
            return "interrupted", [], self.now_ps
        has_future = next_ps < NEVER or self._faults.timeline.next_ps < NEVER
        if has_future and self._has_reached(self._plan.stop_ps):
            if is_doomed(self._plan, self.arrays, last_ps):
                return *explain_standstill(self._plan, self.arrays, last_ps), last_ps
            return "completed", [], last_ps
        if LAST_PS <= next_ps < NEVER:
            return "stuck", [OUT_OF_TIME], self.now_ps
        status, waiting = explain_standstill(self._plan, self.arrays, self.now_ps)
        if next_ps != NEVER:
            idle_events = self.total("events") - self._events_at_progress
            waiting.append(f"The run was stopped after {idle_events:,} events that delivered nothing.")
        return status, waiting, self.now_ps


def _spent_connections(arrays: Arrays, is_in_flight: np.ndarray) -> np.ndarray:
    """Those of finished flows that no packet, alarm, turn, port or series names. `is_in_flight` is by `HostFields`."""
    senders = arrays["senders"]
    ranks = arrays["ranks"][senders["rank"]]
    is_spent = senders["is_open"] & (ranks["job"] < 0) & (arrays["op_states"]["phase"][ranks["first_op"]] == FINISHED)
    is_spent &= ~senders["is_ready"] & (senders["column"] == NONE)
    is_spent &= (arrays["alarms"]["due_ps"][len(arrays["ops"]) :].reshape(-1, 2) == NEVER).all(axis=1)
    is_spent[np.flatnonzero(arrays["turn_requests"]["length_ps"])] = False
    is_spent[arrays["host_fields"]["connection"][is_in_flight]] = False
    return np.flatnonzero(is_spent)
