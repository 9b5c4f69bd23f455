"""A flow file as a scenario's flows, each on the path that the model gives it."""

import itertools
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.text import is_count, read_lines, rows_of
from fabric.inputs.units import MAX_SIZE_BYTES
from fabric.scenario.network import DEFAULT_CLASS
from fabric.scenario.ns3.config import model_time_ns
from fabric.scenario.ns3.flow_file import LAYOUTS, FlowList
from fabric.scenario.ns3.paths import ARRIVED, FIRST_SPORT, USUAL_DPORT, Paths, counted_ports, tag_of
from fabric.scenario.ns3.topology_file import NAME_PREFIX, Wiring
from fabric.scenario.traffic import Flow

Routes = list[tuple[int, ...]]  # by flow, the switches that it crosses; empty to leave it to the fabric
_PINNED = "Flows are pinned to the paths given by"


def check_hosts(flows: FlowList, wiring: Wiring) -> None:
    nodes = len(wiring.is_switch)
    for column in ("src", "dst"):
        ends = flows.columns[column]
        for row in np.flatnonzero(np.append(wiring.is_switch, True)[np.minimum(ends, nodes)])[:1]:
            fault = "a switch" if ends[row] < nodes else f"beyond the topology's last node, {nodes - 1}"
            raise InputError(f"line {flows.lines[row]}: {column} {ends[row]} is {fault}; give a host's number")


def class_names(priorities: list[int]) -> dict[int, str]:
    """None are needed for one priority. The lowest takes the default class, which every fabric has."""
    names = [DEFAULT_CLASS, *(f"priority{priority}" for priority in priorities[1:])]
    return dict(zip(priorities, names, strict=True)) if len(priorities) > 1 else {}


def pinned_routes(
    flow_path: Path, flows: FlowList, wiring: Wiring, paths: Paths | None, notes: list[str]
) -> tuple[Routes, Routes] | None:
    """Of data and of ACKs: from a routes.txt beside the flow file, or by the model's hash. Its last note says which."""
    src, dst = flows.columns["src"], flows.columns["dst"]
    for path in filter(Path.is_file, (flow_path.with_name("routes.txt"), flow_path.with_name("routes.txt.gz"))):
        try:
            routes = _read_routes(path, src.tolist(), dst.tolist(), wiring)
        except ValueError as error:
            notes.append(f"{path.name} is ignored, as it does not fit these flows: {error}.")
        else:
            notes.append(f"{_PINNED} {path.name}.")
            return routes
    if paths is None or wiring.is_nvswitch.any():
        return None
    sport, dport = counted_ports(FIRST_SPORT, src, dst), flows.columns.get("dport", np.full(len(src), USUAL_DPORT))
    data, acks = paths.routes(src, dst, sport, dport), paths.routes(dst, src, dport, sport)
    if (data == ARRIVED).all() and (acks == ARRIVED).all():
        return None
    notes.append(f"{_PINNED} the model's ECMP hash, whatever the seed.")
    return list(map(tuple, data.tolist())), list(map(tuple, acks.tolist()))


def _read_routes(path: Path, src: list[int], dst: list[int], wiring: Wiring) -> tuple[Routes, Routes]:
    rows = list(rows_of(read_lines(path)))
    if len(rows) != len(src):
        raise ValueError(f"it has {len(rows):,} lines for {len(src):,} flows")
    links = {pair for one, other in wiring.ends.tolist() for pair in ((one, other), (other, one))}
    data, acks = [], []
    for (line, words), one, other in zip(rows, src, dst, strict=True):
        if len(words) != 2 or not all(map(is_count, ",".join(words).split(","))):
            raise ValueError(f"line {line} is not two lists of switches, as in 32,36,35 35,37,32")
        there, back = (tuple(map(int, word.split(","))) for word in words)
        if not links.issuperset(itertools.pairwise((one, *there, other, *back, one))):
            raise ValueError(f"line {line} does not lead from node {one} to node {other} and back")
        data.append(there)
        acks.append(back)
    return data, acks


def flows_of(flows: FlowList, payload_bytes: int, routes: tuple[Routes, Routes] | None, notes: list[str]) -> list[Flow]:
    """The reader has checked every value, so they are not validated again: that would take most of the time."""
    notes += _notes_on(flows)
    name = cache(lambda node: f"{NAME_PREFIX}{node}")
    named_route = cache(lambda nodes: [name(node) for node in nodes if node != ARRIVED] or None)
    given = {key: values.tolist() for key, values in flows.columns.items()}
    columns = {
        "src": list(map(name, given["src"])),
        "dst": list(map(name, given["dst"])),
        "size": np.minimum(flows.sizes_bytes(payload_bytes), MAX_SIZE_BYTES).tolist(),
    }
    for key in ("start", "stop"):
        if f"{key}_s" in given:
            columns[key] = [f"{model_time_ns(time_s)}ns" for time_s in given[f"{key}_s"]]
    if set(given.get("dport", ())) - {USUAL_DPORT}:
        columns["tag"] = list(map(cache(tag_of), given["dport"]))
    if classes := class_names(sorted(set(given["priority"]))):
        columns["traffic_class"] = [classes[priority] for priority in given["priority"]]
    if routes:
        columns["route"], columns["ack_route"] = (list(map(named_route, each)) for each in routes)
    return _unchecked(columns)


def _unchecked(columns: dict[str, list]) -> list[Flow]:
    """As pydantic unpickles them, which is several times quicker than its copies."""
    keys = {key: columns.get(key, itertools.repeat(default)) for key, default in vars(Flow(src=0, dst=0)).items()}
    state: dict[str, Any] = {
        "__pydantic_fields_set__": set(columns),
        "__pydantic_extra__": None,
        "__pydantic_private__": None,
    }
    flows = [Flow.__new__(Flow) for _ in columns["src"]]
    for flow, row in zip(flows, zip(*keys.values(), strict=False), strict=True):
        state["__dict__"] = dict(zip(keys, row, strict=True))
        flow.__setstate__(state)
    return flows


def _notes_on(flows: FlowList) -> list[str]:
    notes = []
    if flows.was_ambiguous and len(flows):
        notes.append(f"The flow file fits two layouts, and is read as {' '.join(LAYOUTS[flows.layout])}.")
    if flows.surplus:
        notes.append(f"As in the model, {flows.surplus:,} flows beyond the flow file's count are ignored.")
    return notes
