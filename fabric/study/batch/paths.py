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
_NAME_NO_INPUT = ("flows", "variants")  # there may be a million flows, and a run ignores the variants
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share/zoneinfo")
_INSTALLED = ("site-packages", "dist-packages", ".dist-info", ".egg-info")


def with_paths(scenario: Scenario, change: Callable[[str], str]) -> Scenario:
    """With `change` applied to every value that is an absolute path, as loading makes those of all files."""
    return _changed(scenario, lambda path: type(path)(change(os.fspath(path))))


def named_paths(scenario: Scenario) -> list[Path]:
    """The values that are surely inputs. Other text may just look like a path."""
    found: list[Path] = []

    def note(path: Path | str) -> Path | str:
        if isinstance(path, Path) or path.endswith(".py"):
            found.append(Path(path))
        return path

    _changed(scenario, note)
    return found


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, BaseModel):
        old = {key: item for key, item in value if key not in _NAME_NO_INPUT}
        new = {key: item for key, item in _changed(old, change).items() if item != old[key]}
        return value.model_copy(update=new) if new else value
    if isinstance(value, dict):
        return {key: _changed(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_changed(item, change) for item in value)
    return change(value) if isinstance(value, str | Path) and os.fspath(value).startswith("/") else value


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
    """Whether a canonical path is outside fabricsim, Python, its libraries and the system."""
    return not (f"{path}/".startswith(_not_users()) or any(part.endswith(_INSTALLED) for part in path.split("/")))


@cache
def _not_users() -> tuple[str, ...]:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    roots = [PACKAGE, cache_folder(), *bundled_files().values(), *libraries, *_SYSTEM]
    return tuple(f"{os.path.realpath(root)}/" for root in roots)
