"""M1: more queue pairs spread an allreduce over ECMP's paths."""

import numpy as np

import fabric
from validation.findings import above, markdown, near
from validation.markdown import table

SEEDS = range(1, 6)
QUEUE_PAIRS = 1, 2, 4, 16, 32
SETUP = """
    Gangidi et al., SIGCOMM 2024, on Meta's training fabric. They give no set-up, so ours is a plain one: 4 leaves of 16
    hosts at 400 Gb/s, 16 spines, PFC alone, and a 64 MB ring allreduce whose every hop crosses the spines. Times are
    means of five seeds, over the time with adaptive routing, which has no collisions. This is the worst placement for
    ECMP, so queue pairs have more to win than in Meta's jobs.
"""
ROTATION = """
    Meta found that rotating whole messages beat splitting them. A textbook ring has one message in flight for each
    connection, so rotating gains it nothing; and we model no cost for the smaller messages that splitting makes.
"""


def time_s(seed: int, size: str = "64MB", **network: object) -> float:
    scenario = {
        "topology": {"kind": "spine-leaf", "leaves": 4, "hosts_per_leaf": 16, "spines": 16, "link_rate": "400Gbps"},
        "network": network,
        "jobs": [{"hosts": [16 * (rank % 4) + rank // 4 for rank in range(64)], "size": size}],
    }
    return fabric.run(scenario, policy="pfc", seed=seed).summary["makespan_s"]


def section() -> str:
    ideal_s = time_s(1, routing="adaptive")
    split = {count: np.mean([time_s(seed, queue_pairs=count) for seed in SEEDS]) / ideal_s for count in QUEUE_PAIRS}
    rotated = np.mean([time_s(seed, queue_pairs=4, queue_pair_use="rotate") for seed in SEEDS]) / ideal_s
    findings = [
        above("Gain from 16 queue pairs", "up to 40%", 100 * (split[1] / split[16] - 1), "%", 40),
        near("Time over the ideal, 4 queue pairs", 1.4, split[4], "", 0.25),
        above("Rotating's speed over splitting's", "over 1", split[4] / rotated, "", 1, ROTATION),
    ]
    times = table(["Queue pairs", *map(str, split)], [["Time over the ideal", *(f"{x:.2f}" for x in split.values())]])
    return markdown("M1: queue pairs and ECMP", SETUP, findings, times)
