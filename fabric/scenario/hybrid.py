"""The [hybrid] table."""

from typing import Annotated

from fabric.scenario.section import Section
from fabric.scenario.values import Flag, time


class Hybrid(Section):
    """Settings of the hybrid engine."""

    check: Flag = False
    """Run a slice again at packet level and report the error, as `--check` does."""
    step: Annotated[str, time("1ns")] | None = None
    """The fluid's step, rounded down to 1 us times a power of two. Longer is quicker and coarser.
    Default: 24 to 48 packets, or 16 us at 100 Gb/s."""
