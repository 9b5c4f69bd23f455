"""How the packet engine's cost follows its threads, idle fabric, idle time and traffic. Each figure is a ratio."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import cpu_count

import numpy as np

from benchmarks.cases import Keys, on_fat_tree
from benchmarks.measure import run_apart, total_cpu_s
from benchmarks.speed import CASES

_THREADED = ("perm1024", "perm1024, dcqcn", "perm8192", "tofu4116")


def compare_threads(name: str, threads: int, repeats: int, machine: str) -> None:
    runs = run_apart(CASES[name], [{"threads": 1}, {"threads": threads}] * repeats)
    if any(run | {"cost": None} != runs[0] | {"cost": None} for run in runs):
        sys.exit(f"{name}: the result depends on the threads")
    one_s, more_s = np.array([run["cost"]["engine_wall_s"] for run in runs]).reshape(-1, 2).T
    print(f"{name}, {machine}: {threads} threads are {np.median(one_s / more_s):.2f} times as fast as one", flush=True)


@contextmanager
def cores_held(count: int) -> Iterator[None]:
    holders = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for holder in holders:
            holder.kill()
            holder.wait()


def lone_flow(k: int) -> Keys:
    return on_fat_tree(k, "dcqcn", flows=[{"src": 0, "dst": k**3 // 4 - 1, "size": "2GB"}])


def training(compute: str, iterations: int = 10) -> Keys:
    job = {"ranks": 32, "placement": "random", "size": "16MB", "compute": compute, "iterations": iterations}
    return on_fat_tree(8, "dcqcn", jobs=[job])


def long_flows(scale: int) -> Keys:
    flows = [{"src": host, "dst": (host + 64) % 128, "size": scale * 10**7} for host in range(128)]
    return on_fat_tree(8, "dcqcn", flows=flows)


def many_flows(scale: int) -> Keys:
    return on_fat_tree(8, "dcqcn", background=[{"load": 0.4, "size": "100kB", "stop": f"{scale}ms"}])


def compare_costs(label: str, before: Callable[[], Keys], after: Callable[[], Keys]) -> None:
    def costs(make: Callable[[], Keys]) -> np.ndarray:
        (run,) = run_apart(make, [{}])
        hops, cost = run["network"]["data_packet_hops"], run["cost"]
        return np.array([hops, cost["engine_cpu_s"], total_cpu_s(run), cost["peak_rss_bytes"]])

    ratios = costs(after) / costs(before)
    print(f"{label:46}{''.join(f'{ratio:12.2f}' for ratio in ratios)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in _THREADED:
        compare_threads(name, options.threads, options.repeats, "idle machine")
    for held in (max((cpu_count() or 1) - 1, 1), cpu_count() or 1):
        with cores_held(held):
            compare_threads(_THREADED[0], options.threads, options.repeats, f"{held} of the cores busy")
    print(f"{'':46}{'hops':>12}{'engine CPU':>12}{'with set-up':>12}{'memory':>12}")
    pairs = {
        "one flow on 8,192 hosts, against 16": (partial(lone_flow, 4), partial(lone_flow, 32)),
        "an hour of compute an iteration, against 1 ms": (partial(training, "1ms"), partial(training, "1h")),
        "ten times the iterations": (partial(training, "1ms"), partial(training, "1ms", 100)),
        "flows ten times as long": (partial(long_flows, 1), partial(long_flows, 10)),
        "ten times the flows": (partial(many_flows, 1), partial(many_flows, 10)),
    }
    for label, pair in pairs.items():
        compare_costs(label, *pair)


if __name__ == "__main__":
    main()
