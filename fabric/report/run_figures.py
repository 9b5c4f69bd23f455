"""What a run's page gains from its tables: figures, and the ports that matter."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from fabric.inputs.units import format_size, time_text
from fabric.inputs.words import counted
from fabric.report.figures.causes import bars_of, plot_causes
from fabric.report.figures.gantt import plot_gantt
from fabric.report.figures.links import plot_links
from fabric.report.figures.panels import has_many_sizes, owners_of, shown_messages
from fabric.report.figures.queues import plot_queues
from fabric.report.figures.series import plot_series
from fabric.report.figures.slowdown import plot_slowdown
from fabric.report.figures.stacks import inches_for
from fabric.report.figures.state import plot_state
from fabric.report.figures.step import plot_step, step_bars
from fabric.report.figures.tail import plot_tail
from fabric.report.figures.timeline import plot_timeline
from fabric.report.page import PANEL_INCHES, WIDE_INCHES, Page, Plot, Table
from fabric.report.run import JOBS, MESSAGES, NETWORK, STATE, TAIL, run_page
from fabric.results.result import Result
from fabric.results.shown import has_only_endless_flows, message_groups
from fabric.results.statistics import has_enough_samples
from fabric.study.labels import Summary, owner_name

QUEUES_CAPTION = "How much of the time queues were at least so long."
_MOST_LINES, _MOST_PORTS, _MOST_FIELDS = 6, 10, 6
_MOST_BARS, _MOST_NAMED = 24, 3


def illustrated_run(result: Result) -> Page:
    run, page, plot = result.summary, run_page(result.summary), partial(_plot, result)
    sections = page.sections
    if "scheduler" in run:
        sections[JOBS].plots.append(plot("gantt", "Which job held which hosts.", plot_gantt))
        return page
    page.findings.extend(_port_findings(run, result.ports))
    sections[JOBS].plots += step_plots([result])
    if len(result.messages):
        sections[JOBS if run["jobs"] else MESSAGES].plots.append(
            plot("timeline", "What each rank or sender did when.", plot_timeline)
        )
    sections[MESSAGES].plots[:0] = _message_plots(result)
    sections[NETWORK].plots += _network_plots(result)
    sections[NETWORK].tables += [_ports(result), _tiers(run)]
    if tail := run.get("tail"):
        sections[TAIL].plots += causes_plots([result])
        sections[TAIL].tables += [_slow_ports(tail), _pause_trees(tail)]
    elif run["engine"] != "flow" and run["messages"]["completed"] > 1:
        sections[TAIL].sentences.append("To see where the slowest messages' time went, run again with --explain-tail.")
    fields = result.state_series["field"].str.replace(r"\[.*", "").unique(maintain_order=True)[:_MOST_FIELDS]
    sections[STATE].plots += [
        plot(f"state-{at}", f"The policy's {field}.", plot_state, field) for at, field in enumerate(fields)
    ]
    return page


def has_queues(run: Summary) -> bool:
    return bool(run.get("queue_bytes") and run["queue_bytes"]["count"])


def _port_findings(run: Summary, ports: pl.DataFrame) -> Iterator[str]:
    def top(column: str) -> tuple[str, float]:
        row = ports.row(ports[column].arg_max() or 0, named=True)
        return f"from {row['node']} to {row['peer']}", row[column]

    if len(ports) and (busiest := top("utilization"))[1] >= 0.01:
        yield f"The busiest link, {busiest[0]}, was sending {busiest[1]:.0%} of the time."
    if run["engine"] == "flow":  # which has no queues to tell of
        return
    if run["network"]["max_queue_bytes"]:
        link, size_bytes = top("max_queue_bytes")
        yield f"The longest queue was {format_size(size_bytes)}, {link}."
    if paused := len(ports.filter(pl.col("paused_s") > 0)):
        link, paused_s = top("paused_s")
        yield f"Flow control held up {counted(paused, 'port')}; the longest, {link}, for {time_text(paused_s)} in all."


def _plot(result: Result, name: str, caption: str, function: Any, *arguments: str, **options: Any) -> Plot:
    inches = WIDE_INCHES if function in (plot_links, plot_timeline, plot_gantt) else PANEL_INCHES
    return Plot(name, caption, lambda axes: function(result, *arguments, ax=axes[0], **options), inches=inches)


def _message_plots(result: Result) -> Iterator[Plot]:
    if has_only_endless_flows(result.summary):
        return
    messages, rows = next(iter(message_groups(result.summary).values())), shown_messages(result)
    if messages["latency_s"]["count"] and len(rows):
        yield _plot(result, "tail", "The tail of message latency.", plot_tail)
    if has_many_sizes(result) and messages["slowdown"]["count"] > 1:
        typical = len(rows) // min(rows["size_bytes"].n_unique(), _MOST_LINES)
        percentile = "p99" if has_enough_samples("p99", typical) else "p50"
        yield _plot(result, "slowdown", "Slowdown by message size.", plot_slowdown, percentile)


def _network_plots(result: Result) -> Iterator[Plot]:
    plot, owners = partial(_plot, result), owners_of(result)
    has_packets = result.summary["engine"] != "flow"
    has_pauses = has_packets and bool(result.ports["paused_s"].sum())
    yield plot("links", "How busy each link was, over the whole run.", plot_links)
    if has_pauses:
        yield plot("links-pause", "How long each port was held up by its peer.", plot_links, "pause")
    if has_packets:
        yield plot("queue", "The longest queue at any port, in each interval.", plot_series, "queue")
    if has_queues(result.summary):
        yield plot("queue-distribution", QUEUES_CAPTION, plot_queues)
    if has_pauses:
        yield plot("pause", "How many ports were held up by their peers.", plot_series, "pause")
    only = owners if 1 < len(owners) <= _MOST_LINES else None
    if len(result.rate_series):
        yield plot("goodput", "Acknowledged payload.", plot_series, "goodput", only=only)
    if has_packets and result.rate_series["rate_bps"].drop_nulls().n_unique() > 1:
        yield plot("rate", "What the policy allowed. Gaps had no ACK.", plot_series, "rate", only=only)


def _ports(result: Result) -> Table:
    columns: dict[str, tuple[str, Any]] = {
        "utilization": ("busy", "{:.1%}".format),
        "sent_bytes": ("sent", format_size),
    }
    order = ["utilization"]
    if result.summary["engine"] != "flow":
        count = "{:,}".format
        columns |= {"max_queue_bytes": ("longest queue", format_size), "paused_s": ("paused for", time_text)}
        columns |= {"pauses_sent": ("pauses sent", count), "marks": ("marks", count), "drops": ("drops", count)}
        order = ["max_queue_bytes", *order]
    ports = result.ports.filter(pl.col("sent_bytes") > 0).sort(order, descending=True, maintain_order=True)
    rows = [
        [f"{port['node']} to {port['peer']}", *(shown(port[column]) for column, (_, shown) in columns.items())]
        for port in ports.head(_MOST_PORTS).to_dicts()
    ]
    title = "The busiest ports" if len(order) == 1 else "The ports with the longest queues"
    return Table(["Port", *(heading for heading, _ in columns.values())], rows, title)


def _tiers(run: Summary) -> Table:
    rows = [
        [f"{tier['from']} to {tier['to']}", format_size(tier["sent_bytes"]), f"{tier['share']:.1%}"]
        for tier in run.get("tiers", [])
    ]
    return Table(["Between tiers", "sent", "of what left hosts"], rows)


def step_plots(results: list[Result]) -> Iterator[Plot]:
    if 0 < (bars := len(step_bars([result.summary for result in results]))) <= _MOST_BARS:
        yield Plot(
            "step", "Where the mean iteration goes.", lambda axes: plot_step(results, ax=axes[0]), 1, inches_for(bars)
        )


def causes_plots(results: list[Result]) -> Iterator[Plot]:
    for kind in ("messages", "collectives"):
        if 0 < (bars := len(bars_of([result.summary for result in results], kind))) <= _MOST_BARS:
            caption = f"Where the time of the slowest {kind} went."
            yield Plot(f"causes-{kind}", caption, partial(_draw_causes, results, kind), 1, inches_for(bars))


def _draw_causes(results: list[Result], kind: str, axes: list[Axes]) -> None:
    plot_causes(results, kind, ax=axes[0])


def _slow_ports(tail: dict[str, Any]) -> Table:
    rows = [
        [
            _link(port),
            ", ".join(f"{owner_name(each)} {each['share']:.0%}" for each in port["owners"][:_MOST_NAMED]) or "-",
            f"yes: {_link(port['spare_port'])} had room" if port["ecmp_collision"] else "none found",
            f"{port['messages']:,}",
            format_size(port["max_queue_bytes"]),
        ]
        for port in tail["ports"]
    ]
    headings = ["Port", "filled by", "ECMP collision", "slow messages", "longest queue"]
    return Table(headings, rows, "The ports that the slowest waited for", text_columns=3)


def _pause_trees(tail: dict[str, Any]) -> Table:
    rows = [
        [
            _link(tree),
            f"{tree['ports']:,}",
            f"{tree['hosts']:,}",
            time_text(tree["paused_s"]),
            f"{tree['victim_count']:,}",
        ]
        for tree in tail["pause_trees"]
    ]
    return Table(["Root", "ports stopped", "hosts", "paused in all", "victims found"], rows, "Pause trees")


def _link(port: dict[str, Any]) -> str:
    return f"{port['node']} to {port['peer']}"
