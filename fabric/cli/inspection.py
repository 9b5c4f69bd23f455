"""`fabricsim inspect`: what an input file holds."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from rich.console import Group

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_head
from fabric.inputs.units import PS_PER_S, format_rate, format_size, format_time
from fabric.report.labels import counted
from fabric.report.terminal import bullets, page, pairs, table, text
from fabric.topology.ns3 import is_ns3_topology, read_ns3_topology
from fabric.workload.traces import describe_trace, is_trace, read_trace

Description = dict[str, Any]


def describe(path: Path) -> Description:
    if os.path.isdir(path) or is_trace(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        return describe_trace(read_trace(path))
    if is_ns3_topology(read_head(path)):
        return _describe_topology(path)
    if path.suffix == ".toml":
        raise InputError(f"{path}: looks like a scenario; give it to `fabricsim run`, or inspect its trace or topology")
    try:
        return describe_trace(read_trace(path))
    except InputError as error:  # the trace readers know best what else it might be
        raise InputError(f"{error}; or a topology file of the ns-3 RDMA model") from None


def _describe_topology(path: Path) -> Description:
    fabric = read_ns3_topology(path)
    return {
        "format": "ns3",
        "kind": "topology",
        "hosts": fabric.hosts,
        "switches": fabric.nodes - fabric.hosts,
        "links": len(fabric.ports) // 2,
        "link_rates_bps": sorted(set(fabric.ports.rate_bps.tolist())),
        "link_delays_s": [delay_ps / PS_PER_S for delay_ps in sorted(set(fabric.ports.delay_ps.tolist()))],
    }


def inspection_page(found: Description) -> Group:
    pages = {"trace": _trace_page, "topology": _topology_page}
    return page(*(pages[each["kind"]](each) for each in found.get("inputs", [found])))


def _topology_page(topology: Description) -> Group:
    rows = [(key, f"{topology[key]:,}") for key in ("hosts", "switches", "links")]
    rows.append(("link rate", _span([format_rate(rate) for rate in topology["link_rates_bps"]])))
    rows.append(("link delay", _span([format_time(delay) for delay in topology["link_delays_s"]])))
    return pairs(f"{topology['path']}: a topology ({topology['format']})", rows)


def _trace_page(trace: Description) -> Group:
    ranks = counted(trace["ranks"], "rank")
    facts = [ranks if trace["ranks"] == trace["world_size"] else f"{ranks} of {trace['world_size']:,}"]
    facts.append(counted(trace["steps"], "step"))
    if trace["recorded_step_s"] is not None:
        facts.append(f"recorded step {format_time(trace['recorded_step_s'])}")
    heading = Group(text(f"{trace['path']}: a trace ({trace['format']})", "bold"), text(", ".join(facts)))
    return page(heading, _operations(trace["per_rank"]), bullets("Assumptions", trace["assumptions"]))


def _operations(per_rank: dict[str, dict[str, Any]]) -> Group:
    by_kind = defaultdict(list)
    for operations in per_rank.values():
        for kind, totals in operations.items():
            if totals["count"]:
                by_kind[kind].append(totals)
    rows = [
        [kind, f"{len(ranks):,}", _span([f"{count:,}" for count in sorted(r["count"] for r in ranks)]), _amount(ranks)]
        for kind, ranks in by_kind.items()
    ]
    return table(["Operation", "ranks", "count on each", "input or time on each"], rows)


def _amount(ranks: list[dict[str, Any]]) -> str:
    key, shown = ("time_s", format_time) if "time_s" in ranks[0] else ("bytes", format_size)
    amounts = [totals[key] for totals in ranks]
    return "not recorded" if None in amounts else _span([shown(amount) for amount in sorted(amounts)])


def _span(ordered: list[str]) -> str:
    return ordered[0] if ordered[0] == ordered[-1] else f"{ordered[0]} to {ordered[-1]}"
