"""The keys of [network], and the defaults of those that are left out."""

import math
from fractions import Fraction

from tests.oracle.numbers import ACK_BYTES, CONTROL_BYTES, DATA_HEADER_BYTES, PAUSE_BYTES, bytes_in, quantity

US = 10**6


class Settings:
    def __init__(self, keys, topology, policy):
        self._keys, self._topology = keys, topology
        self._pfc, self._ecn = keys.get("pfc", {}), keys.get("ecn", {})
        self.flow_control = keys.get("flow_control", "pfc")
        self.mtu_bytes = keys.get("mtu", 4096)
        self.ack_every = keys.get("ack_every", 1)
        self.loss_rate = keys.get("loss_rate", 0)
        self.data_header_bytes = DATA_HEADER_BYTES + policy.header_bytes
        self.ack_bytes = ACK_BYTES + policy.header_bytes
        self.control_bytes = CONTROL_BYTES + policy.header_bytes
        self.full_bytes = self.mtu_bytes + self.data_header_bytes
        self.marks = policy.needs_marks or "ecn" in keys
        self.xoff_bytes, self.xon_bytes = self._pfc.get("xoff"), self._pfc.get("xon")
        self.lanes = 1 if self.flow_control == "none" else min(keys.get("virtual_channels", 7), topology.lanes_needed())
        self._outputs = [channel for node in topology.channels for channel in node]
        self._forwarding = [channel for channel in self._outputs if topology.forwards(channel.node)]
        self.can_overflow = self.flow_control == "none" or (
            self.flow_control == "pfc"
            and any(self.headroom_bytes(channel) < self._safe_headroom_bytes(channel) for channel in self._forwarding)
        )
        self.timeout_ps = quantity(keys["timeout"]) if "timeout" in keys else self._default_timeout_ps()

    def pool_bytes(self, node):
        channels = self._topology.channels[node]
        if self.flow_control == "credit":
            return self.lanes * sum(map(self.credit_bytes, channels))
        if "buffer" in self._keys:
            return self._keys["buffer"] - self.lanes * sum(map(self.headroom_bytes, channels))
        return round(max(bytes_in(80 * US, self._mean_bps(node)), 16 * self.full_bytes) * max(len(channels), 16))

    def headroom_bytes(self, channel):
        if self.flow_control != "pfc":
            return 0
        return self._pfc.get("headroom", self._safe_headroom_bytes(channel))

    def alpha(self, channel):
        return self._pfc.get("alpha", Fraction(1, 8) * channel.rate_bps / self._mean_bps(channel.node))

    def credit_bytes(self, channel):
        """What the channel's own node can take in from that link, in each lane."""
        if "buffer" in self._keys and self._topology.forwards(channel.node):
            return self._keys["buffer"] // (len(self._topology.channels[channel.node]) * self.lanes)
        return 2 * (_loop_bytes(channel) + 2 * self.full_bytes)

    def mark_probability(self, channel, queue_bytes):
        if not self.marks or not queue_bytes:
            return 0
        kmax_bytes = self._ecn["kmax"] if "kmax" in self._ecn else self._default_kmax_bytes(channel)
        kmin_bytes = self._ecn.get("kmin", kmax_bytes // 4)
        if queue_bytes <= kmin_bytes:
            return 0
        if queue_bytes > kmax_bytes:
            return 1
        return self._ecn.get("pmax", 0.2) * (queue_bytes - kmin_bytes) / (kmax_bytes - kmin_bytes)

    def _safe_headroom_bytes(self, channel):
        return _loop_bytes(channel) + 3 * self.full_bytes + PAUSE_BYTES

    def _default_kmax_bytes(self, channel):
        by_rate_bytes = max(bytes_in(128 * US, channel.rate_bps), 16 * self.full_bytes)
        return round(min(by_rate_bytes, self._two_inputs_bytes(channel)))

    def _two_inputs_bytes(self, channel):
        pool_bytes = self.pool_bytes(channel.node)
        if self.flow_control == "none":
            return pool_bytes
        if self.flow_control == "credit":
            return 2 * self.credit_bytes(channel)
        if self.xoff_bytes is not None:
            return min(2 * self.xoff_bytes, pool_bytes)
        return pool_bytes * 2 * self.alpha(channel) / (1 + 2 * self.alpha(channel))

    def _default_timeout_ps(self):
        links = self._topology.longest_path()
        hop_ps = max(channel.delay_ps + self.full_bytes / bytes_in(1, channel.rate_bps) for channel in self._outputs)
        drain_ps = max(self.pool_bytes(channel.node) / bytes_in(1, channel.rate_bps) for channel in self._forwarding)
        return round(4 * links * hop_ps + (links - 1) * drain_ps)

    def _mean_bps(self, node):
        channels = self._topology.channels[node]
        return Fraction(sum(channel.rate_bps for channel in channels), len(channels))


def _loop_bytes(channel):
    return math.ceil(bytes_in(2 * channel.delay_ps, channel.rate_bps))
