"""Flows, and the ranks of jobs: who posts which message when."""

import math
from collections import Counter

from tests.oracle.clock import FLOW, HOST, RANK
from tests.oracle.collectives import steps
from tests.oracle.numbers import quantity


class Message:
    """Making one posts it."""

    def __init__(self, sim, job, iteration, src, dst, size_bytes, on_arrival, on_acknowledgement, stop_ps=math.inf):
        self.sim, self.clock = sim, sim.clock
        self.job, self.iteration, self.src, self.dst = job, iteration, src, dst
        self.size_bytes, self.on_arrival, self.on_acknowledgement = size_bytes, on_arrival, on_acknowledgement
        self.posted_ps, self.arrived_ps, self.acknowledged_ps = sim.clock.now_ps, None, None
        self.stop_ps, self.cut_bytes = stop_ps, 0
        sim.messages.append(self)
        sim.sender(job, src, dst).post(self)

    def cut(self, mtu_bytes):
        """The payload of its next packet, and whether that is the last."""
        payload_bytes = min(self.size_bytes - self.cut_bytes, mtu_bytes)
        self.cut_bytes += payload_bytes
        if self.clock.now_ps >= self.stop_ps:
            self.sim.seen["stops"] += 1
            self.size_bytes = self.cut_bytes
        return payload_bytes, self.cut_bytes == self.size_bytes

    def row(self):
        size_bytes = self.cut_bytes if self.size_bytes == math.inf else self.size_bytes
        times_ps = self.posted_ps, self.arrived_ps, self.acknowledged_ps
        return self.job, self.iteration, self.src, self.dst, size_bytes, *times_ps

    def arrive(self):
        self.arrived_ps = self.clock.now_ps
        self.on_arrival()

    def acknowledge(self):
        self.acknowledged_ps = self.clock.now_ps
        self.on_acknowledgement()


class Flow:
    def __init__(self, sim, index, keys):
        self.sim, self.job, self.keys = sim, -1 - index, keys
        sim.unfinished += 1
        sim.clock.at(quantity(keys.get("start", "0ps")), (HOST, keys["src"], FLOW, index), self._start)

    def _start(self):
        src, dst, size_bytes = self.keys["src"], self.keys["dst"], self.keys.get("size", math.inf)
        stop_ps = quantity(self.keys["stop"]) if "stop" in self.keys else math.inf
        Message(self.sim, self.job, 0, src, dst, size_bytes, lambda: None, self.sim.finish_one, stop_ps)


class Job:
    def __init__(self, sim, index, keys):
        self.index, self.keys = index, keys
        self.arrival_ps = quantity(keys.get("arrival", "0ps"))
        self.ranks = [Rank(sim, self, number, host) for number, host in enumerate(keys["hosts"])]

    def collectives(self):
        """From the first rank in to the last rank out, for each iteration that all ranks finished."""
        meetings = zip(*(rank.spans for rank in self.ranks), strict=False)
        return [(min(start for start, _ in spans), max(end for _, end in spans)) for spans in meetings]

    def iterations(self):
        ends_ps = [end_ps for _, end_ps in self.collectives()]
        return list(zip([self.arrival_ps, *ends_ps], ends_ps, strict=False))


class Rank:
    def __init__(self, sim, job, number, host):
        self.sim, self.job, self.number, self.host = sim, job, number, host
        self.order = HOST, host, RANK, job.index, number
        self.arrived, self.needed = Counter(), Counter()  # messages, by the rank that sent them
        self.unacknowledged = 0
        self.spans = []
        self.program = self._run()
        sim.unfinished += 1
        sim.clock.at(job.arrival_ps, self.order, self._resume)

    def _run(self):
        """The rank's whole life. It yields whenever it has to wait."""
        keys, clock = self.job.keys, self.sim.clock
        for iteration in range(keys.get("iterations", 1)):
            start_ps = clock.now_ps + quantity(keys.get("compute", "0ps"))
            clock.at(start_ps, self.order, self._resume)
            while clock.now_ps < start_ps:
                yield
            yield from self._collective(iteration)
            self.spans.append((start_ps, clock.now_ps))
        self.sim.finish_one()

    def _collective(self, iteration):
        keys = self.job.keys
        for sends, receives in steps(keys["collective"], keys.get("size", 0), self.number, len(self.job.ranks)):
            for peer, size_bytes in sends:
                self._send(self.job.ranks[peer], size_bytes, iteration)
            self.needed.update(receives)
            while not self.needed <= self.arrived:
                yield
        while self.unacknowledged:
            yield

    def _send(self, peer, size_bytes, iteration):
        def on_arrival():
            peer.arrived[self.number] += 1
            peer._wake()

        def on_acknowledgement():
            self.unacknowledged -= 1
            self._wake()

        self.unacknowledged += 1
        Message(self.sim, self.job.index, iteration, self.host, peer.host, size_bytes, on_arrival, on_acknowledgement)

    def _wake(self):
        self.sim.clock.at(self.sim.clock.now_ps, self.order, self._resume)

    def _resume(self):
        next(self.program, None)
