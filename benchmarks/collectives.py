"""The CPU time and memory to start an allreduce on 8,192 ranks, and run its first 10 us: each in a new process."""

import time
from typing import Any

import fabric
from benchmarks.measure import apart

CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "ring, fat tree": ({"kind": "fat-tree", "k": 32}, {"algorithm": "ring"}),
    "ring, rails": ({"preset": "ai-factory"}, {"algorithm": "ring"}),
    "NCCL's rings, rails": ({"preset": "ai-factory"}, {"algorithm": "auto", "nccl": {"algorithm": "ring"}}),
    "NCCL's choice, rails": ({"preset": "ai-factory"}, {"algorithm": "auto"}),
}


def measure(name: str) -> None:
    topology, keys = CASES[name]
    job = {"ranks": 8192, "size": "1GB", **keys}
    cost = fabric.run({"topology": topology, "jobs": [job], "duration": "10us"}).summary["cost"]
    peak_mb = cost["peak_rss_bytes"] / 1e6
    print(f"{name}: starts after {time.process_time() - cost['engine_cpu_s']:.1f} s; {peak_mb:,.0f} MB at most")


if __name__ == "__main__":
    for name in CASES:
        apart(measure, name)
