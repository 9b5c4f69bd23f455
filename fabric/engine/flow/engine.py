"""Drives the flow engine in slices. Between them it collects results, makes room and applies faults."""

import math
from dataclasses import replace

import numpy as np

from fabric.engine.core.bundles import find_bundles
from fabric.engine.core.collecting import Collector, open_collectives, open_messages
from fabric.engine.core.diagnosis import OUT_OF_TIME, can_never_finish, explain_stalls
from fabric.engine.core.faults import Faults
from fabric.engine.core.pools import Pools, grow
from fabric.engine.core.slices import Kernels
from fabric.engine.core.slots import RESERVE_SLOTS
from fabric.engine.flow.assumptions import blind_spots, note_on_fold
from fabric.engine.flow.layout import FlowBins, first_slots, lay_out, rows_per_slot
from fabric.engine.flow.maxmin.state import Sharing
from fabric.engine.flow.state import ARRIVAL, KIND_BITS, Flows
from fabric.engine.flow.symmetry import fold
from fabric.engine.outcome import PORT_COUNTERS, Outcome, Totals
from fabric.engine.protocol import Announce, Done, EngineOptions, share_of_run
from fabric.inputs.units import LAST_PS, PS_PER_S
from fabric.jit.records import NEVER
from fabric.plan.plan import Plan
from fabric.plan.short_cuts import count_copies
from fabric.topology.faults import Condition

_UNSEEN = ("retransmits", "timeouts", "link_retries", "discarded_packets", "cnps", "in_flight_packets")
_USUAL_CROSSINGS = 12


class FlowEngine:
    """An `Engine`, and a timeline's `Sampler`. It runs on one thread, whatever the options say."""

    def __init__(self, plan: Plan, options: EngineOptions, announce: Announce) -> None:
        self._plan, self._options = plan, options
        self._kernels = Kernels("flow", [Flows, Sharing], announce)
        self._bundles = find_bundles(plan, plan.splits_paths)
        self.arrays = arrays = lay_out(plan, self._bundles)
        self._run = arrays["run"][0]
        self._copies, self._total_bytes = count_copies(plan), plan.volume.size_bytes
        self._bins, self._faults = FlowBins(arrays, plan), Faults(arrays, plan)
        self._fold = fold(plan) if self._copies > 1 else None
        if self._fold:
            arrays |= {"twin_links": self._fold.links, "twin_ops": self._fold.ops}
            self._bins.watch(np.unique(self._fold.ranks))
        self._pools = Pools(arrays, rows_per_slot(), 1)
        arrays["free_lists"] = self._pools.free_lists[0]
        self._pools.refill(first_slots(plan, self._copies, options.pool_slots))
        self._make_room()
        self._messages = 0  # collected
        self._collector = Collector(arrays, self._pools)
        self._is_down, self._intake_ps_per_byte = (
            np.zeros(len(plan.fabric.ports), bool),
            np.zeros(len(plan.fabric.ports)),
        )
        self.is_over = False

    @property
    def now_ps(self) -> int:
        return int(max(self._run["now_ps"], self.arrays["handover"]["now_ps"][0]))

    @property
    def share_done(self) -> float:
        return share_of_run(self._plan, int(self._run["sent_bytes"]) * self._copies, self.now_ps)

    @property
    def next_fault_ps(self) -> int:
        return self._faults.next_ps

    @property
    def is_at_fault(self) -> bool:
        return self.next_fault_ps <= self._run["now_ps"]

    def advance(self) -> Done:
        run = self._run
        if self.is_at_fault:
            self.apply_fault()
        self._bins.reach(int(run["next_ps"]))
        self._run_slice(min(self._faults.next_ps, self._plan.stop_ps), self._options.slice_events)
        self.is_over = self._is_finished() or self.now_ps >= self._plan.stop_ps or run["next_ps"] >= LAST_PS
        if self.is_over:
            return self.collect()
        low = self._pools.low()
        done = self._collector.collect_if_low(low)
        if low:
            self._pools.refill(dict.fromkeys(low, 0))
        self._make_room()
        return self._unfolded(*done)

    def collect(self) -> Done:
        return self._unfolded(*self._collector.collect())

    def _unfolded(self, messages: np.ndarray, spans: np.ndarray) -> Done:
        self._messages += len(messages)
        return messages, self._fold.spans(spans) if self._fold and len(spans) else spans

    def outcome(self) -> Outcome:
        arrays, run = self.arrays, self._run
        status, waiting, end_ps = self._verdict()
        end_ps = max(end_ps, self._plan.program.start_ps)
        if run["senders"]:
            self._run_slice(int(run["now_ps"]), 0)  # which only counts what has been sent
        self._bins.reach(end_ps)
        arrays["ports"]["sent_bytes"] = sent_bytes = self._by_port(self._bins.sent_bytes())
        series = self._bins.series(end_ps)
        series.ports["sent_bytes"] = self._by_port(series.ports["sent_bytes"])
        payload_bytes = arrays["streams"]["payload_bytes"]
        left_open = open_messages(arrays, payload_bytes)
        nvlink_sent_bytes = int(arrays["status"]["nvlink_bytes"][0])
        nvlink_bytes = self._delivered_bytes(nvlink_sent_bytes, True)
        packets = dict.fromkeys(("sent_packets", "delivered_packets"), int(run["sent_packets"]))
        outcome = Outcome(
            "flow",
            status,
            waiting,
            end_ps,
            open_messages=left_open,
            open_collectives=open_collectives(arrays),
            delivered_bytes=nvlink_bytes + self._delivered_bytes(int(run["sent_bytes"]) - nvlink_sent_bytes, False),
            on_nvlink=Totals(nvlink_bytes),
            acked_bytes=np.bincount(arrays["senders"]["rank"], payload_bytes, len(self._plan.program.ranks)),
            counters={"data_packet_hops": int(run["data_packet_hops"])} | packets | dict.fromkeys(_UNSEEN, 0),
            ports=dict.fromkeys(PORT_COUNTERS, np.zeros(len(sent_bytes), np.int64))
            | {
                "sent_bytes": sent_bytes,
                "untimed_bytes": self._by_port(np.ceil(arrays["wires"]["ack_bytes"][: len(sent_bytes)])),
                # Only ACKs can overfill a link, since the guard holds the data to its rate.
                "busy_ps": np.minimum(self._faults.busy_ps, end_ps - self._plan.program.start_ps),
            },
            series=series,
            notes=blind_spots(self._plan) + note_on_fold(self._copies),
        )
        if not self._fold:
            return outcome
        own_bytes, outcome = outcome.delivered_bytes, self._fold.outcome(outcome)
        if self._is_finished():  # the twins' messages may be a byte longer or shorter than the others'
            outcome = replace(outcome, delivered_bytes=round(math.fsum(self._total_bytes)))
        unlisted_bytes = outcome.delivered_bytes - own_bytes
        return replace(outcome, unlisted_messages=self._messages * (self._copies - 1), unlisted_bytes=unlisted_bytes)

    def _by_port(self, counts: np.ndarray) -> np.ndarray:
        return self._bundles.by_port(counts) if self._bundles else counts

    def _run_slice(self, stop_ps: int, events: int) -> None:
        run = self._run
        run["stop_ps"], run["until_ps"], run["events_left"] = stop_ps, min(self._bins.until_ps, LAST_PS), events
        self._kernels.enter_here(self.arrays, self.arrays["status"])

    def _make_room(self) -> None:
        arrays, run = self.arrays, self._run
        connections = len(arrays["streams"])
        wanted = {
            "event_queue": arrays["event_queue"]["item"][0]
            + 3 * connections
            + 4 * RESERVE_SLOTS
            + 2 * self._plan.fabric.hosts,
            "crossings": 2 * (max(run["crossings"], _USUAL_CROSSINGS * connections // 2) + run["spare_crossings"]) + 1,
        }
        grow(arrays, {name: 2 * int(rows) for name, rows in wanted.items() if rows > len(arrays[name])})

    def apply_fault(self) -> None:
        def set_condition(port: int, condition: Condition) -> None:
            self._is_down[port] = condition.is_down
            self._intake_ps_per_byte[port] = 8 * PS_PER_S / (condition.receive_bps or math.inf)

        ports, cables = self.arrays["ports"], self._bundles.sizes if self._bundles else 1
        ports["sent_bytes"] = self._by_port(self._bins.sent_bytes())
        self._run["has_new_rates"], self._run["has_new_routes"] = True, self._faults.apply_next(set_condition)
        # A slow receiver slows the link that leads to it.
        ps_per_byte = np.maximum(ports["ps_per_byte"], self._intake_ps_per_byte[ports["peer"]])
        self.arrays["wires"]["rate_bps"][: len(ports)] = 8 * PS_PER_S / ps_per_byte * ~self._is_down * cables

    def _is_finished(self) -> bool:
        return bool(self.arrays["status"]["finished_ranks"][0] == len(self.arrays["ranks"]))

    def _verdict(self) -> tuple[str, list[str], int]:
        if self._is_finished():
            return "completed", [], self._collector.end_ps
        if not self.is_over:
            return "interrupted", [], self.now_ps
        if self.now_ps >= self._plan.stop_ps:
            last_ps = self._plan.stop_ps - 1
            if can_never_finish(self._plan, self.arrays, last_ps):
                return "stuck", explain_stalls(self._plan, self.arrays), last_ps
            return "completed", [], last_ps
        last_ps = int(self._run["last_event_ps"])
        if self.arrays["streams"]["rate_bps"].any() or (self.arrays["nodes"]["alarm_ps"] != NEVER).any():
            return "stuck", [OUT_OF_TIME], last_ps
        return "stuck", explain_stalls(self._plan, self.arrays), last_ps

    def _payload_bytes(self, wire_bytes: np.ndarray) -> np.ndarray:
        wires = self._plan.wires
        packets, rest_bytes = np.divmod(wire_bytes.astype(np.int64), wires.full_packet_bytes)
        return packets * (wires.full_packet_bytes - wires.header_bytes) + np.maximum(rest_bytes - wires.header_bytes, 0)

    def _delivered_bytes(self, sent_bytes: int, on_nvlink: bool) -> int:
        """What was sent on NVLink, or else on the fabric, less about as much as its rate keeps on the way."""
        if self._is_finished():
            return sent_bytes
        arrays = self.arrays
        is_own = arrays["ports"]["is_nvlink"][arrays["senders"]["port"]] == on_nvlink  # by connection
        streams, events = arrays["streams"], arrays["event_queue"][1 : 1 + arrays["event_queue"]["item"][0]]
        draining = np.minimum(streams["rate_bps"] * streams["ack_ps"] / (8 * PS_PER_S), streams["counted_bytes"])
        events = events[events["item"] % (1 << KIND_BITS) == ARRIVAL]
        messages = arrays["messages"][events["item"] >> KIND_BITS]
        to_come = (events["key"] - self.now_ps) / arrays["senders"]["ps_per_byte"][messages["connection"]]
        on_way_bytes = self._payload_bytes(draining)[is_own].sum()
        on_way_bytes += np.minimum(to_come, messages["size_bytes"])[is_own[messages["connection"]]].sum()
        return max(sent_bytes - int(on_way_bytes), 0)
