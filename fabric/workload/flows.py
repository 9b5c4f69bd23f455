"""Flows as ranks of one send each."""

import numpy as np

from fabric.inputs.errors import InputError
from fabric.jit.records import new_table
from fabric.scenario.section import size_bytes, time_ps
from fabric.scenario.traffic import Flow
from fabric.topology.fabric import Fabric
from fabric.topology.reach import lacks_path, no_path
from fabric.workload.graphs import Graphs
from fabric.workload.program import UNBOUNDED_BYTES, Op, Rank
from fabric.workload.trace import Kind


def flow_ranks(flows: list[Flow], fabric: Fabric) -> tuple[np.ndarray, Graphs]:
    ranks, ops = new_table(Rank, len(flows)), new_table(Op, len(flows))
    ranks["host"] = _hosts([flow.src for flow in flows], "src", fabric)
    ranks["flow_dst"] = _hosts([flow.dst for flow in flows], "dst", fabric)
    for index in np.flatnonzero(ranks["host"] == ranks["flow_dst"])[:1]:
        raise InputError(
            f"flows.{index}.dst: is the flow's own src, so it would never enter the fabric; give another host"
        )
    for index in np.flatnonzero(lacks_path(fabric, ranks["host"], ranks["flow_dst"]))[:1]:
        fix = "give hosts in the same place of their servers" if fabric.is_rail_only else "add a link"
        raise InputError(f"flows.{index}.dst: {no_path(fabric, ranks['host'][index], ranks['flow_dst'][index])}; {fix}")
    ranks["start_ps"] = [flow.start_ps for flow in flows]
    ranks["stop_ps"] = [time_ps(flow.stop) if flow.stop else 0 for flow in flows]
    ranks["job"], ranks["iterations"], ranks["peers"] = -1 - np.arange(len(flows)), 1, 1
    ranks["number"] = ranks["job"]
    sizes = [flow.size for flow in flows]
    ops["size_bytes"] = [
        size_bytes(size) if isinstance(size, str) else UNBOUNDED_BYTES if size is None else size for size in sizes
    ]
    ops["kind"], ops["rank"], ops["members"] = Kind.SEND, np.arange(len(flows)), 1
    return ranks, Graphs(ops, np.zeros((0, 2), np.int64), np.zeros(0, np.int64))


def _hosts(given: list[int | str], key: str, fabric: Fabric) -> list[int]:
    numbers: dict[int | str, int] = {}
    try:
        for host in dict.fromkeys(given):
            numbers[host] = fabric.host_number(host)
    except InputError as error:
        raise InputError(f"flows.{given.index(host)}.{key}: {error}") from None
    return [numbers[host] for host in given]
