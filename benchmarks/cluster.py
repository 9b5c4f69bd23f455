"""The scheduler against whole packet runs of small cases, and its cost at real sizes."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import fabric
from benchmarks.sampling import reference
from fabric.scenario.files import ScenarioLike

Keys = dict[str, Any]
Work = tuple[float, str, float]  # compute in ms, the collective, and its size in MB

# Most jobs fit in a server and most GPU time goes to those that do not. Packed placement fills whatever holes there
# are, so the large jobs are scattered, and share NICs and uplinks.
WEEK: Keys = {
    "topology": {"preset": "nec"},
    "scheduler": {
        "queue": "backfill",
        "placement": "packed",
        "checkpoint": {"every": "1h", "size": "2GB"},
        "data_rate": "50MB/s",
        "failures": {"host_mtbf": "50000h", "restart_time": "10min", "repair_time": "4h"},
        "arrivals": {
            "jobs": 1000,
            "over": "7d",
            "ranks": [1, 2, 4, 8, 16, 32, 64, 128, 256],
            "weights": [20, 8, 10, 22, 14, 12, 8, 4, 2],
            "duration": "5.5h",
        },
        "traffic": [
            {"weight": 3, "compute": "150ms", "size": "100MB", "algorithm": "hierarchical"},
            {"weight": 3, "compute": "400ms", "size": "1.4GB", "algorithm": "hierarchical", "min_ranks": 4},
            {"weight": 2, "compute": "250ms", "size": "700MB", "algorithm": "ring"},
            {
                "weight": 2,
                "compute": "60ms",
                "size": "64MB",
                "collective": "alltoall",
                "algorithm": "ring",
                "min_ranks": 8,
            },
        ],
    },
}


def small_case(topology: Keys, hosts: list[int], works: list[Work], iterations: int, scale: float = 1) -> Keys:
    """Jobs of four ranks, which arrive and leave while others run. `scale` multiplies their sizes and compute."""
    jobs = [
        {"hosts": hosts[4 * at :][:4], "arrival": f"{37.3 * at:.1f}ms", "iterations": iterations * (10 - at) // 10}
        | {"algorithm": "ring"}
        | {"compute": f"{compute_ms * scale:g}ms", "collective": collective, "size": f"{size_mb * scale:g}MB"}
        for at, (compute_ms, collective, size_mb) in enumerate(works)
    ]
    return {"topology": topology, "jobs": jobs, "output": {"max_rows": 0}}


def scattered(seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(16).tolist()


def with_priorities(case: Keys) -> Keys:
    jobs = [job | {"traffic_class": ("urgent", "bulk")[at % 2]} for at, job in enumerate(case["jobs"])]
    return case | {"jobs": jobs, "network": {"classes": {"urgent": {"priority": 1}, "bulk": {"priority": 0}}}}


_WORKS: list[Work] = [(1, "allreduce", 4), (1.7, "allreduce", 8), (0.6, "alltoall", 4), (1.3, "allgather", 12)]
_HEAVY: list[Work] = [(compute_ms / 8, collective, size_mb) for compute_ms, collective, size_mb in _WORKS]
_LEAVES = {"kind": "spine-leaf", "leaves": 4, "hosts_per_leaf": 4, "spines": 1}
_ON_TWO_NICS = [8 * server + gpu for gpu in range(4) for server in (0, 4, 1, 5)]  # of servers under two leaves
_ITERATIONS = 3000
SMALL = {
    "spine-leaf": small_case(_LEAVES | {"spines": 2}, scattered(2), _WORKS, _ITERATIONS, scale=0.25),
    "torus": small_case({"kind": "torus", "shape": [8, 2]}, scattered(3), _HEAVY, _ITERATIONS, scale=0.25),
    "heavy": small_case(_LEAVES, scattered(1), _HEAVY, _ITERATIONS, scale=0.25),
    "priorities": with_priorities(small_case(_LEAVES, scattered(1), _WORKS, _ITERATIONS, scale=0.25)),
    "loss": small_case(_LEAVES, scattered(4), _WORKS, _ITERATIONS, scale=0.25) | {"network": {"loss_rate": 1e-4}},
    "in-step": small_case(_LEAVES, scattered(5), _WORKS[:1] * 4, _ITERATIONS, scale=0.25),
    "shared-nics": small_case({"preset": "nec", "nodes": 8}, _ON_TWO_NICS, _WORKS, 100, scale=8),
}


def cluster(scenario: ScenarioLike, policy: str, settings: Keys) -> None:
    started_s = time.process_time()
    summary = fabric.run(scenario, policy=policy, settings=settings).summary
    own, cpu_s = summary["scheduler"], time.process_time() - started_s
    sampling, large = own["sampling"], [job for job in summary["jobs"] if job["ranks"] > 8 and job["slowdown"]]
    print(
        f"{policy}: {cpu_s / 60:.1f} CPU minutes, {summary['cost']['peak_rss_bytes'] / 1e6:,.0f} MB; "
        f"{own['completed']:,} jobs, {own['allocation']:.0%} allocated, {own['gpu_utilization']:.0%} computing; "
        f"mean run {own['run_s']['mean'] / 3600:.3f} h +/- {sampling['run_error_s'] / own['run_s']['mean']:.1%}, "
        f"turnaround {own['turnaround_s']['mean'] / 3600:.3f} h; "
        f"jobs of over 8 ranks slowed {np.mean([job['slowdown'] for job in large]):.3f}x; "
        f"{sampling['samples']:,} samples of {sampling['simulated_hops']:.1e} hops, {sampling['reuses']:,} reuses"
    )


def accuracy(name: str, policy: str, settings: Keys, folder: Path | None) -> None:
    full = reference(SMALL[name], {"policy.name": policy}, folder and folder / f"cluster-{name}-{policy}")
    run = fabric.run(SMALL[name] | {"scheduler": {}}, policy=policy, settings=settings).summary
    true_s, found_s = (np.array([job["turnaround_s"] for job in each["jobs"]]) for each in (full, run))
    own, worst = run["scheduler"], max(found_s / true_s - 1, key=abs)
    share = own["sampling"]["simulated_hops"] / full["network"]["data_packet_hops"]
    print(
        f"{name}, {policy}: mean turnaround {found_s.mean() / true_s.mean() - 1:+.1%} "
        f"+/- {own['sampling']['run_error_s'] / found_s.mean():.1%}, worst job {worst:+.1%}, "
        f"with {share:.0%} of {full['network']['data_packet_hops']:.1e} hops; slowdown {own['slowdown']['mean']:.2f}x",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(SMALL)} (the default); nec; or a scenario")
    parser.add_argument("--policy", action="append", help="default: dcqcn, timely and pfc")
    parser.add_argument("--precision", type=float, help="scheduler.precision")
    parser.add_argument("--duration", help="to stop early, as in 1d")
    parser.add_argument("--references", type=Path, help="a folder to keep packet-level results in, and reuse them")
    options = parser.parse_args()
    given = {"scheduler.precision": options.precision, "duration": options.duration}
    settings = {key: value for key, value in given.items() if value}
    for case in options.cases or SMALL:
        for policy in options.policy or ("dcqcn", "timely", "pfc"):
            if case in SMALL:
                accuracy(case, policy, settings, options.references)
            else:
                cluster(WEEK if case == "nec" else case, policy, settings)


if __name__ == "__main__":
    main()
