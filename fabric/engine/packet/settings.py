"""The engine's `Settings`: what holds for the whole run and the whole fabric."""

import ctypes
from dataclasses import asdict
from typing import Any

import numpy as np

from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.state.codes import AT_HOSTS, EVERYWHERE, NOWHERE, RECIPROCAL_BITS
from fabric.engine.packet.state.run import Settings
from fabric.engine.state import NEVER
from fabric.native.records import CACHE_LINE_BYTES, new_table
from fabric.policy.call import Hook
from fabric.scenario.section import size_bytes, time_ps

_BITS_PER_LINE = 8 * CACHE_LINE_BYTES
_ACK_PRIORITIES = {"everywhere": EVERYWHERE, "hosts": AT_HOSTS, "none": NOWHERE}
_SIDESTEP_PACKETS = 4  # a backlog so short is just jitter
_HAIR_TICKS = 1e-6  # spares a product that floating point left just past a whole tick


def settings_of(model: Model, window_ps: int, partitions: int) -> np.ndarray:
    values = _fabric(model) | _routing(model) | _packets(model) | _connections(model) | _policies(model)
    values |= {
        "seed": model.scenario.seed,
        "window_ps": window_ps,
        "window_reciprocal": -(-(2**RECIPROCAL_BITS) // window_ps),
        "mailbox_stride": -(-partitions // _BITS_PER_LINE) * _BITS_PER_LINE,
        "yield_address": ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value,
    }
    settings = new_table(Settings, 1)
    for name in settings.dtype.names or ():
        settings[name] = values[name]
    return settings


def _fabric(model: Model) -> dict[str, Any]:
    fabric, watchdog = model.fabric, model.scenario.network.watchdog
    return {
        "hosts": fabric.hosts,
        "compute_hosts": fabric.compute_hosts,
        "interfaces": fabric.interfaces if fabric.interfaces < np.diff(fabric.ports.first).max() else 0,
        "lanes": len(model.lanes),
        "classes": len(model.lanes) // model.lanes.channels,
        "channels": model.lanes.channels,
        "watchdog_detect_ps": time_ps(watchdog.detect) if watchdog else 0,
        "watchdog_restore_ps": time_ps(watchdog.restore) if watchdog else 0,
        "first_watched_node": 0 if fabric.hosts_forward else fabric.hosts,
        "logs_pauses": model.scenario.output.pfc_file is not None,
        "explains": model.scenario.output.explain_tail,
    }


def _routing(model: Model) -> dict[str, Any]:
    network = model.scenario.network
    gaps_ps = {"flowlet": time_ps(network.flowlet_gap), "spray": -NEVER}
    return {
        "routing": model.paths.routes.method,
        "columns": model.paths.routes.columns,
        "has_withdrawn": False,
        "adapts": network.routing == "adaptive",
        "spreads_waypoints": network.routing != "dimension-order",
        "sidestep_bytes": _SIDESTEP_PACKETS * model.wires.full_packet_bytes if model.paths.sidesteps else NEVER,
        "flowlet_gap_ps": gaps_ps.get(str(network.routing), NEVER),
        "queue_pairs": network.queue_pairs,
        "most_parts": network.queue_pairs if network.queue_pair_use == "split" else 1,
    }


def _packets(model: Model) -> dict[str, Any]:
    network = model.scenario.network
    sizes = ("header_bytes", "full_packet_bytes", "ack_bytes", "notification_bytes", "pause_bytes")
    tick_ps = time_ps(network.round_down_to or "1ps")
    return {name: getattr(model.wires, name) for name in sizes} | {
        "mtu_bytes": size_bytes(network.mtu),
        "tick_ps": tick_ps,
        "ticks_per_ps": 1 / tick_ps,
        # The ns-3 model cuts a time to binary places first, so that a whole number of ticks loses one too.
        "rounding_ticks": -_HAIR_TICKS if tick_ps > 1 else 1 - _HAIR_TICKS,
        "trims": network.trimming,
    }


def _connections(model: Model) -> dict[str, Any]:
    network = model.scenario.network
    return asdict(model.transport) | {
        "host_latency_ps": time_ps(network.host_latency),
        "ack_every": network.ack_every,
        "ack_priority": _ACK_PRIORITIES[network.ack_priority],
        "paces": network.pacing,
        "retimes": network.retiming,
        "is_round_robin": network.round_robin,
        "window_follows_rate": network.window_follows_rate,
    }


def _policies(model: Model) -> dict[str, Any]:
    hooks = {hook for policy in model.mix.policies for hook in policy.hooks}
    return {
        "hooks": sum(1 << hook for hook in hooks),
        "inspects": Hook.FORWARD in hooks or model.wires.telemetry_hops > 0,
        "telemetry_hops": model.wires.telemetry_hops,
        "sampled": sum({1 << recorded.source for recorded in model.recorded}),
    }
