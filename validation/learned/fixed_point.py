"""Whether RL-CC settles where its error is zero."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fabric
from validation import figures
from validation.findings import above, markdown, near
from validation.learned.held_out import FIXED_POINT_FLOWS
from validation.series import jain_index

PROBES = 400

SETUP = """
    With N equal flows RL-CC's error is zero when the round trip is 1.5 + 0.064 sqrt(N) times the empty path's. That is
    arithmetic on the authors' code, and so a test of any weights; no published measurement is repeated here. N endless
    flows start together at line rate, into one port of 100 Gb/s, with PFC at 50 kB an input. They run for 10 ms and
    1 ms a flow, and the last quarter is measured, by single packets from another host. Training had at most 16 flows.
"""


class Settled(NamedTuple):
    inflation: float
    utilization: float
    fairness: float


def fixed_inflation(flows: int) -> float:
    return 1.5 + 0.064 * math.sqrt(flows)


def measure(flows: int, duration_us: int) -> Settled:
    late_us = duration_us * 3 // 4
    starts_us = np.random.default_rng(0).uniform(late_us, duration_us, PROBES * min(duration_us, 40_000) // 40_000)
    probes = [{"src": flows + 1, "dst": 0, "size": 4096, "start": f"{us:.3f}us", "tag": "probe"} for us in starts_us]
    result = fabric.run(
        {
            "duration": f"{duration_us}us",
            "topology": {"kind": "star", "hosts": flows + 2},
            "network": {"pfc": {"xoff": "50kB"}},
            "policy": "rlcc",
            "flows": [{"src": src, "dst": 0} for src in range(1, flows + 1)] + probes,
            "output": {"series_interval": f"{duration_us / 4}us", "max_rows": "all"},
        }
    )
    is_late = abs(result.rate_series["time_s"] - late_us * 1e-6) < 1e-9
    late = result.rate_series.filter(is_late)
    goodputs_bps = np.bincount(late["flow"].to_numpy(), late["goodput_bps"].to_numpy(), flows)
    utilization = goodputs_bps.sum() / 100e9 * (4096 + 82) / 4096
    return Settled(result.summary["tags"][0]["slowdown"]["mean"], utilization, jain_index(goodputs_bps[:flows]))


def section(folder: Path) -> str:
    settled = {flows: measure(flows, 10_000 + 1000 * flows) for flows in FIXED_POINT_FLOWS}
    findings = [
        near(f"Round trip over the empty path's, {flows} flows", fixed_inflation(flows), each.inflation, "", 0.1)
        for flows, each in settled.items()
    ]
    findings += [
        above("Lowest use of the link", "", 100 * min(each.utilization for each in settled.values()), "%", 95),
        above("Lowest Jain index", "", min(each.fairness for each in settled.values()), "", 0.95),
    ]
    figure, (ax,) = figures.panels(1, 1, "Flows", "Round trip over the empty path's")
    every = range(2, max(settled) + 1)
    ax.plot(every, list(map(fixed_inflation, every)), "--", color=figures.BLUE, label="Fixed point")
    ax.plot(list(settled), [each.inflation for each in settled.values()], "o", color=figures.ORANGE, label="rlcc")
    ax.set_xscale("log", base=2)
    ax.set_xticks(list(settled), list(map(str, settled)))
    ax.set_ylim(bottom=1)
    picture = figures.save(figure, folder, "rlcc-fixed-point", "RL-CC's settled round trip by the number of flows")
    return markdown("RL-CC at its fixed point", SETUP, findings, picture)
