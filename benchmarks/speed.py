"""How fast the packet engine is, and how soon it starts. docs/performance.md has the method and the figures."""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import fabric

Pairs = list[tuple[int, int]]
FLOW_BYTES = 2 * 2**20
HTSIM_OPTIONS = (
    "-nodes 1024 -strat ecmp_host -paths 1 -queue_type lossless_input -host_queue_type prio -linkspeed 200000 "
    "-mtu 4096 -q 2000 -pfc_thresholds 12 15 -hop_latency 1 -seed 13 -end 1000000"
)
TINY_SCENARIO = 'topology = {kind = "star", hosts = 2}\nflows = [{src = 0, dst = 1, size = "1kB"}]\n'


def permutation(hosts: int) -> Pairs:
    order = np.random.default_rng(1).permutation(hosts).tolist()
    return sorted(zip(order, order[1:] + order[:1], strict=True))


def cases(pairs: Pairs) -> dict[str, fabric.Scenario]:
    def flows(pairs: Pairs, size_bytes: int) -> list[fabric.Flow]:
        return [fabric.Flow(src=src, dst=dst, size=size_bytes) for src, dst in pairs]

    def on_fat_tree(policy: str, **network: Any) -> fabric.Scenario:
        return fabric.Scenario(
            topology=fabric.FatTree(k=16, link_rate="200Gbps"),
            network=fabric.Network(**network),
            policy=fabric.Policy(name=policy),
            flows=flows(pairs, FLOW_BYTES),
        )

    def on_torus(**traffic: Any) -> fabric.Scenario:
        return fabric.Scenario(
            topology=fabric.Torus(shape=[16, 16, 16], link_delay="100ns"),
            network=fabric.Network(flow_control="credit"),
            policy=fabric.Policy(name="none"),
            **traffic,
        )

    return {
        "perm1024": on_fat_tree("pfc", pfc=fabric.Pfc(xoff=61_440, xon=49_152)),
        "perm1024, dcqcn": on_fat_tree("dcqcn"),
        "perm1024, timely": on_fat_tree("timely"),
        "torus4096": on_torus(flows=flows(permutation(4096), 256 * 2**10)),
        "torus4096, ring": on_torus(jobs=[fabric.Job(ranks=4096, size="64MiB")], duration="150us"),
        "ring128": fabric.Scenario(
            topology=fabric.FatTree(k=8, link_rate="200Gbps"),
            policy=fabric.Policy(name="pfc"),
            jobs=[fabric.Job(ranks=128, size="32MiB")],
        ),
    }


def measure(name: str, scenario: fabric.Scenario, repeats: int) -> dict[str, Any]:
    """Prints a row, and returns the summary of the best run."""
    runs = sorted((fabric.run(scenario).summary for _ in range(repeats)), key=lambda run: run["cost"]["engine_cpu_s"])
    best, hops = runs[0], runs[0]["network"]["data_packet_hops"]
    if best["status"] != "completed":
        sys.exit(f"{name} ended as {best['status']}")
    rates = [hops / run["cost"]["engine_cpu_s"] / 1e6 for run in (best, runs[len(runs) // 2], runs[-1])]
    times_us = best["makespan_s"] * 1e6, best["messages"]["fct_s"]["mean"] * 1e6
    print(f"{name:18}{hops:11,}" + "".join(f"{rate:8.2f}" for rate in rates) + "".join(f"{t:13.1f}" for t in times_us))
    return best


def measure_htsim(program: Path, pairs: Pairs, ours: dict[str, Any], folder: Path) -> None:
    rows = [f"{src}->{dst} id {n} start 0 size {FLOW_BYTES}" for n, (src, dst) in enumerate(pairs, start=1)]
    (folder / "flows.cm").write_text("\n".join(["Nodes 1024", f"Connections {len(pairs)}", *rows, ""]))
    command = [str(program.absolute()), "-tm", "flows.cm", *HTSIM_OPTIONS.split()]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    ends_us = [float(end) for end in re.findall(r"finished at ([\d.e+]+)", output)]
    if len(ends_us) < len(pairs):
        sys.exit(f"htsim finished {len(ends_us)} of {len(pairs)} flows")
    our_cpu_s = ours["cost"]["setup_cpu_s"] + ours["cost"]["engine_cpu_s"]
    print(f"htsim on perm1024: {cpu_s:.1f} CPU s, makespan {max(ends_us):.1f} us, mean FCT {np.mean(ends_us):.1f} us")
    print(f"fabricsim is {cpu_s / our_cpu_s:.1f} times as fast, with set-up counted on both sides")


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
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--htsim", type=Path, help="htsim's htsim_roce program, to run on perm1024 as well")
    parser.add_argument("--matrix", type=Path, help="an htsim connection matrix to take perm1024's pairs from")
    options = parser.parse_args()
    pairs = permutation(1024)
    if options.matrix:
        pairs = [(int(src), int(dst)) for src, dst in re.findall(r"(\d+)->(\d+)", options.matrix.read_text())]
    print(f"{'':29}{'M hops per CPU second':>24}")
    print(f"{'case':18}{'hops':>11}{'best':>8}{'median':>8}{'worst':>8}{'makespan us':>13}{'mean FCT us':>13}")
    best = {name: measure(name, scenario, options.repeats) for name, scenario in cases(pairs).items()}
    with tempfile.TemporaryDirectory() as folder:
        if options.htsim:
            measure_htsim(options.htsim, pairs, best["perm1024"], Path(folder))
        measure_starts(Path(folder), options.repeats)


if __name__ == "__main__":
    main()
