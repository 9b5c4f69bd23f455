"""An output port: its queues, its wire, and what the far end does with a packet."""

from collections import Counter, deque
from dataclasses import dataclass

from tests.oracle.clock import ARRIVAL, PORT, SIGNAL
from tests.oracle.numbers import PAUSE_BYTES, mix, top, uniform, wire_ps


@dataclass
class Packet:
    kind: str  # data, ack, nak or control
    size_bytes: int
    target: object  # the sender or receiver that it is for
    path: int
    number: int = 0  # of a data packet; on an ACK or NAK, the first that is missing
    asks_for_ack: bool = False
    marked: bool = False
    header: object = None
    lane: int = 0
    came_from: object = None  # the lane of the port that sent it last


class Lane:
    def __init__(self, port, number, credit_bytes):
        self.port, self.number, self.credit_bytes = port, number, credit_bytes
        self.transit, self.senders = deque(), deque()
        self.last_was_transit = self.is_paused = False


class Port:
    def __init__(self, sim, channel):
        self.sim, self.clock, self.settings, self.channel = sim, sim.clock, sim.settings, channel
        self.key = mix(sim.seed, 1, channel.node, channel.place)
        credit_bytes = sim.settings.credit_bytes(sim.topology.channels[channel.peer][channel.peer_place])
        self.lanes = [Lane(self, lane, credit_bytes) for lane in range(sim.settings.lanes)]
        self.last_lane = self.free_ps = self.data_ends_ps = self.queue_bytes = self.paused_since_ps = 0
        self.totals = Counter()

    @property
    def reverse(self):
        return self.sim.ports[self.channel.peer, self.channel.peer_place]

    def send_control(self, packet):
        self._transmit(packet)

    def send_pause(self, lane, is_paused):
        """Pause or resume a lane of the port at the other end."""
        frame_ps = wire_ps(PAUSE_BYTES, self.channel.rate_bps)
        arrival_ps = max(self.clock.now_ps, self.data_ends_ps) + frame_ps + self.channel.delay_ps
        self.clock.at(arrival_ps, (SIGNAL,), lane.port._on_pause, lane, is_paused)
        self._book(PAUSE_BYTES)
        self.totals["pauses_sent"] += is_paused

    def forward(self, packet):
        lane = self.lanes[packet.lane]
        if self.free_ps <= self.clock.now_ps and self._is_open(lane):
            self._send_transit(lane, packet)
        elif self.sim.buffers[self.channel.node].admit(packet):
            lane.transit.append(packet)
            self.queue_bytes += packet.size_bytes
            self.totals["max_queue_bytes"] = max(self.totals["max_queue_bytes"], self.queue_bytes)
        else:
            assert self.settings.can_overflow, "the default headroom must be lossless"
            self.totals["drops"] += 1
            self.sim.seen["overflows"] += 1

    def wake(self):
        order = PORT, self.channel.node, self.channel.place
        self.clock.once_at(max(self.clock.now_ps, self.free_ps), order, self._serve)

    def paused_ps(self, end_ps):
        return self.totals["paused_ps"] + (end_ps - self.paused_since_ps if self._is_paused() else 0)

    def _serve(self):
        while self.free_ps <= self.clock.now_ps and (lane := self._next_lane()):
            if lane.transit and not (lane.senders and lane.last_was_transit):
                packet = lane.transit.popleft()
                self.queue_bytes -= packet.size_bytes
                self.sim.buffers[self.channel.node].release(packet)
                self._send_transit(lane, packet)
            else:
                lane.senders.popleft().take_turn()

    def _next_lane(self):
        in_turn = self.lanes[self.last_lane + 1 :] + self.lanes[: self.last_lane + 1]
        return next((lane for lane in in_turn if (lane.transit or lane.senders) and self._is_open(lane)), None)

    def _is_open(self, lane):
        if self.settings.flow_control == "credit" and lane.credit_bytes < self.settings.full_bytes:
            self.sim.seen["credit stalls"] += 1
            return False
        return not lane.is_paused

    def _send_transit(self, lane, packet):
        if uniform(mix(self._draw(), 0)) < self.settings.mark_probability(self.channel, self.queue_bytes):
            self.totals["marks"] += not packet.marked
            packet.marked = True
        came_from = packet.came_from
        self.send_data(lane, packet)
        lane.last_was_transit = True
        came_from.port._return_credit(came_from, packet, self.data_ends_ps)

    def send_data(self, lane, packet):
        packet.came_from, packet.lane = lane, lane.number
        lane.credit_bytes -= packet.size_bytes
        lane.last_was_transit, self.last_lane = False, lane.number
        self._transmit(packet)
        self.data_ends_ps = self.free_ps
        self.sim.counters["data_packet_hops"] += 1
        self.sim.seen["upper lanes"] += lane.number > 0

    def _draw(self):
        return mix(self.key, self.totals["sent_bytes"])

    def _book(self, size_bytes):
        self.free_ps = max(self.free_ps, self.clock.now_ps) + wire_ps(size_bytes, self.channel.rate_bps)
        self.totals["sent_bytes"] += size_bytes
        self.wake()

    def _transmit(self, packet):
        draw = self._draw()
        self._book(packet.size_bytes)
        order = ARRIVAL, top(draw, 8), self.channel.peer, self.channel.peer_place
        is_corrupt = uniform(mix(draw, 1)) < self.settings.loss_rate
        self.clock.at(self.free_ps + self.channel.delay_ps, order, self._deliver, packet, is_corrupt)

    def _deliver(self, packet, is_corrupt):
        """The packet's last bit reaches the far end."""
        node, dst = self.channel.peer, packet.target.host
        if packet.kind == "data" and (is_corrupt or node == dst):
            self._return_credit(packet.came_from, packet, self.clock.now_ps)
        if is_corrupt:
            self.totals["drops"] += packet.kind == "data"
            self.sim.seen[f"corrupt {packet.kind}"] += 1
        elif node == dst:
            packet.target.receive(packet)
        elif packet.kind == "data":
            port = self.sim.port_towards(node, dst, packet.path)
            packet.lane = self.sim.next_lane(packet.lane, self.channel, port.channel)
            port.forward(packet)
        else:
            self.sim.port_towards(node, dst, packet.path).send_control(packet)

    def _return_credit(self, lane, packet, start_ps):
        if self.settings.flow_control == "credit":
            self.clock.at(start_ps + self.channel.delay_ps, (SIGNAL,), self._on_credit, lane, packet.size_bytes)

    def _on_credit(self, lane, size_bytes):
        lane.credit_bytes += size_bytes
        self.wake()

    def _on_pause(self, lane, is_paused):
        self.totals["paused_ps"], self.paused_since_ps = self.paused_ps(self.clock.now_ps), self.clock.now_ps
        lane.is_paused = is_paused
        self.wake()

    def _is_paused(self):
        return any(lane.is_paused for lane in self.lanes)
