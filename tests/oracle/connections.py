"""The two ends of a connection: pacing, windows, ACKs, go-back-N and timers."""

import math
from collections import deque, namedtuple

from tests.oracle.clock import CONNECTION, HOST
from tests.oracle.numbers import mix, top, wire_ps
from tests.oracle.ports import Packet

MOST_DOUBLINGS, MOST_TIMEOUTS = 6, 16
Segment = namedtuple("Segment", "payload_bytes message is_last")


class Sender:
    def __init__(self, sim, src, dst, key):
        self.sim, self.clock, self.settings, self.host, self.key = sim, sim.clock, sim.settings, src, key
        self.order = HOST, src, CONNECTION, top(key, 61)
        self.entropy, self.path = 0, top(mix(key, 0), 16)
        self.receiver = Receiver(sim, dst, self)
        self.port = sim.port_towards(src, dst, self.path)
        self.lane = self.port.lanes[sim.next_lane(0, None, self.port.channel)]
        self.line_rate_bps = self.rate_bps = float(self.port.channel.rate_bps)
        self.window_bytes = math.inf

        self.messages = deque()  # posted, and not yet all cut into segments
        self.segments = []  # all that were ever sent
        self.offsets_bytes = [0]  # the payload before each
        self.acknowledged = self.next = self.asked = 0  # counts of segments
        self.last_start_ps = self.last_bytes = 0
        self.can_time_out = self.settings.can_overflow or self.settings.loss_rate > 0
        self.waiting_since_ps = self.timeouts_in_a_row = 0
        self.timer_ps = self.period_ps = None
        self.policy = sim.new_policy()
        self.policy.on_start(self)

    def post(self, message):
        self._run_timer()
        self.messages.append(message)
        self._carry_on(self.clock.now_ps)

    def take_turn(self):
        """It has reached the front of its lane's queue, and the port is free."""
        if self._ready_ps() <= self.clock.now_ps:
            self._send()
        self._carry_on(max(self.clock.now_ps, self.port.free_ps))

    def receive(self, packet):
        if packet.kind == "control":
            self.policy.on_notification(self, packet)
        elif packet.kind == "ack":
            self._acknowledge(packet.number)
            self.policy.on_ack(self, packet)
        else:
            self.sim.seen["naks"] += 1
            self._acknowledge(packet.number)
            self._go_back()
        self._carry_on(self.clock.now_ps)

    def start_timer(self, period_ps):
        self.timer_ps, self.period_ps = self.clock.now_ps + period_ps, period_ps
        self.clock.once_at(self.timer_ps, self.order, self._on_alarm)

    def stop_timer(self):
        self.timer_ps = None

    def take_another_path(self):
        self.entropy += 1
        self.path, self.can_time_out = top(mix(self.key, self.entropy), 16), True

    def _carry_on(self, ready_by_ps):
        """Join the lane's queue if it may send by then, and see that it wakes for whatever it waits for."""
        ready_ps = math.inf if self in self.lane.senders else self._ready_ps()
        if ready_ps <= ready_by_ps:
            self.lane.senders.append(self)
            self.port.wake()
            ready_ps = math.inf
        if (alarm_ps := min(ready_ps, self._deadline_ps())) < math.inf:
            self.clock.once_at(max(alarm_ps, self.clock.now_ps), self.order, self._on_alarm)

    def _ready_ps(self):
        has_data = self.next < len(self.segments) or self.messages
        is_held = self._is_window_full() and self.asked == self.next
        if not has_data or is_held or self.timeouts_in_a_row == MOST_TIMEOUTS:
            return math.inf
        return self.last_start_ps + wire_ps(self.last_bytes, self.rate_bps)

    def _is_window_full(self):
        return self.offsets_bytes[self.next] - self.offsets_bytes[self.acknowledged] >= self.window_bytes

    def _deadline_ps(self):
        if not self.can_time_out or self.asked <= self.acknowledged:
            return math.inf
        return self.waiting_since_ps + self.settings.timeout_ps * 2 ** min(self.timeouts_in_a_row, MOST_DOUBLINGS)

    def _send(self):
        self.sim.counters["sent_packets"] += 1
        if self.next < len(self.segments):
            self.sim.counters["retransmits"] += 1
        else:
            self._cut_segment()
        number, segment = self.next, self.segments[self.next]
        self.next += 1
        self.last_start_ps, self.last_bytes = self.clock.now_ps, segment.payload_bytes + self.settings.data_header_bytes
        asks = self.next % self.settings.ack_every == 0 or segment.is_last or self._is_window_full()
        if asks:
            if self.asked <= self.acknowledged:
                self.waiting_since_ps = self.clock.now_ps
            self.asked = self.next
        self.port.send_data(self.lane, Packet("data", self.last_bytes, self.receiver, self.path, number, asks))

    def _cut_segment(self):
        message = self.messages[0]
        payload_bytes, is_last = message.cut(self.settings.mtu_bytes)
        self.segments.append(Segment(payload_bytes, message, is_last))
        self.offsets_bytes.append(self.offsets_bytes[-1] + payload_bytes)
        if is_last:
            self.messages.popleft()

    def _acknowledge(self, count):
        if count <= self.acknowledged:
            return
        for segment in self.segments[self.acknowledged : count]:
            if segment.is_last:
                segment.message.acknowledge()
        self.acknowledged, self.next, self.asked = count, max(self.next, count), max(self.asked, count)
        self.waiting_since_ps, self.timeouts_in_a_row = self.clock.now_ps, 0

    def _go_back(self):
        self.next = self.asked = self.acknowledged
        self.policy.on_loss(self)

    def _on_alarm(self):
        """Alarms are never cancelled, so this looks for what is really due."""
        self._run_timer()
        if self._deadline_ps() <= self.clock.now_ps:
            self.sim.counters["timeouts"] += 1
            self.timeouts_in_a_row += 1
            self.sim.seen["giving up"] += self.timeouts_in_a_row == MOST_TIMEOUTS
            self._go_back()
        self._carry_on(self.clock.now_ps)

    def _run_timer(self):
        if self.timer_ps == self.clock.now_ps:
            self.sim.seen["timers"] += 1
            self.start_timer(self.period_ps)
            self.policy.on_timer(self)


class Receiver:
    def __init__(self, sim, host, sender):
        self.sim, self.settings, self.host, self.sender = sim, sim.settings, host, sender
        self.first_path = sender.path
        self.port = sim.port_towards(host, sender.host, sender.path)
        self.expected = 0
        self.last_past_gap = math.inf
        self.saw_mark = False
        self.policy = sim.new_policy()

    def after(self, delay_ps, action):
        self.sim.seen["receiver timers"] += 1
        order = HOST, self.host, CONNECTION, top(self.sender.key, 61)
        self.sim.clock.at(self.sim.clock.now_ps + delay_ps, order, action, self)

    def send_control(self, header):
        self.sim.counters["cnps"] += 1
        self.port.send_control(
            Packet("control", self.settings.control_bytes, self.sender, self.first_path, header=header)
        )

    def receive(self, packet):
        self.saw_mark |= packet.marked
        self.policy.on_receive(self, packet)
        if packet.number == self.expected:
            self._accept(packet)
            return
        self.sim.counters["discarded_packets"] += 1
        if packet.number > self.expected:
            if packet.number <= self.last_past_gap:
                self.sim.seen["marks behind a NAK"] += self.saw_mark
                self.port.send_control(self._answer("nak", packet))
            self.last_past_gap = packet.number
        elif packet.asks_for_ack:
            self.sim.seen["duplicates"] += 1
            self._send_ack(packet)

    def _accept(self, packet):
        self.expected += 1
        self.last_past_gap = math.inf
        self.sim.counters["delivered_packets"] += 1
        if packet.asks_for_ack:
            self._send_ack(packet)
        segment = self.sender.segments[packet.number]
        if segment.is_last:
            segment.message.arrive()

    def _send_ack(self, packet):
        self.port.send_control(self._answer("ack", packet))
        self.saw_mark = False

    def _answer(self, kind, packet):
        return Packet(kind, self.settings.ack_bytes, self.sender, packet.path, self.expected, marked=self.saw_mark)
