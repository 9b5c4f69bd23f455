"""Lays out the timeline's tables beside an engine's, keeps room in them, and runs its tasks."""

import numpy as np

from fabric.engine.core.executor.state import FrameStart, FreeList, Message, Span, Status, Subchannel
from fabric.engine.core.heap import Entry
from fabric.engine.core.pools import grow
from fabric.engine.core.slices import Kernels
from fabric.engine.core.state import End, PacketEvent, Receiver, Sender, Timer
from fabric.engine.protocol import Announce
from fabric.engine.timeline import state
from fabric.jit.records import NEVER, WORD_BYTES, Arrays, bind, dtype_of, new_table
from fabric.plan.plan import Plan

# Of the engine's `counters`, if it has any. Those of the last kind are kept by the port at a link's other end.
COUNTERS = ("marks", "pauses", "drops", "trims", "cnps_sent", "cnps_received", "paused_ps", "watchdog_trips")
PEER_COUNTERS = ("corrupted",)

_GROWING = {  # in the order of `state.VERTICES` and the rest
    "vertices": state.Vertex,
    "edges": state.Edge,
    "loads": state.Load,
    "instances": state.Instance,
    "samples": state.Sample,
    "finishes": state.Finish,
    "tallies": state.Tally,
    "done_spans": Span,
    "events": Entry,
    "finished_ops": Entry,
}
_STAND_INS = {"senders": Sender, "receivers": Receiver, "messages": Message, "subchannels": Subchannel}
_STAND_INS |= {"scratch": PacketEvent, "status": Status, "free_lists": FreeList}
_FIX = "use fewer jobs or ranks"


class Tables:
    def __init__(self, plan: Plan, engine_arrays: Arrays, announce: Announce) -> None:
        self._kernels = Kernels("timeline", [state.Timeline], announce)
        self._engine_arrays, self.own = engine_arrays, _lay_out(plan, engine_arrays)
        self.progress, self._fills = self.own["progress"][0], dict(zip(_GROWING, self.own["fills"], strict=True))
        self._bound: Arrays = {}
        self.set_margins(samples=2, finished_ops=2, events=2, instances=2)

    def __getitem__(self, name: str) -> np.ndarray:
        """The rows that are in use, until the table next grows."""
        return self.own[name][: self._fills[name]["used"]] if name in self._fills else self.own[name]

    def set_margins(self, **rows: int) -> None:
        """The most that one step of a task takes from each."""
        for name, count in rows.items():
            self._fills[name]["margin"] = count

    def clear(self, name: str) -> None:
        self._fills[name]["used"] = 0

    def run(self, task: int, items: int) -> None:
        self.progress["task"], self.progress["items"], self.progress["cursor"] = task, items, 0
        while self.progress["cursor"] < items:
            self._make_room()
            self._kernels.enter_here(self._with_the_engines(), self.own["status"])

    def hand_over(self) -> None:
        """Call before each of the engine's slices, in which it calls the timeline."""
        self._make_room()
        self.progress["task"], self._bound = state.RUN, self._with_the_engines()
        self._engine_arrays["timeline"] = bind(state.Timeline, self._bound).ravel()[:1].view(dtype_of(FrameStart))
        self._engine_arrays["handover"]["address"] = self._kernels.address

    def _with_the_engines(self) -> Arrays:
        """Stand-ins hide its connections, which therefore go by other names. The flow engine has no timers."""
        theirs = self._engine_arrays
        renamed = {"engine_senders": theirs["senders"], "engine_ends": theirs["ends"]}
        return {"timers": new_table(Timer, 0)} | theirs | renamed | self.own

    def _make_room(self) -> None:
        for name, fill in self._fills.items():
            if name == "events":  # each open instance may get a few in one step
                fill["margin"] = self.progress["most_events"] + 8 * len(self.own["instances"])
            if fill["used"] + fill["margin"] > fill["size"]:
                fill["size"] = 3 * (fill["used"] + fill["margin"]) // 2 + 1024
                grow(self.own, {name: int(fill["size"])}, "operations of the timeline", _FIX)
        self.progress["is_short"] = False


def _lay_out(plan: Plan, engine_arrays: Arrays) -> Arrays:
    program, ports = plan.program, len(plan.fabric.ports)
    is_job = program.ranks["job"] >= 0
    visits, levels = program.ranks["ops"].max() + 1, len(np.unique(plan.lanes.services["priority"]))
    counters, port_words = _counters(engine_arrays)
    progress = new_table(state.Progress, 1)
    progress["ranks"], progress["levels"], progress["warmup_ps"] = is_job.sum(), levels, plan.warmup_ps
    progress["precision"] = plan.sample_precision
    progress["row_words"] = len(port_words) // max(ports, 1)
    jobs = new_table(state.Job, len(program.jobs))
    jobs["running_ranks"] = np.bincount(program.ranks["job"][is_job & ~program.ranks["is_reducer"]])
    empty = _GROWING | {"exchanges": state.Exchange, "patterns": state.Pattern, "paces": state.Pace}
    empty |= {"communicators": state.Communicator, "bundles": state.Bundle}
    return (
        {name: new_table(record, 0) for name, record in empty.items()}
        | {name: new_table(record, 1) for name, record in _STAND_INS.items()}
        | {
            "ends": new_table(End, 2),
            "port_words": port_words,
            "counters": counters,
            "counted": np.zeros(ports * (len(counters) + 1), np.int64),
            "progress": progress,
            "jobs": jobs,
            "fills": new_table(state.Fill, len(_GROWING)),
            "flow_starts_ps": np.append(np.sort(program.ranks["start_ps"][~is_job]), NEVER),
            "vertex_of_op": np.zeros(len(program.ops), np.int32),
            "boundaries": new_table(state.Boundary, len(program.ranks)),
            "visits": new_table(state.Visit, visits),
            "sources": new_table(state.Source, visits * state.MOST_SOURCES),
            "exchange_at": np.zeros(len(program.members), np.int32),
            "links": new_table(state.Link, ports),
            "usages": new_table(state.Usage, ports * levels),
            "simulated_usages": new_table(state.Usage, ports * levels),
            "host_stamps": np.zeros(plan.fabric.hosts, np.int64),
        }
    )


def _counters(engine_arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Where each lies in a port's row, and the engine's rows as words."""
    if "counters" not in engine_arrays:
        return new_table(state.Counter, 0), np.zeros(0, np.int64)
    rows, names = engine_arrays["counters"], COUNTERS + PEER_COUNTERS
    counters = new_table(state.Counter, len(names))
    counters["word"] = [dict(rows.dtype.fields or ())[name][1] // WORD_BYTES for name in names]
    counters["is_at_peer"] = np.isin(names, PEER_COUNTERS)
    return counters, rows.view(np.int64)
