"""Drives the flow engine in slices. Between them it collects results, makes room and applies faults."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fabric.engine.flow.bins import Bins
from fabric.engine.flow.habits import find_habits, sampled_messages
from fabric.engine.flow.layout import first_slots, lay_out, rows_per_slot
from fabric.engine.flow.limits import blind_spots, refuse_what_needs_packets, short_cuts, takes_short_cuts
from fabric.engine.flow.maxmin.state import Sharing
from fabric.engine.flow.state import ARRIVAL, KIND_BITS, Flows
from fabric.engine.flow.symmetry import count_copies, fold
from fabric.engine.outcome import Outcome
from fabric.engine.packet.diagnosis import explain_standstill, is_doomed
from fabric.engine.packet.faults import Faults
from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.simulation import Tuning
from fabric.engine.packet.state.codes import CONNECTIONS
from fabric.engine.pools import RESERVE_SLOTS, Pools
from fabric.engine.state import DONE, MESSAGES, NEVER, OPEN, RUNNING, SPANS, UNUSED
from fabric.inputs.units import MAX_TIME_PS, PS_PER_S
from fabric.native.cache import Compiled, digest_of_module, load_function
from fabric.native.records import bind, concatenate, grown
from fabric.scenario.network import MOST_QUEUE_PAIRS
from fabric.workload.program import UNBOUNDED_BYTES
from fabric.workload.trace import Kind
from fabric.workload.volume import estimate_volume

_LAST_PS = 3 * MAX_TIME_PS // 2
_UNSEEN_BY_PORT = (
    "marks",
    "pauses",
    "max_queue_bytes",
    "trims",
    "watchdog_trips",
    "paused_ps",
    "drops",
    "cnps_sent",
    "cnps_received",
)
_UNSEEN = ("retransmits", "timeouts", "discarded_packets", "cnps", "in_flight_packets")
_USUAL_CROSSINGS = 12


def load_engine(announce: Callable[[str], None]) -> Callable[[int, int], int]:
    def build() -> Compiled:
        announce("Compiling the flow engine, which takes under half a minute; later runs reuse it.")
        from fabric.engine.flow.kernels.events import run_slice
        from fabric.native.compiler import compile_entry

        return compile_entry(run_slice)

    address = load_function(digest_of_module("fabric.engine.flow.kernels.events"), build)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(address)


class Simulation:
    """It runs on one thread, whatever the tuning says."""

    def __init__(self, model: Model, tuning: Tuning, announce: Callable[[str], None]) -> None:
        refuse_what_needs_packets(model)
        self._model, self._tuning, self._engine = model, tuning, load_engine(announce)
        self.arrays = arrays = lay_out(model)
        self._run, volume = arrays["run"][0], estimate_volume(model.program, model.fabric)
        self._copies, self._total_bytes = count_copies(model, volume), volume.size_bytes
        self._bins, self._faults = Bins(arrays, model, volume), Faults(arrays, model)
        self._fold = fold(model) if self._copies > 1 else None
        if self._fold:
            arrays |= {"twin_links": self._fold.links, "twin_ops": self._fold.ops}
            self._bins.watch(np.unique(self._fold.ranks))
        elif takes_short_cuts(model, volume):
            arrays |= find_habits(model)
        self._pools = Pools(arrays, rows_per_slot(arrays), 1)
        arrays["stocks"] = self._pools.stocks[0]
        self._pools.restock(first_slots(model, volume, self._copies, tuning.pool_slots))
        self._make_room()
        self._messages = self._message_bytes = 0  # collected
        self._limit_ps, self._last_done_ps = int(arrays["clock"]["stop_ps"][0]), 0
        self.is_over = False

    @property
    def now_ps(self) -> int:
        return int(self._run["now_ps"])

    @property
    def delivered_bytes(self) -> int:
        """With what is on its way."""
        return int(self._run["sent_bytes"]) * self._copies

    def advance(self) -> tuple[np.ndarray, np.ndarray]:
        """Run one slice. Returns messages and spans that are done; by the last slice, all have been returned."""
        run = self._run
        if self._faults.next_ps <= self.now_ps:
            self._apply_fault()
        self._bins.reach(int(run["next_ps"]))
        self._run_slice(min(self._faults.next_ps, self._limit_ps), self._tuning.slice_events)
        self.is_over = self._is_finished() or self.now_ps >= self._limit_ps or run["next_ps"] >= _LAST_PS
        low = [pool for pool in range(CONNECTIONS + 1) if self._pools.is_low(pool)]
        done = self.collect(self.is_over or MESSAGES in low or SPANS in low)
        if low and not self.is_over:
            self._pools.restock(dict.fromkeys(low, 0))
        self._make_room()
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
        self._messages += len(done[0])
        self._message_bytes += int(done[0]["size_bytes"].sum())
        return done[0], self._fold.spans(done[1]) if self._fold and len(done[1]) else done[1]

    def outcome(self) -> Outcome:
        """Call once, after everything that is done has been collected."""
        arrays, run = self.arrays, self._run
        status, waiting, end_ps = self._verdict()
        end_ps = max(end_ps, self._model.program.start_ps)
        if run["senders"] or run["replays"]:
            self._run_slice(self.now_ps, 0)  # which only counts what has been sent
        self._bins.reach(end_ps)
        arrays["ports"]["sent_bytes"] = sent_bytes = self._bins.sent_bytes()
        running = np.flatnonzero(arrays["op_states"]["phase"] == RUNNING)
        running = running[arrays["ops"]["kind"][running] >= Kind.ALLREDUCE]
        samples = sampled_messages(arrays, end_ps)
        packets = dict.fromkeys(("sent_packets", "delivered_packets"), int(run["sent_packets"]))
        outcome = Outcome(
            status,
            waiting,
            end_ps,
            open_messages=concatenate([self._open_messages(), samples]),
            open_collectives=np.stack(
                [running, arrays["rank_states"]["iteration"][arrays["ops"]["rank"][running]]], axis=1
            ),
            delivered_bytes=int(run["sent_bytes"]) - (0 if self._is_finished() else self._undelivered_bytes()),
            counters={"data_packet_hops": int(run["data_packet_hops"])} | packets | dict.fromkeys(_UNSEEN, 0),
            ports=dict.fromkeys(_UNSEEN_BY_PORT, np.zeros(len(sent_bytes), np.int64))
            | {
                "sent_bytes": sent_bytes,
                "busy_ps": np.minimum(self._faults.busy_ps, end_ps - self._model.program.start_ps),
            },
            series=self._bins.series(end_ps),
            pause_log=arrays["pause_log"],
            notes=blind_spots(self._model) + short_cuts(self._copies, int(run["replays"])),
            unlisted_messages=int(run["replayed_messages"]) - len(samples),
            unlisted_bytes=int(run["replayed_bytes"] - samples["size_bytes"].sum()),
        )
        if not self._fold:
            return outcome
        outcome = self._fold.outcome(outcome)
        if self._is_finished():  # the twins' messages may be a byte longer or shorter than the others'
            outcome = replace(outcome, delivered_bytes=round(math.fsum(self._total_bytes)))
        unlisted_bytes = outcome.delivered_bytes - self._message_bytes
        return replace(outcome, unlisted_messages=self._messages * (self._copies - 1), unlisted_bytes=unlisted_bytes)

    def _run_slice(self, stop_ps: int, events: int) -> None:
        run = self._run
        run["stop_ps"], run["until_ps"], run["events_left"] = stop_ps, min(self._bins.until_ps, _LAST_PS), events
        self.arrays["status"]["must_return"] = 0
        frames = bind(Flows, self.arrays), bind(Sharing, self.arrays)
        if not self._engine(*(frame.ctypes.data for frame in frames)):
            raise RuntimeError("the flow engine failed; please report this")

    def _make_room(self) -> None:
        arrays, run = self.arrays, self._run
        connections = len(arrays["streams"])
        wanted = {
            "agenda": arrays["agenda"]["item"][0] + 3 * connections + 4 * RESERVE_SLOTS + 2 * self._model.fabric.hosts,
            "crossings": 2 * (max(run["crossings"], _USUAL_CROSSINGS * connections // 2) + run["spare_crossings"]) + 1,
        }
        for name, rows in wanted.items():
            if rows > len(arrays[name]):
                arrays[name] = grown(arrays[name], 2 * rows)

    def _apply_fault(self) -> None:
        arrays, clock = self.arrays, self.arrays["clock"][0]
        ports, intakes = arrays["ports"], arrays["intakes"]
        ports["sent_bytes"] = self._bins.sent_bytes()
        self._faults.apply_next()
        ps_per_byte = ports["ps_per_byte"]
        if len(intakes):  # a slow receiver slows the link that leads to it
            ps_per_byte = np.maximum(ps_per_byte, intakes["ps_per_byte"][ports["peer"]])
        arrays["wires"]["rate_bps"][: len(ports)] = 8 * PS_PER_S / ps_per_byte * (arrays["loss_rates"] < 1)
        self._run["has_new_rates"], self._run["has_new_routes"], clock["reroutes"] = True, clock["reroutes"], False

    def _is_finished(self) -> bool:
        return bool(self.arrays["status"]["finished_ranks"][0] == len(self.arrays["ranks"]))

    def _verdict(self) -> tuple[str, list[str], int]:
        if self._is_finished():
            return "completed", [], self._last_done_ps
        if not self.is_over:
            return "interrupted", [], self.now_ps
        if self.now_ps >= self._limit_ps:
            last_ps = self._limit_ps - 1
            if is_doomed(self._model, self.arrays, last_ps):
                return *explain_standstill(self._model, self.arrays, last_ps), last_ps
            return "completed", [], last_ps
        last_ps = int(self._run["last_event_ps"])
        if self.arrays["streams"]["rate_bps"].any() or (self.arrays["nodes"]["alarm_ps"] != NEVER).any():
            return "stuck", ["Simulated time ran past its limit of 45 days."], last_ps
        return *explain_standstill(self._model, self.arrays, last_ps), last_ps

    def _payload_bytes(self, wire_bytes: np.ndarray) -> np.ndarray:
        wires = self._model.wires
        return wire_bytes * (1 - wires.header_bytes / wires.full_packet_bytes)

    def _undelivered_bytes(self) -> int:
        """Of what was sent: about as much as its rate keeps on the way."""
        arrays = self.arrays
        streams, events = arrays["streams"], arrays["agenda"][1 : 1 + arrays["agenda"]["item"][0]]
        draining = np.minimum(streams["rate_bps"] * streams["ack_ps"] / (8 * PS_PER_S), streams["counted_bytes"])
        events = events[events["item"] % (1 << KIND_BITS) == ARRIVAL]
        messages = arrays["messages"][events["item"] >> KIND_BITS]
        to_come = (events["key"] - self.now_ps) / arrays["senders"]["ps_per_byte"][messages["connection"]]
        return int(np.floor(self._payload_bytes(draining)).sum() + np.minimum(to_come, messages["size_bytes"]).sum())

    def _open_messages(self) -> np.ndarray:
        arrays = self.arrays
        messages = arrays["messages"][arrays["messages"]["phase"] == OPEN]
        unbounded = messages["size_bytes"] > UNBOUNDED_BYTES // (2 * MOST_QUEUE_PAIRS)
        if unbounded.any():
            sent_bytes = np.bincount(arrays["senders"]["rank"], self._payload_bytes(arrays["streams"]["counted_bytes"]))
            messages["size_bytes"][unbounded] = np.ceil(sent_bytes[arrays["ops"]["rank"][messages["op"][unbounded]]])
        return messages
