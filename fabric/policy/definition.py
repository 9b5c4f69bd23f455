"""Reads a policy file: its hooks, its records and what it needs of the fabric."""

import inspect
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fabric.inputs.bundled import bundled
from fabric.inputs.errors import InputError, suggest
from fabric.inputs.files import read_text
from fabric.policy.call import Hook

NEEDS = ("pfc", "marks")
RECORDS = ("Params", "State", "ReceiverState", "HostState", "Header")
_DTYPES = {float: np.float64, int: np.int64, bool: np.bool_}
_WIRE_BYTES_PER_FIELD = 4


@dataclass(frozen=True)
class Policy:
    name: str
    path: Path
    description: str
    needs: tuple[str, ...]
    hooks: dict[Hook, Callable[..., None]]
    records: dict[str, np.ndarray]  # for each of RECORDS, one row of its starting values
    header_bytes: int
    presets: dict[str, dict[str, Any]]
    check_params: Callable[[Any], None] | None


def builtin_policies() -> dict[str, Path]:
    return bundled("policies", ".py")


def load_policy(name: str) -> Policy:
    """A built-in policy by name, or any other by its path. Either way, the file is run."""
    path = Path(name) if name.endswith(".py") else builtin_policies().get(name.lower())
    if path is None:
        raise InputError(f"no policy is called {name!r}; {suggest(name, builtin_policies())} (or name a .py file)")
    names = vars(_run_file(path))
    records = {record: _starting_row(path, record, names.get(record)) for record in RECORDS}
    header = records["Header"].dtype
    header_fields = sum(int(np.prod(header[field].shape)) for field in header.names or ())
    return Policy(
        name=path.stem,
        path=path,
        description=(names["__doc__"] or "").strip().partition("\n")[0],
        needs=_needs(path, names.get("NEEDS", ())),
        hooks=_hooks(path, names),
        records=records,
        header_bytes=_header_bytes(path, names.get("HEADER_BYTES", header_fields * _WIRE_BYTES_PER_FIELD)),
        presets=names.get("PRESETS", {}),
        check_params=names.get("check_params"),
    )


def _run_file(path: Path) -> types.ModuleType:
    source = read_text(path)
    module = types.ModuleType(f"_fabric_policy_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and string annotations look their module up there
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}; the policy is not valid Python") from None
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: loading the policy raised {type(error).__name__}: {error}") from None
    return module


def _needs(path: Path, declared: Any) -> tuple[str, ...]:
    if not isinstance(declared, list | tuple | set):
        raise InputError(f'{path}: NEEDS must be a list, such as ["marks"]')
    for need in declared:
        if need not in NEEDS:
            raise InputError(f"{path}: NEEDS names {need!r}; {suggest(need, NEEDS)}")
    return tuple(sorted(declared))


def _header_bytes(path: Path, declared: Any) -> int:
    if not isinstance(declared, int) or not 0 <= declared <= 1024:
        raise InputError(f"{path}: the header takes {declared!r} bytes; set HEADER_BYTES to a number from 0 to 1024")
    return declared


def _hooks(path: Path, names: dict[str, Any]) -> dict[Hook, Callable[..., None]]:
    known = {hook.function_name: hook for hook in Hook}
    hooks: dict[Hook, Callable[..., None]] = {}
    for name, value in names.items():
        function = getattr(value, "py_func", value)  # the author may have jitted it already
        if not name.startswith("on_") or not inspect.isfunction(function):
            continue
        place = f"{path}, line {function.__code__.co_firstlineno}"
        if name not in known:
            raise InputError(
                f"{place}: {name} is not a hook, and names that start with on_ are kept for hooks; "
                f"{suggest(name, known)}"
            )
        arguments = 1 if known[name] is Hook.START else 2
        if function.__code__.co_argcount != arguments:
            wanted = "the connection alone" if arguments == 1 else "two arguments: the connection's end, and the event"
            raise InputError(f"{place}: {name} must take {wanted}")
        hooks[known[name]] = function
    return hooks


def _starting_row(path: Path, record: str, cls: Any) -> np.ndarray:
    if cls is not None and not inspect.isclass(cls):
        raise InputError(f"{path}: {record} must be a class with a field a line, such as `alpha: float = 1.0`")
    values: dict[str, np.ndarray] = {}
    for base in reversed(cls.__mro__[:-1] if cls else ()):
        annotations = inspect.get_annotations(base, eval_str=True)
        for field in [*annotations, *(name for name in vars(base) if not name.startswith("_"))]:
            values[field] = _starting_value(f"{path}: {record}.{field}", annotations.get(field), getattr(cls, field, 0))
    dtype = np.dtype([(field, value.dtype, value.shape) for field, value in values.items()], align=True)
    row = np.zeros(1, dtype)
    for field, value in values.items():
        row[field] = value
    return row


def _starting_value(place: str, annotation: Any, default: Any) -> np.ndarray:
    if isinstance(default, np.ndarray) and default.size and default.dtype.kind in "biuf":
        return default
    if annotation in _DTYPES and isinstance(default, int | float | np.number):
        return np.array(default, _DTYPES[annotation])
    raise InputError(
        f"{place} must be annotated float, int or bool, as in `alpha: float = 1.0`, "
        "or start as a numpy array of numbers"
    )
