"""The keys that a sweep varies, and their values."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from fabric.inputs.errors import InputError
from fabric.scenario.overrides import parse_setting

POLICY, SEED, VARIANT = "policy.name", "seed", "variant"
_EXAMPLE = "network.mtu=1024,4096"
# A quote opens text only where a value can begin, so that an apostrophe in a file's name is just that.
_TOKEN = re.compile(r"""(?<![^\s,=\[{])(?:"(?:[^"\\]|\\.)*"|'[^']*')|.""", re.DOTALL)


class Choice(NamedTuple):
    value: Any
    shown: Any  # in JSON, and unlike that of any other choice


def parse_vary(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Each is KEY=V1,V2..., the values being read as --set reads one."""
    vary: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        values = _split(listed)
        if not key or not all(values):
            raise InputError(f"--vary {text}: write it as KEY=V1,V2..., as in {_EXAMPLE}")
        if key in vary:
            raise InputError(f"--vary {key}: is given twice; list all its values in one, as in {_EXAMPLE}")
        # A variant's name is text, as any name is, even if it looks like a number.
        vary[key] = [parse_setting(f"{'name' if key == VARIANT else key}={value}")[1] for value in values]
    return vary


def _split(text: str) -> list[str]:
    """At the commas that are outside quotes and brackets."""
    values, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]


def choices_of(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Choice]]:
    if not isinstance(vary, Mapping) or not vary:
        raise InputError('vary: give a dotted key and its values, as in {"network.mtu": [1024, 4096]}')
    axes = {}
    for key, values in vary.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping | BaseModel)
        if not is_list or not (listed := list(values)):
            raise InputError(f"vary {key}: {values!r} will not do; give a list of one or more values")
        if isinstance(values, set | frozenset):  # their order changes from process to process
            listed.sort(key=lambda value: (value if isinstance(value, int | float) else 0, str(value)))
        names_policies = key == "policy" and not any(isinstance(value, Mapping | BaseModel) for value in listed)
        axes[POLICY if names_policies else str(key)] = _distinct(listed)
    if len(axes) < len(vary):
        raise InputError(f"vary policy: is the same as {POLICY}; keep just one of the two")
    return axes


def _distinct(values: list[Any]) -> list[Choice]:
    """A value that is repeated runs once. Two graphs may differ and yet be shown alike, so those are numbered."""
    choices: dict[str, Choice] = {}
    for number, value in enumerate(values, start=1):
        shown = f"graph {number}" if hasattr(value, "is_directed") else as_json(value)
        choices.setdefault(json.dumps(shown), Choice(value, shown))
    return list(choices.values())


def as_json(value: Any) -> Any:
    return to_jsonable_python(value, exclude_none=True, inf_nan_mode="strings", fallback=_plain_value)


def _plain_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
