"""Which packets a sender takes for lost."""


class GoBackN:
    lost = ()

    def __init__(self, sender):
        self.sender = sender

    def is_ring_full(self):
        return False

    def on_answer(self, answer):
        """Returns whether it showed a loss."""
        if answer.kind == "nak":
            self.on_timeout()
        return answer.kind == "nak"

    def on_timeout(self):
        self.sender.next = self.sender.asked = self.sender.acknowledged


class SelectiveRepeat:
    def __init__(self, sender):
        self.sender, self.settings, self.seen = sender, sender.settings, sender.sim.seen
        self.lost, self.named, self.repeated = set(), set(), set()
        self.latest_repeat = None  # when it began, and the number of the first new packet after it

    def is_ring_full(self):
        is_full = self.sender.next - self.sender.acknowledged >= self.settings.ring_packets
        self.seen["full rings"] += is_full
        return is_full

    def on_repeat(self, packet):
        self.lost.remove(packet.number)
        self.repeated.add(packet.number)
        self.latest_repeat = packet.sent_ps, self.sender.next
        if self.sender.timeouts_in_a_row:
            self.sender.waiting_since_ps = packet.sent_ps

    def on_answer(self, answer):
        """Returns whether it showed a loss."""
        if answer.kind == "ack":
            self.named.add(answer.number)
        self.lost = set(filter(self._is_missing, self.lost))
        if answer.kind == "nak":
            self.sender.waiting_since_ps = self.sender.clock.now_ps
            return self._lose([answer.number], "losses by NAK")
        return self._lose_overtaken(answer.number) | self._lose_before_repeat(answer.sent_ps)

    def on_timeout(self):
        end = self.sender.next if self.settings.scatters else self.sender.acknowledged + 1
        self._lose(range(self.sender.acknowledged, end), "losses by timeout")

    def _lose_overtaken(self, answered):
        if self.settings.scatters and not self.settings.can_lose:
            return False
        overtaken = range(self.sender.acknowledged, answered - self.settings.reordering_packets)
        reason = "losses beyond reordering" if self.settings.scatters else "losses by a later ACK"
        return self._lose((number for number in overtaken if number not in self.repeated), reason)

    def _lose_before_repeat(self, answered_ps):
        if self.settings.scatters or not self.latest_repeat:
            return False
        repeat_ps, first_after = self.latest_repeat
        if answered_ps < repeat_ps:
            return False
        self.latest_repeat = None
        return self._lose(range(self.sender.acknowledged, first_after), "losses behind a repeat")

    def _lose(self, numbers, reason):
        newly_lost = set(filter(self._is_missing, numbers)) - self.lost
        self.lost |= newly_lost
        self.seen[reason] += len(newly_lost)
        return bool(newly_lost)

    def _is_missing(self, number):
        return self.sender.acknowledged <= number < self.sender.next and number not in self.named
