"""How fast the packet engine is, and how soon it starts. docs/internals/performance.md has the figures."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import cases
from benchmarks.cases import KIB, MIB, Keys
from benchmarks.measure import hops_per_s, run_apart

CASES: dict[str, Callable[[], Keys]] = {
    "perm1024": partial(cases.fat_tree_permutation, 16, 2 * MIB),
    "perm1024, dcqcn": partial(cases.fat_tree_permutation, 16, 2 * MIB, "dcqcn"),
    "perm1024, timely": partial(cases.fat_tree_permutation, 16, 2 * MIB, "timely"),
    "perm8192": partial(cases.fat_tree_permutation, 32, 512 * KIB),
    "perm65536": partial(cases.fat_tree_permutation, 64, 256 * KIB),
    "ring128": partial(cases.on_fat_tree, 8, jobs=[{"ranks": 128, "size": "32MiB"}]),
    "tofu4116": cases.tofu_permutation,
    "tofu4116, ring": cases.tofu_ring,
    "torus4096": cases.torus_permutation,
}
TINY_SCENARIO = 'topology = {kind = "star", hosts = 2}\nflows = [{src = 0, dst = 1, size = "1kB"}]\n'


def measure(name: str, repeats: int) -> None:
    runs = run_apart(CASES[name], [{}] * repeats)
    rates = np.percentile([hops_per_s(run) / 1e6 for run in runs], [100, 50, 0])
    hops, peak_bytes = runs[0]["network"]["data_packet_hops"], runs[0]["cost"]["peak_rss_bytes"]
    print(
        f"{name:18}{hops:11,}{''.join(f'{rate:8.2f}' for rate in rates)}"
        f"{peak_bytes / 1e6:9.0f}{runs[0]['makespan_s'] * 1e6:13.1f}",
        flush=True,
    )


def measure_starts(folder: Path, repeats: int) -> None:
    (folder / "tiny.toml").write_text(TINY_SCENARIO)
    command = [sys.executable, "-m", "fabric", "run", "tiny.toml", "--out", "out"]
    environment = os.environ | {"FABRICSIM_CACHE": str(folder / "cache")}
    times_s = []
    for _ in range(1 + repeats):
        started_s = time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        times_s.append(time.perf_counter() - started_s)
    print(f"A tiny run under DCQCN: {times_s[0]:.1f} s with an empty cache, then {np.median(times_s[1:]):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(f"{'':29}{'M hops per CPU second':>24}")
    print(f"{'case':18}{'hops':>11}{'best':>8}{'median':>8}{'worst':>8}{'peak MB':>9}{'makespan us':>13}")
    for name in CASES:
        measure(name, repeats)
    with tempfile.TemporaryDirectory() as folder:
        measure_starts(Path(folder), repeats)


if __name__ == "__main__":
    main()
