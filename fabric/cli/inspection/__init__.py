"""`fabricsim inspect`: what an input file, a scenario's topology or a preset holds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Group

from fabric.cli.inspection.topologies import describe_topology, find_topology
from fabric.cli.inspection.topology_page import topology_page
from fabric.cli.inspection.traces import groups_page, trace_page
from fabric.cluster.logs import describe_log, is_job_log
from fabric.inputs.cdf import describe_cdf, is_cdf
from fabric.inputs.errors import InputError
from fabric.inputs.files import read_head
from fabric.inputs.ns3.flows import describe_ns3_flows, is_ns3_flows
from fabric.inputs.units import format_size
from fabric.inputs.words import counted
from fabric.report.cells import time_text
from fabric.report.terminal.parts import bullets, page, pairs
from fabric.topology.files import EXPECTED
from fabric.workload.traces import ForeignFileError, describe_groups, inspect_trace, is_trace

Description = dict[str, Any]


def describe_all(paths: Sequence[Path], settings: Mapping[str, Any], image: Path | None) -> Description:
    if image and len(paths) > 1:
        raise InputError(f"--draw makes one image, but there are {len(paths)} paths; give one")
    found = [{"path": str(path)} | _describe(path, settings, image) for path in paths]
    if (image or settings) and not any(each["kind"] == "topology" for each in found):
        raise InputError(f"{paths[0]}: is no topology; leave out {'--draw' if image else '--set'}")
    return found[0] if len(found) == 1 else {"inputs": found}


def _describe(path: Path, settings: Mapping[str, Any], image: Path | None) -> Description:
    if is_trace(path):
        return inspect_trace(path)
    head = read_head(path) if os.path.isfile(path) else None  # noqa: PTH113 (unlike Path.is_file, it never raises)
    if head and is_job_log(head):
        return describe_log(path)
    if head and is_ns3_flows(head):
        return describe_ns3_flows(path)
    if head and is_cdf(head):
        return describe_cdf(path)
    if groups := describe_groups(path):
        return groups
    if subject := find_topology(path, settings):
        return describe_topology(subject, image)
    try:
        return inspect_trace(path)
    except ForeignFileError:
        raise
    except InputError as error:  # the trace readers know best what else it might be
        others = f"; or a scenario, an ns-3 flow list, a size distribution, a job log, or a topology: {EXPECTED}"
        raise InputError(f"{error}{others * (head is not None)}") from None


def inspection_page(found: Description) -> Group:
    pages = {
        "trace": trace_page,
        "topology": topology_page,
        "flows": _flows_page,
        "cdf": _cdf_page,
        "groups": groups_page,
        "jobs": _jobs_page,
    }
    return page(*(pages[each["kind"]](each) for each in found.get("inputs", [found])))


def _flows_page(flows: Description) -> Group:
    counts = [(key, f"{flows[key]:,}") for key in ("flows", "packets") if key in flows]
    rows = [*counts, ("size in all", format_size(flows["bytes"])), ("layout", flows["layout"])]
    heading = f"{flows['path']}: a flow list ({flows['format']})"
    return page(pairs(heading, rows), bullets("Assumptions", flows["assumptions"]))


def _jobs_page(log: Description) -> Group:
    rows = [
        ("jobs", f"{log['jobs']:,}, of which {log['runnable_jobs']:,} ran"),
        ("submitted over", time_text(log["span_s"])),
        ("run time in all", time_text(log["run_s"])),
    ]
    rows += [
        (unit.replace("gpus", "GPUs"), f"{each['total']:,} in {counted(each['jobs'], 'job')}, up to {each['max']:,}")
        for unit, each in log["sizes"].items()
    ]
    return page(pairs(f"{log['path']}: a job log ({log['format']})", rows), bullets("Assumptions", log["assumptions"]))


def _cdf_page(sizes: Description) -> Group:
    labels = {"mean": "mean", "p50": "median", "p99": "p99", "max": "largest"}
    rows = [(label, format_size(sizes[f"{key}_bytes"])) for key, label in labels.items()]
    return pairs(f"{sizes['path']}: a distribution of flow sizes", [("points", f"{sizes['points']:,}"), *rows])
