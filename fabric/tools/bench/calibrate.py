"""Fits a server's costs to measured collective times."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from fabric.inputs.errors import InputError
from fabric.inputs.units import parse_rate_bps, parse_time_ps
from fabric.scenario.files import load_scenario
from fabric.scenario.overrides import as_keys
from fabric.scenario.presets import apply_preset
from fabric.scenario.topologies import Preset
from fabric.study.execute import Observer
from fabric.tools.bench.fitting import fit
from fabric.tools.bench.nccl_tests import Measured
from fabric.tools.bench.table import Request, heading_of, notes_of, warn_of_many_ranks
from fabric.tools.bench.timing import FITTED, Fitted, Row
from fabric.topology.build import build_fabric
from fabric.workload.collectives.machine import Machine

_MOST_SIZES = 12
_TRIAL_PACKETS = 100_000
_MOST_RANKS_IN_PACKET_TRIALS = 32
_OUTLIER = 1.3
_LOOSE = 0.25  # a relative standard error
_POOR = 0.25  # a residual


class _Knob(NamedTuple):
    """A key's value as a cost: near 1 at the start, and inverted for rates and shares, so that times rise with it."""

    fitted: Fitted
    start: float

    @property
    def _scale(self) -> float:
        return max(self.start, self.fitted.most / 50)

    def cost(self, value: float) -> float:
        return value / self._scale if self.fitted.unit == "us" else self._scale / value

    def setting(self, cost: float) -> str | float:
        value = float(f"{cost * self._scale if self.fitted.unit == 'us' else self._scale / cost:.4g}")
        return f"{round(value, 4):g}{self.fitted.unit}" if self.fitted.unit else value

    @property
    def bounds(self) -> list[float]:
        return sorted(map(self.cost, (min(self.fitted.least, self.start), max(self.fitted.most, self.start))))


def calibrate(request: Request, measured: Measured, observer: Observer) -> dict[str, Any]:
    request = _with_server(request, measured)
    knobs, trials, quick = _knobs(request), 0, _for_trials(request, observer)
    measured_s = {size_bytes: median(times_s) for size_bytes, times_s in measured.times_s.items()}
    outliers = find_outliers(measured_s)
    sizes = _spread([size_bytes for size_bytes in measured_s if size_bytes not in outliers])

    def settings_at(costs: Sequence[float]) -> dict[str, Any]:
        return {knob.fitted.key: knob.setting(cost) for knob, cost in zip(knobs, costs, strict=True)}

    @cache
    def try_out(*costs: float) -> np.ndarray:
        nonlocal trials
        trials += 1
        observer.on_run(f"Trial {trials}, of {len(sizes)} sizes")
        rows = _changed(quick, settings_at(costs)).rows(sizes, observer, _TRIAL_PACKETS)
        return np.array([row.time_s for row in rows])

    warn_of_many_ranks(request, observer)
    observer.on_run(f"All {len(measured_s)} sizes, before the fit")
    before = request.rows(list(measured_s), observer)
    start = np.array([knob.cost(knob.start) for knob in knobs])
    least, most = np.transpose([knob.bounds for knob in knobs])
    # Trials run fewer packets than the tables do, or none, so what that changes at the start is divided out.
    correction = np.array([row.time_s for row in before if row.size_bytes in sizes]) / try_out(*start)
    wanted_s = np.array([measured_s[size_bytes] for size_bytes in sizes])
    costs, errors = fit(lambda costs: correction * try_out(*costs), wanted_s, start, least, most)
    parameters = list(map(_parameter, knobs, costs, errors))
    settings = {each["key"]: each["after"] for each in parameters if each["after"] != each["before"]}
    fitted = _changed(request, settings)
    observer.on_run(f"All {len(measured_s)} sizes, after the fit")
    after = fitted.rows(list(measured_s), observer) if settings else before
    rows: list[dict[str, Any]] = [
        _residuals(old, new, measured_s[old.size_bytes])
        | {"use": "outlier" if old.size_bytes in outliers else "fitted" if old.size_bytes in sizes else "checked"}
        for old, new in zip(before, after, strict=True)
    ]
    kept = [row for row in rows if row["use"] != "outlier"]
    server = as_keys(fitted.scenario.topology).get("server", {})
    return heading_of(request) | {
        "rows": rows,
        "residuals": {when: _extent([row[f"residual_{when}"] for row in kept]) for when in ("before", "after")},
        "parameters": parameters,
        "settings": settings,
        "server": {"name": server} if isinstance(server, str) else server,
        "trials": trials,
        "warnings": _warnings(kept, parameters),
        "assumptions": [*measured.assumptions, *notes_of(request, after)],
    }


def find_outliers(times_s: Mapping[int, float]) -> set[int]:
    """Sizes that took much longer than the next larger ones, as in a warm-up or a hiccup."""
    times = list(times_s.values())
    return {size for at, size in enumerate(list(times_s)[:-1]) if times[at] > _OUTLIER * median(times[at + 1 : at + 4])}


def _spread(sizes: list[int]) -> list[int]:
    """Few enough to try often, from the smallest to the largest."""
    return sorted({sizes[round(at)] for at in np.linspace(0, len(sizes) - 1, _MOST_SIZES)})


def _changed(request: Request, settings: Mapping[str, Any]) -> Request:
    return request._replace(scenario=load_scenario(request.scenario, settings))


def _for_trials(request: Request, observer: Observer) -> Request:
    """Many ranks go as flows, unless the scenario has losses or classes, which only packets can show."""
    if request.ranks > _MOST_RANKS_IN_PACKET_TRIALS:
        with suppress(InputError):
            flows = _changed(request, {"engine": "flow"})
            flows.rows([0], observer)
            return flows
    return request


def _with_server(request: Request, measured: Measured) -> Request:
    """With its server spelled out, and checked against the measured nodes."""
    topology = request.scenario.topology
    server = getattr(apply_preset(request.scenario).topology, "server", None)
    if server is None:
        raise InputError(
            "topology.server: is missing, and its keys are what is fitted; "
            'use a rail or spine-leaf of servers, as in server = "dgx-h100"'
        )
    gpus, used = server.in_force["gpus"], measured.ranks_per_node
    if used and used != min(gpus, request.ranks) and not request.job_keys.keys() & {"hosts", "placement"}:
        raise InputError(
            f"topology.server.gpus: is {gpus}, but the measured run had {used} on each node; "
            "match them, or choose the GPUs with --set 'jobs.0.hosts=[...]'"
        )
    is_default = not isinstance(topology, Preset) and "server" not in topology.model_fields_set
    return _changed(request, {"topology.server": as_keys(server)}) if is_default else request


def _knobs(request: Request) -> list[_Knob]:
    scenario = apply_preset(request.scenario)
    hardware = Machine(scenario, build_fabric(scenario.topology)).hardware
    return [_Knob(each, _number(hardware[each.key.rpartition(".")[2]], each.unit)) for each in FITTED]


def _number(value: Any, unit: str) -> float:
    if not unit:
        return float(value)
    parse = parse_time_ps if unit == "us" else parse_rate_bps
    return parse(value) / parse(f"1{unit}")


def _parameter(knob: _Knob, cost: float, error: float) -> dict[str, Any]:
    before, after = knob.setting(knob.cost(knob.start)), knob.setting(cost)
    if math.isinf(error):
        verdict = "no effect"
    elif after != before and np.isclose(cost, knob.bounds, rtol=0.005, atol=0.005).any():
        verdict = "at a bound"
    else:
        verdict = "loose" if error > _LOOSE else "determined"
    relative_error = None if math.isinf(error) else float(error)
    return {
        "key": knob.fitted.key,
        "before": before,
        "after": after,
        "relative_error": relative_error,
        "verdict": verdict,
    }


def _residuals(before: Row, after: Row, measured_s: float) -> dict[str, Any]:
    return {
        "size_bytes": before.size_bytes,
        "measured_s": measured_s,
        "before_s": before.time_s,
        "after_s": after.time_s,
        "residual_before": before.time_s / measured_s - 1,
        "residual_after": after.time_s / measured_s - 1,
        "is_extrapolated": after.is_extrapolated,
    }


def _extent(residuals: Sequence[float]) -> dict[str, float]:
    return {"mean": float(np.abs(residuals).mean()), "max": float(np.abs(residuals).max())}


def _warnings(rows: Sequence[dict[str, Any]], parameters: Sequence[dict[str, Any]]) -> list[str]:
    advice = "Check the scenario's NICs, rates and latencies, and whether NCCL's algorithm was pinned."
    warnings = [
        f"{each['key']} went as far as is plausible, so it may stand in for something else. {advice}"
        for each in parameters
        if each["verdict"] == "at a bound"
    ]
    if sum(abs(row["residual_after"]) - abs(row["residual_before"]) for row in rows) > 0:
        warnings.append("Over all sizes, the fit is worse than the start. Keep the scenario as it is.")
    if poor := sum(abs(row["residual_after"]) > _POOR for row in rows):
        warnings.append(f"The fit misses {poor} of {len(rows)} sizes by over {_POOR:.0%}. {advice}")
    return warnings
