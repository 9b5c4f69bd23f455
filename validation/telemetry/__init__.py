"""The HPCC and PowerTCP papers' results, repeated."""

from pathlib import Path


def section(figures: Path) -> str:
    """Runs every target, saves its figure in that folder, and returns the Markdown."""
    from validation.telemetry import h1_queue, h2_testbed, p1_incast, p1_tail

    return "\n".join(target.section(figures) for target in (h1_queue, h2_testbed, p1_tail, p1_incast))
