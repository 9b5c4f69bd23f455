"""Fits a model's rate of compute to one measured training step."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from fabric.engine.protocol import EngineOptions
from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S, parse_time_ps, time_text
from fabric.scenario.files import ScenarioLike, load_scenario
from fabric.scenario.presets import apply_preset
from fabric.scenario.scenario import Scenario
from fabric.study.execute import Observer
from fabric.study.run import run_loaded
from fabric.study.signals import raising_afterwards
from fabric.topology.build import build_fabric
from fabric.workload.models.compute import rate_key
from fabric.workload.sources import job_processor

_TOLERANCE, _MOST_TRIALS = 0.001, 8
_MOST = {"efficiency": 1, "teraflops": 1e9}


def calibrate_step(source: ScenarioLike, step: str, settings: Mapping[str, Any], observer: Observer) -> dict[str, Any]:
    """Of the scenario's first job with a model."""
    measured_s, scenario = _seconds(step), load_scenario(source, settings)
    index, key, start = _knob(scenario)
    dotted = f"jobs.{index}.model.{key}"

    def step_s(title: str, changes: dict[str, Any]) -> float:
        observer.on_run(title)
        with raising_afterwards(None):
            changed = load_scenario(scenario, changes | {"output.explain_step": False})
            job = run_loaded(changed, EngineOptions(), observer).summary["jobs"][index]
        if job["iteration_s"]["mean"] is None:
            raise InputError(f"jobs.{index}: finishes no iteration, so there is none to fit; see why with `run`")
        return float(job["iteration_s"]["mean"])

    before_s = first_trial_s = step_s("Before the fit", {})
    quick = {}
    with suppress(InputError):  # if only packets can run it
        first_trial_s, quick = step_s("As flows", {"engine": "flow"}), {"engine": "flow"}
    wanted_s = measured_s - (before_s - first_trial_s)
    value = solve(
        lambda value: step_s(f"Trial of {value:.4g}", quick | {dotted: value}),
        start,
        first_trial_s,
        wanted_s,
        _MOST[key],
    )
    if value is None:
        raise InputError(
            f"--step: no {key} makes the step as short as {time_text(measured_s)}; it takes {time_text(before_s)} "
            "as it is. Check the model's batch, layout and overlap, and the fabric"
        )
    after_s = step_s("After the fit", {dotted: value})
    times_s = {"measured_s": measured_s, "before_s": before_s, "after_s": after_s}
    return {"job": scenario.job_names[index], **times_s, "key": dotted, "before": start, "after": value}


def solve(time_s: Callable[[float], float], value: float, now_s: float, wanted_s: float, most: float) -> float | None:
    """By secants, as a time is nearly a straight line in the inverse of the rate. None if it is out of reach."""
    slope_s = now_s * value
    for _ in range(_MOST_TRIALS):
        if abs(now_s - wanted_s) <= _TOLERANCE * wanted_s or slope_s <= 0:
            break
        trial = float(f"{min(1 / max(1 / value + (wanted_s - now_s) / slope_s, 0.1 / value), most):.4g}")
        if trial == value:
            break
        trial_s = time_s(trial)
        slope_s, value, now_s = (trial_s - now_s) / (1 / trial - 1 / value), trial, trial_s
    return value if abs(now_s - wanted_s) <= 10 * _TOLERANCE * wanted_s else None


def _seconds(step: str) -> float:
    try:
        return parse_time_ps(step) / PS_PER_S
    except ValueError as error:
        raise InputError(f"--step: {error}") from None


def _knob(scenario: Scenario) -> tuple[int, str, float]:
    """The job, the key that sets its rate, and the value in force."""
    for index, job in enumerate(() if scenario.scheduler else scenario.jobs):
        if job.model:
            spelled_out = apply_preset(scenario)
            return index, *rate_key(job.model, job_processor(job, spelled_out, build_fabric(spelled_out.topology)))
    raise InputError('--step: needs a job with a model, and no scheduler; add one, as in model = "llama3-70b"')
