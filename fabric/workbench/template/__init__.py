"""Starts a policy file from `starter.py`."""

import sys
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.policy.definition import check_name

_STARTER = Path(__file__).with_name("starter.py")
_IMPORTED = {*sys.stdlib_module_names, "fabric", "matplotlib", "numba", "numpy", "polars", "scipy"}


def new_policy(name: str) -> Path:
    """Write NAME.py, which may be in another folder, and return its path."""
    path = Path(name if name.endswith(".py") else f"{name}.py")
    check_name(path.name.removesuffix(".py"))
    if path.stem in _IMPORTED:
        raise InputError(f"{path} would hide the module {path.stem} from scripts beside it; choose another name")
    text = _STARTER.read_text(encoding="utf-8").replace(f"policy.{_STARTER.stem}.", f"policy.{path.stem}.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path}: exists, and is left as it is; choose another name") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; choose another folder") from None
    return path
