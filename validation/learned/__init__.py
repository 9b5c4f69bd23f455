"""The learned policy, on scenarios that it was not trained on."""

from pathlib import Path


def section(figures: Path) -> str:
    """Runs every case, saves its figure in that folder, and returns the Markdown."""
    from validation.learned import against_dcqcn, fixed_point

    return "\n".join([fixed_point.section(figures), against_dcqcn.section()])
