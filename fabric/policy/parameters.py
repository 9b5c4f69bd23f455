"""A policy's parameters: its defaults, then a preset, then the scenario's own values."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.units import PS_PER_S, parse_rate_bps, parse_size_bytes, parse_time_ps
from fabric.policy.definition import Policy

# A field with a unit in its name is set, like any other quantity, without it: `period_s` as period = "55us".
_PARSERS: dict[str, Callable[[Any], float]] = {
    "_s": lambda text: parse_time_ps(text) / PS_PER_S,
    "_bps": parse_rate_bps,
    "_bytes": parse_size_bytes,
}


def resolve_params(policy: Policy, given: Mapping[str, Any]) -> np.ndarray:
    """One row of the policy's `Params`."""
    table = f"policy.{policy.name}"
    row = policy.records["Params"].copy()
    fields = {_key_of(row.dtype, field): field for field in row.dtype.names or ()}
    for field, value in _preset(policy, given.get("preset")).items():
        if field not in fields.values():
            raise InputError(
                f"{policy.path}: PRESETS sets {field!r}, which is not in Params; {suggest(field, fields.values())}"
            )
        row[field] = value
    for key, value in given.items():
        if key == "preset":
            continue
        if key not in fields:
            raise InputError(f"{table}.{key}: {policy.name} has no such parameter; {suggest(key, fields)}")
        try:
            row[fields[key]] = _value(row.dtype[fields[key]], fields[key].removeprefix(key), value)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{table}.{key}: {error}") from None
    if policy.check_params:
        try:
            policy.check_params(row.view(np.recarray)[0])
        except ValueError as error:
            raise InputError(f"{table}: {error}") from None
    return row


def params_as_keys(row: np.ndarray) -> dict[str, Any]:
    """The scalar parameters as a scenario would give them, where that is exact."""
    keys = {}
    for field in row.dtype.names or ():
        key, value = _key_of(row.dtype, field), row[field][0].tolist()
        unit = field.removeprefix(key)
        written = f"{value!r}{unit[1:]}" if unit in ("_s", "_bps") else value
        with suppress(ValueError):
            if not isinstance(value, list) and _value(row.dtype[field], unit, written) == value:
                keys[key] = written
    return keys


def _key_of(dtype: np.dtype, field: str) -> str:
    suffix = next((suffix for suffix in _PARSERS if field.endswith(suffix)), "")
    return field if dtype[field].shape else field.removesuffix(suffix)


def _preset(policy: Policy, name: Any) -> dict[str, Any]:
    if name is None:
        return {}
    if not isinstance(name, str) or name not in policy.presets:
        raise InputError(f"policy.{policy.name}.preset: there is no {name!r}; {suggest(name, policy.presets)}")
    return policy.presets[name]


def _value(dtype: np.dtype, unit: str, given: Any) -> Any:
    if unit:
        return _PARSERS[unit](given)
    value = np.asarray(given)
    kinds, wanted = {"b": ("b", "true or false"), "f": ("iuf", "a number")}.get(
        dtype.base.kind, ("iu", "a whole number")
    )
    if value.dtype.kind not in kinds or value.shape != dtype.shape or np.isnan(value).any():
        shape = f"an array of shape {list(dtype.shape)}, each " if dtype.shape else ""
        raise ValueError(f"{given!r} will not do; give {shape}{wanted}")
    return value
