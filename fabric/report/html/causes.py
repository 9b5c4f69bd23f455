"""The part of a page that says why the tail is long. docs/tails.md describes what it is made from."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from fabric.inputs.units import format_size
from fabric.report.figures.causes import bars_of, inches_for, plot_causes
from fabric.report.html.parts import Plot, Section, Table, time_text
from fabric.report.labels import Summary, owner_name
from fabric.results.result import Result

_TITLE = "Why the tail is long"
_MOST_BARS, _MOST_NAMED = 24, 3


def causes_section(result: Result) -> Section:
    run = result.summary
    if tail := run.get("tail"):
        return Section(_TITLE, tail["findings"], list(causes_plots([result])), [_ports(tail), _pause_trees(tail)])
    can_explain = run["engine"] == "packet" and run["messages"]["completed"] > 1
    return Section(
        _TITLE, ["To see where the slowest messages' time went, run again with --explain-tail."] * can_explain
    )


def leading_causes(run: Summary) -> list[str]:
    """For the top of the page: how the slowest messages' time divides."""
    return run["tail"]["findings"][:1] if run.get("tail") else []


def causes_plots(results: list[Result]) -> Iterator[Plot]:
    for kind in ("messages", "collectives"):
        if 0 < (bars := len(bars_of([result.summary for result in results], kind))) <= _MOST_BARS:
            caption = f"Where the time of the slowest {kind} went."
            yield Plot(f"causes-{kind}", caption, partial(_draw, results, kind), 1, inches_for(bars))


def _draw(results: list[Result], kind: str, axes: list[Axes]) -> None:
    plot_causes(results, kind, ax=axes[0])


def _ports(tail: dict[str, Any]) -> Table:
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
    return Table("The ports that the slowest waited for", headings, rows, text_columns=3)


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
    return Table("Pause trees", ["Root", "ports stopped", "hosts", "paused in all", "victims found"], rows)


def _link(port: dict[str, Any]) -> str:
    return f"{port['node']} to {port['peer']}"
