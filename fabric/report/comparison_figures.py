"""What a comparison's page gains where there is room: figures, its counters and every difference."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from fabric.inputs.units import format_size
from fabric.report.comparison import DIFFERENCES, RESULTS, STEP, TAILS, comparison_page
from fabric.report.comparison_findings import Names, at_least, factor_of, worth_telling
from fabric.report.figures.comparison import line_counts, plot_comparison
from fabric.report.figures.panels import has_many_sizes, panel_count, usual_panels
from fabric.report.figures.queues import plot_queues
from fabric.report.figures.series import plot_series
from fabric.report.figures.slowdown import plot_slowdown
from fabric.report.figures.tail import plot_tail
from fabric.report.page import PANEL_INCHES, Page, Plot, Section, Table
from fabric.report.run_figures import QUEUES_CAPTION, causes_plots, has_queues, step_plots
from fabric.results.shown import has_only_endless_flows
from fabric.study.comparison import Comparison
from fabric.study.estimates import Setup, headline_measure, judged_anew, panel_titles, setups_of, tail_measure
from fabric.study.intervals import HIGHER, LOWER
from fabric.study.labels import Summary, point_of
from fabric.study.measures import MEASURES

_MOST_PANELS, _MOST_DETAILED_PANELS = 24, 6  # the second is for plots that read every run's tables


def illustrated_comparison(comparison: Comparison) -> Page:
    summary = judged_anew(comparison.summary)
    page = comparison_page(summary)
    if summary["runs"]:
        setups = setups_of(summary["runs"])
        page.sections[RESULTS].plots += _mean_plots(comparison, setups)
        if ended := [run for run in comparison.runs if run.summary["status"] != "failed"]:
            page.sections[STEP].plots += step_plots(ended)
        page.sections[TAILS] = _tails(comparison, setups)
        page.sections[TAILS].tables.append(_counters(setups))
        page.sections[DIFFERENCES].tables.append(_differences(summary, setups))
    return page


def _mean_plots(comparison: Comparison, setups: list[Setup]) -> Iterator[Plot]:
    keys: list[Any] = list(point_of(setups[0].runs[0])) or [None]
    key = min(keys, key=lambda key: len(set(panel_titles(setups, key))))  # the one with most values
    panels = usual_panels(line_counts(setups, key))
    bars = math.ceil(len(setups) / panels)
    inches = PANEL_INCHES if key else (PANEL_INCHES[0], 1.4 + 0.42 * bars)
    fairness = "jain_index" if any(setup.can_compare("jain_index") for setup in setups) else None
    measures = [measure for measure in (headline_measure(setups), fairness, tail_measure(setups)) if measure]
    for measure in measures if panels <= _MOST_PANELS and any(not setup.troubles for setup in setups) else []:

        def draw(axes: list[Any], measure: str = measure) -> None:
            plot_comparison(comparison, measure, along=key, ax=axes)

        caption = f"The {MEASURES[measure].words}{f', against {key}' * bool(key)}."
        yield Plot(measure.removesuffix("_s").replace("_", "-"), caption, draw, panels, inches)


def _tails(comparison: Comparison, setups: list[Setup]) -> Section:
    runs = [run for run in comparison.runs if run.summary["status"] != "failed" and "scheduler" not in run.summary]
    if not runs:
        return Section()
    if (panels := panel_count(runs)) > _MOST_DETAILED_PANELS:
        return Section([f"These would take {panels:,} panels. For one run's, report on its folder in runs/."])
    plots = [Plot("tail", "The tail of message latency.", lambda axes: plot_tail(runs, ax=axes), panels)]
    plots *= not all(has_only_endless_flows(run.summary) for run in runs)
    plots += causes_plots(runs)
    if tail_measure(setups) and has_many_sizes(runs[0]):
        plots.append(Plot("slowdown", "Slowdown by message size.", lambda axes: plot_slowdown(runs, ax=axes), panels))
    if not (packets := [run for run in runs if run.summary["engine"] != "flow"]):
        return Section(plots=plots)
    count = panel_count(packets)
    plots.append(Plot("queue", "The longest queue at any port.", lambda axes: plot_series(packets, ax=axes), count))
    if all(run.summary.get("queue_bytes") for run in packets) and any(has_queues(run.summary) for run in packets):
        plots.append(Plot("queue-distribution", QUEUES_CAPTION, lambda axes: plot_queues(packets, ax=axes), count))
    if any(setup.values("pauses")[0] for setup in setups):  # of the seed that is drawn
        caption = "How many ports were held up by their peers."
        plots.append(Plot("pause", caption, lambda axes: plot_series(packets, "pause", ax=axes), count))
    return Section(plots=plots)


def _counters(setups: list[Setup]) -> Table:
    """Counts are rounded up, so that zero means none with any seed."""
    rows = [
        [setup.title, setup.policy]
        + [f"{math.ceil(fmean(setup.values(counter))):,}" for counter in ("pauses", "drops")]
        + [format_size(fmean(setup.values("max_queue_bytes")))]
        for setup in setups
        if not setup.troubles and setup.has_packets and not setup.is_scheduled
    ]
    return Table(["Setup", "Policy", "pauses", "drops", "longest queue"], rows, text_columns=2)


def _change(relative: float) -> str:
    factor = factor_of(relative)
    return f"{factor} times {'more' if relative > 0 else 'less'}" if factor else f"{relative:+,.1%}"


def _differences(summary: Summary, setups: list[Setup]) -> Table:
    names, rows = Names(setups), []
    for each in worth_telling(summary, setups):
        shown = MEASURES[each["measure"]].text
        bounds = [
            f"{'-' if bound < 0 else '+'}{shown(abs(bound))}"
            for bound in (each["low"], each["high"])
            if bound is not None
        ]
        is_real = each["verdict"] in (HIGHER, LOWER) and each["relative"] is not None
        rows.append(
            [
                ", ".join(filter(None, [names.along(each["key"], each["setup"]), names.context(each)])),
                names.along(each["key"], each["baseline"]),
                MEASURES[each["measure"]].words,
                each["verdict"],
                at_least(each, setups) + _change(each["relative"]) if is_real else "-",
                " to ".join(bounds) or "-",
            ]
        )
    headings = ["Setup", "against", "measure", "verdict", "change", f"{summary['confidence']:.0%} interval"]
    return Table(headings, rows, text_columns=4)
