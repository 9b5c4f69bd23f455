"""How far the hybrid engine's samples are from whole packet runs. docs/internals/performance.md has the figures.

The references take over an hour of CPU, so keep them with --references.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import fabric
from benchmarks.cut_down import cases

Summary = dict[str, Any]

COUNTERS = ("marks", "pauses", "drops")
HEADINGS = ("makespan", "interval", "worst job", "p99 coll.", "p99 msg", *COUNTERS)


def reference(scenario: dict[str, Any], settings: dict[str, Any], folder: Path | None) -> Summary:
    if folder and (folder / "summary.json").is_file():
        stored = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        if stored["status"] == "completed":
            return dict(stored)
    return fabric.run(scenario, settings=settings, engine="packet", out=folder).summary


def errors(ours: Summary, theirs: Summary) -> list[float | None]:
    """In the order of `HEADINGS`. A counter that packets leave under 100 has none."""

    def error(*keys: str) -> float:
        one: Any = ours
        other: Any = theirs
        for key in keys:
            one, other = one[key], other[key]
        return one / other - 1

    jobs = [
        one["turnaround_s"] / other["turnaround_s"] - 1 for one, other in zip(ours["jobs"], theirs["jobs"], strict=True)
    ]
    return [
        error("makespan_s"),
        ours["hybrid"]["error"] if "hybrid" in ours else None,
        max(jobs, key=abs),
        error("collectives", "time_s", "p99"),
        error("fabric_messages", "latency_s", "p99"),
        *(error("network", name) if theirs["network"][name] >= 100 else None for name in COUNTERS),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, or cases and variants, as in llama or llama-timely")
    parser.add_argument("--references", type=Path, help="a folder to keep packet-level results in, and reuse them")
    parser.add_argument("--trace", help="a Kineto trace of data-parallel training, for the case of that name")
    parser.add_argument("--sample-hops", type=float, help="hybrid.sample_hops")
    options = parser.parse_args()
    budget = {"hybrid.sample_hops": int(options.sample_hops)} if options.sample_hops else {}
    print(f"{'':22}{'hops':>8}{'measured':>10}{'makespan s':>12}" + "".join(f"{name:>11}" for name in HEADINGS))
    for case, (scenario, variants) in cases(options.trace).items():
        for variant, settings in variants.items():
            name = f"{case}-{variant}"
            if options.names and not {case, name} & set(options.names):
                continue
            packets = reference(scenario, settings, options.references and options.references / name)
            ours = fabric.run(scenario, settings=settings | budget, engine="hybrid").summary
            print(
                f"{name:22}{packets['network']['data_packet_hops']:8.1e}{1 - ours['hybrid']['skipped_share']:10.1%}"
                f"{packets['makespan_s']:12.4f}"
                + "".join(" " * 11 if each is None else f"{each:+11.2%}" for each in errors(ours, packets)),
                flush=True,
            )


if __name__ == "__main__":
    main()
