"""What `output.explain_tail` costs. Run it with `python -m benchmarks.tails [REPEATS]`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.cases import MIB, fat_tree_permutation, on_fat_tree, permutation
from benchmarks.measure import run_apart, total_cpu_s

_TARGET = 0.15
_INCAST = [{"src": src, "dst": 0, "size": 16 * MIB} for src in range(64, 128)]
_TORUS = {"kind": "torus", "shape": [8, 8, 8], "link_delay": "100ns"}
CASES: dict[str, Callable[[], Any]] = {
    "permutation, PFC": partial(fat_tree_permutation, 16, 2 * MIB),
    "permutation, DCQCN": partial(fat_tree_permutation, 16, 2 * MIB, "dcqcn"),
    "incast, PFC": partial(on_fat_tree, 8, flows=_INCAST),
    "ring allreduce, DCQCN": partial(on_fat_tree, 8, "dcqcn", jobs=[{"ranks": 128, "size": 16 * MIB}]),
    "all-to-all, PFC": partial(on_fat_tree, 8, jobs=[{"ranks": 128, "size": 16 * MIB, "collective": "alltoall"}]),
    "torus, credits": partial(dict, topology=_TORUS, network={"flow_control": "credit"}, flows=permutation(512, MIB)),
    "selective repeat": partial(on_fat_tree, 8, network={"recovery": "selective"}, flows=permutation(128, 8 * MIB)),
}


def main(repeats: int) -> None:
    """Runs with and without it take turns, and the quickest of each counts."""
    options: list[dict[str, Any]] = [{"settings": {"output.explain_tail": is_on}} for is_on in (False, True)]
    print(f"{'case':24}{'CPU s off':>10}{'on':>8}{'cost':>8}{'peak MB off':>13}{'on':>8}")
    for name, make in CASES.items():
        summaries = run_apart(make, options * repeats)
        off_s, on_s = (min(map(total_cpu_s, summaries[first::2])) for first in (0, 1))
        off_mb, on_mb = (summary["cost"]["peak_rss_bytes"] / 1e6 for summary in summaries[:2])
        cost = on_s / off_s - 1
        verdict = "  over the target" * (cost > _TARGET)
        print(f"{name:24}{off_s:10.2f}{on_s:8.2f}{cost:8.0%}{off_mb:13.0f}{on_mb:8.0f}{verdict}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
