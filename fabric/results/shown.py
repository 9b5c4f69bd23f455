"""Which of a run's figures every page shows first."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

_STALL_RATIO = 2
STEP_PARTS = {  # the keys of a job's `step`, and their labels
    "compute_s": "compute",
    "waiting_s": "waiting",
    "scale_up_s": "scale-up",
    "fabric_s": "fabric",
    "congestion_s": "congestion",
}


def has_fabric_tail(runs: Iterable[Mapping[str, Any]]) -> bool:
    """Whether some of their messages cross the fabric, and others, which would hide that tail, stay on NVLink."""
    counts = [(run["fabric_messages"]["count"], run["messages"]["count"]) for run in runs if "fabric_messages" in run]
    return any(own for own, _ in counts) and any(own < every for own, every in counts)


def message_groups(run: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By title, the fabric's first."""
    if has_fabric_tail([run]):
        return {"Fabric messages": run["fabric_messages"], "All messages": run["messages"]}
    is_all_nvlink = run["messages"]["count"] and not run.get("fabric_messages", run["messages"])["count"]
    return {"NVLink messages" if is_all_nvlink else "Messages": run["messages"]}


def censored_latency(messages: Mapping[str, Any]) -> dict[str, Any]:
    """STATS that the real latencies would be at least."""
    return messages.get("censored_latency_s") or messages["latency_s"]


def has_only_endless_flows(run: Mapping[str, Any]) -> bool:
    """If so, it has goodputs, and no times that say anything of the network."""
    return bool(run.get("endless_flows")) and not run["jobs"] and not run["flows"]["count"]


def count_unfinished(run: Mapping[str, Any]) -> int:
    """Messages, but for the endless flows, which are not meant to finish."""
    messages, endless = run["messages"], run.get("endless_flows") or {"count": 0, "completed": 0}
    return messages["count"] - messages["completed"] - (endless["count"] - endless["completed"])


def has_stalled(job: dict[str, Any]) -> bool:
    """Whether the iteration that it was in at the end had already taken far longer than any that it finished."""
    return (job.get("open_iteration_s") or 0) > _STALL_RATIO * (job["iteration_s"]["max"] or math.inf)
