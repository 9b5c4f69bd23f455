"""Lays out the flow engine's starting state."""

from typing import get_args

import numpy as np

from fabric.engine.core.bins import Bins
from fabric.engine.core.bundles import Bundles
from fabric.engine.core.executor.state import CONNECTIONS, MESSAGES, SPANS, Status
from fabric.engine.core.heap import Entry
from fabric.engine.core.layout import core_rows_per_slot, lay_out_core
from fabric.engine.core.slots import RESERVE_SLOTS
from fabric.engine.core.state import PacketEvent
from fabric.engine.flow.maxmin.state import Crossing, Flow, Link, Progress
from fabric.engine.flow.state import Flows, Run, Stream, Visit, Wire
from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NONE, Arrays, dtype_of, fields_of, new_table
from fabric.plan.plan import Plan
from fabric.topology.routes import TOFU_UNIT_NODES

_PER_CONNECTION = {"streams": 1, "sending": 1, "flows": 1, "new_flows": 1, "changed_flows": 1}
_MOST_TIMES_USUAL = 8
_PER_LINK = {"wires": 1, "links": 1, "touched_links": 1, "levels": 2}

_CELLS, _FEWEST_BINS = 2**16, 8


def lay_out(plan: Plan, bundles: Bundles | None) -> Arrays:
    """It has the members of `Sharing` too."""
    fabric = plan.fabric
    arrays = lay_out_core(plan)
    settings, ports = arrays["settings"][0], fabric.ports
    fastest_bps = np.zeros(fabric.hosts if settings["interfaces"] else 0)
    if settings["interfaces"]:
        np.maximum.at(fastest_bps, ports.node[: ports.first[fabric.hosts]], ports.rate_bps[: ports.first[fabric.hosts]])
    rates_bps = np.append(
        plan.capacities_bps * (bundles.sizes if bundles else 1), np.repeat(settings["interfaces"] * fastest_bps, 2)
    )
    links = len(rates_bps)
    sizes = {
        "wires": (Wire, links),
        "links": (Link, links),
        "levels": (Entry, 2 * links + 2),
        "event_queue": (Entry, 1),
    }
    sizes |= {"streams": (Stream, 0), "flows": (Flow, 0), "crossings": (Crossing, 0)}
    sizes |= {"status": (Status, 1), "progress": (Progress, 1), "scratch": (PacketEvent, 1)}
    arrays |= {name: new_table(record, count) for name, (record, count) in sizes.items()}
    arrays |= {name: np.zeros(0, np.int32) for name in ("sending", "new_flows", "changed_flows")}
    arrays |= {"touched_links": np.zeros(links, np.int32), "node_shares": np.zeros(fabric.nodes)}
    arrays["wires"]["rate_bps"] = arrays["links"]["capacity_bps"] = rates_bps
    arrays["run"], arrays["statuses"] = _run(plan, links), arrays["status"]
    if bundles:
        arrays |= {"twin_links": bundles.links, "twin_nodes": bundles.nodes}
        arrays |= {"visits": new_table(Visit, 2 * fabric.nodes), "search_links": np.zeros(2 * fabric.nodes, np.int32)}
        arrays["wires"]["joins_switches"][: len(ports)] = np.minimum(ports.node, ports.peer_node) >= fabric.hosts
    for name, member in fields_of(Flows).items():  # those of a fold or of bundles, where there are none
        if name not in arrays:
            arrays[name] = np.zeros(0, dtype_of(get_args(member)[0]))
    return arrays


def rows_per_slot() -> list[dict[str, int]]:
    pools = core_rows_per_slot()
    pools[CONNECTIONS] |= _PER_CONNECTION | _PER_LINK
    return list(pools.values())


def first_slots(plan: Plan, copies: int, usual: int) -> dict[int, int]:
    """By pool. A long run returns to Python, and a short one clears memory, as little as it may."""
    connections = int(plan.volume.fan_out.sum()) * plan.transport.queue_pairs // copies + 2 * RESERVE_SLOTS
    ranks = plan.program.ranks
    wanted = {
        MESSAGES: plan.volume.messages.sum() + RESERVE_SLOTS,
        SPANS: (1.0 * ranks["ops"] * ranks["iterations"]).sum(),
    }
    slots = {pool: int(min(count + RESERVE_SLOTS, _MOST_TIMES_USUAL * usual)) for pool, count in wanted.items()}
    return dict.fromkeys(range(CONNECTIONS), usual) | slots | {CONNECTIONS: connections}


def _run(plan: Plan, links: int) -> np.ndarray:
    fabric, wires, run = plan.fabric, plan.wires, new_table(Run, 1)
    run["now_ps"] = run["last_event_ps"] = run["next_ps"] = plan.program.start_ps
    run["first_interface"], run["first_window"], run["splits"] = len(fabric.ports), links, plan.splits_paths
    run["has_faults"] = bool(plan.paths.timeline)
    run["adapts"] = plan.routing.adapts
    run["ack_share"] = wires.ack_bytes / wires.full_packet_bytes / plan.transport.ack_every
    longest = 2 * fabric.nodes if plan.paths.rerouted or plan.paths.pins_at.any() else 2 * fabric.longest_path + 8
    if run["splits"]:
        longest = TOFU_UNIT_NODES * longest if fabric.hosts_forward else len(fabric.ports)
    run["spare_crossings"] = 2 * longest + 8
    return run


class FlowBins(Bins):
    """They start about as wide as they will end: a run takes less time than many merges."""

    _MERGES = Bins._MERGES | {"port_bins": {"sent_bytes": np.add}}

    def __init__(self, arrays: Arrays, plan: Plan) -> None:
        super().__init__(arrays, plan)
        if not plan.recording.series_interval_ps:
            self._most = max(min(self._most, _CELLS // sum(self._columns.values())), _FEWEST_BINS)
            ports, ranks = plan.fabric.ports, plan.program.ranks
            line_bps = np.bincount(ports.node, ports.rate_bps, plan.fabric.nodes)[ranks["host"]]
            least_ps = 8 * PS_PER_S * (plan.volume.size_bytes / np.maximum(line_bps, 1)).max()
            least_ps = min(least_ps, plan.stop_ps - self._start_ps)
            while least_ps >= self._most * self.width_ps:
                self._binning["bin_ps"] *= 2

    def sent_bytes(self) -> np.ndarray:
        """By port."""
        return self._table("port_bins")["sent_bytes"].sum(axis=0)

    def watch(self, ranks: np.ndarray) -> None:
        """Some of these in place of the usual sample, before the run."""
        self._watched_ranks, columns = ranks[: len(self._watched_ranks)], self._arrays["rank_indices"]["column"]
        columns[:] = NONE
        columns[self._watched_ranks] = np.arange(len(self._watched_ranks))
