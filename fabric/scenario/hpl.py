"""The keys of a job's `hpl`."""

from typing import Annotated, Self

from pydantic import model_validator

from fabric.scenario.collectives import Cost
from fabric.scenario.errors import BadKey
from fabric.scenario.section import Section
from fabric.scenario.values import Count, Flag, number, whole


class Hpl(Section):
    """The Linpack benchmark. An iteration is one factorisation."""

    order: Annotated[int, whole(1, 10**9)] | None = None
    """N, the rows of the matrix. Default: what fills 85% of the ranks' memory."""
    block: Count = 1024
    """NB, the columns of a panel."""
    rows: Count | None = None
    """P, the ranks in a column of the grid, which are consecutive. Default: as square a grid as there is."""
    pivot_time: Cost = "20us"
    """To find one pivot, and to tell the column's ranks."""
    overlap_swaps: Flag = False
    """Rows are swapped while the update runs, and not before it."""
    teraflops: Annotated[float, number(1e-6, 1e9)] | None = None
    """What a rank sustains in the update, in TFLOP/s. Default: `efficiency` of its processor's 64-bit peak."""
    efficiency: Annotated[float, number(1e-6, 1)] | None = None
    """In place of `teraflops`. Default: 0.9."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.teraflops is not None and self.efficiency is not None:
            raise BadKey("efficiency", "sets the rate of compute, as teraflops does; give just one")
        return self
