"""Real jobs cut down to about 10^9 hops, which the packet engine can run whole, and jobs that are hard to sample.

Each repeats its main collectives 200 times or more, on links that they contend for.
"""

from typing import Any

Case = dict[str, Any]

_POLICIES = {name: {"policy.name": name} for name in ("dcqcn", "timely", "pfc")}
_INFINIBAND = {"infiniband": {"network.technology": "infiniband", "network.routing": "adaptive"}}


def _servers(servers: int, hosts_per_leaf: int) -> Case:
    return {"kind": "spine-leaf", "server": "dgx-h100", "servers": servers, "hosts_per_leaf": hosts_per_leaf} | {
        "oversubscription": 2
    }


def _training(ranks: int, iterations: int, **model: Any) -> list[Case]:
    return [{"ranks": ranks, "algorithm": "auto", "iterations": iterations, "model": model}]


def _scattered(sizes_mb: list[int], computes_ms: list[float], iterations: list[int], **keys: Any) -> Case:
    """Rings of 16 ranks on a 4:1 tree."""
    return {
        "topology": {"kind": "spine-leaf", "leaves": 8, "hosts_per_leaf": 8, "spines": 2, "link_rate": "100Gbps"},
        "jobs": [
            {"ranks": 16, "placement": "random", "algorithm": "ring", "size": f"{size}MB", "compute": f"{compute}ms"}
            | {"iterations": count, **keys}
            for size, compute, count in zip(sizes_mb, computes_ms, iterations, strict=True)
        ],
    }


def cases(trace: str | None = None) -> dict[str, tuple[Case, dict[str, Case]]]:
    """Each with its variants. `trace` is the path of a Kineto trace of data-parallel training."""
    llama = {"name": "llama3-70b", "layers": 10, "hidden": 2048, "feed_forward": 7168, "sequence": 1024}
    llama |= {"tensor_parallel": 8, "pipeline_parallel": 1, "zero": 3, "micro_batch": 1, "micro_batches": 1}
    gpt = {"layers": 8, "hidden": 2048, "sequence": 512, "tensor_parallel": 8, "pipeline_parallel": 4}
    experts = {"name": "mixtral-8x7b", "layers": 8, "hidden": 2048, "sequence": 1024, "experts": 16, "top_k": 4}
    experts |= {"expert_parallel": 16, "feed_forward": 1024, "pipeline_parallel": 4, "micro_batches": 16}
    fugaku = {"name": "fugaku-llm-13b", "layers": 8, "hidden": 1152, "sequence": 512, "feed_forward": 4608}
    fugaku |= {"tensor_parallel": 6, "pipeline_parallel": 4, "micro_batch": 1, "micro_batches": 8}
    on_pfc = {"network.flow_control": "pfc"}
    pair = _scattered([40, 64], [3, 6], [300, 200])
    found: dict[str, tuple[Case, dict[str, Case]]] = {
        "llama": (
            {"topology": _servers(8, 16), "jobs": _training(64, 14, **llama, recompute=True)},
            {name: {"policy.name": name} for name in ("dcqcn", "timely", "hpcc", "nscc")} | _INFINIBAND,
        ),
        "gpt": (
            {
                "topology": _servers(16, 16),
                "network": {"technology": "roce"},
                "jobs": _training(128, 40, **gpt, micro_batches=8),
            },
            {"dcqcn": {}},
        ),
        "experts": ({"topology": _servers(8, 8), "jobs": _training(64, 7, **experts)}, {"dcqcn": {}} | _INFINIBAND),
        "fugaku": (
            {"topology": {"preset": "fugaku", "nodes": 96}, "jobs": _training(96, 30, **fugaku)},
            {"credits": {}, "pfc": _POLICIES["pfc"]} | {name: _POLICIES[name] | on_pfc for name in ("dcqcn", "timely")},
        ),
        "out-of-step": (_scattered([16, 22, 30, 40], [5, 8, 6, 12], [400, 300, 280, 200]), _POLICIES),
        "failure": (pair | {"faults": [{"at": "2s", "link": ["leaf0", "spine0"]}]}, {"dcqcn": {}}),
        "loss": (pair | {"network": {"loss_rate": 1e-5, "recovery": "selective"}}, {"dcqcn": {}}),
        "jitter": (_scattered([40, 64], [10, 20], [300, 200], jitter=0.15), {"dcqcn": {}}),
    }
    if trace:
        topology = {"kind": "spine-leaf", "leaves": 4, "spines": 4, "hosts_per_leaf": 8, "link_rate": "25Gbps"}
        job = {"trace": trace, "ranks": 32, "placement": "random", "iterations": 67}
        found["trace"] = {"topology": topology, "jobs": [job]}, {"dcqcn": {}}
    return found
