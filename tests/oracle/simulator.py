"""Builds a scenario's parts, runs them, and reports in picoseconds."""

import math
from collections import Counter
from pathlib import Path

from tests.oracle.buffers import BUFFERS
from tests.oracle.clock import Clock
from tests.oracle.connections import Sender
from tests.oracle.numbers import mix, quantity
from tests.oracle.policies import POLICIES
from tests.oracle.ports import Port
from tests.oracle.settings import Settings
from tests.oracle.topology import build_topology
from tests.oracle.workload import Flow, Job

COUNTERS = (
    "data_packet_hops",
    "sent_packets",
    "delivered_packets",
    "discarded_packets",
    "retransmits",
    "timeouts",
    "cnps",
)
PORT_TOTALS = "sent_bytes", "max_queue_bytes", "marks", "drops", "pauses_sent"


class Simulator:
    """Takes the same keys as the engine, with sizes as whole numbers and a job's hosts listed."""

    def __init__(self, scenario):
        self.clock, self.seed = Clock(), scenario.get("seed", 1)
        self.duration_ps = quantity(scenario["duration"]) if "duration" in scenario else math.inf
        self.counters, self.seen = Counter(), Counter()  # `seen` counts mechanisms that no result shows
        self.messages, self.senders, self.unfinished = [], {}, 0

        policy_name = Path(scenario["policy"]["name"]).stem
        self.new_policy = lambda: POLICIES[policy_name](**scenario["policy"].get(policy_name, {}))
        self.topology = build_topology(scenario["topology"])
        self.settings = Settings(scenario.get("network", {}), self.topology, self.new_policy())
        nodes = self.topology.channels
        self.ports = {(channel.node, channel.place): Port(self, channel) for node in nodes for channel in node}
        self.buffers = [BUFFERS[self.settings.flow_control](self, node) for node in range(len(nodes))]
        self.jobs = [Job(self, index, keys) for index, keys in enumerate(scenario.get("jobs", []))]
        self.flows = [Flow(self, index, keys) for index, keys in enumerate(scenario.get("flows", []))]

    def port_towards(self, node, dst, path):
        return self.ports[node, self.topology.next_channel(node, dst, path).place]

    def next_lane(self, lane, came_by, leaves_by):
        return min(self.topology.next_lane(lane, came_by, leaves_by), self.settings.lanes - 1)

    def sender(self, job, src, dst):
        if (job, src, dst) not in self.senders:
            self.senders[job, src, dst] = Sender(self, src, dst, key=mix(self.seed, 0, job, src, dst, 0))
        return self.senders[job, src, dst]

    def finish_one(self):
        self.unfinished -= 1

    def run(self):
        is_cut_short = self.clock.run(self.duration_ps)
        if self.unfinished:
            self.seen["cut short" if is_cut_short else "standstill"] += 1
        return {
            "completed": is_cut_short or not self.unfinished,
            "messages": Counter(message.row() for message in self.messages),
            "collectives": [job.collectives() for job in self.jobs],
            "iterations": [job.iterations() for job in self.jobs],
            "ports": [
                {name: port.totals[name] for name in PORT_TOTALS} | {"paused_ps": port.paused_ps(self.clock.now_ps)}
                for port in self.ports.values()
            ],
            "counters": {name: self.counters[name] for name in COUNTERS},
        }
