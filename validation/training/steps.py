"""Predicts each published step, first with nothing fitted to it, and then with compute fitted to one of its series."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fabric.tools.bench.step import solve
from validation.findings import Finding, above, below, markdown, near
from validation.markdown import paragraphs, table
from validation.training.runs import MOST_OPERATIONS, Run, read_runs

Errors = dict[Run, float]
Key = TypeVar("Key", bound=Hashable)

FITTED_SOURCES = ("megatron-sc21", "korthikanti", "dgxc-25.04")
_FAR = 0.15
_SETUP = f"""
`validation/training/runs.csv` has the runs, and its README their sources. Each is given its shape, layout, precision
and machine, and nothing of its time. A set-up is complete if it states its network, micro-batch and virtual stages.
Four figures of [the compute model](../../docs/internals/model.md#compute) were fitted to the complete rows of three
sources. The others are
held out. An error is of the time, so a positive one means that the model is slower.

The runs are on the flow engine, on non-blocking InfiniBand rails. A job of over about {MOST_OPERATIONS:,} operations,
or over 128 ranks in a stage, has fewer replicas than it had, each with the same work. So its gradients cost a little
too little. The four contrasts are at full size. For a series, `efficiency` is fitted to its first row, as `calibrate
--step` does.
"""
_CAUSES = {
    "vtrain": """Its own rows disagree: some layouts take up to twice as long as their neighbours, for no stated reason.
        With a micro-batch of 2, the small model's kernels are so short that the CPU probably sets the pace.""",
    "llm-foundry": """Its H100 runs used early kernels for that GPU, and their network is not stated. Its small models
        are also slower on more GPUs, and ours are not.""",
    "torchtitan": """These H100 were held to 500 W of their 700, which the model does not know. The 405B runs do not
        state their micro-batch.""",
    "dgxc-25.04": "The 340B recipe does not state its virtual stages.",
    "deepseek-isca25": """Its FP8 is scaled in small blocks, communication takes 20 of its 132 SMs, and it has a further
        prediction module. The model has none of these.""",
    "megatron-bridge-26.04.01": "Nothing was fitted to a Blackwell GPU, or to a mixture's small matrices.",
}
_ERRATIC = """
The first row of vtrain's 39B series is one of its erratic ones, so the fit carries its 34% to the other 46.
"""
_SLOW_GATHERS = """
With a micro-batch of 2, that cluster seems to have moved FSDP's 390 GB a step at 26 GB/s, on servers with 200 GB/s of
NICs; or else it was short of memory. The model hides all of that traffic.
"""


def section(figures: Path) -> str:
    runs = read_runs()
    errors = {run: run.predict_s() / run.measured_s - 1 for run in runs}
    complete = {run: error for run, error in errors.items() if run.is_complete}
    held_out = [error for run, error in complete.items() if run.source not in FITTED_SOURCES]
    in_series = _fitted_to_one(list(complete))
    _draw(errors, figures / "training.png")
    findings = [
        *_aims(f"{len(complete)} complete rows", complete.values()),
        *_aims(f"the {len(held_out)} of those held out", held_out),
        below(
            f"Median error of {len(in_series)} rows, with one of their series fitted",
            "",
            100 * _median(in_series.values()),
            "%",
            4,
            _ERRATIC,
        ),
        *_contrasts(runs),
    ]
    figure = "![Each run's error](training.png)"
    return markdown(
        "Training steps",
        _SETUP,
        findings,
        _by_source(errors, in_series),
        figure,
        "### Every row that is over 15% off",
        _misses(errors),
    )


def _aims(rows: str, errors: Iterable[float]) -> list[Finding]:
    errors = list(errors)
    share = 100 * np.mean(np.abs(errors) <= _FAR)
    cause = "The rows that are far off are listed below."
    return [
        below(f"Median error of {rows}", "", 100 * _median(errors), "%", 7, cause),
        above(f"Share within 15% of {rows}", "", share, "%", 80, cause),
    ]


def _fitted_to_one(runs: list[Run]) -> Errors:
    errors: Errors = {}
    for first, *rest in _grouped(runs, lambda run: run.series).values():

        def time_s(efficiency: float, first: Run = first) -> float:
            return first.predict_s(efficiency=efficiency)

        efficiency = solve(time_s, 0.7, time_s(0.7), first.measured_s, 1) if rest else None
        errors |= {run: run.predict_s(efficiency=efficiency or 1) / run.measured_s - 1 for run in rest}
    return errors


def _contrasts(runs: list[Run]) -> list[Finding]:
    def contrast(name: str, shared: dict[str, str], column: str, *values: int, cause: str = "") -> Finding:
        one, other = (
            next(run for run in runs if (shared | {column: str(value)}).items() <= run.row.items()) for value in values
        )
        return near(
            name, other.measured_s / one.measured_s, other.predict_s(True) / one.predict_s(True), "", _FAR, cause
        )

    return [
        contrast(
            "3.6B: tensor 16 over tensor 8", {"source": "vtrain", "model": "gpt-3.6b", "micro_batch": "16"}, "tp", 8, 16
        ),
        contrast(
            "530B: 8 replicas over 1",
            {"source": "korthikanti", "model": "gpt-530b", "recompute": "selective"},
            "dp",
            1,
            8,
        ),
        contrast(
            "70B under FSDP: micro-batch 4 over 2",
            {"model": "mpt-70b", "gpu": "A100-40GB"},
            "micro_batch",
            2,
            4,
            cause=_SLOW_GATHERS,
        ),
        contrast("15B: 2,048 GPUs over 16", {"model": "nemotron4-15b", "precision": "bf16"}, "gpus", 16, 2048),
    ]


def _by_source(errors: Errors, in_series: Errors) -> str:
    rows = []
    for (source, is_complete), runs in _grouped(errors, lambda run: (run.source, run.is_complete)).items():
        own, fitted = [errors[run] for run in runs], [in_series[run] for run in runs if run in in_series]
        role = "incomplete" if not is_complete else "fitted" if source in FITTED_SOURCES else "held out"
        figures = (
            f"{_median(own):.1%}",
            f"{min(own):+.0%} to {max(own):+.0%}",
            f"{sum(abs(each) <= _FAR for each in own)}",
        )
        rows.append([source, role, str(len(own)), *figures, f"{_median(fitted):.1%}" if fitted else ""])
    return table(["Source", "Role", "Rows", "Median error", "Range", "Within 15%", "Median, with one fitted"], rows)


def _misses(errors: Errors) -> str:
    items = []
    for source, runs in _grouped([run for run in errors if abs(errors[run]) > _FAR], lambda run: run.source).items():
        listed = "; ".join(f"{run.title} ({errors[run]:+.0%})" for run in runs)
        items.append(
            paragraphs(f"- **{source}.** {_CAUSES.get(str(source), 'The cause is not known.')} {listed}.", "  ")
        )
    return "\n".join(items)


def _grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _median(errors: Iterable[float]) -> float:
    return float(np.median(np.abs(list(errors))))


def _draw(errors: Errors, path: Path) -> None:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    ax, sources = figure.subplots(), _grouped(errors, lambda run: run.source)
    ax.axvspan(-_FAR, _FAR, color="0.92")
    ax.axvline(0, color="0.5", linewidth=0.6)
    for row, (source, runs) in enumerate(sources.items()):
        colour = "#0072B2" if source in FITTED_SOURCES else "#D55E00"
        for run, offset in zip(runs, np.linspace(-0.3, 0.3, len(runs)), strict=True):
            ax.plot(
                errors[run],
                row + offset,
                "o",
                color=colour,
                markersize=4,
                fillstyle="full" if run.is_complete else "none",
            )
    ax.set_yticks(range(len(sources)), list(sources))
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlabel("Error in the step's time. Blue sources were fitted to; hollow rows are incomplete")
    figure.savefig(path, dpi=100)
