"""A comparison for the terminal: one table, and a sentence on whether the policy matters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rich.console import Group

from fabric.inputs.units import format_size
from fabric.report.labels import Summary, panels, policy_label
from fabric.report.table import mean_of_all, table_rows
from fabric.report.terminal import FEW_SAMPLES, PERCENTILES, bullets, page, sample_mark, text, time_text, titled_tables

_NEGLIGIBLE = 0.01
_WORDS = {
    "turnaround_s": "turnaround",
    "iteration_s": "iteration time",
    "makespan_s": "makespan",
    "latency_p99_s": "p99 latency",
    "latency_p999_s": "p99.9 latency",
}


@dataclass(frozen=True)
class _Line:
    """One policy on one scenario and variant: a run for each seed, as summaries and as rows of the table."""

    runs: list[Summary]
    rows: list[dict[str, Any]]

    @property
    def policy(self) -> str:
        return self.rows[0]["policy"]

    @property
    def has_jobs(self) -> bool:
        return bool(self.runs[0]["jobs"])

    @property
    def troubles(self) -> list[str]:
        return sorted({run["status"] for run in self.runs} - {"completed"})

    @property
    def is_cut_short(self) -> bool:
        has_open_job = any(job["end_s"] is None for run in self.runs for job in run["jobs"])
        return has_open_job or self.values("messages") != self.values("completed_messages")

    def values(self, column: str) -> list[Any]:
        return [row[column] for row in self.rows]

    def mean(self, column: str) -> float | None:
        return mean_of_all(self.values(column))

    def mark(self, percentile: str) -> str:
        marks = (sample_mark(percentile, run["messages"]["latency_s"]) for run in self.runs)
        return "" if self.troubles else max(marks)


_Panel = tuple[str, list[_Line]]


def comparison_page(summary: Summary) -> Group:
    runs, rows = summary["runs"], table_rows(summary["runs"])
    groups = [
        (title, [_Line([runs[index] for index in line], [rows[index] for index in line]) for line in lines])
        for title, lines in panels(runs)
    ]
    interrupted = text(f"Interrupted, with {len(runs)} of {summary['planned_runs']} runs begun.", "bold red")
    return page(
        interrupted if summary["status"] == "interrupted" else Group(),
        _table(groups),
        Group(*(text(note, "dim") for note in _notes([line for _, lines in groups for line in lines]))),
        bullets("Does the policy matter?", list(_findings(groups)), most=len(groups)),
        bullets("What waits on what", list(_waits(groups))),
        bullets("Assumptions", list(dict.fromkeys(sentence for run in runs for sentence in run["assumptions"]))),
    )


def _table(groups: list[_Panel]) -> Group:
    everything = [line for _, lines in groups for line in lines]
    has_jobs = any(line.has_jobs for line in everything)
    counter = "drops" if any(any(line.values("drops")) for line in everything) else "pauses"
    headings = [
        "Policy\n(flow control)",
        *(["iteration", "turnaround"] if has_jobs else ["delivered", "makespan"]),
        *(f"latency\n{name}" for name in PERCENTILES.values()),
        counter,
    ]
    return titled_tables(
        headings, [(title, [_row(line, has_jobs, counter) for line in lines]) for title, lines in groups]
    )


def _row(line: _Line, shows_iteration: bool, counter: str) -> list[str]:
    label = policy_label(line.policy, line.runs[0])
    if line.troubles:  # a run that stopped early would look fast, so it gives no figures
        return [label, "-", line.troubles[0], *"-" * (len(PERCENTILES) + 1)]
    return [
        label,
        time_text(line.mean("iteration_s")) if shows_iteration else format_size(fmean(line.values("delivered_bytes"))),
        time_text(line.mean("turnaround_s" if line.has_jobs else "makespan_s")),
        *(line.mark(name) + time_text(line.mean(f"latency_{name}_s")) for name in PERCENTILES),
        f"{math.ceil(fmean(line.values(counter))):,}",  # up, so that zero means none with any seed
    ]


def _notes(lines: list[_Line]) -> Iterator[str]:
    jobs = {len(line.runs[0]["jobs"]) for line in lines}
    yield "Latency is a message's, from its posting to the arrival of its last byte."
    if (seeds := max(len(line.runs) for line in lines)) > 1:
        yield f"Each figure is a mean over {seeds} seeds."
    elif len(lines) > 1:
        yield "These are one seed's figures; --seeds N shows whether a difference lasts."
    if max(jobs) > 1:
        yield "Iteration and turnaround are means over the jobs."
    if 0 in jobs and max(jobs):
        yield "Where there are only flows, turnaround is their makespan."
    if any(line.is_cut_short and not line.troubles for line in lines):
        yield "The duration cut some traffic short, so the tail may be longer."
    if any(line.mark("p999") for line in lines):
        yield FEW_SAMPLES


def _findings(groups: list[_Panel]) -> Iterator[str]:
    for title, lines in groups:
        whole = [line for line in lines if not line.troubles]
        columns = [_headline(whole), _furthest_tail(whole)] if len(whole) > 1 else []
        sentences = [f"Under {line.policy} it ends as {line.troubles[0]}." for line in lines if line.troubles]
        sentences += [_contrast(whole, column) for column in columns if column]
        if len(lines) > 1 and sentences:
            yield f"{title}. {' '.join(sentences)}"


def _furthest_tail(lines: list[_Line]) -> str | None:
    """The highest percentile that the samples support."""
    for percentile in ("p999", "p99"):
        column = f"latency_{percentile}_s"
        if _all_have(lines, column) and not any(line.mark(percentile) or line.is_cut_short for line in lines):
            return column
    return None


def _headline(lines: list[_Line]) -> str | None:
    """The measure of how long the work took. A makespan that a duration set says nothing."""
    for column in ("turnaround_s", "iteration_s"):
        if _all_have(lines, column):
            return column
    return None if any(line.is_cut_short for line in lines) or not _all_have(lines, "makespan_s") else "makespan_s"


def _all_have(lines: list[_Line], column: str) -> bool:
    return all(line.mean(column) for line in lines)


def _contrast(lines: list[_Line], column: str) -> str:
    best, *_, worst = sorted(lines, key=lambda line: fmean(line.values(column)))
    excess = fmean(worst.values(column)) / fmean(best.values(column)) - 1
    if excess < _NEGLIGIBLE:
        return f"The {_WORDS[column]} is the same within {_NEGLIGIBLE:.0%}."
    doubt = ", but their seeds overlap" if max(best.values(column)) >= min(worst.values(column)) else ""
    return f"The {_WORDS[column]} is {excess:,.0%} longer under {worst.policy} than under {best.policy}{doubt}."


def _waits(groups: list[_Panel]) -> Iterator[str]:
    for title, lines in groups:
        for line in lines:
            for run in [run for run in line.runs if run["waiting"]][:1]:
                yield f"{title}, {line.policy}, seed {run['seed']}: {' '.join(run['waiting'][:2])}"
