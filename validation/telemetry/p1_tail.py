"""P1: the tail of short flows under PowerTCP and its rivals."""

from pathlib import Path

import numpy as np

import fabric
from validation import figures
from validation.findings import markdown, near
from validation.markdown import table
from validation.telemetry import fat_tree, websearch
from validation.telemetry.fat_tree import HOSTS_PER_TOR, TORS

DURATION_MS, LOAD, PROBES, SHORT_BYTES = 40, 0.6, 15_000, 10_000
PUBLISHED_CUTS = {"HPCC": 33, "DCQCN": 80, "TIMELY": 80}

SETUP = f"""
    Addanki et al., NSDI 2022. 256 hosts at 25 Gb/s on a 100 Gb/s fat tree, oversubscribed 4:1. The wiring, delays,
    buffers and the rivals' parameters are those of the authors' configuration. Flows leave their ToR, and load its
    uplinks to {LOAD:.0%} for {DURATION_MS} ms. We take short to mean under 10 kB, and the tail to be p99.9.
    {websearch.METHOD.strip()}
"""
SHORT_RUN = f"""
    The cause is not known. The authors' script runs for 9 s, and so meets rarer coincidences than one seed of
    {DURATION_MS} ms does. Our HPCC agrees with the ns-3 model's, but there is no such check of our PowerTCP.
"""


def _pairs(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    src = random.integers(TORS * HOSTS_PER_TOR, size=count)
    tors = (src // HOSTS_PER_TOR + random.integers(1, TORS, count)) % TORS
    return src, tors * HOSTS_PER_TOR + random.integers(HOSTS_PER_TOR, size=count)


def slowdowns(label: str, duration_ms: int = DURATION_MS, probes: int = PROBES) -> np.ndarray:
    keys = websearch.traffic(_pairs, LOAD * TORS * fat_tree.UPLINKS_BPS, duration_ms, probes, SHORT_BYTES)
    return websearch.probe_slowdowns(fabric.run(fat_tree.scenario(label) | keys))


def section(folder: Path) -> str:
    runs = {label: slowdowns(label) for label in fat_tree.POLICIES}
    tails = {label: websearch.tail(each, 99.9) for label, each in runs.items()}
    findings = [
        near(
            f"PowerTCP's cut in the tail, against {rival}",
            cut,
            100 * (1 - tails["PowerTCP"] / tails[rival]),
            "%",
            0.25,
            SHORT_RUN,
        )
        for rival, cut in PUBLISHED_CUTS.items()
    ]
    rows = [[label, *(f"{websearch.tail(each, at):.2f}" for at in (50, 99, 99.9))] for label, each in runs.items()]
    figure, (ax,) = figures.panels(1, 1, "Slowdown", "Share of short flows above")
    for label, each in runs.items():
        websearch.draw_tail(ax, each, label, fat_tree.COLOURS[label])
    picture = figures.save(figure, folder, "powertcp-tail", "Short flows' slowdowns under PowerTCP and its rivals")
    all_tails = table(["Slowdown", "p50", "p99", "p99.9"], rows)
    return markdown("P1: PowerTCP's short flows", SETUP, findings, all_tails, picture)
