"""Sampled runs against whole packet runs, over every pair of features: how often the interval holds the truth.

The runs are small, and their budget of samples is far below the default, so that the errors are large enough to count.
"""

import argparse
from itertools import combinations
from statistics import median
from typing import Any

import fabric

Summary = dict[str, Any]

SPINE_LEAF = {"kind": "spine-leaf", "leaves": 4, "spines": 2, "hosts_per_leaf": 4}
MODEL = {"layers": 4, "hidden": 512, "sequence": 256, "tensor_parallel": 2, "pipeline_parallel": 2, "micro_batches": 3}
SERVERS = {"kind": "spine-leaf", "leaves": 2, "spines": 2, "hosts_per_leaf": 8, "server": "dgx-a100"}
CLASSES = {"urgent": {"priority": 1}, "bulk": {"priority": 0}}

# Each is a set of dotted keys. Two that set the same key do not make a pair, and nor do two that are refused together.
FEATURES: dict[str, dict[str, Any]] = {
    "servers": {"topology": SERVERS},
    "torus": {"topology": {"kind": "torus", "shape": [4, 4]}},
    "link down": {"faults": [{"at": "30ms", "until": "60ms", "link": ["leaf0", "spine0"]}]},
    "slow host": {"faults": [{"at": "40ms", "host": 3, "rate": "40Gbps"}]},
    "stop": {
        "flows": [
            {"src": 0, "dst": 15, "start": "20ms", "stop": "26ms"},
            {"src": 1, "dst": 2, "size": "3MB", "start": "50ms"},
        ]
    },
    "duration": {"duration": "110ms"},
    "warmup": {"warmup": "45ms"},
    "classes": {"network.classes": CLASSES, "jobs.0.traffic_class": "urgent", "jobs.1.traffic_class": "bulk"},
    "adaptive": {"network.routing": "adaptive"},
    "spray": {"network.routing": "spray"},
    "loss": {"network.loss_rate": 1e-4, "network.recovery": "selective"},
    "credits": {"network.flow_control": "credit"},
    "queue pairs": {"network.queue_pairs": 2},
    "jitter": {"jobs.0.jitter": 0.2},
    "arrival": {"jobs.1.arrival": "50ms"},
    "all-to-all": {"jobs.0.collective": "alltoall"},
    "broadcast": {"jobs.0.collective": "broadcast"},
    "pipeline": {"jobs.1.model": MODEL, "jobs.1.iterations": 60},
    "timely": {"policy": "timely"},
    "hpcc": {"policy": "hpcc"},
}


_SAMPLE_HOPS = 800_000


def _are_compatible(one: str, other: str) -> bool:
    is_refused = "torus" in (one, other) and {one, other} & {"link down", "adaptive"}
    return not (FEATURES[one].keys() & FEATURES[other].keys() or is_refused)


PAIRS = [pair for pair in combinations(FEATURES, 2) if _are_compatible(*pair)]


def run_both(*names: str, seed: int = 1) -> tuple[Summary, Summary]:
    """Two jobs out of step, with those features: sampled, and whole."""
    settings = dict(sorted((key, value) for name in names for key, value in FEATURES[name].items()))
    job = {"ranks": 8, "placement": "random"}
    other = {} if "jobs.1.model" in settings else {"size": "900kB", "compute": "710us", "iterations": 150}
    scenario = {
        "topology": SPINE_LEAF,
        "jobs": [job | {"size": "600kB", "compute": "400us", "iterations": 200}, job | other],
    }
    settings["seed"] = seed
    ours = fabric.run(scenario, settings=settings | {"hybrid.sample_hops": _SAMPLE_HOPS}, engine="hybrid")
    return ours.summary, fabric.run(scenario, settings=settings, engine="packet").summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    rows, seed = [], parser.parse_args().seed
    for pair in PAIRS:
        ours, theirs = run_both(*pair, seed=seed)
        for one, other, interval in zip(ours["jobs"], theirs["jobs"], ours["hybrid"]["job_errors"], strict=True):
            error = abs(other["iteration_s"]["mean"] / one["iteration_s"]["mean"] - 1)
            rows.append((error, interval))
            if error > max(interval, 0.02):
                print(f"{' and '.join(pair)}, {one['name']}: {error:.1%} off, with an interval of {interval:.1%}")
    errors, intervals = zip(*rows, strict=True)
    print(f"{len(rows)} jobs in {len(PAIRS)} pairs.")
    print(f"The median error is {median(errors):.2%}, and the median interval {median(intervals):.2%}.")
    for floor in (0, 0.02):
        held = sum(error <= max(interval, floor) for error, interval in rows)
        print(f"Within the interval, or within {floor:.1%}: {held / len(rows):.1%}")


if __name__ == "__main__":
    main()
