"""Times one run of ours or of a peer, each in a process of its own so that its peak memory is its own."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import fabric

Answer = TypeVar("Answer")
Summary = dict[str, Any]
_TINY_FLOW = {"src": 0, "dst": 1, "size": 1}


@dataclass(frozen=True)
class Figures:
    cpu_s: float
    peak_bytes: int
    makespan_s: float
    mean_fct_s: float


def apart(function: Callable[..., Answer], *arguments: object) -> Answer:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def run_apart(make: Callable[[], Any], options: Sequence[dict[str, int]]) -> list[Summary]:
    """The summaries of the scenario that `make` gives, run with each set of options in turn."""
    return apart(_run, make, options)


def _run(make: Callable[[], Any], options: Sequence[dict[str, Any]]) -> list[Summary]:
    scenario = make()
    loaded: Any = fabric.load(scenario)
    # Importing, and loading or compiling code, is done before the clock starts.
    fabric.run({"topology": {"kind": "star", "hosts": 2}, "flows": [_TINY_FLOW]}, policy=loaded.policy.name or None)
    del loaded
    summaries = [fabric.run(scenario, **each).summary for each in options]
    for summary in summaries:
        if summary["status"] != "completed":
            sys.exit(f"a run ended as {summary['status']}")
    return summaries


def seeds(count: int) -> list[dict[str, int]]:
    return [{"seed": seed} for seed in range(1, count + 1)]


def figures_of(summaries: list[Summary]) -> Figures:
    """Medians, but for the first run's memory. The time is from reading the scenario to the finished statistics."""
    rows = [(total_cpu_s(each), each["makespan_s"], each["messages"]["fct_s"]["mean"]) for each in summaries]
    cpu_s, makespan_s, mean_fct_s = np.median(rows, axis=0).tolist()
    return Figures(cpu_s, summaries[0]["cost"]["peak_rss_bytes"], makespan_s, mean_fct_s)


def total_cpu_s(summary: Summary) -> float:
    return summary["cost"]["setup_cpu_s"] + summary["cost"]["engine_cpu_s"]


def hops_per_s(summary: Summary) -> float:
    return summary["network"]["data_packet_hops"] / summary["cost"]["engine_cpu_s"]


def run_peer(command: Sequence[str | Path], folder: Path) -> tuple[str, float, int]:
    """What it printed, its CPU seconds and its peak bytes."""
    with (folder / "printed.txt").open("wb") as printed:
        process = subprocess.Popen(command, cwd=folder, stdout=printed, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    text = (folder / "printed.txt").read_text(errors="replace")
    if process.returncode:
        sys.exit(f"{command[0]} ended with status {process.returncode}:\n{text[-1000:]}")
    return text, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


class Contest:
    """Prints a row for each case. One whose makespan is far from the peer's is void, and not averaged."""

    def __init__(self, peer: str, tolerance: float) -> None:
        self._tolerance = tolerance
        self._ratios: list[float] = []
        print(f"{'':32}{'CPU s':>16}{'':8}{'peak MB':>16}{'makespan us':>20}{'mean FCT us':>20}")
        print(f"{'case':32}{'ours':>8}{peer:>8}{'ratio':>8}{'ours':>8}{peer:>8}" + f"{'ours':>10}{peer:>10}" * 2)

    def add(self, name: str, ours: Figures, peer: Figures) -> None:
        ratio, is_void = peer.cpu_s / ours.cpu_s, bool(abs(ours.makespan_s / peer.makespan_s - 1) > self._tolerance)
        self._ratios += [] if is_void else [ratio]
        times_s = ours.makespan_s, peer.makespan_s, ours.mean_fct_s, peer.mean_fct_s
        print(
            f"{name:32}{ours.cpu_s:8.2f}{peer.cpu_s:8.1f}{ratio:8.1f}{ours.peak_bytes / 1e6:8.0f}"
            f"{peer.peak_bytes / 1e6:8.0f}{''.join(f'{time_s * 1e6:10.1f}' for time_s in times_s)}{'  void' * is_void}",
            flush=True,
        )

    def conclude(self) -> None:
        if self._ratios:
            mean = np.exp(np.log(self._ratios).mean())
            print(f"Over {len(self._ratios)} cases: {mean:.1f} times as fast, and {min(self._ratios):.1f} at worst")
