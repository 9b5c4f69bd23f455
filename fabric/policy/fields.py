"""A policy's classes of fields (Params, State, ...) as numpy records."""

import dataclasses
import inspect
from typing import Any

import numpy as np

from fabric.inputs.errors import InputError

_DTYPES = {"float": np.float64, "int": np.int64, "bool": np.bool_}
_EXAMPLE = "as in `alpha: float = 1.0`"


def starting_row(record: str, cls: Any) -> np.ndarray:
    """One row of the class's starting values; with no class, a row of no fields."""
    values = {field: _value(f"{record}.{field}", *declared) for field, declared in _declared(record, cls).items()}
    row = np.zeros(1, np.dtype([(field, value.dtype, value.shape) for field, value in values.items()], align=True))
    for field, value in values.items():
        row[field] = value
    return row


def holds_exactly(dtype: np.dtype, value: Any) -> bool:
    """Whether the field can take the value without changing it."""
    given = np.asarray(value)
    if given.dtype.kind not in "biuf" or given.shape != dtype.shape:
        return False
    with np.errstate(invalid="ignore"):
        return dtype.base.kind == "f" or bool((given.astype(dtype.base) == given).all())


def _declared(record: str, cls: Any) -> dict[str, tuple[Any, Any]]:
    """Each field's annotation and starting value."""
    if cls is None:
        return {}
    if dataclasses.is_dataclass(cls):
        return {field.name: (field.type, _default(field)) for field in dataclasses.fields(cls)}
    if not inspect.isclass(cls) or cls.__init__ is not object.__init__ or cls.__new__ is not object.__new__:
        raise InputError(f"{record} must be a plain class with no __init__, and a field a line, {_EXAMPLE}")
    declared = {}
    for base in reversed(cls.__mro__[:-1]):
        annotations = inspect.get_annotations(base)
        for field in [*annotations, *(name for name in vars(base) if not name.startswith("_"))]:
            declared[field] = annotations.get(field), getattr(cls, field, 0)
    return declared


def _default(field: dataclasses.Field) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return 0 if field.default is dataclasses.MISSING else field.default


def _value(place: str, annotation: Any, default: Any) -> np.ndarray:
    if isinstance(default, np.ndarray) and default.size and default.dtype.kind in "biuf":
        return default
    kind = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    if kind not in _DTYPES:
        raise InputError(f"{place} must be annotated float, int or bool, {_EXAMPLE}, or start as a numpy array")
    if not holds_exactly(np.dtype(_DTYPES[kind]), default):
        raise InputError(f"{place} is annotated {kind}, which cannot hold {default!r}; change one or the other")
    return np.array(default, _DTYPES[kind])
