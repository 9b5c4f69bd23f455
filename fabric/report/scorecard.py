"""`policy check` in the terminal."""

from typing import Any

from rich.console import RenderableType

from fabric.inputs.units import format_size, format_time
from fabric.report.labels import policy_label
from fabric.report.terminal import bullets, page, text, titled_tables
from fabric.workbench.battery.cases import ABOUT
from fabric.workbench.battery.scores import SCORES

_LONGEST_NAME = 18


def scorecard(summary: dict[str, Any]) -> RenderableType:
    parts: dict[str, list[list[str]]] = {}
    for row in summary["scores"]:
        figures = [score_text(row["score"], row[key]) for key in ("value", "reference")]
        verdict = "" if row["verdict"] == "same" else row["verdict"]
        parts.setdefault(f"{row['case']}: {ABOUT[row['case']]}", []).append(
            [f"  {score_label(row)}", *figures, verdict]
        )
    own, reference = (policy_label(run["policy"], run) for run in summary["runs"][:2])
    assumed = dict.fromkeys(sentence for run in summary["runs"][::2] for sentence in run["assumptions"])
    return page(
        text(f"{own} beside {reference}", "bold"),
        titled_tables(["", text(summary["policy"]).plain[:_LONGEST_NAME], summary["reference"], ""], [*parts.items()]),
        bullets("Warnings", summary["warnings"]),
        bullets("Assumptions", list(assumed)),
    )


def score_label(row: dict[str, Any]) -> str:
    return next(score.label for score in SCORES[row["case"]] if score.name == row["score"])


def score_text(name: str, value: float | None) -> str:
    if value is None:
        return "not reached"
    if name.endswith("_s"):
        return format_time(float(f"{value:.3g}"))
    if name.endswith("_bytes"):
        return format_size(float(f"{value:.3g}"))
    if name.endswith("_share"):
        return f"{value:.1%}"
    return f"{value:.3f}" if name.endswith("_index") else f"{value:,}"
