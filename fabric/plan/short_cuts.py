"""What a long run of the flow engine need not simulate: what repeats, and the twins of a symmetric torus."""

import numpy as np

from fabric.plan.plan import Plan

FEWEST_FOR_SHORT_CUTS = 10**6  # messages


def takes_short_cuts(plan: Plan) -> bool:
    return bool(plan.recording.most_rows is not None and plan.volume.messages.sum() >= FEWEST_FOR_SHORT_CUTS)


def samples_flows(plan: Plan) -> bool:
    """Whether to try a timeline. Adaptive routing's bytes by port can be scaled up only if all of them are samples'."""
    is_traceable = not (plan.routing.adapts and (plan.paths.timeline or plan.program.flow_tags))
    return takes_short_cuts(plan) and bool(plan.program.jobs) and is_traceable and count_copies(plan) == 1


def count_copies(plan: Plan) -> int:
    """How many hosts each one that the flow engine simulates stands for."""
    if not (takes_short_cuts(plan) and _is_symmetric(plan)):
        return 1
    axes = plan.fabric.routes.axes
    return int(axes["size"][is_folded_axis(axes)].prod())


def is_folded_axis(axes: np.ndarray) -> np.ndarray:
    return axes["wraps"] | (axes["size"] == 2)


def _is_symmetric(plan: Plan) -> bool:
    fabric, program = plan.fabric, plan.program
    if (
        len(program.jobs) != 1
        or program.flow_tags
        or plan.paths.timeline
        or plan.duration_ps
        or not fabric.hosts_forward
    ):
        return False
    is_torus_allreduce = program.jobs[0].algorithm == "torus" and program.jobs[0].is_plain_allreduce
    counts = {
        len(np.unique(program.ranks["host"])),
        len(program.ranks),
        fabric.hosts,
        fabric.routes.axes["size"].prod(),
    }
    return is_torus_allreduce and plan.routing.is_in_dimension_order and len(counts) == 1
