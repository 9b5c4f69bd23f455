"""Gran et al.'s victim flow and parking lot, with and without InfiniBand's congestion control."""

from pathlib import Path
from typing import Any

import numpy as np

from validation import figures
from validation.findings import Finding, above, markdown, near
from validation.series import goodput_gbps, jain_index, simulate

MTU_BYTES, HEADER_BYTES, HOST_GBPS = 2048, 26, 16
PAIRS = [(1, 4), (2, 5), (3, 5), (6, 5), (7, 5)]
ROLES = ["Victim", "Remote", "Remote", "Local", "Local"]
DURATION_MS = 200

SETUP = f"""
    Gran et al., IPDPS 2010, in hardware. The paper was not at hand, so the set-up and the findings are from memory, and
    the criteria are only of their kind. Three hosts are on one switch and four on another, at {HOST_GBPS} Gb/s, with 32
    Gb/s between the switches. Two remote and two local hosts send to one; the victim shares only the link between the
    switches with them. We assume 50 ns links and 160 kB in each switch, and measure the last quarter of {DURATION_MS}
    ms.
"""
SHALLOW = """
    The paper's threshold is a vendor's code, whose length we do not know. The presets' is about four packets here, and
    was chosen after two had given this result. So short a queue is a chance meeting of paced flows, and the likely
    cause is that a slow flow meets the fast ones more often than they meet it.
"""


def rates_gbps(preset: str | None, duration_ms: int = DURATION_MS, **params: Any) -> np.ndarray:
    """Of each flow, headers included. With no preset there is no congestion control."""
    links: list[dict[str, Any]] = [{"ends": [f"h{host}", "s1" if host <= 3 else "s2"]} for host in range(1, 8)]
    topology = {
        "kind": "graph",
        "hosts": [f"h{host}" for host in range(1, 8)],
        "links": [*links, {"ends": ["s1", "s2"], "rate": f"{2 * HOST_GBPS}Gbps"}],
        "link_rate": f"{HOST_GBPS}Gbps",
        "link_delay": "50ns",
    }
    result = simulate(
        duration_ms,
        500,
        topology=topology,
        flows=[{"src": f"h{src}", "dst": f"h{dst}"} for src, dst in PAIRS],
        network={"technology": "infiniband", "mtu": MTU_BYTES, "buffer": "160kB"},
        policy={"name": "ibcc", "ibcc": {"preset": preset, **params}} if preset else "none",
    )
    return np.array([goodput_gbps(result, flow).level for flow in range(len(PAIRS))]) * (1 + HEADER_BYTES / MTU_BYTES)


def judge_without(gbps: np.ndarray) -> list[Finding]:
    remote, local = gbps[1:3].mean(), gbps[3:].mean()
    return [
        near("No control: victim over remote sender", 1, gbps[0] / remote, "", 0.25),
        near("No control: local over remote sender", 2, local / remote, "", 0.25),
    ]


def judge_with(preset: str, gbps: np.ndarray) -> list[Finding]:
    return [
        above(f"`{preset}`: victim", "nearly its full rate", gbps[0], "Gb/s", 0.9 * HOST_GBPS),
        above(f"`{preset}`: Jain's index of the four", "equal", jain_index(gbps[1:]), "", 0.98),
        above(f"`{preset}`: the four together", "nearly the full rate", gbps[1:].sum(), "Gb/s", 0.9 * HOST_GBPS),
    ]


def section(folder: Path) -> str:
    rates = {preset: rates_gbps(preset) for preset in (None, "gran", "scaled")}
    findings = judge_without(rates[None]) + judge_with("gran", rates["gran"]) + judge_with("scaled", rates["scaled"])
    shallow = jain_index(rates_gbps("gran", threshold="0s")[1:])
    findings.append(above("`gran`, marking from two packets: Jain's index", "equal", shallow, "", 0.98, SHALLOW))
    figure, (ax,) = figures.panels(1, 1, "", "Rate (Gb/s)")
    for place, (preset, color) in enumerate(zip(rates, (figures.BLUE, figures.ORANGE, figures.GREEN), strict=True)):
        label = f"ibcc, {preset}" if preset else "No control"
        ax.bar(np.arange(len(PAIRS)) + (place - 1) / 4, rates[preset], 0.25, color=color, label=label)
    ax.set_xticks(range(len(PAIRS)), ROLES)
    picture = figures.save(figure, folder, "ibcc-victim", "Each flow's rate with and without congestion control")
    return markdown("InfiniBand's congestion control", SETUP, findings, picture)
