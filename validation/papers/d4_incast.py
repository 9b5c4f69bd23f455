"""D4: DCQCN's throughput and queue in an incast."""

from pathlib import Path

import numpy as np

from validation import figures
from validation.findings import above, below, markdown, near
from validation.papers.d2_d3_testbed import POLICIES
from validation.papers.fluid import Dcqcn
from validation.series import carried_gbps, many_to_one, queue_kb, simulate

DURATION_MS = 200
SENDERS = 1, 2, 4, 6, 8, 10, 12, 14, 16, 19, 20

SETUP = f"""
    The same paper and switch. From 1 to 20 hosts on one switch send to another for {DURATION_MS} ms, and the last
    quarter is measured. Throughput includes headers.
"""


def measure(senders: int, duration_ms: int = DURATION_MS, **ecn: object) -> tuple[float, float]:
    """Throughput in Gb/s, and the queue's p95 in kB."""
    keys = POLICIES["dcqcn"]
    network = keys["network"] | {"ecn": keys["network"]["ecn"] | ecn}
    result = simulate(duration_ms, 10, **many_to_one(senders, "40Gbps"), policy=keys["policy"], network=network)
    return carried_gbps(result).level, float(np.percentile(queue_kb(result).late, 95))


def section(folder: Path) -> str:
    gbps, p95_kb = np.transpose([measure(senders) for senders in SENDERS])
    jump = f"""
        From 16 senders on, the queue keeps crossing Kmax, where every packet is marked. All senders then cut at once,
        and the link idles briefly. With the ramp continued, 19 senders get
        {measure(19, kmax="1955kB", pmax=0.1)[0]:.2f} Gb/s.
    """
    fixed_point = f"""
        The published parameters cannot give the published queue under the published rule. The authors' own fluid model
        (D1) puts the mean at {Dcqcn(10).fixed_queue_kb():.0f} kB for 10 senders, and above Kmax from 16 on, which is
        where ours stays. We do not know how the hardware differed.
    """
    findings = [
        above("Lowest throughput, 1 to 19 senders", "over 39 Gb/s", gbps[:-1].min(), "Gb/s", 39, jump),
        below("Highest p95 queue, 1 to 19 senders", "under 100 kB", p95_kb[:-1].max(), "kB", 100, fixed_point),
        near("p95 queue, 20 senders", 76.6, p95_kb[-1], "kB", 0.25, fixed_point),
    ]
    figure, (left, right) = figures.panels(1, 2, "Senders", "Throughput (Gb/s)")
    for ax, ours, published in ((left, gbps, 39), (right, p95_kb, 100)):
        ax.plot(SENDERS, ours, "o-", color=figures.ORANGE, label="Packet engine")
        ax.axhline(published, color=figures.BLACK, ls=":", label="Published bound")
        ax.set_xticks([1, 5, 10, 15, 20])
    fixed_kb = [min(Dcqcn(senders).fixed_queue_kb(), 200) for senders in SENDERS[1:]]
    right.plot(SENDERS[1:], fixed_kb, "--", color=figures.BLUE, label="Fixed point, up to Kmax")
    left.set(ylim=(36, 40.5))
    right.set(ylabel="p95 queue (kB)")
    picture = figures.save(figure, folder, "dcqcn-incast", "DCQCN's throughput and queue by the number of senders")
    return markdown("D4: incast under DCQCN", SETUP, findings, picture)
