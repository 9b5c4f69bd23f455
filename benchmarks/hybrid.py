"""How much sooner the fluid is than packets, and how far off. docs/internals/performance.md has the figures.

At full scale each of the six packet-level references takes about five CPU minutes, so keep them with --references.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any

import fabric

POLICIES = ("dcqcn", "timely", "pfc")
SPINE_LEAF = {"kind": "spine-leaf", "leaves": 8, "hosts_per_leaf": 16, "spines": 8}


def rings(scale: float) -> dict[str, Any]:
    """Eight scattered jobs, each a ring allreduce between spells of compute."""
    sizes_mb, computes_ms = (100, 140, 180, 220, 270, 310, 360, 400), (20, 45, 30, 60, 35, 80, 50, 70)
    job = {"ranks": 16, "placement": "random", "algorithm": "ring", "iterations": max(round(16 * scale), 1)}
    return {
        "topology": SPINE_LEAF | {"link_rate": "100Gbps"},
        "jobs": [
            job | {"size": f"{size}MB", "compute": f"{compute}ms"}
            for size, compute in zip(sizes_mb, computes_ms, strict=True)
        ],
    }


def gpt(scale: float) -> dict[str, Any]:
    """Two scattered jobs of 64 GPUs, with tensor, pipeline and data parallelism under NCCL."""
    shape = {"layers": 8, "hidden": 2048, "sequence": 2048}
    model = shape | {"tensor_parallel": 2, "pipeline_parallel": 2, "micro_batches": 2}
    job = {"ranks": 64, "placement": "random", "algorithm": "auto", "iterations": max(round(12 * scale), 1)}
    return {"topology": SPINE_LEAF | {"server": "dgx-a100"}, "jobs": [job | {"model": model}] * 2}


CASES = {"rings": rings, "gpt": gpt}


def reference(case: str, policy: str, seed: int, scale: float, kept: Path | None) -> dict[str, Any]:
    folder = kept and kept / f"{case}-{policy}-seed{seed}-scale{scale:g}"
    if folder and (folder / "summary.json").is_file():
        stored = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        if stored["status"] == "completed":
            return dict(stored)
    return fabric.run(CASES[case](scale), policy=policy, seed=seed, out=folder).summary


def figures(summary: dict[str, Any]) -> list[float]:
    times_s = summary["collectives"]["time_s"]
    return [times_s["mean"], fmean(job["turnaround_s"] for job in summary["jobs"]), times_s["p99"]]


def compare(name: str, packets: dict[str, Any], other: dict[str, Any]) -> None:
    errors = [ours / theirs - 1 for ours, theirs in zip(figures(other), figures(packets), strict=True)]
    jobs = zip(other["jobs"], packets["jobs"], strict=True)
    errors.append(max((ours["turnaround_s"] / theirs["turnaround_s"] - 1 for ours, theirs in jobs), key=abs))
    errors += [other["messages"]["fct_s"][key] / packets["messages"]["fct_s"][key] - 1 for key in ("mean", "p99")]
    costs_s = [run["cost"]["engine_cpu_s"] for run in (packets, other)]
    skipped = other.get("hybrid", {}).get("skipped_share", 0)
    print(
        f"{name:22}{costs_s[0]:9.1f}{costs_s[1]:8.1f}{costs_s[0] / costs_s[1]:7.1f}{skipped:9.1%}"
        + "".join(f"{error:+11.2%}" for error in errors),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--policy", action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the iterations to run")
    parser.add_argument("--references", type=Path, help="a folder to keep packet-level results in, and reuse them")
    parser.add_argument("--step", help="hybrid.step, as in 32us")
    parser.add_argument("--only-references", action="store_true")
    parser.add_argument("--seeds", type=int, default=1, help="also hold the packet engine's further seeds to its first")
    options = parser.parse_args()
    settings = {"hybrid.step": options.step} if options.step else {}
    errors = ("collective", "turnaround", "p99", "worst job", "mean FCT", "p99 FCT")
    print(f"{'':22}{'packet s':>9}{'CPU s':>8}{'times':>7}{'skipped':>9}" + "".join(f"{name:>11}" for name in errors))
    for policy in options.policy or POLICIES:
        for case in options.case or CASES:
            seeds = range(1, options.seeds + 1)
            first, *others = (reference(case, policy, seed, options.scale, options.references) for seed in seeds)
            if not options.only_references:
                hybrid = fabric.run(CASES[case](options.scale), policy=policy, engine="hybrid", settings=settings)
                compare(f"{case}, {policy}", first, hybrid.summary)
            for other in others:
                compare(f"  packets, seed {other['seed']}", first, other)


if __name__ == "__main__":
    main()
