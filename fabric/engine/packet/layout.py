"""Lays out the packet engine's starting state: an array for each member of `Sim` that threads share."""

import ctypes
from dataclasses import dataclass, fields

import numpy as np

from fabric.engine import state as shared
from fabric.engine.hashing import mix_all
from fabric.engine.packet import state
from fabric.engine.packet.partitions import Partitions, leaves_by_node
from fabric.engine.packet.thresholds import ACK_BYTES, HEADER_BYTES, NOTIFICATION_BYTES, PAUSE_BYTES, Thresholds
from fabric.inputs.units import PS_PER_S
from fabric.native.records import NONE, aligned_zeros, new_table
from fabric.policy.call import TIMERS
from fabric.policy.definition import Policy
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import size_bytes
from fabric.topology.fabric import Fabric
from fabric.workload.program import Program

Arrays = dict[str, np.ndarray]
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
    arrays = _fabric(model) | _program(model.program, model.fabric.hosts) | _policy(model) | _empty_pools()
    arrays |= _agendas(model.fabric, partitions, arrays["nodes"], arrays["ports"])
    arrays["settings"] = _settings(model, partitions, policy_address)
    arrays["clock"] = new_table(state.Clock, 1)
    arrays["shared"] = aligned_zeros(state.SHARED_CELLS, np.dtype(np.int64))
    return arrays


def rows_per_slot(arrays: Arrays) -> list[dict[str, int]]:
    """For each pool, the tables that its slots index."""
    pools = {
        shared.MESSAGES: {"messages": 1},
        shared.SPANS: {"spans": 1},
        shared.EARLY_ARRIVALS: {"early_arrivals": 1},
        shared.CONNECTIONS: {
            "senders": 1,
            "receivers": 1,
            "ends": 2,
            "alarms": 2,
            "timers": 2 * TIMERS,
            "sender_states": len(arrays["fresh_sender_state"]),
            "receiver_states": len(arrays["fresh_receiver_state"]),
        },
        shared.PACKETS: {"packets": 1, "headers": len(arrays["fresh_header"])},
    }
    return [pools[pool] for pool in range(len(pools))]


def _settings(model: Model, partitions: Partitions, policy_address: int) -> np.ndarray:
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
        "lookahead_ps": partitions.lookahead_ps,
        "yield_address": ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value,
        "policy_address": policy_address,
        "hooks": sum(1 << hook for hook in model.policy.hooks),
    }
    settings = new_table(state.Settings, 1)
    for name in settings.dtype.names or ():
        settings[name] = values[name]
    return settings


def _fabric(model: Model) -> Arrays:
    fabric, thresholds, routes, given = model.fabric, model.thresholds, model.fabric.routes, model.fabric.ports
    nodes = new_table(state.Node, fabric.nodes)
    nodes["first_port"], nodes["ports"], nodes["pool_bytes"] = given.first[:-1], np.diff(given.first), thresholds.pool_bytes

    ports = new_table(state.Port, len(given))
    ports["node"], ports["peer"], ports["delay_ps"] = given.node, given.peer, given.delay_ps
    ports["ps_per_byte"], ports["is_lossy"] = 8 * PS_PER_S / given.rate_bps, thresholds.limits["loss_rate"] > 0
    node_keys = mix_all(mix_all(np.array([model.scenario.seed], np.int64)) + given.node)
    ports["key"] = mix_all(node_keys + np.arange(len(given)) - given.first[given.node])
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


def _agendas(fabric: Fabric, partitions: Partitions, nodes: np.ndarray, ports: np.ndarray) -> Arrays:
    """Give each partition a tree, and each port and host its leaves there."""
    of_node, leaves = partitions.of_node, leaves_by_node(fabric)
    used = np.bincount(of_node, leaves).astype(np.int64)
    widths = _power_of_two(used)
    starts = np.cumsum(2 * widths) - 2 * widths
    order = np.argsort(of_node, kind="stable")
    before = np.empty_like(leaves)
    before[order] = np.cumsum(leaves[order]) - leaves[order]
    first_leaf = widths[of_node] + before - (np.cumsum(used) - used)[of_node]
    nodes["partition"], nodes["agenda"], nodes["leaf"] = of_node, starts[of_node], first_leaf + 2 * nodes["ports"]

    node, peer_node = fabric.ports.node, fabric.ports.peer_node
    ports["agenda"], ports["leaf"] = starts[of_node[node]], first_leaf[node] + 2 * (np.arange(len(ports)) - fabric.ports.first[node])
    ports["peer_partition"] = np.where(of_node[peer_node] == of_node[node], NONE, of_node[peer_node])
    return {
        "agendas": new_table(state.Entry, 2 * widths.sum()),
        "partition_agendas": starts.astype(np.int32),
        "calendar": new_table(state.Entry, 2 * _power_of_two(np.array(len(used)))),
        "mailboxes": new_table(state.Mailbox, 2 * len(ports)),
        "inboxes": np.full(2 * len(used), NONE, np.int64),
        "due_partitions": np.zeros(2 * len(used), np.int32),
    }


def _program(program: Program, hosts: int) -> Arrays:
    alarms = new_table(shared.Alarm, len(program.ops))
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
        "packets": state.Packet,
    }
    words = {name: np.zeros(0, np.int64) for name in ("sender_states", "receiver_states", "headers")}
    return words | {name: new_table(record, 0) for name, record in records.items()}


def _words(row: np.ndarray) -> np.ndarray:
    return np.frombuffer(bytearray(row.tobytes() + bytes(-row.nbytes % 8)), np.int64)


def _power_of_two(least: np.ndarray) -> np.ndarray:
    return 1 << np.ceil(np.log2(np.maximum(least, 1))).astype(np.int64)
