"""A collective beside an incast, on InfiniBand."""

from functools import cache

import fabric
from validation.findings import Finding, markdown
from validation.markdown import table

NODES, SIZES = (8, 16, 32, 64), (32 * 2**10, 2 * 2**20)
_INCAST_BYTES, _WARMUP_S, _SPAN_S = 2 * 2**20, 0.005, 0.03
# The mean slowdowns of an allgather, by size and nodes: on CRESCO8, and on Leonardo.
MEASURED = {
    SIZES[0]: {8: (0.98, 0.98), 16: (1.01, 1.66), 32: (1.00, 2.53), 64: (1.33, 4.33)},
    SIZES[1]: {8: (1.00, 1.12), 16: (0.99, 1.81), 32: (0.99, 2.38), 64: (1.06, 3.85)},
}
POLICIES = {"none": "Credits alone", "ibcc": "InfiniBand's control"}
_SLACK = 0.1
_SETUP = """
Piarulli et al. (arXiv 2604.11432; the times are in HLC-Lab/CRAB @46b21b8de0) gave alternate nodes to a ring allgather
and to an endless incast of 2 MiB, on two machines. Here the nodes fill leaves of ten on a non-blocking tree of 200
Gb/s, with adaptive routing, on the packet engine. A slowdown is in range if it lies between the two machines', give or
take 10%.

This proves little. The machines differ fourfold from each other, others were using them, and their placement, routing
and congestion settings are not published. A model could be in range for the wrong reasons, and it is enough to put the
victim under leaves of its own for no slowdown at all. It shows only that the two ends of our settings bracket what was
measured.
"""
_CAUSES = {
    "none": """With credits alone, which is InfiniBand's default here, the incast's tree of full buffers never clears.
        Both machines did better, so they probably run some control. For such a machine, choose the policy `ibcc`.""",
    "ibcc": "Our control clears the tree almost wholly, as CRESCO8 did up to 32 nodes.",
}


@cache
def victim_s(nodes: int, size_bytes: int, is_attacked: bool, policy: str) -> float:
    """Nodes go alternately to the victim and the aggressor, and fill leaves of ten."""
    ranks = nodes // 2
    victim = {
        "hosts": list(range(0, nodes, 2)),
        "collective": "allgather",
        "size": size_bytes,
        "iterations": 10**5 if is_attacked else 4,
    }
    aggressor = {"hosts": list(range(1, nodes, 2)), "collective": "gather", "size": ranks * _INCAST_BYTES}
    scenario = {
        "topology": {
            "kind": "spine-leaf",
            "leaves": 7,
            "hosts_per_leaf": 10,
            "link_rate": "200Gbps",
            "link_delay": "100ns",
        },
        "network": {"technology": "infiniband", "host_latency": "1us"},
        "jobs": [victim, *[aggressor | {"iterations": 10**5}] * is_attacked],
        "duration": f"{_SPAN_S}s",
        "warmup": f"{_WARMUP_S * is_attacked}s",
        "engine": "packet",
        "output": {"max_rows": 0, "explain_step": False},
    }
    return float(fabric.run(scenario, policy=policy).summary["jobs"][0]["iteration_s"]["mean"])


def slowdown(nodes: int, size_bytes: int, policy: str) -> float:
    return victim_s(nodes, size_bytes, True, policy) / victim_s(nodes, size_bytes, False, policy)


def _findings(policy: str) -> list[Finding]:
    name, cause, most = POLICIES[policy], _CAUSES[policy], NODES[-1]
    ranges = [(slowdown(nodes, size, policy), *MEASURED[size][nodes]) for size in SIZES for nodes in NODES]
    within = sum((1 - _SLACK) * low <= ours <= (1 + _SLACK) * high for ours, low, high in ranges)
    by_scale = slowdown(most, SIZES[1], policy) / slowdown(NODES[0], SIZES[1], policy)
    by_size = slowdown(most, SIZES[0], policy) / slowdown(most, SIZES[1], policy)
    return [
        Finding(f"{name}: cases in range", "", str(within), "", f"all {len(ranges)}", within == len(ranges), cause),
        Finding(
            f"{name}: 64 nodes over 8", "1.06 and 3.44", f"{by_scale:.2f}", "", "over 1.02", by_scale > 1.02, cause
        ),
        Finding(
            f"{name}: 32 KiB over 2 MiB", "1.25 and 1.12", f"{by_size:.2f}", "", "over 1.02", by_size > 1.02, cause
        ),
    ]


def section() -> str:
    rows = [
        [
            f"{size // 1024:,} KiB",
            str(nodes),
            *(
                f"{each:.2f}"
                for each in (*MEASURED[size][nodes], *(slowdown(nodes, size, policy) for policy in POLICIES))
            ),
        ]
        for size in SIZES
        for nodes in NODES
    ]
    slowdowns = table(["Size", "Nodes", "CRESCO8", "Leonardo", *POLICIES.values()], rows)
    return markdown(
        "A victim of an incast on InfiniBand",
        _SETUP,
        [each for policy in POLICIES for each in _findings(policy)],
        slowdowns,
    )
