"""Lays out the core's starting state: an array for each member of `Core`."""

import numpy as np

from fabric.engine.core.executor.state import (
    CONNECTIONS,
    EARLY_ARRIVALS,
    MESSAGES,
    SPANS,
    SUBCHANNELS,
    EarlyArrival,
    FrameStart,
    Handover,
    Message,
    OpState,
    RankState,
    Span,
    Subchannel,
)
from fabric.engine.core.hashing import mix_all
from fabric.engine.core.state import Binning, End, Node, Port, RankIndex, Receiver, Sender, Settings
from fabric.inputs.units import PS_PER_S
from fabric.jit.records import NEVER, NONE, Arrays, fields_of, new_table
from fabric.jit.skew_heap import HeapNode
from fabric.plan.plan import Plan
from fabric.plan.recording import FOLLOWED_CONNECTIONS
from fabric.topology.fabric import Medium

_SIDESTEP_PACKETS = 4  # a backlog so short is just jitter
_HAIR_TICKS = 1e-6  # spares a product that floating point left just past a whole tick


def lay_out_core(plan: Plan) -> Arrays:
    """But for the pools' free_lists, the series and a thread's own records."""
    pooled = {"messages": Message, "spans": Span, "early_arrivals": EarlyArrival, "subchannels": Subchannel}
    pooled |= {"senders": Sender, "receivers": Receiver, "ends": End}
    arrays = {name: new_table(record, 0) for name, record in pooled.items()}
    lone = {"binning": Binning, "handover": Handover, "timeline": FrameStart}
    arrays |= {name: new_table(record, 1) for name, record in lone.items()}
    return arrays | _fabric(plan) | _program(plan) | {"settings": _settings(plan)}


def core_rows_per_slot() -> dict[int, dict[str, int]]:
    """For each pool, the tables that its slots index."""
    return {
        MESSAGES: {"messages": 1},
        SPANS: {"spans": 1},
        EARLY_ARRIVALS: {"early_arrivals": 1},
        SUBCHANNELS: {"subchannels": 1},
        CONNECTIONS: {"senders": 1, "receivers": 1, "ends": 2},
    }


def set_rates(ports: np.ndarray, plan: Plan, rate_bps: np.ndarray) -> None:
    ports["ps_per_byte"] = 8 * PS_PER_S / rate_bps
    ports["cuts_through"] = plan.wires.cuts_through(plan.fabric.ports, rate_bps)
    ports["is_plain"] = ~ports["cuts_through"] & (ports["switch_latency_ps"] == 0) & (ports["nic_latency_ps"] == 0)


def _settings(plan: Plan) -> np.ndarray:
    """Those of windows and policies are left to the packet engine."""
    fabric, wires, settings = plan.fabric, plan.wires, new_table(Settings, 1)
    own = {
        "seed": plan.seed,
        "hosts": fabric.hosts,
        "planes": fabric.planes,
        "compute_hosts": fabric.compute_hosts,
        "interfaces": fabric.interfaces if fabric.interfaces < np.diff(fabric.ports.first).max() else 0,
        "lanes": len(plan.lanes),
        "classes": len(plan.lanes) // plan.lanes.channels,
        "channels": plan.lanes.channels,
        "first_forwarding_node": 0 if fabric.hosts_forward else fabric.hosts,
        "logs_pauses": plan.recording.logs_pauses,
        "explains": plan.recording.explains_tail,
        "routing": plan.paths.routes.method,
        "columns": plan.paths.routes.columns,
        "adapts": plan.routing.adapts,
        "routes_by_file": plan.routing.is_file,
        "spreads_waypoints": not plan.routing.is_in_dimension_order,
        "sidestep_bytes": _SIDESTEP_PACKETS * wires.full_packet_bytes if plan.paths.sidesteps else NEVER,
        "ticks_per_ps": 1 / wires.tick_ps,
        # The ns-3 model cuts a time to binary places first, so that a whole number of ticks loses one too.
        "rounding_ticks": -_HAIR_TICKS if wires.tick_ps > 1 else 1 - _HAIR_TICKS,
    }
    of_wires = {name: value for name, value in vars(wires).items() if name in fields_of(Settings)}
    for name, value in (own | of_wires | vars(plan.transport)).items():
        settings[name] = value
    return settings


def _fabric(plan: Plan) -> Arrays:
    limits, given = plan.thresholds.limits, plan.fabric.ports
    nodes, ports = new_table(Node, plan.fabric.nodes), _ports(plan)
    nodes["first_port"], nodes["ports"] = given.first[:-1], np.diff(given.first)
    nodes["pool_bytes"] = plan.thresholds.pool_bytes
    # Neighbouring ports mostly have the same limits; sharing a row keeps them in cache.
    is_new = np.ones(len(given), bool)
    is_new[1:] = limits[1:] != limits[:-1]
    ports["limits"] = np.cumsum(is_new) - 1
    return plan.paths.routes.tables | {
        "pins": plan.paths.pins,
        "nodes": nodes,
        "ports": ports,
        "limits": limits[is_new],
        "line_rates_bps": _line_rates_bps(plan),
    }


def _ports(plan: Plan) -> np.ndarray:
    given, wires, turns = plan.fabric.ports, plan.wires, plan.paths.routes.turns
    ports = new_table(Port, len(given))
    ports["node"], ports["peer"], ports["peer_node"] = given.node, given.peer, given.peer_node
    ports["delay_ps"] = given.delay_ps
    ports["is_lossy"], ports["is_nvlink"] = wires.loss_rate > 0, given.medium == Medium.NVLINK
    for name in ("flow_control", "switch_latency_ps", "nic_latency_ps"):
        ports[name] = getattr(wires, name)
    for name in turns.dtype.names or ():
        ports[name] = turns[name]
    set_rates(ports, plan, given.rate_bps)
    ports["healthy_ps_per_byte"] = ports["ps_per_byte"]
    ports["ps_per_byte"] = 8 * PS_PER_S / plan.capacities_bps
    node_keys = mix_all(mix_all(np.full(len(given), plan.seed), np.ones(1, np.int64)), given.node)
    ports["key"] = mix_all(node_keys, np.arange(len(given)) - given.first[given.node])
    return ports


def _line_rates_bps(plan: Plan) -> np.ndarray:
    """A GPU that shares a NIC sends no faster than the NIC does."""
    ports, attachments = plan.fabric.ports, plan.paths.routes.attachments
    rates_bps = ports.rate_bps.copy()
    own = rates_bps[: len(attachments)]
    np.minimum(own, ports.rate_bps[ports.peer[attachments["down_port"]]], out=own)
    return rates_bps


def _program(plan: Plan) -> Arrays:
    program, hosts = plan.program, plan.fabric.hosts
    alarms = new_table(HeapNode, len(program.ops))
    alarms["order"] = np.arange(len(alarms))
    indices = new_table(RankIndex, len(program.ranks))
    indices["first_lane"] = plan.lanes.first_lanes[program.ranks["job"]]
    indices["policy"] = plan.mix.of_ranks(program.ranks)
    indices["followable"] = 2**31 - 1 if plan.recording.most_rows is None else FOLLOWED_CONNECTIONS
    flows = indices[len(indices) - len(plan.paths.pins_at) :]
    flows["route_at"], flows["ack_route_at"] = plan.paths.pins_at.T
    buckets = _power_of_two(program.ranks["peers"] * plan.transport.queue_pairs)
    indices["buckets_at"], indices["bucket_mask"] = np.cumsum(buckets) - buckets, buckets - 1
    return vars(program.schedules) | {
        "ranks": program.ranks,
        "ops": program.ops,
        "successors": program.successors,
        "members": program.members,
        "split_bytes": program.split_bytes,
        "slowdowns": program.slowdowns,
        "rank_states": new_table(RankState, len(program.ranks)),
        "op_states": new_table(OpState, len(program.ops)),
        "alarms": alarms,
        "first_alarms": np.full(hosts, NONE, np.int32),
        "rank_indices": indices,
        "buckets": np.full(buckets.sum(), NONE, np.int32),
    }


def _power_of_two(least: np.ndarray) -> np.ndarray:
    return 1 << np.ceil(np.log2(np.maximum(least, 1))).astype(np.int64)
