"""Buffers, thresholds and the timeout: what the scenario sets, and the rest derived from each link."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fabric.engine.packet.state import Limits
from fabric.engine.state import NEVER
from fabric.inputs.errors import InputError, suggest
from fabric.inputs.units import PS_PER_S, format_size
from fabric.native.records import new_table
from fabric.policy.definition import Policy
from fabric.scenario.network import Network
from fabric.scenario.section import size_bytes, time_ps
from fabric.topology.fabric import Fabric
from fabric.topology.routes import MAX_LANES, Method

# RoCEv2 over Ethernet, preamble and gap included.
HEADER_BYTES, ACK_BYTES, NOTIFICATION_BYTES, PAUSE_BYTES = 82, 86, 98, 84

POOL_S = 80e-6  # of all ports' rates: 32 MB for 32 ports of 100 Gb/s
FEWEST_POOL_PORTS = 16  # so that on a small switch, too, one input can fill a queue past kmax before it is paused
ALPHA = 1 / 8
KMAX_S = 128e-6  # of the port's rate: 1.6 MB at 100 Gb/s
KMAX_PER_KMIN = 4
PMAX = 0.2
_MOST_LANE_BYTES = 2 * 10**9  # a lane counts them in 32 bits
_LONGEST_TIMEOUT_PS = 3600 * PS_PER_S


@dataclass(frozen=True)
class Thresholds:
    lanes: int
    full_packet_bytes: int
    limits: np.ndarray  # by port
    pool_bytes: np.ndarray  # by node
    credit_bytes: np.ndarray  # by port: the room in each of its lanes for what comes in
    timeout_ps: int
    may_lose: bool
    warnings: list[str]


class _Buffers(NamedTuple):
    pool_bytes: np.ndarray  # by node
    credit_bytes: np.ndarray  # by port, like the next
    two_inputs_bytes: np.ndarray  # how long a queue two inputs can build there
    may_drop: bool


def derive_thresholds(network: Network, fabric: Fabric, policy: Policy) -> Thresholds:
    return _Derivation(network, fabric, policy).thresholds()


class _Derivation:
    def __init__(self, network: Network, fabric: Fabric, policy: Policy) -> None:
        self.network, self.fabric, self.policy, self.ports = network, fabric, policy, fabric.ports
        self.warnings: list[str] = []
        self.frame_bytes = size_bytes(network.mtu) + HEADER_BYTES + policy.header_bytes
        self.bytes_per_s = self.ports.rate_bps / 8
        self.round_trip_bytes = np.ceil(2 * self.ports.delay_ps * self.bytes_per_s / PS_PER_S)
        self.node_ports = np.maximum(np.diff(self.ports.first), 1)
        self.forwards = (self.ports.node >= fabric.hosts) | fabric.hosts_forward
        self.limits = new_table(Limits, len(self.ports))
        self._check_keys()
        self.lanes = self._count_lanes()

    def thresholds(self) -> Thresholds:
        buffers = {"pfc": self._pfc, "credit": self._credits, "none": self._lossy}[self.network.flow_control]()
        for port in np.flatnonzero(np.maximum(buffers.credit_bytes, self.limits["headroom_bytes"]) > _MOST_LANE_BYTES)[
            :1
        ]:
            raise InputError(
                f"network: {self.fabric.port_name(port)} would have over {format_size(_MOST_LANE_BYTES)} of headroom "
                "or credit; "
                "check the units of link_delay, buffer and headroom"
            )
        self._ecn(buffers.two_inputs_bytes)
        self.limits["loss_rate"] = self.ports.loss_rate + self.network.loss_rate * (1 - self.ports.loss_rate)
        may_lose = buffers.may_drop or bool(self.limits["loss_rate"].any())
        return Thresholds(
            self.lanes,
            self.frame_bytes,
            self.limits,
            buffers.pool_bytes,
            buffers.credit_bytes,
            self._timeout_ps(buffers),
            may_lose,
            self.warnings,
        )

    def _check_keys(self) -> None:
        network, is_torus = self.network, self.fabric.routes.method is Method.TORUS
        forwarding = list(self.fabric.tiers)[0 if self.fabric.hosts_forward else 1 :]
        for tier in network.tiers.keys() - forwarding:
            raise InputError(f"network.tiers.{tier}: no such tier forwards in this fabric; {suggest(tier, forwarding)}")
        if network.routing == "dimension-order" and not is_torus:
            raise InputError('network.routing: "dimension-order" is for a torus or mesh; use "ecmp", or leave it out')
        if network.routing == "ecmp" and is_torus:
            self.warnings.append("A torus is routed in dimension order, which leaves ECMP one path to choose from.")
        if network.flow_control != "pfc" and any(tier.pfc for tier in (network, *network.tiers.values())):
            self.warnings.append(f"The pfc settings are unused, as network.flow_control is {network.flow_control!r}.")
        if "pfc" in self.policy.needs and network.flow_control != "pfc":
            self.warnings.append(
                f"{self.policy.name} asks for PFC, but network.flow_control is {network.flow_control!r}."
            )

    def _count_lanes(self) -> int:
        if self.network.flow_control == "none":
            return 1
        needed = self.fabric.routes.lanes
        lanes = min(self.network.virtual_channels or MAX_LANES, needed)
        if lanes < needed:
            self.warnings.append(f"These routes can deadlock: they need {needed} virtual channels, and have {lanes}.")
        return lanes

    def _given(self, section: str | None, key: str, parse: Callable[[Any], float] = size_bytes) -> np.ndarray:
        """By port: the value for its tier, or else for the network, or else NaN."""
        values = []
        for name in self.fabric.tiers:
            tables = [
                getattr(tier, section, None) if section else tier
                for tier in (self.network.tiers.get(name), self.network)
            ]
            given = [getattr(table, key, None) for table in tables]
            values.append(next((parse(value) for value in given if value is not None), np.nan))
        return np.repeat(np.array(values, float), list(self.fabric.tiers.values()))[self.ports.node]

    def _node_sum(self, by_port: np.ndarray) -> np.ndarray:
        """By port: the sum over its node's ports."""
        return np.bincount(self.ports.node, by_port, self.fabric.nodes)[self.ports.node]

    def _by_node(self, by_port: np.ndarray) -> np.ndarray:
        values = np.zeros(self.fabric.nodes, np.int64)
        values[self.ports.node] = np.where(self.forwards, by_port, 0)
        return values

    def _mean_bytes_per_s(self) -> np.ndarray:
        return self._node_sum(self.bytes_per_s) / self.node_ports[self.ports.node]

    def _pool_bytes(self, reserved_bytes: np.ndarray, reserved_for: str) -> np.ndarray:
        ports = np.maximum(self.node_ports[self.ports.node], FEWEST_POOL_PORTS)
        default_bytes = np.rint(ports * np.maximum(POOL_S * self._mean_bytes_per_s(), 16 * self.frame_bytes))
        return _or(self._buffer_bytes(reserved_bytes + self.frame_bytes, reserved_for) - reserved_bytes, default_bytes)

    def _buffer_bytes(self, least_bytes: np.ndarray, purpose: str) -> np.ndarray:
        given = self._given(None, "buffer")
        for port in np.flatnonzero(self.forwards & (given < least_bytes))[:1]:
            switch = self.fabric.names[self.ports.node[port]]
            raise InputError(
                f"network.buffer: {format_size(given[port])} cannot hold {purpose} at {switch}; "
                f"give at least {int(least_bytes[port]):,} bytes, or leave it out"
            )
        return given

    def _pfc(self) -> _Buffers:
        # After the packet that crosses the threshold: a frame in the pause's way, the pause, the link both ways,
        # and the frame that the peer has begun.
        needed_bytes = 3 * self.frame_bytes + PAUSE_BYTES + self.round_trip_bytes
        headroom_bytes = _or(self._given("pfc", "headroom"), needed_bytes)
        short = np.flatnonzero(self.forwards & (headroom_bytes < needed_bytes))
        for port in short[:1]:
            self.warnings.append(
                f"PFC headroom is too small at {len(short):,} ports, so packets may be dropped: "
                f"{self.fabric.port_name(port)} has {int(headroom_bytes[port]):,} bytes and needs "
                f"{int(needed_bytes[port]):,}."
            )
        pool_bytes = self._pool_bytes(self._node_sum(headroom_bytes) * self.lanes, "the PFC headroom of every port")
        is_fixed = self._has_fixed_xoff()
        xoff_bytes = np.where(is_fixed, self._given("pfc", "xoff"), 0)
        alpha = _or(self._given("pfc", "alpha", float), ALPHA * self.bytes_per_s / self._mean_bytes_per_s()) * ~is_fixed
        hysteresis_bytes = np.where(is_fixed, np.maximum(xoff_bytes - self._given("pfc", "xon"), 0), np.nan)
        self.limits["alpha"], self.limits["xoff_bytes"], self.limits["headroom_bytes"] = (
            alpha,
            xoff_bytes,
            headroom_bytes,
        )
        self.limits["hysteresis_bytes"] = _or(hysteresis_bytes, 2 * self.frame_bytes)
        two_inputs_bytes = np.minimum(2 * xoff_bytes + 2 * alpha * pool_bytes / (1 + 2 * alpha), pool_bytes)
        return _Buffers(self._by_node(pool_bytes), np.zeros(len(self.ports)), two_inputs_bytes, len(short) > 0)

    def _has_fixed_xoff(self) -> np.ndarray:
        """A tier's own alpha beats the network's xoff."""
        tiers = [self.network.tiers.get(name) for name in self.fabric.tiers]
        has_alpha = [bool(tier and tier.pfc and tier.pfc.alpha) for tier in tiers]
        return (
            ~np.isnan(self._given("pfc", "xoff"))
            & ~np.repeat(has_alpha, list(self.fabric.tiers.values()))[self.ports.node]
        )

    def _credits(self) -> _Buffers:
        # Full rate takes the link both ways and a frame at either end; the default has as much again to queue in.
        enough_bytes = self.round_trip_bytes + 2 * self.frame_bytes
        shares = self.node_ports[self.ports.node] * self.lanes
        given_bytes = (
            self._buffer_bytes(shares * self.frame_bytes, "a packet for each port and virtual channel") // shares
        )
        credit_bytes = _or(np.where(self.forwards, given_bytes, np.nan), 2 * enough_bytes)
        for port in np.flatnonzero(credit_bytes < enough_bytes)[:1]:
            self.warnings.append(
                f"The buffer is too small for credits to keep links full: {self.fabric.port_name(port)} has "
                f"{int(credit_bytes[port]):,} bytes for each virtual channel and needs {int(enough_bytes[port]):,}."
            )
        return _Buffers(self._by_node(self._node_sum(credit_bytes) * self.lanes), credit_bytes, 2 * credit_bytes, False)

    def _lossy(self) -> _Buffers:
        nothing = np.zeros(len(self.ports))
        pool_bytes = self._pool_bytes(nothing, "one packet")
        return _Buffers(self._by_node(pool_bytes), nothing, pool_bytes, True)

    def _ecn(self, two_inputs_bytes: np.ndarray) -> None:
        is_wanted = "marks" in self.policy.needs
        is_on = self.forwards & (_or(self._given("ecn", "enabled", float), is_wanted) > 0)
        if is_wanted and self.forwards.any() and not is_on.any():
            self.warnings.append(f"{self.policy.name} asks for ECN marks, but network.ecn turns them off.")
        default_bytes = np.rint(
            np.minimum(np.maximum(KMAX_S * self.bytes_per_s, 16 * self.frame_bytes), two_inputs_bytes)
        )
        kmin_bytes = self._given("ecn", "kmin")
        kmax_bytes = _or(
            self._given("ecn", "kmax"), np.where(kmin_bytes >= default_bytes, KMAX_PER_KMIN * kmin_bytes, default_bytes)
        )
        kmin_bytes = _or(kmin_bytes, kmax_bytes // KMAX_PER_KMIN)
        if (kmin_bytes > kmax_bytes).any():
            raise InputError("network.ecn.kmin: is above kmax; marking ramps up from kmin to kmax, so swap them")
        self.limits["kmin_bytes"], self.limits["kmax_bytes"] = (
            np.where(is_on, kmin_bytes, NEVER),
            np.where(is_on, kmax_bytes, NEVER),
        )
        self.limits["pmax"] = _or(self._given("ecn", "pmax", float), PMAX)

    def _timeout_ps(self, buffers: _Buffers) -> int:
        """Twice the longest round trip, and a full buffer at every switch on the way."""
        if self.network.timeout:
            return time_ps(self.network.timeout)
        link_s = self.ports.delay_ps / PS_PER_S + self.frame_bytes / self.bytes_per_s
        queue_s = buffers.pool_bytes[self.ports.node] / self.bytes_per_s
        links = self.fabric.longest_path
        timeout_s = 4 * links * link_s.max(initial=0) + (links - 1) * queue_s.max(initial=0)
        return min(round(timeout_s * PS_PER_S), _LONGEST_TIMEOUT_PS)


def _or(given: np.ndarray, default: Any) -> np.ndarray:
    return np.where(np.isnan(given), default, given)
