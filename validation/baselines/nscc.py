"""NSCC, with spraying and trimming, beside the Ultra Ethernet Consortium's own simulator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fabric
from validation.findings import Finding, markdown, near

PACKET_BYTES, SEEDS = 4160, (1, 2, 3)

SETUP = """
    The published column is uet-htsim at `40ccb05`, with its defaults but for oblivious spraying and an ACK for every
    packet. Each flow is 2 MB, among 128 hosts on links of 100 Gb/s and 1 us, and crosses the top tier. We take its
    64 B headers, its queues of one bandwidth-delay product, and its marking from 0.2 to 0.8 of that. Both columns are
    means of three seeds. The shift sends from each host to the one 64 further on.
"""


@dataclass(frozen=True)
class Case:
    topology: dict[str, Any]
    queue_packets: tuple[int, int, int]  # kmin, kmax and the limit
    pairs: list[tuple[int, int]]
    peer: list[tuple[float, float, int]]  # for each seed: the last and the mean completion in us, and the trims


FAT_TREE = {"kind": "fat-tree", "k": 8}, (9, 35, 43)
TAPERED = {"kind": "spine-leaf", "leaves": 8, "spines": 8, "hosts_per_leaf": 16, "oversubscription": 2}, (6, 24, 29)
SHIFT = [(src, (src + 64) % 128) for src in range(128)]
CASES = {
    "8-to-1 incast": Case(
        *FAT_TREE,
        [(src, 0) for src in range(64, 128, 8)],
        [(1321.4, 1266.8, 417), (1330.6, 1211.8, 423), (1324.1, 1233.1, 420)],
    ),
    "64-to-1 incast": Case(
        *FAT_TREE,
        [(src, 0) for src in range(64, 128)],
        [(10456.1, 9954.1, 5438), (10455.7, 9896.4, 5791), (10450.2, 9882.9, 5664)],
    ),
    "Shift, fat tree": Case(*FAT_TREE, SHIFT, [(223.8, 204.9, 503), (215.0, 203.7, 379), (225.0, 206.6, 564)]),
    "Shift, 2:1 spine-leaf": Case(*TAPERED, SHIFT, [(405.0, 333.7, 3596), (393.7, 333.6, 3702), (402.3, 335.9, 3822)]),
}


def measure(case: Case, seed: int) -> tuple[float, float, int]:
    kmin, kmax, limit = (packets * PACKET_BYTES for packets in case.queue_packets)
    network = {
        "frames": {"header": 64, "ack": 64},
        "queue_limit": limit,
        "ecn": {"kmin": kmin, "kmax": kmax, "pmax": 1},
    }
    flows = [{"src": src, "dst": dst, "size": "2MB"} for src, dst in case.pairs]
    scenario = {"topology": case.topology, "policy": "nscc", "network": network, "flows": flows, "seed": seed}
    summary = fabric.run(scenario).summary
    fct_s = summary["messages"]["fct_s"]
    return 1e6 * fct_s["max"], 1e6 * fct_s["mean"], summary["network"]["trims"]


def judge(name: str, seeds: tuple[int, ...] = SEEDS) -> list[Finding]:
    theirs = np.mean(CASES[name].peer, axis=0)
    ours = np.mean([measure(CASES[name], seed) for seed in seeds], axis=0)
    return [
        near(f"{name}: last completion", theirs[0], ours[0], "us", 0.1),
        near(f"{name}: mean completion", theirs[1], ours[1], "us", 0.1),
        near(f"{name}: trims", theirs[2], ours[2], "packets", 0.5),
    ]


def section(folder: Path) -> str:
    return markdown("NSCC beside uet-htsim", SETUP, [finding for name in CASES for finding in judge(name)])
