"""Lays out the packet engine's starting state: an array for each member of `Sim` that threads share."""

import numpy as np

from fabric.engine import state as shared
from fabric.engine.hashing import mix_all
from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.plan.partitions import Partitions
from fabric.engine.packet.plan.recording import FOLLOWED_CONNECTIONS
from fabric.engine.packet.plugins import policy_tables
from fabric.engine.packet.settings import settings_of
from fabric.engine.packet.state.codes import (
    CHUNK_MAIL,
    CONNECTIONS,
    CONTENTS,
    MAIL_CHUNKS,
    PARKED,
    PAUSE_LOG,
    QUEUED,
    SAMPLES,
    SHARED_CELLS,
    TRIPS,
)
from fabric.engine.packet.state.connections import End, RankIndex, Receiver, Repair, Sender, Timer
from fabric.engine.packet.state.packets import Contents, Mail
from fabric.engine.packet.state.policies import Sample
from fabric.engine.packet.state.ports import Intake, Lane, Node, PauseEvent, Port, Share, Tally, Watch
from fabric.engine.packet.state.run import Clock
from fabric.engine.packet.tails.layout import TAIL_ROWS, tail_tables
from fabric.inputs.units import PS_PER_S
from fabric.native.records import NONE, aligned_zeros, new_table
from fabric.policy.call import TIMERS, HopRecord
from fabric.scenario.section import time_ps
from fabric.topology.fabric import Medium
from fabric.topology.routes import Routes

Arrays = dict[str, np.ndarray]


def lay_out(model: Model, partitions: Partitions, policy_addresses: list[int]) -> Arrays:
    count = int(partitions.of_node.max()) + 1
    settings = settings_of(model, partitions.lookahead_ps, count)
    arrays = _fabric(model, partitions) | _extras(model, settings[0]) | _program(model) | _empty_pools()
    arrays |= policy_tables(model, policy_addresses) | tail_tables(model)
    arrays["settings"], arrays["ports"]["is_metered"] = settings, settings["interfaces"] > 0
    arrays["calendar"], arrays["due_partitions"] = new_table(shared.HeapNode, count), np.zeros(count, np.int32)
    arrays["first_parked"] = np.full(count, NONE, np.int32)
    clock = arrays["clock"] = new_table(Clock, 1)
    clock["is_open"], clock["start_ps"] = True, model.program.start_ps - partitions.lookahead_ps
    clock["stop_ps"] = time_ps(model.scenario.duration) + 1 if model.scenario.duration else shared.NEVER
    arrays["shared"] = aligned_zeros(SHARED_CELLS, np.dtype(np.int64))
    return arrays


def rows_per_slot(arrays: Arrays) -> list[dict[str, int]]:
    """For each pool, the tables that its slots index."""
    settings = arrays["settings"][0]
    pools = {
        shared.MESSAGES: {"messages": 1},
        shared.SPANS: {"spans": 1},
        shared.EARLY_ARRIVALS: {"early_arrivals": 1},
        shared.STRANDS: {"strands": 1},
        CONNECTIONS: {
            "senders": 1,
            "receivers": 1,
            "repairs": int(settings["is_selective"]),
            "rings": int(settings["ring_packets"]) // 2 if settings["is_selective"] else 0,
            "ends": 2,
            "alarms": 2,
            "timers": 2 * TIMERS,
            "sender_states": len(arrays["fresh_sender_state"]),
            "receiver_states": len(arrays["fresh_receiver_state"]),
            "last_samples": 2 if settings["sampled"] else 0,
        },
        CONTENTS: {
            "contents": 1,
            "headers": len(arrays["fresh_header"]),
            "hop_records": int(settings["telemetry_hops"]),
            "hop_counts": int(settings["telemetry_hops"] > 0),
        },
        QUEUED: {"queued": 1},
        MAIL_CHUNKS: {"mail": CHUNK_MAIL, "chunk_links": 1},
        PARKED: {"parked_mail": 1, "parked_nodes": 1},
        PAUSE_LOG: {"pause_log": 1},
        TRIPS: {},
        SAMPLES: {"samples": 1, "sample_words": len(arrays["probes"])},
    }
    extra = TAIL_ROWS if settings["explains"] else {}
    return [pools[pool] | dict.fromkeys(extra.get(pool, ()), 1) for pool in range(len(pools))]


def set_routes(arrays: Arrays, routes: Routes, withdrawn: frozenset[int]) -> None:
    arrays |= routes.tables
    settings, ports = arrays["settings"], arrays["ports"]
    settings["routing"], settings["columns"], settings["has_withdrawn"] = routes.method, routes.columns, bool(withdrawn)
    ports["is_withdrawn"] = False
    ports["is_withdrawn"][list(withdrawn)] = True


def set_rates(ports: np.ndarray, model: Model, rate_bps: np.ndarray) -> None:
    ports["ps_per_byte"] = 8 * PS_PER_S / rate_bps
    ports["cuts_through"] = model.wires.cuts_through(model.fabric.ports, rate_bps)
    ports["is_plain"] = ~ports["cuts_through"] & (ports["switch_latency_ps"] == 0) & (ports["nic_latency_ps"] == 0)


def _fabric(model: Model, partitions: Partitions) -> Arrays:
    thresholds, given = model.thresholds, model.fabric.ports
    nodes = new_table(Node, model.fabric.nodes)
    nodes["first_port"], nodes["ports"] = given.first[:-1], np.diff(given.first)
    nodes["partition"], nodes["pool_bytes"] = partitions.of_node, thresholds.pool_bytes
    ports = _ports(model, partitions)

    # Neighbouring ports mostly have the same limits; sharing a row keeps them in cache.
    is_new = np.ones(len(given), bool)
    is_new[1:] = thresholds.limits[1:] != thresholds.limits[:-1]
    ports["limits"] = np.cumsum(is_new) - 1

    lanes = new_table(Lane, len(given) * len(model.lanes))
    lanes["credit_bytes"] = np.repeat(thresholds.credit_bytes[given.peer], len(model.lanes))
    return model.paths.routes.tables | {
        "pins": model.paths.pins,
        "nodes": nodes,
        "ports": ports,
        "lanes": lanes,
        "services": model.lanes.services,
        "limits": thresholds.limits[is_new],
        "tallies": new_table(Tally, len(given)),
        "line_rates_bps": _line_rates_bps(model),
        "loss_rates": model.wires.loss_rate.copy(),
    }


def _ports(model: Model, partitions: Partitions) -> np.ndarray:
    given, wires, turns = model.fabric.ports, model.wires, model.paths.routes.turns
    ports = new_table(Port, len(given))
    ports["node"], ports["peer"], ports["peer_node"] = given.node, given.peer, given.peer_node
    ports["peer_partition"], ports["delay_ps"] = partitions.of_node[given.peer_node], given.delay_ps
    ports["is_lossy"], ports["is_nvlink"] = wires.loss_rate > 0, given.medium == Medium.NVLINK
    for name in ("flow_control", "switch_latency_ps", "nic_latency_ps"):
        ports[name] = getattr(wires, name)
    for name in turns.dtype.names or ():
        ports[name] = turns[name]
    set_rates(ports, model, given.rate_bps)
    ports["healthy_ps_per_byte"] = ports["ps_per_byte"]
    node_keys = mix_all(mix_all(np.full(len(given), model.scenario.seed), np.ones(1, np.int64)), given.node)
    ports["key"] = mix_all(node_keys, np.arange(len(given)) - given.first[given.node])
    return ports


def _line_rates_bps(model: Model) -> np.ndarray:
    """A GPU that shares a NIC sends no faster than the NIC does."""
    ports, attachments = model.fabric.ports, model.paths.routes.attachments
    rates_bps = ports.rate_bps.copy()
    own = rates_bps[: len(attachments)]
    np.minimum(own, ports.rate_bps[ports.peer[attachments["down_port"]]], out=own)
    return rates_bps


def _extras(model: Model, settings: np.void) -> Arrays:
    """Tables that have rows only where the run needs them."""
    ports = model.fabric.ports
    has_intakes = settings["interfaces"] or any(fault.receive_rate for fault in model.scenario.faults)
    return {
        "intakes": new_table(Intake, len(ports) if has_intakes else 0),
        "shares": new_table(
            Share, len(ports) * settings["classes"] * (settings["classes"] > 1 or settings["is_round_robin"])
        ),
        "watches": new_table(Watch, len(ports) * settings["lanes"] if settings["watchdog_detect_ps"] else 0),
        "interfaces_free_ps": np.zeros(2 * model.fabric.hosts * settings["interfaces"], np.int64),
        "changed_ports": np.zeros(0, np.int32),
    }


def _program(model: Model) -> Arrays:
    program, hosts = model.program, model.fabric.hosts
    alarms = new_table(shared.HeapNode, len(program.ops))
    alarms["order"] = np.arange(len(alarms))
    indices = new_table(RankIndex, len(program.ranks))
    indices["first_lane"] = model.lanes.first_lanes[program.ranks["job"]]
    indices["policy"] = model.mix.of_ranks(program.ranks)
    indices["followable"] = 2**31 - 1 if model.scenario.output.max_rows == "all" else FOLLOWED_CONNECTIONS
    flows = indices[len(indices) - len(model.paths.pins_at) :]
    flows["route_at"], flows["ack_route_at"] = model.paths.pins_at.T
    buckets = _power_of_two(program.ranks["peers"] * model.scenario.network.queue_pairs)
    indices["buckets_at"], indices["bucket_mask"] = np.cumsum(buckets) - buckets, buckets - 1
    return vars(program.schedules) | {
        "ranks": program.ranks,
        "ops": program.ops,
        "successors": program.successors,
        "members": program.members,
        "split_bytes": program.split_bytes,
        "rank_states": new_table(shared.RankState, len(program.ranks)),
        "op_states": new_table(shared.OpState, len(program.ops)),
        "alarms": alarms,
        "first_alarms": np.full(hosts, NONE, np.int32),
        "rank_indices": indices,
        "buckets": np.full(buckets.sum(), NONE, np.int32),
    }


def _empty_pools() -> Arrays:
    records = {
        "messages": shared.Message,
        "spans": shared.Span,
        "early_arrivals": shared.EarlyArrival,
        "strands": shared.Strand,
        "senders": Sender,
        "receivers": Receiver,
        "repairs": Repair,
        "pause_log": PauseEvent,
        "ends": End,
        "timers": Timer,
        "contents": Contents,
        "hop_records": HopRecord,
        "samples": Sample,
        "queued": Mail,
        "mail": Mail,
        "parked_mail": Mail,
        "parked_nodes": shared.HeapNode,
    }
    numbers = dict.fromkeys(("sender_states", "receiver_states", "headers", "sample_words"), "i8") | {
        "hop_counts": "i4",
        "chunk_links": "i4",
        "rings": "u1",
    }
    tables = {name: np.zeros(0, dtype) for name, dtype in numbers.items()}
    return tables | {name: new_table(record, 0) for name, record in records.items()}


def _power_of_two(least: np.ndarray) -> np.ndarray:
    return 1 << np.ceil(np.log2(np.maximum(least, 1))).astype(np.int64)
