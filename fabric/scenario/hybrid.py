"""The [hybrid] table."""

from typing import Self

from pydantic import model_validator

from fabric.scenario.section import Section, Time, refuse, time_ps


class Hybrid(Section):
    """Settings of the hybrid engine."""

    check: bool = False
    step: Time | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.step is not None and time_ps(self.step) < 1000:
            raise refuse("step", "must be at least 1 ns; or leave it out, and it will suit the fabric")
        return self
