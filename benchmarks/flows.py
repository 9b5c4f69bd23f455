"""How fast the flow engine is, beside SimGrid and on the largest machines. See docs/internals/performance.md.

SimGrid's side is a program of your own. It is given a file, and then SimGrid's options. The file's first line is
`fat-tree K`, for links of 200 Gb/s and 1 us. Each other is `flow BYTES SRC DST`, or `ring BYTES HOST...` for an
allreduce in which a rank finishes a send and a receive before its next step. The program prints four numbers: the flows
that finished, the makespan in seconds, and the CPU seconds of its set-up and of its run.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fabric
from benchmarks.cases import MIB, permuted_pairs
from benchmarks.measure import apart

SIMGRID_OPTIONS = [
    f"--cfg={option}"
    for option in (
        *("network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0"),
        *("contexts/stack-size:64", "contexts/guard-size:0"),
    )
]
LARGE: dict[str, dict[str, Any]] = {
    "fugaku": {"topology": {"preset": "fugaku"}, "jobs": [{"ranks": 158_976, "size": "1GB", "algorithm": "torus"}]},
    "gpt3": {
        "topology": {"preset": "ai-factory"},
        "jobs": [{"ranks": 8192, "model": "gpt3-175b", "algorithm": "ring"}],
    },
}


class Case(NamedTuple):
    k: int
    size_bytes: int  # of a flow, or a ring's buffer
    pairs: list[tuple[int, int]] = []  # noqa: RUF012
    rings: list[list[int]] = []  # noqa: RUF012

    def scenario(self) -> fabric.Scenario:
        return fabric.Scenario(
            engine="flow",
            output=fabric.Output(explain_step=False),
            topology=fabric.FatTree(k=self.k, link_rate="200Gbps"),
            flows=[fabric.Flow(src=src, dst=dst, size=self.size_bytes) for src, dst in self.pairs],
            jobs=[fabric.Job(hosts=list(hosts), size=self.size_bytes) for hosts in self.rings],
        )

    def text(self) -> str:
        rows: list[tuple[Any, ...]] = [("flow", self.size_bytes, *pair) for pair in self.pairs]
        rows += [("ring", self.size_bytes, *hosts) for hosts in self.rings]
        return "".join(" ".join(map(str, row)) + "\n" for row in [("fat-tree", self.k), *rows])


CASES = {
    "perm1024": Case(16, 2 * MIB, permuted_pairs(1024)),
    "perm8192": Case(32, 2 * MIB, permuted_pairs(8192)),
    "ring128": Case(8, 256 * MIB, rings=[list(range(128))]),
    "ring1024": Case(16, 256 * MIB, rings=[list(range(1024))]),
    "a2a128": Case(8, MIB // 4, [(src, (src + step) % 128) for src in range(128) for step in range(1, 128)]),
    "jobs8x16": Case(8, 32 * MIB, rings=np.random.default_rng(1).permutation(128).reshape(8, 16).tolist()),
}


class Timing(NamedTuple):
    flows: float
    makespan_s: float
    setup_s: float
    run_s: float


def time_ours(case: Case) -> Timing:
    summary = fabric.run(case.scenario()).summary
    cost = summary["cost"]
    return Timing(summary["messages"]["completed"], summary["makespan_s"], cost["setup_cpu_s"], cost["engine_cpu_s"])


def time_simgrid(case: Case, program: Path) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "work.txt").write_text(case.text())
        done = subprocess.run([program.absolute(), path, *SIMGRID_OPTIONS], check=True, capture_output=True, text=True)
    return Timing(*map(float, done.stdout.split()))


def compare(names: list[str], program: Path | None, repeats: int) -> None:
    print(f"{'case':10}{'':10}{'flows':>10}{'makespan us':>13}{'set-up s':>10}{'run s':>9}")
    ratios = []
    for name in names:
        sides = {"fabricsim": [time_ours(CASES[name]) for _ in range(repeats)]}
        if program:
            sides["SimGrid"] = [time_simgrid(CASES[name], program) for _ in range(repeats)]
        best = {side: min(runs, key=lambda run: run.setup_s + run.run_s) for side, runs in sides.items()}
        for side, (flows, makespan_s, setup_s, run_s) in best.items():
            print(f"{name:10}{side:10}{flows:10,.0f}{makespan_s * 1e6:13,.0f}{setup_s:10.4f}{run_s:9.4f}", flush=True)
        if program:
            ours, theirs = best.values()
            if ours.flows != theirs.flows:
                sys.exit(f"{name}: the two finished different numbers of flows")
            ratios.append(((theirs.setup_s + theirs.run_s) / (ours.setup_s + ours.run_s), theirs.run_s / ours.run_s))
            print(f"{'':20}{ratios[-1][0]:.1f} times as fast, or {ratios[-1][1]:.1f} without set-up")
    if ratios:
        whole, running = map(statistics.geometric_mean, zip(*ratios, strict=True))
        print(f"Geometric mean: {whole:.1f} times SimGrid, or {running:.1f} without set-up")


def measure_large(name: str) -> None:
    summary = fabric.run(LARGE[name], engine="flow", settings={"output.explain_step": False}).summary
    cost = summary["cost"]
    print(
        f"{name}: {summary['status']} in {summary['makespan_s']:.4g} s, {summary['messages']['count']:,} messages; "
        f"{cost['setup_cpu_s']:.0f} + {cost['engine_cpu_s']:.0f} CPU s, and {cost['peak_rss_bytes'] / 1e9:.1f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[*CASES, *LARGE], help="all of them, unless some are named")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--simgrid", type=Path, help="SimGrid's side")
    options = parser.parse_args()
    if unknown := set(options.cases) - {*CASES, *LARGE}:
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join([*CASES, *LARGE])}")
    compare([name for name in options.cases if name in CASES], options.simgrid, options.repeats)
    for name in filter(LARGE.__contains__, options.cases):
        apart(measure_large, name)


if __name__ == "__main__":
    main()
