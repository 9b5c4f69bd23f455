"""Runs a scenario with a [scheduler]."""

import time

from fabric.cluster.reference import References
from fabric.cluster.runner import Context
from fabric.cluster.simulation import Simulation
from fabric.engine.protocol import EngineOptions
from fabric.inputs.errors import located
from fabric.results.result import Result
from fabric.scenario.scenario import Scenario
from fabric.study import signals
from fabric.study.execute import Observer, peak_rss_bytes


def context_for(options: EngineOptions, observer: Observer) -> Context:
    return Context(options, observer.announce, signals.prompt)


class ClusterRun:
    """Making one checks the scenario and all its jobs."""

    def __init__(self, scenario: Scenario, written: Scenario, options: EngineOptions, observer: Observer) -> None:
        """`written` is the scenario before any overrides."""
        self._started_cpu_s, self._observer, self._source = time.process_time(), observer, scenario._source
        self._context = context_for(options, observer)
        scenario = References(written, self._context).fixed(scenario)
        with located(self._source):
            self._simulation = Simulation(scenario, self._context)

    def run(self) -> Result:
        """Ctrl-C ends it in a sample or between two events, where the accounts are in order."""

        def on_progress(share: float, now_s: float) -> None:
            self._observer.on_progress(share, now_s)
            signals.raise_if_interrupted()

        signals.note_work()
        with located(self._source), signals.deferred():
            result = self._simulation.run(on_progress)
        result.summary["cost"] = {
            "setup_cpu_s": time.process_time() - self._started_cpu_s - self._context.engine_cpu_s,
            "engine_cpu_s": self._context.engine_cpu_s,
            "engine_wall_s": self._context.engine_wall_s,
            "peak_rss_bytes": peak_rss_bytes(),
        }
        return result
