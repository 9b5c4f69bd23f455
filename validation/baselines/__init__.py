"""The published behaviour of DCTCP, Swift, DART, InfiniBand's congestion control and NSCC, repeated."""

from pathlib import Path


def section(figures: Path) -> str:
    """Runs every target, saves its figure in that folder, and returns the Markdown."""
    from validation.baselines import dart, dctcp, ibcc, nscc, swift

    targets = (dctcp.section, swift.targets, swift.incast, dart.section, ibcc.section, nscc.section)
    return "\n".join(target(figures) for target in targets)
