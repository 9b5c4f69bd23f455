"""Samples of one link: how much of it the policy lets a number of senders have, for bursts of some size."""

import math
from typing import Any

import numpy as np

from fabric.cluster.ledger import Ledger, relative_error
from fabric.cluster.runner import Runner
from fabric.inputs.units import format_size
from fabric.scenario.traffic import Flow, Job

_SENDERS = (1, 2, 3, 4, 8, 16)
_FEWEST_BYTES, _MOST_BYTES = 2**16, 2**30  # of each sender, and of all together
_FEWEST_SEEDS, _MOST_SEEDS = 3, 8


class Bottlenecks:
    def __init__(self, runner: Runner, ledger: Ledger, servers: np.ndarray, precision: float) -> None:
        self._runner, self._ledger, self._precision = runner, ledger, precision
        self._hosts = np.unique(servers, return_index=True)[1]  # one of each server
        self._known: dict[tuple[int, int, str | None, str | None], tuple[float, dict[str, Any]]] = {}

    def efficiency(self, overload: np.ndarray, burst_bits: float, job: Job) -> tuple[np.ndarray, float]:
        """Of links that are offered so many times their rate; and the relative error of that."""
        if self._runner.scenario.engine == "flow":
            return np.ones_like(overload), 0.0
        grid = [senders for senders in _SENDERS if senders < max(len(self._hosts), 2)]
        efficiencies, error = np.ones(len(grid)), 0.0
        places = np.interp(overload, grid, np.arange(len(grid)))
        for at in sorted({*np.floor(places).ravel().tolist(), *np.ceil(places).ravel().tolist()} - {0}):
            senders = grid[int(at)]
            size_bytes = 2 ** round(math.log2(min(max(burst_bits / 8, _FEWEST_BYTES), _MOST_BYTES / senders)))
            if (key := (senders, size_bytes, job.policy, job.traffic_class)) not in self._known:
                self._known[key] = self._measure(*key)
            efficiencies[int(at)], entry = self._known[key]
            entry["uses"] += 1
            error = max(error, entry["error"])
        return np.interp(overload, grid, efficiencies), error

    def _measure(
        self, senders: int, size_bytes: int, policy: str | None, traffic_class: str | None
    ) -> tuple[float, dict[str, Any]]:
        """The flow engine's time for an incast, over the time that the scenario's engine takes."""
        subject = [f"{senders} senders of {format_size(size_bytes)}", policy, traffic_class]
        entry = self._ledger.open("link", ", ".join(filter(None, subject)))
        last, *others = self._hosts[np.linspace(len(self._hosts) - 1, 0, senders + 1).astype(int)].tolist()
        flows = [Flow(src=src, dst=last, size=size_bytes, policy=policy, traffic_class=traffic_class) for src in others]
        ideal_ps, ratios = self._runner.flows(flows, engine="flow").makespan_ps, list[float]()
        while len(ratios) < _FEWEST_SEEDS or (entry["error"] > self._precision and len(ratios) < _MOST_SEEDS):
            seed = (self._runner.scenario.seed + len(ratios)) % 2**63
            record = self._runner.flows(flows, seed=seed)
            self._ledger.add(entry, record)
            ratios.append(record.makespan_ps / ideal_ps)
            entry["error"] = relative_error(np.array(ratios)) if len(ratios) > 1 else 0.0
        return min(1 / float(np.mean(ratios)), 1.0), entry
