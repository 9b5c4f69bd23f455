"""Tofu D's published put latency, link throughput and injection rate."""

from typing import Any

import fabric
from validation.findings import Finding, markdown, near

SETUP = """
    On a 27-unit part of the `fugaku` preset. The link rate and the six interfaces are published facts. The header's 136
    bytes are derived from the published throughput, and the ends' latencies from the published put, so the first two
    rows show only that the mechanisms add up as they should. The injection rate is a prediction.
"""
_CENTRE = 13 * 12
_NEIGHBOURS = [_CENTRE + step for step in (108, -108, 36, -36, 12, -12, 6, 2, 4, 1)]  # along X, Y, Z, a, b and c


def latency_s(peers: list[int], size: Any) -> float:
    flows = [{"src": _CENTRE, "dst": peer, "size": size} for peer in peers]
    summary = fabric.run({"topology": {"preset": "fugaku", "nodes": 324}, "flows": flows}).summary
    assert summary["network"]["data_packet_hops"] == summary["network"]["sent_packets"], "the peers are neighbours"
    return summary["messages"]["latency_s"]["max"]


def findings() -> list[Finding]:
    def injection(links: int) -> Finding:
        rate = links * 2**20 / latency_s(_NEIGHBOURS[:links], "1MiB") / 1e9
        return near(f"Injection, 1 MiB to each of {links} neighbours", 38.1, rate, "GB/s", 0.05)

    return [
        near("Put of 8 bytes", 0.49, latency_s(_NEIGHBOURS[:1], 8) * 1e6, "us", 0.05),
        near("Put of 1 MiB", 6.35, 2**20 / latency_s(_NEIGHBOURS[:1], "1MiB") / 1e9, "GB/s", 0.05),
        injection(6),
        injection(10),
    ]


def section() -> str:
    return markdown("Tofu D", SETUP, findings())
