"""A node's buffer, under each kind of flow control."""

from collections import defaultdict
from dataclasses import dataclass


class CreditBuffer:
    """Whoever had the credit has the room."""

    def __init__(self, sim, node):
        pass

    def admit(self, packet):
        return True

    def release(self, packet):
        pass


class LossyBuffer:
    def __init__(self, sim, node):
        self.free_bytes = sim.settings.pool_bytes(node)

    def admit(self, packet):
        if packet.size_bytes > self.free_bytes:
            return False
        self.free_bytes -= packet.size_bytes
        return True

    def release(self, packet):
        self.free_bytes += packet.size_bytes


@dataclass
class Share:
    """What one lane of one input holds."""

    pool_bytes: int = 0
    headroom_bytes: int = 0
    is_pausing: bool = False


class PfcBuffer:
    def __init__(self, sim, node):
        self.settings = sim.settings
        self.free_bytes = sim.settings.pool_bytes(node)
        self.shares = defaultdict(Share)

    def admit(self, packet):
        size_bytes, lane = packet.size_bytes, packet.came_from
        share, port = self.shares[lane], lane.port.reverse
        if size_bytes <= self.free_bytes and share.pool_bytes + size_bytes <= self._xoff_bytes(port):
            share.pool_bytes += size_bytes
            self.free_bytes -= size_bytes
            return True
        fits = share.headroom_bytes + size_bytes <= self.settings.headroom_bytes(port.channel)
        if fits:
            share.headroom_bytes += size_bytes
        if not share.is_pausing and (share.pool_bytes or share.headroom_bytes):
            share.is_pausing = True
            port.send_pause(lane, True)
        return fits

    def release(self, packet):
        lane = packet.came_from
        share, port = self.shares[lane], lane.port.reverse
        from_headroom_bytes = min(share.headroom_bytes, packet.size_bytes)
        share.headroom_bytes -= from_headroom_bytes
        share.pool_bytes -= packet.size_bytes - from_headroom_bytes
        self.free_bytes += packet.size_bytes - from_headroom_bytes
        if share.is_pausing and not share.headroom_bytes and share.pool_bytes <= max(self._xon_bytes(port), 0):
            share.is_pausing = False
            port.send_pause(lane, False)

    def _xoff_bytes(self, port):
        if self.settings.xoff_bytes is not None:
            return self.settings.xoff_bytes
        return self.settings.alpha(port.channel) * self.free_bytes

    def _xon_bytes(self, port):
        if self.settings.xon_bytes is not None:
            return self.settings.xon_bytes
        return self._xoff_bytes(port) - 2 * self.settings.full_bytes


BUFFERS = {"none": LossyBuffer, "pfc": PfcBuffer, "credit": CreditBuffer}
