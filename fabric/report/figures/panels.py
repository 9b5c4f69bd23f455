"""Runs as panels and lines: a panel for each scenario, variant and point of a sweep, and a line for each policy."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S
from fabric.inputs.words import counted
from fabric.report.figures.legends import Line
from fabric.report.figures.lettering import literal
from fabric.report.figures.style import (
    GROUP_COLOURS,
    PANEL_INCHES,
    SINGLE_INCHES,
    chosen,
    group_style,
    new_figure,
    styles_of,
)
from fabric.report.spans import LINK, owner
from fabric.results.result import Result
from fabric.results.shown import has_fabric_tail
from fabric.scenario.section import time_ps
from fabric.study.labels import UNTAGGED, panels, policy_label, policy_names

if TYPE_CHECKING:
    from fabric.study.comparison import Comparison

Runs: TypeAlias = "Comparison | Result | Iterable[Result]"
Places: TypeAlias = Axes | Iterable[Axes] | None

_MOST_COLUMNS, _LEGEND_INCHES = 3, 0.5


def results_of(runs: Runs) -> list[Result]:
    given = getattr(runs, "runs", runs)
    results: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not results or not all(isinstance(result, Result) for result in results):
        raise InputError("there are no results to plot; give what run, compare or load returned, or a list of results")
    results = [result for result in results if result.summary["status"] != "failed"]
    if not results:
        raise InputError("there are no results to plot, as every run failed; each one's summary has its error")
    return results


def one_result(result: object) -> Result:
    if not isinstance(result, Result):
        raise InputError("this takes one run; give what run returned, or one of a comparison's runs")
    return results_of(result)[0]


def _line_counts(results: Sequence[Result]) -> list[int]:
    return [len(lines) for _, lines in panels([result.summary for result in results])]


def usual_panels(line_counts: Sequence[int]) -> int:
    """Lines that would each be alone in a panel are what is being compared, so they share one."""
    return 1 if max(line_counts) == 1 and len(line_counts) <= len(GROUP_COLOURS) else len(line_counts)


def panel_count(results: Sequence[Result]) -> int:
    return usual_panels(_line_counts(results))


def axes_of(results: Sequence[Result], ax: Places) -> list[Axes]:
    return axes_for(ax, _line_counts(results))


def axes_for(ax: Places, line_counts: Sequence[int]) -> list[Axes]:
    if ax is None:
        return lay_out(new_figure(SINGLE_INCHES), usual_panels(line_counts))
    count = len(line_counts)
    axes = list(np.ravel(np.array(list(ax) if isinstance(ax, Iterable) else [ax], object)))
    if not all(isinstance(each, Axes) for each in axes):
        raise InputError("ax: give a matplotlib Axes, or one for each panel")
    if len(axes) not in (1, count):
        raise InputError(f"ax: {len(axes)} will not do for {counted(count, 'panel')}; give one, or one for each")
    return axes


def lay_out(figure: Figure, count: int) -> list[Axes]:
    rows = math.ceil(count / _MOST_COLUMNS)
    columns = math.ceil(count / rows)
    figure.set_size_inches(max(columns * PANEL_INCHES[0], SINGLE_INCHES[0]), rows * PANEL_INCHES[1] + _LEGEND_INCHES)
    figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def lines_of(results: Sequence[Result], axes: list[Axes]) -> Iterator[tuple[Line, list[Result]]]:
    """Each with its seeds. It also titles the panels; on shared axes, the titles go into the lines' names."""
    summaries = [result.summary for result in results]
    policies, groups = policy_names(summaries), panels(summaries)
    styles, is_overlaid = styles_of(policies), len(axes) < len(groups)
    for number, (title, lines) in enumerate(groups):
        ax = axes[number % len(axes)]
        if not is_overlaid:
            ax.set_title(literal(title), fontsize="medium")
        for indices in lines:
            policy, seeds = policies[indices[0]], [results[index] for index in indices]
            name = ", ".join([*[title] * is_overlaid, policy_label(policy, seeds[0].summary)])
            style = group_style(number) if is_overlaid and len(set(policies)) == 1 else styles[policy]
            yield Line(ax, name, *style), seeds


def run_caveats(seeds: list[Result]) -> list[str]:
    statuses = sorted({seed.summary["status"] for seed in seeds} - {"completed"})
    return statuses + [f"{engine} engine" for engine in {seeds[0].summary["engine"]} - {"packet"}]


def counted_rows(result: Result, table: str, only: str | None) -> pl.DataFrame:
    """The "messages", "fabric_messages" or "collectives" that the summary counts; `only` keeps one job's or tag's."""
    rows = _rows(result, table)
    if "scheduler" not in result.summary:  # whose rows are of its samples, each on its own clock
        rows = rows.filter(pl.col("start_s" if table == "collectives" else "posted_s") >= _warmup_s(result))
    return rows if only is None else rows.filter(owner(rows) == only)


def tail_table(results: Sequence[Result], only: str | None = None, nvlink: bool = False) -> str:
    """The fabric's messages, unless NVLink's are wanted too, or are all that there is to draw."""
    summaries = [result.summary for result in results]
    if nvlink or not has_fabric_tail(summaries) or not all("fabric_messages" in each for each in summaries):
        return "messages"
    return (
        "fabric_messages" if any(len(counted_rows(each, "fabric_messages", only)) for each in results) else "messages"
    )


def shown_messages(result: Result) -> pl.DataFrame:
    return _rows(result, tail_table([result]))


def _rows(result: Result, table: str) -> pl.DataFrame:
    return result.messages.filter("in_fabric") if table == "fabric_messages" else getattr(result, table)


def has_many_sizes(result: Result) -> bool:
    """A collective's pieces differ by a byte or so, which is not worth a plot by size."""
    sizes_bytes = shown_messages(result)["size_bytes"].to_numpy()
    return bool(len(sizes_bytes) and sizes_bytes.max() > 1.5 * sizes_bytes.min())


def owners_of(result: Result) -> list[str]:
    """Its jobs and tags, and "flows" for those with no tag."""
    names = [job["name"] for job in result.summary["jobs"]] + [tag["tag"] for tag in result.summary["tags"]]
    has_untagged = len(result.messages.filter(pl.col("job").is_null() & pl.col("tag").is_null())) > 0
    return list(dict.fromkeys(names + [UNTAGGED] * has_untagged))


def check_owner(results: Sequence[Result], only: str | None) -> None:
    if only is not None:
        chosen(only, {name: name for result in results for name in owners_of(result)}, "job or tag")


def check_link(results: Sequence[Result], only: str | None) -> None:
    if only is not None:
        chosen(only, {link: link for run in results for link in run.ports.select(LINK).to_series()}, "link")


def caveats(seeds: list[Result], table: str) -> list[str]:
    rows = sum(len(_rows(seed, table)) for seed in seeds)
    count, completed = (sum(seed.summary[table][key] for seed in seeds) for key in ("count", "completed"))
    whole = completed if table == "collectives" else count  # an unfinished collective has no row
    notes = {
        f"{len(seeds)} seeds": len(seeds) > 1,
        f"a sample of {rows:,} of {whole:,}": rows < whole,
        f"{count - completed:,} unfinished": completed < count,
    }
    return run_caveats(seeds) + [note for note, applies in notes.items() if applies]


def _warmup_s(result: Result) -> float:
    return time_ps(result.scenario.warmup) / PS_PER_S
