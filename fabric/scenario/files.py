"""Reads a scenario from TOML, an ns-3 config, a bundled name, a dict or typed objects; and writes one."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fabric.inputs.bundled import bundled
from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.files import on_disk, read_text
from fabric.inputs.garbage import collector_paused
from fabric.inputs.ns3.config import is_ns3_config
from fabric.inputs.toml import parse_toml
from fabric.scenario.anchoring import anchored
from fabric.scenario.cells import texts_of
from fabric.scenario.ns3.following import followed, is_imported, making_way
from fabric.scenario.overrides import as_keys, flattened, overridden
from fabric.scenario.refusals import explain
from fabric.scenario.scenario import Scenario
from fabric.scenario.spelling import spelled
from fabric.scenario.traffic import Flow

ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def bundled_scenarios() -> dict[str, Path]:
    return bundled("scenarios", ".toml")


@collector_paused()
def load_scenario(given: ScenarioLike, settings: Mapping[str, Any] | None = None) -> Scenario:
    """The validated scenario, with dotted keys overridden and its paths made absolute."""
    changes = dict(flattened(settings or {}))
    notes: Sequence[str] = ()
    if isinstance(given, Scenario):
        # Flows are frozen, and there may be a million, so they are passed on as they are.
        keys = as_keys(given.model_copy(update={"flows": []})) | {"flows": given.flows}
        source, notes = given._source, given._notes if is_imported(given._notes) else ()
    elif isinstance(given, Mapping):
        keys, source = dict(given), ""
    elif isinstance(given, str | os.PathLike):
        path = _find(given)
        (keys, notes), source = _read_file(path, changes), str(path)
    else:
        raise InputError(f"a scenario is a Scenario, a dict, a path or a bundled name, not {type(given).__name__}")
    if is_imported(notes):
        keys = making_way(keys, changes)
    with located(source):
        try:
            scenario = Scenario.model_validate(overridden(keys, settings) if settings else keys)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        _check_rows(scenario)
    scenario = anchored(scenario, Path(source).absolute().parent if source else Path.cwd())
    with located(source):
        scenario = _with_cells(scenario)
    scenario._source, scenario._notes = source, tuple(notes)
    if is_imported(notes):
        return followed(given if isinstance(given, Scenario) else None, scenario, changes)
    return scenario


def as_toml(scenario: Scenario) -> str:
    """Every key that has a value, defaults included."""
    import tomli_w

    keys = scenario.model_dump(mode="json", exclude_none=True, exclude={"variants", "flows"})
    text = tomli_w.dumps(
        {key: value for key, value in keys.items() if value != []}, multiline_strings=bool(scenario.policy.cells)
    )
    return text + "".join(_flow_as_toml(flow) for flow in scenario.flows)


def _flow_as_toml(flow: Flow) -> str:
    """Several times faster than tomli_w. A flow's values read the same in JSON, but for the delete character."""
    lines = (f"{key} = {_as_json(value)}\n" for key, value in vars(flow).items() if value is not None)
    return "\n[[flows]]\n" + "".join(lines).replace("\x7f", "\\u007f")


def _find(given: str | os.PathLike[str]) -> Path:
    path, names = on_disk(Path(given)), bundled_scenarios()
    if os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, it never raises)
        return path
    if str(given) in names:
        return names[str(given)]
    if path.suffix or len(path.parts) > 1 or os.path.lexists(path):
        return path  # reading it gives the error
    raise InputError(f"{given}: no such file or bundled scenario; {suggest(given, names)}")


def _read_file(path: Path, changes: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Its keys, and notes on reading them."""
    text = read_text(path)
    try:
        with located(path):
            keys = parse_toml(text)
        return (keys if "name" in map(spelled, keys) else {"name": path.stem} | keys), []
    except InputError:
        if not is_ns3_config(text):
            raise
    from fabric.scenario.ns3.reader import read_config

    return read_config(path, changes)


def _check_rows(scenario: Scenario) -> None:
    rows = scenario.output.max_rows
    if (
        scenario.output.fct_file
        and rows != "all"
        and (scenario.jobs or scenario.background or rows < len(scenario.flows))
    ):
        raise InputError(
            'output.max_rows: would sample the messages, and the FCT file lists them all; give "all", or set '
            'output.fct_file to ""'
        )


def _with_cells(scenario: Scenario) -> Scenario:
    """With the text of the notebook cells that it names, so that it can run anywhere and be kept."""
    traffic = scenario.jobs, scenario.flows, scenario.background, scenario.network.classes.values()
    files = {scenario.policy.name, *(each.policy for table in traffic for each in table if each.policy)}
    cells = texts_of(files, scenario.policy.cells or ()) or None
    if cells == scenario.policy.cells:
        return scenario
    return scenario.model_copy(update={"policy": scenario.policy.model_copy(update={"cells": cells})})


def from_here(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Overrides given in a command or a call: a path that exists from the working folder means that file."""

    def anchor(key: str, value: Any) -> Any:
        names_file = key.rpartition(".")[2] in ("trace", "path", "cdf", "log") or (
            key.endswith(("policy.name", ".policy", ".algorithm", ".placement")) and str(value).endswith(".py")
        )
        if not (names_file and isinstance(value, str | os.PathLike) and value):
            return value
        return str(path.absolute()) if os.path.exists(path := on_disk(Path(value))) else value  # noqa: PTH110

    return {key: anchor(key, value) for key, value in settings.items()}
