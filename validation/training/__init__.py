"""Whole training steps, expert traffic, HPL and a victim of congestion, against what was measured on real machines."""

from pathlib import Path


def section(figures: Path) -> str:
    from validation.training import dispatch, hpl, steps, victims

    return "\n".join([steps.section(figures), dispatch.section(), hpl.section(), victims.section()])
