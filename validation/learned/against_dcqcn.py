"""RL-CC beside DCQCN on the held-out scenarios. Every word of the verdict comes from the numbers."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import fabric
from fabric.inputs.units import format_size, format_time
from validation.learned.held_out import HELD_OUT
from validation.markdown import paragraphs, table

SEEDS, MARGIN = (1, 2, 3), 0.05

Summary = dict[str, Any]
FIGURES: dict[str, tuple[Callable[[Summary], float], Callable[[float], str]]] = {
    "Makespan": (lambda run: run["makespan_s"], format_time),
    "Mean latency": (lambda run: run["messages"]["latency_s"]["mean"], format_time),
    "p99 latency": (lambda run: run["messages"]["latency_s"]["p99"], format_time),
    "Longest queue": (lambda run: run["network"]["max_queue_bytes"], format_size),
    "Pauses or drops": (lambda run: run["network"]["pauses"] + run["network"]["drops"], "{:,.0f}".format),
}

SETUP = f"""
    The shipped weights were trained on incasts of up to 16 flows, on one switch with links of 100 Gb/s and 1 us
    ([learning](../../docs/guide/policies.md#learning)). These scenarios were fixed before training,
    and played no part in it. Both policies
    have their defaults, and links are of 100 Gb/s and 1 us unless stated. Each cell is `rlcc` / `dcqcn`, the mean of
    {len(SEEDS)} seeds. Lower is better, and one is bold if it is {MARGIN:.0%} lower or more on every seed.

    One row is not fully held out. The rule that a timeout or a repeated loss halves the rate was added because, without
    it, the incast with no PFC could not finish on one seed. The weights were not changed.
"""


def runs(scenario: Any, policy: str) -> list[Summary]:
    summaries = [fabric.run(scenario, policy=policy, seed=seed).summary for seed in SEEDS]
    if any(run["status"] != "completed" for run in summaries):
        raise RuntimeError(f"{policy} did not finish {scenario}")
    return summaries


def beats(values: list[float], others: list[float]) -> bool:
    return all(other > 0 and value <= (1 - MARGIN) * other for value, other in zip(values, others, strict=True))


def section() -> str:
    rows, wins, losses = [], dict.fromkeys(FIGURES, 0), dict.fromkeys(FIGURES, 0)
    for name, scenario in HELD_OUT.items():
        both, cells = (runs(scenario, "rlcc"), runs(scenario, "dcqcn")), []
        for figure, (value_of, shown) in FIGURES.items():
            learned, dcqcn = ([value_of(run) for run in summaries] for summaries in both)
            wins[figure] += beats(learned, dcqcn)
            losses[figure] += beats(dcqcn, learned)
            sides = (learned, dcqcn), (dcqcn, learned)
            cells.append(
                " / ".join(("**{}**" if beats(*side) else "{}").format(shown(fmean(side[0]))) for side in sides)
            )
        rows.append([name, *cells])
    rows.append(["`rlcc` wins / loses", *(f"{wins[figure]} / {losses[figure]}" for figure in FIGURES)])
    return "\n\n".join(["## RL-CC against DCQCN", paragraphs(SETUP), table(["Scenario", *FIGURES], rows)]) + "\n"
