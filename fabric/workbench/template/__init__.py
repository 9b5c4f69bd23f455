"""Starts a policy file from `starter.py`."""

import re
import sys
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.policy.definition import builtin_policies
from fabric.scenario.policy import Policy

_STARTER = Path(__file__).with_name("starter.py")
_IMPORTED = {*sys.stdlib_module_names, "fabric", "matplotlib", "numba", "numpy", "polars", "scipy"}


def new_policy(name: str) -> Path:
    """Write NAME.py, which may be in another folder, and return its path."""
    path = Path(name if name.endswith(".py") else f"{name}.py")
    _check_name(path.name.removesuffix(".py"))
    text = _STARTER.read_text(encoding="utf-8").replace(f"policy.{_STARTER.stem}.", f"policy.{path.stem}.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path}: exists, and is left as it is; choose another name") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; choose another folder") from None
    return path


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise InputError(
            f"{name!r} will not do as a policy's name, which is also a scenario key; use letters, digits, - and _"
        )
    if builtin := builtin_policies().get(name.lower()):
        raise InputError(f"{name} is a built-in policy; choose another name, or start from a copy of {builtin}")
    if name in Policy.model_fields:
        raise InputError(f"policy.{name} is a scenario key, so it cannot hold parameters; choose another name")
    if name in _IMPORTED:
        raise InputError(f"{name}.py would hide the module {name} from scripts beside it; choose another name")
