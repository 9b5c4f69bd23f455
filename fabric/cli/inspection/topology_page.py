"""The page that `inspect` shows of a topology."""

from typing import Any

from rich.console import Group

from fabric.cli.inspection.words import span
from fabric.inputs.units import format_rate, format_time
from fabric.inputs.words import counted
from fabric.report.drawing.sketch import sketch
from fabric.report.terminal.parts import bullets, page, pairs, text

_FURTHER_COUNTS = {
    "storage_hosts": "storage hosts",
    "nvswitches": "NVSwitches",
    "shared_nics": "shared NICs",
    "storage_switches": "storage switches",
    "adapters": "adapters",
    "aggregation_nodes": "aggregation nodes",
    "routers": "routers",
    "unconnected_ports": "unconnected ports",
    "leaves": "leaves",
    "roots": "roots",
    "blocks": "blocks",
}


def topology_page(topology: dict[str, Any]) -> Group:
    among_switches = f" ({topology['switch_links']:,} between switches)" * bool(topology["switch_links"])
    rows = [(key, f"{topology[key]:,}") for key in ("hosts", "switches")]
    rows += [(label, f"{topology[key]:,}") for key, label in _FURTHER_COUNTS.items() if topology.get(key)]
    rows.append(("links", f"{topology['links']:,}{among_switches}"))
    if topology["link_rates_bps"]:
        rows.append(("link rate", span([format_rate(rate) for rate in topology["link_rates_bps"]])))
        rows.append(("link delay", span([format_time(delay) for delay in topology["link_delays_s"]])))
    rows.append(("diameter", "-" if topology["diameter"] is None else counted(topology["diameter"], "link")))
    rows.append(("oversubscription", _ratio(topology) + _where(topology["tightest_cut"])))
    return page(
        pairs(f"{topology['path']}: a topology ({topology['format']})", rows),
        Group(*map(text, sketch(topology))),
        bullets("It cannot be run", topology["problems"]),
        bullets("Assumptions", topology["assumptions"]),
    )


def headline(topology: dict[str, Any]) -> str:
    switches = f"{topology['switches']:,} switch{'es' * (topology['switches'] != 1)}"
    facts = [counted(topology["hosts"], "host"), *[switches] * ("axes" not in topology)]
    facts.append(counted(topology["links"], "link"))
    facts += [f"diameter {topology['diameter']}"] * (topology["diameter"] is not None)
    facts += [f"oversubscription {_ratio(topology)}"] * (topology["oversubscription"] is not None)
    return ", ".join(facts + ["cannot be run"] * bool(topology["problems"]))


def _ratio(topology: dict[str, Any]) -> str:
    ratio = topology["oversubscription"]
    return "-" if ratio is None else f"{float(f'{ratio:.3g}'):g}:1"


def _where(cut: dict[str, Any] | None) -> str:
    if cut is None:
        return ""
    place = cut["switch"] if cut["switches"] == 1 else f"the {cut['switches']:,} switches round {cut['switch']}"
    return f" at {place}: {format_rate(cut['hosts_bps'])} to hosts, {format_rate(cut['onward_bps'])} onward"
