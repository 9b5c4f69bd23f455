"""The [hybrid] table."""

from fabric.scenario.section import Section


class Hybrid(Section):
    """Settings of the hybrid engine."""

    check: bool = False
