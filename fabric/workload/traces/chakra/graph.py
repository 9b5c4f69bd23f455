"""Puts a rank's nodes in issue order, and adds the dependencies that converted traces leave out."""

import heapq
import re
from collections import defaultdict
from dataclasses import dataclass

from fabric.workload.traces.chakra.nodes import Node, NodeType
from fabric.workload.traces.common import Notes

_HOST = "host"
# In the printed inputs of record_param_comms: sequence number and group, then a rank, then the call.
_RECORD = re.compile(r"((?:\[\d+, \w+\]|\d+), (?:\['[^']*', '[^']*'\]|\d+)), -?\d+, '(\w+)'")
_NEEDS_ALL_RESULTS = ("Optimizer.step", "ProfilerStep#")
_READS_FROM_GPU = ("aten::_local_scalar_dense", "aten::nonzero")


@dataclass(slots=True)
class Step:
    """A node in its place."""

    node: Node
    after: set[int]  # positions
    lane: object  # the host or a stream, whose nodes run in order; None if it has neither
    is_blocked: bool = False  # its recorded duration is time spent waiting for the GPU


def is_recorded(nodes: dict[int, Node]) -> bool:
    """Whether the trace comes from a real run, which has a host, rather than from a generator."""
    return any(node.on_host for node in nodes.values()) and any("tid" in node.attributes for node in nodes.values())


def link(nodes: dict[int, Node], notes: Notes) -> list[Step]:
    if any(id not in nodes for node in nodes.values() for id in node.after):
        notes.add("Dependencies on nodes that are not in the file are left out.")
    recorded = is_recorded(nodes)
    order = _issue_order(nodes)
    position_of = {node.id: position for position, node in enumerate(order)}
    steps = [Step(node, {position_of[id] for id in node.after if id in nodes}, _lane(node, recorded)) for node in order]
    if recorded:
        _mark_blocked(steps)
        _link_streams(steps, notes)
    _order_lanes(steps)
    return steps


def _issue_order(nodes: dict[int, Node]) -> list[Node]:
    """By id, as far as dependencies allow. Nodes that a cycle holds up come last."""
    missing = {id: len(nodes.keys() & node.after) for id, node in nodes.items()}
    followers = defaultdict(list)
    for node in nodes.values():
        for id in set(node.after):
            followers[id].append(node.id)
    ready = sorted(id for id, count in missing.items() if not count)
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for id in followers[order[-1]]:
            missing[id] -= 1
            if not missing[id]:
                heapq.heappush(ready, id)
    return [nodes[id] for id in order + sorted(id for id, count in missing.items() if count)]


def _lane(node: Node, recorded: bool) -> object:
    if not recorded:
        return None if node.on_host else node.attributes.get("stream")
    # Early converters wrote a kernel's stream as its thread.
    return _HOST if node.on_host else node.attributes.get("stream", node.attributes.get("tid"))


def _mark_blocked(steps: list[Step]) -> None:
    """Finds the host's nodes that wait for the GPU."""
    for step in steps:
        node = step.node
        if node.on_host:
            follows_gpu = any(not steps[position].node.on_host for position in step.after)
            step.is_blocked |= follows_gpu or "Synchronize" in node.name
        elif node.name.startswith("Memcpy DtoH") and step.after:
            caller = steps[max(step.after)]
            blocks = "Pageable" in node.name or caller.node.name.startswith(_READS_FROM_GPU)
            caller.is_blocked |= blocks and caller.node.on_host


def _link_streams(steps: list[Step], notes: Notes) -> None:
    """Makes communication follow the compute that fed it, and compute follow the results it asked for."""
    compute_lanes = {step.lane for step in steps if not step.node.on_host and not step.node.communicates}
    tails: dict[object, int] = {}
    last_compute: set[int] = set()
    outstanding: dict[int, str] = {}  # communication on streams of its own, with the record that names it
    awaited: set[int] = set()
    ticket = ""
    for position, step in enumerate(steps):
        node = step.node
        if not node.on_host:
            tails[step.lane] = position
            step.after |= awaited
            if step.lane in compute_lanes:
                last_compute, awaited = {position}, set()
            else:
                step.after |= last_compute
                outstanding[position] = ticket
                notes.add(
                    "Communication on a stream of its own follows the kernel launched before it. Compute waits for "
                    "it at its wait(), or else at the optimizer or the next step, where the trace has these."
                )
        elif step.is_blocked:
            step.after |= set(tails.values()) if "DeviceSynchronize" in node.name else last_compute | awaited
        elif node.name.startswith(_NEEDS_ALL_RESULTS):
            awaited |= outstanding.keys()
            outstanding.clear()
        elif record := _RECORD.search(node.inputs):
            if record[2] == "wait" and outstanding:
                named = (each for each in reversed(outstanding) if outstanding[each] == record[1])
                awaited.add(target := next(named, max(outstanding)))
                del outstanding[target]
                step.is_blocked = True
            elif record[2] not in ("wait", "init", "broadcastUniqueNCCLID"):
                ticket = record[1]


def _order_lanes(steps: list[Step]) -> None:
    """Chains each lane, after which only the last dependency in a lane matters."""
    tails: dict[object, int] = {}
    for position, step in enumerate(steps):
        if step.lane is not None:
            if step.lane in tails:
                step.after.add(tails[step.lane])
            tails[step.lane] = position
        last_by_lane = {steps[each].lane: each for each in sorted(step.after)}
        step.after = {each for each in step.after if steps[each].lane is None or last_by_lane[steps[each].lane] == each}


def recorded_time_us(steps: list[Step]) -> int:
    """The longest path, with communication taking as long as it did in the recording."""
    ends_us = [0] * len(steps)
    for position, step in enumerate(steps):
        start_us = max((ends_us[each] for each in step.after), default=0)
        ends_us[position] = start_us + (0 if step.is_blocked else step.node.duration_us)
    return max(ends_us, default=0)


def count_steps(steps: list[Step], notes: Notes) -> int:
    """The training steps in which the GPU was profiled; the host is often traced for longer."""
    marks = 0
    with_kernels = set()
    for step in steps:
        marks += step.node.name.startswith("ProfilerStep#")
        if marks and not step.node.on_host and step.node.type != NodeType.METADATA:
            with_kernels.add(marks)
    if len(with_kernels) < marks:
        notes.add(f"GPU work was recorded for only {len(with_kernels)} of {marks} steps; the others do not count.")
    return len(with_kernels) or 1
