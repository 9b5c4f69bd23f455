"""P1: PowerTCP's queue and throughput after an incast."""

from pathlib import Path

from validation import figures
from validation.findings import above, below, markdown
from validation.series import Series, carried_gbps, queue_kb, simulate
from validation.telemetry import fat_tree

SENDERS, JOIN_MS, DURATION_MS, STEP_US, LINK_GBPS = 10, 1, 4, 20, 25
ROUND_TRIP_KB = LINK_GBPS * 1e6 / 8 * fat_tree.ROUND_TRIP_S

SETUP = f"""
    The same fabric. One endless flow crosses it, and after {JOIN_MS} ms {SENDERS} more from other pods join it at its
    receiver. The last quarter of {DURATION_MS} ms is measured. We take near zero to mean under a tenth of a round
    trip's bytes. Throughput includes headers.
"""


def measure(label: str) -> tuple[Series, Series]:
    """The queue to the receiver in kB, and its link's throughput in Gb/s."""
    starts = ["0s"] + [f"{JOIN_MS}ms"] * SENDERS
    flows = [{"src": 64 + 17 * number, "dst": 0, "start": start} for number, start in enumerate(starts)]
    result = simulate(DURATION_MS, STEP_US, flows=flows, **fat_tree.scenario(label))
    return queue_kb(result), carried_gbps(result)


def section(folder: Path) -> str:
    runs = {label: measure(label) for label in ("PowerTCP", "Its delay form", "HPCC")}
    queue, carried = runs["PowerTCP"]
    lowest_gbps = carried.values[JOIN_MS * 1000 // STEP_US :].reshape(-1, 5).mean(axis=1).min()
    findings = [
        below("Queue afterwards", "near zero", queue.level, "kB", ROUND_TRIP_KB / 10),
        above("Throughput afterwards", "no loss", carried.level, "Gb/s", 0.95 * LINK_GBPS),
        above(f"Its lowest in any {5 * STEP_US} us of the incast", "no loss", lowest_gbps, "Gb/s", 0.9 * LINK_GBPS),
    ]
    figure, axes = figures.panels(1, 2, "Time (ms)", "Queue (kB)")
    for label, both in runs.items():
        for ax, series in zip(axes, both, strict=True):
            ax.plot(series.times_ms, series.values, color=fat_tree.COLOURS[label], label=label)
    axes[1].set(ylabel="Throughput (Gb/s)", ylim=(0, 26))
    picture = figures.save(figure, folder, "powertcp-incast", "The queue and the throughput through an incast")
    return markdown("P1: PowerTCP in an incast", SETUP, findings, picture)
