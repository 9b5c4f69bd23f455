"""Figures and sentences that several pages have."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fabric.inputs.units import format_rate, format_size, time_text
from fabric.inputs.words import counted, listed, printable
from fabric.report.page import Section, Table
from fabric.results.statistics import has_enough_samples
from fabric.study.labels import Summary
from fabric.study.measures import PERCENTILES

ENDLESS_HEADINGS = ["together", "slowest", "fastest", "Jain's index"]
STATS_HEADINGS = ["count", "mean", *PERCENTILES.values(), "max"]
FEW_SAMPLES = "* Too few samples for this percentile: it is just the maximum."
_MOST_NAMED_JOBS = 4


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.2f}x"


def stats_cells(stats: Mapping[str, Any], shown: Callable[[float], str] = time_text) -> list[str]:
    """Under `STATS_HEADINGS`."""
    if not (count := stats["count"]):
        return ["0", *"-" * (len(STATS_HEADINGS) - 1)]
    percentiles = ["*" * (not has_enough_samples(name, count)) + shown(stats[name]) for name in PERCENTILES]
    return [f"{count:,}", shown(stats["mean"]), *percentiles, shown(stats["max"])]


def with_footnote(*tables: Table) -> Section:
    """It explains the star, if a figure has one."""
    is_marked = any(cell[:1] == "*" for table in tables for row in table.rows for cell in row[table.text_columns :])
    return Section(tables=list(tables), notes=[FEW_SAMPLES] if is_marked else [])


def stall_of(job: dict[str, Any]) -> str:
    pace = job["iteration_s"]
    return (
        f"Job {job['name']} stalled: after {counted(pace['count'], 'iteration')} of {time_text(pace['mean'])}, "
        "the next "
        f"had not ended in {time_text(job['open_iteration_s'])}."
    )


def goodput_cells(tag: Mapping[str, Any]) -> list[str]:
    """Its flows' goodput together, and their Jain's index. One flow has no other to be fair to."""
    return [
        "-" if tag["goodput_bps"] is None else format_rate(tag["goodput_bps"]),
        "-" if tag["jain_index"] is None or tag["count"] < 2 else f"{tag['jain_index']:.3f}",
    ]


def endless_cells(flows: Mapping[str, Any]) -> list[str]:
    """Under `ENDLESS_HEADINGS`."""
    together, index = goodput_cells(flows)
    ends = ("-" if (bps := flows[f"{end}_goodput_bps"]) is None else format_rate(bps) for end in ("least", "most"))
    return [together, *ends, index]


def assumptions_of(runs: Iterable[Summary]) -> list[str]:
    """Each once, and what holds for several jobs once for them all."""
    holders: dict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for run in runs:
        names = {f"Job {job['name']}": job["name"] for job in run.get("jobs", [])}
        for sentence in run.get("assumptions", []):
            opening, colon, rest = sentence.partition(": ")
            if colon and opening in names:
                holders[rest, True][names[opening]] = None
            else:
                holders[sentence, False] = {}
    return [f"{_jobs(list(names))}: {words}" if names else words for (words, _), names in holders.items()]


def _jobs(names: list[str]) -> str:
    if len(names) > _MOST_NAMED_JOBS:
        names = [*names[: _MOST_NAMED_JOBS - 1], f"{len(names) - _MOST_NAMED_JOBS + 1:,} more"]
    return f"Job{'s' * (len(names) > 1)} {listed(names)}"


def describe_in_force(*runs: dict[str, Any]) -> list[str]:
    """One sentence, with the alternatives where the runs differ; or none, if they were stored without these."""
    runs = tuple(run for run in runs if "in_force" in run)
    if not runs:
        return []
    settings = [run["in_force"] for run in runs]
    algorithms = _distinct(
        each["algorithm"] + (f" ({each['library']})" if each["library"] else "")
        for setting in settings
        for each in setting["algorithms"]
    )
    buffers = [each for run in runs if run.get("engine") != "flow" for each in run["in_force"]["buffers"]]
    parts = [
        f"Algorithm {', '.join(algorithms)}" if algorithms else "No collectives",
        f"routing {' or '.join(_distinct(setting['routing'] for setting in settings))}",
        _describe_buffers(buffers),
        " or ".join(_distinct(_describe_processor(setting["gpu"]) for setting in settings)),
    ]
    return [printable("; ".join(parts))]


def _describe_buffers(buffers: list[dict[str, Any]]) -> str:
    if not buffers:
        return "no buffer simulated"
    sizes_bytes, chips = [each["size_bytes"] for each in buffers], _distinct(each["chip"] for each in buffers)
    sizes = " to ".join(_distinct(map(format_size, (min(sizes_bytes), max(sizes_bytes)))))
    return f"buffer {sizes}" + f" ({', '.join(chips)})" * bool(chips)


def _describe_processor(name: str | None) -> str:
    return "no GPU named" if name is None else f"{'CPU' if name == 'a64fx' else 'GPU'} {name.upper()}"


def _distinct(words: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, words)))


SIZE_HEADINGS = ("iteration", "wait", "turnaround")


def size_text(size: Mapping[str, Any]) -> str:
    """Of a row of a scheduler's `by_size`."""
    return " to ".join(dict.fromkeys(f"{size[key]:,}" for key in ("min_ranks", "max_ranks")))


def size_cells(size: Mapping[str, Any]) -> list[str]:
    bound = ">" * bool(size["unfinished"])
    return [time_text(size["iteration_s"]), *(bound + time_text(size[key]) for key in ("wait_s", "turnaround_s"))]
