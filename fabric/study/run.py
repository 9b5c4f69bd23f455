"""`run` and `load`, as Python programs call them."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fabric.policy.compiled import hooks_address
from fabric.results.folders import check_folder
from fabric.results.result import SUMMARY_FILE, Result, load_result
from fabric.scenario.files import ScenarioLike, from_here, load_scenario
from fabric.scenario.scenario import Scenario
from fabric.study.execute import Observer, execute, tuning_for
from fabric.study.prepare import prepare

PathLike = str | os.PathLike[str]


def run(
    scenario: ScenarioLike,
    *,
    policy: PathLike | None = None,
    engine: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int = 1,
    out: PathLike | None = None,
) -> Result:
    """Run a scenario given as a `Scenario`, a dict, a TOML file or a bundled name.

    `settings` overrides dotted keys, as --set does. Bad input raises `InputError`. A run that cannot finish returns
    a result too, whose summary gives its status. Ctrl-C writes `out`, and then raises `KeyboardInterrupt`.
    """
    result = run_observed(scenario, overrides(settings, policy, engine, seed), threads, out, Observer())
    if result.summary["status"] == "interrupted":
        raise KeyboardInterrupt
    return result


def load(source: ScenarioLike) -> Scenario | Result:
    """The `Result` in an output folder; or, of anything that `run` takes, the validated `Scenario`."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(Path(source) / SUMMARY_FILE):  # noqa: PTH113
        return load_result(Path(source))
    return load_scenario(source)


def overrides(
    settings: Mapping[str, Any] | None, policy: PathLike | None, engine: str | None, seed: int | None
) -> dict[str, Any]:
    named = {"policy.name": policy and os.fspath(policy), "engine": engine, "seed": seed}
    return from_here(dict(settings or {}) | {key: value for key, value in named.items() if value is not None})


def check(scenario: Scenario, observer: Observer) -> None:
    """Refuse now what a run would, and compile its policies."""
    if scenario.scheduler is None:
        for policy in prepare(scenario).mix.policies:
            hooks_address(policy, observer.announce)
    else:
        from fabric.study.cluster import ClusterRun

        ClusterRun(scenario, tuning_for(1), observer)


def run_observed(
    scenario: ScenarioLike, settings: Mapping[str, Any], threads: int, out: PathLike | None, observer: Observer
) -> Result:
    started_cpu_s, tuning = time.process_time(), tuning_for(threads)
    scenario = load_scenario(scenario, settings)
    if out is not None:
        check_folder(Path(out), [scenario._source])
    if scenario.scheduler is None:
        model = prepare(scenario)
        result = execute(model, tuning, observer, time.process_time() - started_cpu_s)
    else:
        from fabric.study.cluster import ClusterRun

        result = ClusterRun(scenario, tuning, observer).run()
    if out is not None:
        result.save(out)
    return result
