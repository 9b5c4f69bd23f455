"""Reads a scenario from a file, a bundled name, a dict or typed objects; and writes one."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fabric.inputs.bundled import bundled
from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.files import read_text
from fabric.scenario.overrides import as_keys, overridden
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import explain

ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def bundled_scenarios() -> dict[str, Path]:
    return bundled("scenarios", ".toml")


def load_scenario(given: ScenarioLike, settings: Mapping[str, Any] | None = None) -> Scenario:
    """The validated scenario, with dotted keys overridden and its paths made absolute."""
    if isinstance(given, Scenario):
        keys, source = as_keys(given), given._source
    elif isinstance(given, Mapping):
        keys, source = dict(given), ""
    elif isinstance(given, str | os.PathLike):
        path = _find(given)
        keys, source = {"name": path.stem} | _read_toml(path), str(path)
    else:
        raise InputError(f"a scenario is a Scenario, a dict, a path or a bundled name, not {type(given).__name__}")
    with located(source):
        try:
            scenario = Scenario.model_validate(overridden(keys, settings) if settings else keys)
        except ValidationError as error:
            raise InputError(explain(error)) from None
    scenario = _anchored(scenario, Path(source).absolute().parent if source else Path.cwd())
    scenario._source = source
    return scenario


def as_toml(scenario: Scenario) -> str:
    """Every key that has a value, defaults included."""
    import tomli_w

    keys = scenario.model_dump(mode="json", exclude_none=True, exclude={"variants"})
    return tomli_w.dumps({key: value for key, value in keys.items() if value != []})


def _find(given: str | os.PathLike[str]) -> Path:
    path, names = Path(given), bundled_scenarios()
    if os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, it never raises)
        return path
    if str(given) in names:
        return names[str(given)]
    if path.suffix or len(path.parts) > 1 or os.path.isdir(path):  # noqa: PTH112
        return path  # reading it gives the error
    raise InputError(f"{given}: no such file or bundled scenario; {suggest(given, names)}")


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        advice = 'text and quantities need quotes, as in size = "64MB"'
        raise InputError(f"{path}: not valid TOML: {error}; {advice}") from None


def _anchored(scenario: Scenario, folder: Path) -> Scenario:
    def anchor(section: Any, key: str) -> Any:
        path = getattr(section, key, None)
        return section.model_copy(update={key: type(path)(_absolute(path, folder))}) if path else section

    changes: dict[str, Any] = {"topology": anchor(scenario.topology, "path")}
    if scenario.jobs:
        changes["jobs"] = [anchor(job, "trace") for job in scenario.jobs]
    if scenario.policy.name.endswith(".py"):
        changes["policy"] = anchor(scenario.policy, "name")
    return scenario.model_copy(update=changes)


def _absolute(path: Path | str, folder: Path) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111 (unlike Path.expanduser, it never raises)


def from_here(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Overrides given in a command or a call: a path that exists from the working folder means that file."""

    def anchor(key: str, value: Any) -> Any:
        names_file = key.rpartition(".")[2] in ("trace", "path") or (
            key == "policy.name" and str(value).endswith(".py")
        )
        if names_file and isinstance(value, str | os.PathLike) and os.path.exists(value):  # noqa: PTH110
            return str(Path(value).absolute())
        return value

    return {key: anchor(key, value) for key, value in settings.items()}
