"""Lays out the packet engine's starting state: an array for each member of `Sim` that threads share."""

import ctypes
from typing import Any

import numpy as np

from fabric.engine.core.executor.state import CONNECTIONS, MESSAGES, SPANS
from fabric.engine.core.layout import core_rows_per_slot, lay_out_core
from fabric.engine.core.state import PacketEvent, Timer
from fabric.engine.outcome import PauseEvent
from fabric.engine.packet.kernels.event_queue import SCALE_BITS
from fabric.engine.packet.partitions import Partitions
from fabric.engine.packet.policies import policy_tables
from fabric.engine.packet.state import (
    BUCKETS,
    CHUNK_EVENTS,
    DEFERRED,
    EVENT_CHUNKS,
    HOST_FIELDS,
    PAUSE_LOG,
    QUEUED,
    RECIPROCAL_BITS,
    SAMPLES,
    TRIPS,
    Clock,
    HostFields,
    Intake,
    Lane,
    MetQueue,
    Partition,
    PortCounters,
    Repair,
    Sample,
    Share,
    TurnRequest,
    Watchdog,
)
from fabric.engine.packet.tails.state import COUNTS_PER_PORT, Count, Gap, Split, Stall, Trip
from fabric.jit.records import (
    CACHE_LINE_BYTES,
    NEVER,
    NONE,
    Arrays,
    dtype_of,
    i32,
    new_table,
)
from fabric.jit.skew_heap import HeapNode
from fabric.plan.plan import Plan
from fabric.plan.transport import EVERYWHERE
from fabric.policy.call import TIMERS, Hook, HopRecord
from fabric.workload.program import owners_of_ranks

_BITS_PER_LINE = 8 * CACHE_LINE_BYTES
_MOST_QUEUE_HISTOGRAMS = 1024
_AT_PORTS = {Hook.ENQUEUE, Hook.FORWARD, Hook.PORT_TIMER}
_TAIL_ROWS: dict[int, dict[str, Any]] = {
    MESSAGES: {"openings": Split, "leads": Split, "message_splits": Split},
    SPANS: {"span_splits": Split},
    CONNECTIONS: {"gaps": Gap, "totals": Split},
    HOST_FIELDS: {"trip_of": i32},
    TRIPS: {"trips": Trip, "departures": Split},
}


def lay_out(plan: Plan, partitions: Partitions, policy_addresses: list[int]) -> Arrays:
    arrays = lay_out_core(plan)
    settings, ports = arrays["settings"], arrays["ports"]
    arrays["nodes"]["partition"], ports["peer_partition"] = partitions.of_node, partitions.of_node[ports["peer_node"]]
    ports["is_metered"] = settings["interfaces"] > 0
    hooks = plan.mix.hooks
    settings["hooks"] = sum(1 << hook for hook in hooks)
    settings["admits"] = bool(hooks & {Hook.ENQUEUE, Hook.PORT_TIMER})
    settings["inspects"] = bool(hooks & {Hook.FORWARD, Hook.PORT_TIMER}) or plan.wires.telemetry_hops > 0
    looks_at_credit = settings["adapts"] | settings["routes_by_file"] | settings["explains"] | bool(hooks & _AT_PORTS)
    settings["takes_credits_early"] = (
        ~looks_at_credit & (settings["ack_priority"] == EVERYWHERE) & (settings["tick_ps"] == 1)
    )
    settings["warmup_ps"] = plan.warmup_ps
    settings["keeps_each_queue"] = len(ports) <= _MOST_QUEUE_HISTOGRAMS or plan.recording.most_rows is None
    settings["queue_histograms"] = len(ports) if settings["keeps_each_queue"] else 2
    settings["sampled"] = sum({1 << field.source for field in plan.recording.fields})
    arrays |= _switches(plan, settings[0]) | _windows(plan, partitions, settings) | _empty_pools()
    return arrays | policy_tables(plan, policy_addresses, ports["key"]) | _tail_tables(plan)


def rows_per_slot(arrays: Arrays) -> list[dict[str, int]]:
    """For each pool, the tables that its slots index."""
    settings, pools = arrays["settings"][0], core_rows_per_slot()
    pools[CONNECTIONS] |= {
        "repairs": int(settings["is_selective"]),
        "rings": int(settings["ring_packets"]) // 2 if settings["is_selective"] else 0,
        "alarms": 2,
        "timers": 2 * TIMERS,
        **dict.fromkeys(("turn_requests", "turn_nodes"), int(settings["hooks"] >> Hook.TURN & 1)),
        "sender_states": len(arrays["fresh_sender_state"]),
        "receiver_states": len(arrays["fresh_receiver_state"]),
        "last_samples": 2 if settings["sampled"] else 0,
    }
    pools |= {
        HOST_FIELDS: {
            "host_fields": 1,
            "met_queues": 1,
            "headers": len(arrays["fresh_header"]),
            "hop_records": int(settings["telemetry_hops"]),
            "hop_counts": int(settings["telemetry_hops"] > 0),
        },
        QUEUED: {"queued": 1},
        EVENT_CHUNKS: {"window_events": CHUNK_EVENTS, "chunk_links": 1},
        DEFERRED: {"deferred_events": 1, "deferred_nodes": 1},
        PAUSE_LOG: {"pause_log": 1},
        TRIPS: {},
        SAMPLES: {"samples": 1, "sample_words": len(arrays["probes"])},
    }
    extra = _TAIL_ROWS if settings["explains"] else {}
    return [pools[pool] | dict.fromkeys(extra.get(pool, ()), 1) for pool in range(len(pools))]


def empty_lanes(plan: Plan) -> np.ndarray:
    ports, lanes = plan.fabric.ports, len(plan.lanes)
    table = new_table(Lane, len(ports) * lanes)
    table["credit_bytes"] = np.repeat(plan.thresholds.credit_bytes[ports.peer], lanes)
    return table


def _switches(plan: Plan, settings: np.void) -> Arrays:
    """Some of these have rows only where the run needs them."""
    ports = len(plan.fabric.ports)
    has_intakes = settings["interfaces"] or any(condition.receive_bps for condition in plan.paths.conditions)
    has_shares = settings["classes"] > 1 or settings["is_round_robin"]
    intakes = new_table(Intake, ports if has_intakes else 0)
    intakes["done_ps"] = -NEVER  # so that a first packet waits for nothing, however early it comes
    return {
        "lanes": empty_lanes(plan),
        "services": plan.lanes.services,
        "counters": new_table(PortCounters, ports),
        "loss_rates": plan.wires.loss_rate.copy(),
        "intakes": intakes,
        "shares": new_table(Share, ports * settings["classes"] * has_shares),
        "watchdogs": new_table(Watchdog, ports * settings["lanes"] if settings["watchdog_detect_ps"] else 0),
        "interfaces_free_ps": np.zeros(2 * plan.fabric.hosts * settings["interfaces"], np.int64),
        "changed_ports": np.zeros(0, np.int32),
    }


def _windows(plan: Plan, partitions: Partitions, settings: np.ndarray) -> Arrays:
    count, window_ps, clock = int(partitions.of_node.max()) + 1, partitions.lookahead_ps, new_table(Clock, 1)
    settings["window_ps"], settings["window_reciprocal"] = window_ps, -(-(2**RECIPROCAL_BITS) // window_ps)
    settings["queue_stride"] = -(-count // _BITS_PER_LINE) * _BITS_PER_LINE
    settings["yield_address"] = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
    clock["is_open"], clock["start_ps"], clock["stop_ps"] = True, plan.program.start_ps - window_ps, plan.stop_ps
    return {
        "clock": clock,
        "partitions": _partition_table(plan, partitions),
        "calendar": new_table(HeapNode, count),
        "due_partitions": np.zeros(count, np.int32),
        "first_deferred": np.full(count, NONE, np.int32),
    }


def _partition_table(plan: Plan, partitions: Partitions) -> np.ndarray:
    ports, nodes = plan.fabric.ports, np.bincount(partitions.of_node)
    node_bits = np.ceil(np.log2(nodes)).astype(np.int64).clip(max=BUCKETS.bit_length() - 1)
    node_bits[partitions.of_node[ports.node[ports.is_in_server | (ports.delay_ps < partitions.lookahead_ps)]]] = 0
    table = new_table(Partition, len(nodes))
    table["node_mask"], table["node_buckets"] = (1 << node_bits) - 1, BUCKETS >> node_bits
    table["scale"] = (table["node_buckets"] << SCALE_BITS) // (partitions.lookahead_ps + 1)
    last_nodes = len(partitions.of_node) - 1 - np.unique(partitions.of_node[::-1], return_index=True)[1]
    table["first_node"] = np.unique(partitions.of_node, return_index=True)[1]
    table["end_node"] = table["first_node"] + nodes
    table["first_port"], table["end_port"] = ports.first[table["first_node"]], ports.first[last_nodes + 1]
    return table


def _empty_pools() -> Arrays:
    records = {"repairs": Repair, "pause_log": PauseEvent, "timers": Timer, "samples": Sample}
    records |= {"host_fields": HostFields, "hop_records": HopRecord, "deferred_nodes": HeapNode}
    records |= {"turn_requests": TurnRequest, "turn_nodes": HeapNode, "met_queues": MetQueue}
    records |= dict.fromkeys(("queued", "window_events", "deferred_events"), PacketEvent)
    numbers = dict.fromkeys(("sender_states", "receiver_states", "headers", "sample_words"), "i8")
    numbers |= {"hop_counts": "i4", "chunk_links": "i4", "rings": "u1"}
    tables = {name: np.zeros(0, dtype) for name, dtype in numbers.items()}
    return tables | {name: new_table(record, 0) for name, record in records.items()}


def _tail_tables(plan: Plan) -> dict[str, np.ndarray]:
    explains = plan.recording.explains_tail
    ports = len(plan.fabric.ports) * explains
    return {name: np.zeros(0, dtype_of(row)) for tables in _TAIL_ROWS.values() for name, row in tables.items()} | {
        "owners": owners_of_ranks(plan.program) if explains else np.zeros(0, np.int32),
        "stalls": new_table(Stall, ports * len(plan.lanes)),
        "counts": new_table(Count, ports * COUNTS_PER_PORT),
        "chains": new_table(Split, len(plan.program.ops) * explains),
    }
