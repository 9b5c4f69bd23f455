"""Runs the model's configs, and compares the FCT files that we write with those that it wrote."""

import csv
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import fabric
from fabric.inputs.files import read_text

CASES = Path(__file__).parent / "cases"
POLICIES = ("pfc", "dcqcn", "dcqcn_paper", "timely", "hpcc", "dctcp")
SEEDS = (1, 2, 3)
METRICS = ("mean FCT", "makespan", "p99 slowdown")
LONE_TOLERANCE = 0.001
PFC_TOLERANCES, OTHER_TOLERANCES = (0.02, 0.02, 0.07), (0.05, 0.05, 0.15)


@dataclass(frozen=True)
class Run:
    """An FCT file, sorted by source, destination and source port."""

    identities: list[tuple[str, ...]]  # every column but the FCT
    size_bytes: np.ndarray
    start_ns: np.ndarray
    fct_ns: np.ndarray
    standalone_ns: np.ndarray
    pauses: int

    @classmethod
    def read(cls, path: Path, pauses: int = 0) -> "Run":
        text = read_text(path if path.exists() else path.with_name(f"{path.name}.gz"))
        rows = sorted(line.split() for line in text.splitlines())
        size_bytes, start_ns, fct_ns, standalone_ns = np.array([row[4:] for row in rows], np.int64).reshape(-1, 4).T
        return cls([(*row[:6], row[7]) for row in rows], size_bytes, start_ns, fct_ns, standalone_ns, pauses)

    @property
    def slowdowns(self) -> np.ndarray:
        return self.fct_ns / self.standalone_ns

    @property
    def metrics(self) -> np.ndarray:
        makespan_ns = (self.start_ns + self.fct_ns).max() - self.start_ns.min()
        return np.array([self.fct_ns.mean(), makespan_ns, np.percentile(self.slowdowns, 99)])


@dataclass(frozen=True)
class Check:
    case: str
    policy: str
    reference: Run
    runs: list[Run]

    @property
    def is_lone(self) -> bool:
        return self.case.startswith("lone")

    @property
    def has_same_flows(self) -> bool:
        """All complete, with the model's addresses, ports, sizes, starts and standalone times."""
        return all(run.identities == self.reference.identities for run in self.runs)

    @property
    def ours(self) -> np.ndarray:
        return np.mean([run.metrics for run in self.runs], axis=0)

    @property
    def errors(self) -> np.ndarray:
        return self.ours / self.reference.metrics - 1

    @property
    def flow_errors(self) -> np.ndarray:
        return self.runs[0].fct_ns / self.reference.fct_ns - 1

    @property
    def tolerances(self) -> np.ndarray:
        return np.array(PFC_TOLERANCES if self.policy == "pfc" else OTHER_TOLERANCES)

    @property
    def passes(self) -> bool:
        if not self.has_same_flows:
            return False
        if self.is_lone:
            return bool((abs(self.flow_errors) <= LONE_TOLERANCE).all())
        return bool((abs(self.errors) <= self.tolerances).all())


def all_cases() -> list[tuple[str, str]]:
    folders = sorted(path for path in CASES.iterdir() if path.is_dir())
    return [(path.name, policy) for path in folders for policy in POLICIES if config_of(path.name, policy).exists()]


def config_of(case: str, policy: str) -> Path:
    return CASES / case / f"config-{policy}.txt"


def check(case: str, policy: str) -> Check:
    seeds = SEEDS[:1] if case.startswith("lone") or policy == "pfc" else SEEDS
    return Check(case, policy, reference(case, policy), [run(case, policy, {"seed": seed}) for seed in seeds])


def reference(case: str, policy: str) -> Run:
    return Run.read(CASES / case / f"fct-{policy}.txt", _pauses().get((case, policy), 0))


def run(case: str, policy: str, settings: Mapping[str, Any]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        result = fabric.run(config_of(case, policy), settings={"output.pfc_file": None, **settings}, out=folder)
        return Run.read(Path(folder) / f"fct-{policy}.txt", result.summary["network"]["pauses"])


@cache
def _pauses() -> dict[tuple[str, str], int]:
    rows = csv.DictReader(read_text(CASES / "pauses.csv").splitlines())
    return {(row["case"], row["policy"]): int(row["pauses"]) for row in rows}
