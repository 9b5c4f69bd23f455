"""Everything that is known of a run once it is over."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fabric.engine.outcome import Outcome
from fabric.results.fairness import Goodput
from fabric.results.jobs import Columns
from fabric.results.spans import SpanLog
from fabric.topology.fabric import Fabric
from fabric.workload.program import Program


@dataclass(frozen=True)
class RunRecord:
    fabric: Fabric
    program: Program
    outcome: Outcome
    summary: dict[str, Any]
    messages: np.ndarray
    collectives: Columns
    iterations: Columns
    every_iteration: Columns  # of which those may be a sample
    goodput: Goodput
    spans: SpanLog
    queue_distribution: Columns

    @property
    def makespan_ps(self) -> int:
        return self.outcome.end_ps - self.program.start_ps
