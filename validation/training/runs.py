"""The published steps of runs.csv, as scenarios. What a row leaves out is assumed for its whole source."""

import csv
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import fabric

MOST_OPERATIONS = 2 * 10**6
_LAYER_OPERATIONS = 20  # about, for a rank of a tensor group and a micro-batch
_ALL = ["data", "tensor", "pipeline"]
_SERVERS: dict[str, dict[str, Any]] = {
    "A100": {"name": "dgx-a100", "nics": 4},
    "A100-80GB": {"name": "dgx-a100"},
    "A100-40GB": {"name": "dgx-a100", "memory": "40GiB", "memory_rate": "1555GB/s"},
    "H100": {"name": "dgx-h100"},
    "H100-80GB": {"name": "dgx-h100"},
    "H100-96GB-HBM2e at 500 W": {"name": "dgx-h100", "memory": "96GiB", "memory_rate": "2.4TB/s"},
    "H800": {"name": "dgx-h100", "nvlink_rate": "200GB/s"},
    "B200": {"name": "dgx-b200"},
    "B300": {"name": "dgx-b200", "memory": "279GiB", "nic_rate": "800Gbps", "pcie_rate": "126GB/s"},
    "GB200": {"name": "gb200-nvl72", "gpus": 64},
    "GB300": {"name": "gb300-nvl72", "gpus": 64},
}
_SOFTWARE: dict[str, dict[str, Any]] = {
    "megatron-sc21": {"overlap": []},
    "korthikanti": {"overlap": []},
    "vtrain": {"overlap": [], "precision": "fp16", "vocabulary": 51200},
    "dgxc-25.04": {"overlap": _ALL, "zero": 1},
    "llm-foundry": {"flash_attention": True, "gradient_bytes": 2},
    "torchtitan": {"sequence_parallel": True},
    "megatron-bridge-26.04.01": {"overlap": [*_ALL, "expert"], "zero": 1},
    "deepseek-isca25": {},
}
_SHAPE = {"layers": "layers", "hidden": "hidden", "heads": "heads", "kv_heads": "kv_heads", "feed_forward": "ffn"}
_SHAPE |= {"vocabulary": "vocab", "sequence": "seq"}
_LAYOUT = {"tensor_parallel": "tp", "pipeline_parallel": "pp", "context_parallel": "cp"}
_ZERO = {"zero1": 1, "zero2": 2, "zero3": 3, "fsdp": 3}


@dataclass(frozen=True, eq=False)
class Run:
    row: dict[str, str]

    def __getitem__(self, column: str) -> int:
        return int(self.row[column])

    @property
    def source(self) -> str:
        return self.row["source"]

    @property
    def measured_s(self) -> float:
        return float(self.row["iteration_s"])

    @property
    def is_complete(self) -> bool:
        return all(self.row[column] for column in ("network", "micro_batch", "virtual_stages"))

    @property
    def series(self) -> tuple[str, ...]:
        """The runs of one software on one machine. Two papers have only a row or two for each model."""
        model = self.row["model"] * (self.source not in ("megatron-sc21", "korthikanti"))
        return self.source, model, self.row["gpu"], self.row["precision"]

    @property
    def title(self) -> str:
        row = self.row
        layout = " ".join(f"{key} {row[key]}" for key in ("tp", "cp", "pp", "ep") if row[key] != "1")
        parts = [row["model"], f"{self['gpus']:,} {row['gpu'].partition('-')[0]}", layout]
        parts += [f"micro-batch {row['micro_batch']}" * bool(row["micro_batch"]), "FP8" * ("fp8" in row["precision"])]
        return ", ".join(filter(None, parts))

    def model(self) -> dict[str, Any]:
        row, micro_batch = self.row, int(self.row["micro_batch"] or 1)
        keys: dict[str, Any] = {"family": "llama" if row["model"].startswith("llama") else "gpt"}
        if row["model"] == "deepseek-v3":
            keys = {"name": "deepseek-v3", "expert_parallel": self["ep"]}
        keys |= {key: self[column] for key, column in (_SHAPE | _LAYOUT).items() if row[column]}
        keys |= _SOFTWARE[self.source] | {
            "virtual_stages": int(
                row["virtual_stages"] or (2 if "DualPipe" in row["notes"] else self["layers"] // self["pp"])
            ),
            "micro_batch": micro_batch,
            "micro_batches": self["global_batch"] // (self["dp"] * micro_batch),
            "recompute": {"full": True, "none": False, "": False}.get(row["recompute"], "selective"),
        }
        stated = {
            "precision": "fp8" * ("fp8" in row["precision"]) or "fp16" * (row["precision"] == "fp16"),
            "zero": _ZERO.get(row["zero_fsdp"]),
            "sequence_parallel": "sequence parallel" in row["notes"],
            "overlap": _ALL if "async TP" in row["notes"] else ["data"] * (row["notes"] == "PyTorch DDP"),
        }
        return keys | {key: value for key, value in stated.items() if value}

    @property
    def replicas(self) -> int:
        """As many as keep the job small, but two at least, and enough for its experts."""
        model, per_layer = self.model(), _LAYER_OPERATIONS if self["tp"] * self["cp"] * self["ep"] > 1 else 1
        operations = per_layer * model["layers"] * model["micro_batches"] * self["tp"] * self["cp"]
        most = min(MOST_OPERATIONS // operations, 128 // (self["tp"] * self["cp"]))
        return min(self["dp"], max(1 << max(most.bit_length() - 1, 1), self["ep"]))

    def scenario(self, is_whole: bool = False, **model: Any) -> dict[str, Any]:
        ranks, server = (
            self["gpus"] // self["dp"] * (self["dp"] if is_whole else self.replicas),
            _SERVERS[self.row["gpu"]],
        )
        servers = -(-ranks // server.get("gpus", 8))
        return {
            "topology": {
                "kind": "rail",
                "servers": servers,
                "server": server,
                "rail_only": "planes" in self.row["network"],
            },
            "network": {"technology": "infiniband"},
            "jobs": [{"model": self.model() | model, "ranks": ranks}],
            "engine": "flow",
            "hybrid": {"sample_hops": 10**7},
            "output": {"max_rows": 0, "explain_step": False},
        }

    def predict_s(self, is_whole: bool = False, **model: Any) -> float:
        return _step_s(json.dumps(self.scenario(is_whole, **model)))


@cache
def _step_s(scenario: str) -> float:
    return float(fabric.run(json.loads(scenario)).summary["makespan_s"])


def read_runs() -> list[Run]:
    """Those that give a step's time."""
    with Path(__file__).with_name("runs.csv").open(encoding="utf-8", newline="") as file:
        return [Run(row) for row in csv.DictReader(file) if row["iteration_s"]]
