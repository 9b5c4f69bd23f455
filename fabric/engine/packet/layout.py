"""Lays out the packet engine's starting state: an array for each member of `Sim` that threads share."""

import ctypes
from dataclasses import dataclass, fields

import numpy as np

from fabric.engine import state as shared
from fabric.engine.hashing import mix_all
from fabric.engine.packet import state
from fabric.engine.packet.partitions import Partitions
from fabric.engine.packet.thresholds import ACK_BYTES, HEADER_BYTES, NOTIFICATION_BYTES, PAUSE_BYTES, Thresholds
from fabric.inputs.units import PS_PER_S
from fabric.native.records import CACHE_LINE_BYTES, NONE, aligned_zeros, new_table
from fabric.policy.call import TIMERS
from fabric.policy.definition import Policy
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes, time_ps
from fabric.topology.fabric import Fabric
from fabric.workload.program import Program

Arrays = dict[str, np.ndarray]
_BITS_PER_LINE = 8 * CACHE_LINE_BYTES
_FLOW_CONTROLS = {"none": state.LOSSY, "pfc": state.PFC, "credit": state.CREDITS}


@dataclass(frozen=True)
class Model:
    """A scenario, checked and turned into numbers."""

    scenario: Scenario
    fabric: Fabric
    program: Program
    policy: Policy
    params: np.ndarray
    thresholds: Thresholds


def lay_out(model: Model, partitions: Partitions, policy_address: int) -> Arrays:
    arrays = _fabric(model, partitions) | _program(model.program, model.fabric.hosts) | _policy(model) | _empty_pools()
    count = int(partitions.of_node.max()) + 1
    arrays["calendar"], arrays["due_partitions"] = new_table(shared.HeapNode, count), np.zeros(count, np.int32)
    arrays["first_parked"] = np.full(count, NONE, np.int32)
    arrays["settings"] = _settings(model, partitions.lookahead_ps, count, policy_address)
    clock = arrays["clock"] = new_table(state.Clock, 1)
    clock["is_open"], clock["start_ps"] = True, model.program.start_ps - partitions.lookahead_ps
    clock["stop_ps"] = time_ps(model.scenario.duration) + 1 if model.scenario.duration else shared.NEVER
    arrays["shared"] = aligned_zeros(state.SHARED_CELLS, np.dtype(np.int64))
    return arrays


def rows_per_slot(arrays: Arrays) -> list[dict[str, int]]:
    """For each pool, the tables that its slots index."""
    pools = {
        shared.MESSAGES: {"messages": 1},
        shared.SPANS: {"spans": 1},
        shared.EARLY_ARRIVALS: {"early_arrivals": 1},
        state.CONNECTIONS: {
            "senders": 1,
            "receivers": 1,
            "ends": 2,
            "alarms": 2,
            "timers": 2 * TIMERS,
            "sender_states": len(arrays["fresh_sender_state"]),
            "receiver_states": len(arrays["fresh_receiver_state"]),
        },
        state.CONTENTS: {"contents": 1, "headers": len(arrays["fresh_header"])},
        state.QUEUED: {"queued": 1},
        state.MAIL_CHUNKS: {"mail": state.CHUNK_MAIL, "chunk_links": 1},
        state.PARKED: {"parked_mail": 1, "parked_nodes": 1},
    }
    return [pools[pool] for pool in range(len(pools))]


def _settings(model: Model, window_ps: int, partitions: int, policy_address: int) -> np.ndarray:
    network, thresholds, extra_bytes = model.scenario.network, model.thresholds, model.policy.header_bytes
    values = {
        "seed": model.scenario.seed,
        "hosts": model.fabric.hosts,
        "lanes": thresholds.lanes,
        "routing": model.fabric.routes.method,
        "flow_control": _FLOW_CONTROLS[network.flow_control],
        "mtu_bytes": size_bytes(network.mtu),
        "header_bytes": HEADER_BYTES + extra_bytes,
        "full_packet_bytes": thresholds.full_packet_bytes,
        "ack_bytes": ACK_BYTES + extra_bytes,
        "notification_bytes": NOTIFICATION_BYTES + extra_bytes,
        "pause_bytes": PAUSE_BYTES,
        "ack_every": network.ack_every,
        "timeout_ps": thresholds.timeout_ps,
        "may_lose": thresholds.may_lose,
        "window_ps": window_ps,
        "window_reciprocal": -(-(2**state.RECIPROCAL_BITS) // window_ps),
        "mailbox_stride": -(-partitions // _BITS_PER_LINE) * _BITS_PER_LINE,
        "yield_address": ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value,
        "policy_address": policy_address,
        "hooks": sum(1 << hook for hook in model.policy.hooks),
    }
    settings = new_table(state.Settings, 1)
    for name in settings.dtype.names or ():
        settings[name] = values[name]
    return settings


def _fabric(model: Model, partitions: Partitions) -> Arrays:
    fabric, thresholds, routes, given = model.fabric, model.thresholds, model.fabric.routes, model.fabric.ports
    nodes = new_table(state.Node, fabric.nodes)
    nodes["first_port"], nodes["ports"], nodes["pool_bytes"] = (
        given.first[:-1],
        np.diff(given.first),
        thresholds.pool_bytes,
    )

    ports = new_table(state.Port, len(given))
    ports["node"], ports["peer"], ports["delay_ps"] = given.node, given.peer, given.delay_ps
    nodes["partition"], ports["peer_node"] = partitions.of_node, given.peer_node
    ports["peer_partition"] = partitions.of_node[given.peer_node]
    ports["ps_per_byte"], ports["is_lossy"] = 8 * PS_PER_S / given.rate_bps, thresholds.limits["loss_rate"] > 0
    node_keys = mix_all(mix_all(np.full(len(given), model.scenario.seed), np.ones(1, np.int64)), given.node)
    ports["key"] = mix_all(node_keys, np.arange(len(given)) - given.first[given.node])
    for name in routes.turns.dtype.names or ():
        ports[name] = routes.turns[name]
    ports["first_lane"] = np.minimum(ports["first_lane"], thresholds.lanes - 1)

    # Neighbouring ports mostly have the same limits; sharing a row keeps them in cache.
    is_new = np.ones(len(given), bool)
    is_new[1:] = thresholds.limits[1:] != thresholds.limits[:-1]
    ports["limits"] = np.cumsum(is_new) - 1

    lanes = new_table(state.Lane, len(given) * thresholds.lanes)
    lanes["credit_bytes"] = np.repeat(thresholds.credit_bytes[given.peer], thresholds.lanes)
    tables = {field.name: getattr(routes, field.name) for field in fields(routes) if field.type is np.ndarray}
    return tables | {
        "nodes": nodes,
        "ports": ports,
        "lanes": lanes,
        "limits": thresholds.limits[is_new],
        "tallies": new_table(state.Tally, len(given)),
        "rates_bps": np.ascontiguousarray(given.rate_bps),
    }


def _program(program: Program, hosts: int) -> Arrays:
    alarms = new_table(shared.HeapNode, len(program.ops))
    alarms["order"] = np.arange(len(alarms))
    indices = new_table(state.RankIndex, len(program.ranks))
    buckets = _power_of_two(program.ranks["peers"])
    indices["buckets_at"], indices["bucket_mask"] = np.cumsum(buckets) - buckets, buckets - 1
    return {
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


def _policy(model: Model) -> Arrays:
    records = model.policy.records
    host_state = _words(records["HostState"])
    return {
        "params": _words(model.params),
        "fresh_sender_state": _words(records["State"]),
        "fresh_receiver_state": _words(records["ReceiverState"]),
        "fresh_host_state": host_state,
        "fresh_header": _words(records["Header"]),
        "host_states": np.tile(host_state, model.fabric.hosts),
    }


def _empty_pools() -> Arrays:
    records = {
        "messages": shared.Message,
        "spans": shared.Span,
        "early_arrivals": shared.EarlyArrival,
        "senders": state.Sender,
        "receivers": state.Receiver,
        "ends": state.End,
        "timers": state.Timer,
        "contents": state.Contents,
        "queued": state.Mail,
        "mail": state.Mail,
        "parked_mail": state.Mail,
        "parked_nodes": shared.HeapNode,
    }
    words = {name: np.zeros(0, np.int64) for name in ("sender_states", "receiver_states", "headers")}
    return (
        words
        | {"chunk_links": np.zeros(0, np.int32)}
        | {name: new_table(record, 0) for name, record in records.items()}
    )


def _words(row: np.ndarray) -> np.ndarray:
    return np.frombuffer(bytearray(row.tobytes() + bytes(-row.nbytes % 8)), np.int64)


def _power_of_two(least: np.ndarray) -> np.ndarray:
    return 1 << np.ceil(np.log2(np.maximum(least, 1))).astype(np.int64)
