"""Where the slowest messages' and collectives' time went."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fabric.inputs.errors import InputError
from fabric.inputs.words import counted
from fabric.report.figures.lettering import settles_its_text
from fabric.report.figures.panels import Runs, results_of
from fabric.report.figures.stacks import Bar, draw_stacks, mean_parts
from fabric.report.figures.style import add_note, chosen, figure_of
from fabric.study.labels import Summary, owner_name, panels, policy_label, policy_names

# Greys are what an empty network would cost too; the rest are from Tol's muted scheme.
_PARTS = {
    "wire": ("wire", "#BBBBBB"),
    "software": ("host software", "#777777"),
    "acknowledgement": ("waiting for ACKs", "#DDDDDD"),
    "nic": ("waiting for the NIC", "#88CCEE"),
    "policy": ("held by the policy", "#332288"),
    "window": ("held by the window", "#44AA99"),
    "queueing": ("queueing", "#DDCC77"),
    "pause": ("paused", "#CC6677"),
    "retransmission": ("retransmission", "#882255"),
    "late_rank": ("a late rank", "#117733"),
}
_KINDS = {"messages": "Mean time of the slowest messages", "collectives": "Mean time of the slowest collectives"}
_MOST_OWNERS = 8


@settles_its_text
def plot_causes(runs: Runs, /, of: str = "messages", *, ax: Axes | None = None) -> Figure:
    """Draw the time of the slowest "messages" or "collectives" as a bar of its parts.

    One run gets a bar for each job and tag. Several get a bar for each setup, which is the mean over its seeds.
    """
    summaries, label = [result.summary for result in results_of(runs)], chosen(of, _KINDS, "kind")
    if not any(run.get("tail") for run in summaries):
        raise InputError("no run's tail was explained; use --explain-tail or output.explain_tail, on the packet engine")
    if not (bars := bars_of(summaries, of)):
        raise InputError(f"no {of} completed, so there are none to explain")
    ax = draw_stacks(bars, _PARTS, label, ax)
    add_note(ax, "The slowest are one in a hundred of those that completed: at least one, and at most 100.")
    return figure_of(ax)


def bars_of(runs: list[Summary], kind: str) -> list[Bar]:
    if len(runs) == 1:
        return _by_owner(runs[0].get("tail") or {}, kind)
    bars, policies, groups = [], policy_names(runs), panels(runs)
    for title, lines in groups:
        for seeds in lines:
            splits: list[Any] = [(runs[index].get("tail") or {}).get(kind) for index in seeds]
            if all(splits):
                notes = sorted({runs[index]["status"] for index in seeds} - {"completed"})
                names = [*[title] * (len(groups) > 1), policy_label(policies[seeds[0]], runs[seeds[0]]), *notes]
                bars.append((", ".join(names), mean_parts([split["parts_s"] for split in splits])))
    return bars


def _by_owner(tail: dict[str, Any], kind: str) -> list[Bar]:
    if not tail.get(kind):
        return []
    owners = [owner for owner in tail["owners"] if owner[kind]]
    named = [(owner_name(owner), owner[kind]) for owner in owners[:_MOST_OWNERS]]
    named = [("all", tail[kind])] * (len(owners) != 1) + named
    return [(f"{name} ({counted(split['count'], kind[:-1])})", split["parts_s"]) for name, split in named]
