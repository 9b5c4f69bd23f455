"""htsim's connection matrices as scenarios.

A trigger there fires when a sender has its last ACK, and reaches any host in no time. Here the flow that awaits it
depends on receiving the flow that fires it, so it starts one ACK's journey sooner.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fabric.inputs.files import read_text

_FLOW = re.compile(r"(\d+)->(\d+)\s+(.*)")
_PATHS_PER_PAIR = 32  # htsim gives every flow a connection and a path of its own; this is the nearest to that


@dataclass(frozen=True)
class MatrixFlow:
    src: int
    dst: int
    size_bytes: int
    awaits: str | None
    fires: str | None


def read_matrix(path: Path) -> tuple[int, list[MatrixFlow]]:
    """Its hosts and flows. Start times are left out, as `htsim_roce` ignores them."""
    hosts, flows = 0, []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        words = line.split()
        if flow := _FLOW.match(line):
            keys = dict(zip(words[1::2], words[2::2], strict=True))
            ends = int(flow[1]), int(flow[2])
            flows.append(MatrixFlow(*ends, int(keys["size"]), keys.get("trigger"), keys.get("send_done_trigger")))
        elif words[:1] == ["Nodes"]:
            hosts = int(words[1])
        elif words[:1] == ["trigger"] and words[3:] != ["oneshot"]:
            raise ValueError(f"{path}: line {number}: only oneshot triggers can be receive dependencies")
    return hosts, flows


def scenario_of(hosts: int, flows: list[MatrixFlow], folder: Path) -> dict[str, Any]:
    """On the fat tree that htsim's options give. A trace, if one is needed, is written to the folder."""
    scenario: dict[str, Any] = {
        "topology": {"kind": "fat-tree", "k": round((4 * hosts) ** (1 / 3)), "link_rate": "200Gbps"},
        "network": {"frames": {"header": 64, "ack": 64, "pause": 64}, "pfc": {"xoff": 61_440, "xon": 49_152}},
        "policy": "pfc",
    }
    if not any(flow.awaits for flow in flows):
        return scenario | {"flows": [{"src": flow.src, "dst": flow.dst, "size": flow.size_bytes} for flow in flows]}
    (folder / "trace.csv").write_text("\n".join(_trace_rows(flows)))
    scenario["network"] |= {"queue_pairs": _PATHS_PER_PAIR, "queue_pair_use": "rotate"}
    return scenario | {"jobs": [{"trace": str(folder / "trace.csv")}]}


def _trace_rows(flows: list[MatrixFlow]) -> list[str]:
    """Each chain of triggers is a stream on the hosts that it passes."""
    awaiting = {flow.awaits: flow for flow in flows if flow.awaits}
    rows = ["rank,op,size,peer,tag,stream"]
    for chain, first in enumerate(flow for flow in flows if not flow.awaits):
        flow: MatrixFlow | None = first
        while flow:
            rows.append(f"{flow.src},send,{flow.size_bytes},{flow.dst},{chain},{chain}")
            rows.append(f"{flow.dst},recv,{flow.size_bytes},{flow.src},{chain},{chain}")
            host, flow = flow.dst, awaiting.pop(flow.fires or "", None)
            if flow and flow.src != host:
                raise ValueError(f"trigger {flow.awaits} is not fired by a flow to host {flow.src}, which awaits it")
    if len(rows) <= 2 * len(flows):
        raise ValueError("every trigger must be fired by one flow, and awaited by one")
    return rows
