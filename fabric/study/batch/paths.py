"""The paths in a scenario, under whichever keys; and which files on a machine are the user's own."""

import os
import sysconfig
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import fabric
from fabric.inputs.bundled import bundled
from fabric.native.cache import cache_folder
from fabric.scenario.scenario import Scenario

PACKAGE = Path(fabric.__file__).resolve().parent
_BUNDLED = {"policies": "", "scenarios/presets": ".toml", "scenarios/models": ".toml"}
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share/zoneinfo")
_INSTALLED = ("site-packages", "dist-packages", ".dist-info", ".egg-info")


def with_paths(scenario: Scenario, change: Callable[[str], str]) -> Scenario:
    """With `change` applied to every input's path. Loading has made them all absolute."""
    return _changed(scenario, cache(change), is_untyped=False)


def named_paths(scenario: Scenario) -> list[Path]:
    found: list[Path] = []

    def note(path: str) -> str:
        found.append(Path(path))
        return path

    with_paths(scenario, note)
    return found


def _changed(value: Any, change: Callable[[str], str], is_untyped: bool) -> Any:
    """A path is a `Path`, a Python file, or under a key with no type. A name or a tag may just look like one."""
    if isinstance(value, str | Path):
        text = os.fspath(value)
        is_path = text.startswith("/") and (is_untyped or isinstance(value, Path) or text.endswith(".py"))
        return type(value)(change(text)) if is_path and "\0" not in text else value
    if type(value) in (list, tuple):
        return type(value)(_changed(item, change, is_untyped) for item in value)
    if isinstance(value, dict):
        return {key: _changed(item, change, is_untyped) for key, item in value.items()}
    if type(value) is int or not isinstance(value, BaseModel):
        return value
    extra = value.model_extra or {}
    old = {key: item for key, item in (vars(value) | extra).items() if item is not None and key != "variants"}
    new = {key: _changed(item, change, key in extra) for key, item in old.items()}
    return value if new == old else value.model_copy(update={key: new[key] for key in new if new[key] != old[key]})


def canonical(path: str | Path) -> str:
    """One spelling for a file. If it is itself a link it keeps its name, from which readers take ranks and formats."""
    folder, name = os.path.split(path)
    is_folder = os.path.isdir(path)  # noqa: PTH112 (unlike Path.is_dir, it never raises)
    return os.path.realpath(path) if is_folder else str(Path(os.path.realpath(folder), name))


@cache
def bundled_files() -> dict[str, Path]:
    """Those that a scenario can use by a mere name."""
    return {
        f"{folder}/{path.name}": path
        for folder, suffix in _BUNDLED.items()
        for path in bundled(folder, suffix).values()
        if path.is_file() and not path.name.startswith(".")
    }


def is_users(path: str) -> bool:
    """Whether a path is outside fabricsim, Python, its libraries and the system."""
    return not (f"{path}/".startswith(_not_users()) or any(part.endswith(_INSTALLED) for part in path.split("/")))


@cache
def _not_users() -> tuple[str, ...]:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    roots: list[str | Path] = [PACKAGE, cache_folder(), *bundled_files().values(), *libraries, *_SYSTEM]
    return tuple(f"{os.path.realpath(root)}/" for root in roots)
