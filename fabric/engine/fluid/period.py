"""Lays out the fluid's tables beside the packet engine's, and runs its kernels."""

import numpy as np

from fabric.engine.core.pools import grow
from fabric.engine.core.slices import Kernels
from fabric.engine.fluid import state
from fabric.jit.records import NONE, Arrays, concatenate, new_table
from fabric.jit.skew_heap import HeapNode
from fabric.plan.wires import LOSSY


class FluidPeriod:
    """The traffic as a fluid, from when the packets are suspended until they resume."""

    def __init__(self, kernels: Kernels, arrays: Arrays, now_ps: int, step_ps: int) -> None:
        self._kernels, self._arrays, self.raised = kernels, arrays, kernels.raised
        self._tables = _lay_out(arrays)
        self.stepper = self._tables["stepper"][0]
        self.stepper["now_ps"] = self.stepper["stepped_ps"] = now_ps
        self.stepper["step_ps"], self.stepper["steps"] = step_ps, 2
        self._add_parcels(2 * len(arrays["queued"]))

    def run(self, sim: Arrays) -> bool:
        """One slice of the task that is set, on the first thread's `Sim`. Returns whether it is done."""
        self._keep_up_with_pools()
        return self._kernels.enter([sim | self._tables], sim["statuses"]) == state.FINISHED

    def keep_nvlink_bookings(self) -> None:
        """Packets that take over wait for the turns that the fluid has already given out."""
        ports = self._arrays["ports"]
        ports["free_ps"] = np.ceil(self._tables["links"]["free_ps"][:-1]) * ports["is_nvlink"]

    def _keep_up_with_pools(self) -> None:
        tables, connections, messages = self._tables, len(self._arrays["senders"]), len(self._arrays["messages"])
        wanted = {"streams": connections, "hops": connections * state.ROUTE_ROWS, "message_events": messages}
        grow(tables, {name: rows for name, rows in wanted.items() if rows > len(tables[name])})
        spare = state.PARCELS_PER_HOP * int(self.stepper["routed_hops"]) + len(self._arrays["ports"])
        if self.stepper["free_parcels"] < spare:
            self._add_parcels(max(len(tables["parcels"]), spare))

    def _add_parcels(self, count: int) -> None:
        tables, before, free = self._tables, len(self._tables["parcels"]), int(self.stepper["free_parcels"])
        grow(tables, dict.fromkeys(("parcels", "batches", "parcel_slots"), before + count))
        tables["parcel_slots"][free : free + count] = np.arange(before + count - 1, before - 1, -1)
        self.stepper["free_parcels"] += count


def _lay_out(arrays: Arrays) -> Arrays:
    ports, hosts = arrays["ports"], len(arrays["first_alarms"])
    links, sink = new_table(state.Link, len(ports)), new_table(state.Link, 1)
    links["ps_per_byte"], links["node"] = ports["ps_per_byte"], ports["node"]
    links["is_limited"] = (ports["peer_node"] >= hosts) & (ports["flow_control"] != LOSSY)
    links["kmin_bytes"] = arrays["limits"]["kmin_bytes"][ports["limits"]]
    sink["is_due"] = True  # so that it joins no level
    host_events = new_table(HeapNode, hosts)
    host_events["order"] = np.arange(hosts)
    connections = np.flatnonzero(arrays["senders"]["is_open"]).astype(np.int32)
    state_words = sum(len(arrays[f"fresh_{name}_state"]) for name in ("sender", "receiver", "host"))
    pools = {
        "streams": state.Stream,
        "hops": state.Hop,
        "parcels": state.Parcel,
        "batches": state.Batch,
        "message_events": HeapNode,
    }
    return {name: new_table(record, 0) for name, record in pools.items()} | {
        "stepper": new_table(state.Stepper, 1),
        "train": new_table(state.Train, 1),
        "links": concatenate([links, sink]),
        "first_due": np.full(state.LEVELS, NONE, np.int32),
        "buffers": new_table(state.Buffer, len(arrays["nodes"])),
        "parcel_slots": np.zeros(0, np.int32),
        "host_events": host_events,
        "notices_ps": np.zeros(state.MAX_NOTICES, np.int64),
        "state_before": np.zeros(state_words, np.int64),
        "open_connections": connections[np.argsort(arrays["ends"]["key"][2 * connections], kind="stable")],
    }
