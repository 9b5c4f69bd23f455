"""Dotted keys, as in --set and in variants."""

import copy
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from fabric.inputs.errors import InputError
from fabric.scenario.section import Section
from fabric.scenario.topologies import KINDS

_TEXT_KEYS = ("name", "tag", "trace", "path", "cdf", "data_parallel", "log", "match")
_NAMED_TABLES = {("topology", "server"), ("jobs", "model")}  # a name alone stands for {name = ...}
_KEYS_OF_ANY_KIND = {"link_rate", "link_delay", "shape", "server", "servers", "oversubscription", "storage", "sites"}


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, the value being TOML if it reads as such, and plain text otherwise."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set {text}: write it as KEY=VALUE, as in jobs.0.size=64MB")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value
    name = key.rpartition(".")[2]
    is_read = isinstance(parsed, str) or (name == "data_parallel" and isinstance(parsed, list))
    return key, value if name in _TEXT_KEYS and not is_read else parsed


def as_keys(section: Section) -> dict[str, Any]:
    """The keys that were given, and those without which they cannot be read again."""
    keys = section.model_dump(exclude_unset=True, exclude_none=True)
    if "kind" in type(section).model_fields:
        return {"kind": section.kind} | keys  # type: ignore[attr-defined]
    return keys | {"topology": as_keys(section.topology)} if hasattr(section, "topology") else keys


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A table of overrides is merged, key by key; a typed object or a list replaces what was there."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def overridden(keys: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(keys)
    changes = dict(flattened(settings))
    if "policy" in changes and not isinstance(changes["policy"], Section | Mapping):
        changes["policy.name"] = changes.pop("policy")
    if isinstance(result.get("policy"), str):
        result["policy"] = {"name": result["policy"]}
    if isinstance(old := _opened(result.get("topology")), dict):
        result["topology"] = _carried_over(old, changes.get("topology.kind"), changes.get("topology.preset"))
    for key, value in changes.items():
        _assign(result, key, value)
    return result


def _carried_over(topology: dict[str, Any], kind: Any, preset: Any) -> dict[str, Any]:
    """What is left of a topology when the overrides name a kind or a preset."""
    if preset is not None and preset != topology.get("preset"):
        kept = {"nodes"}
    elif isinstance(kind, str) and kind in KINDS and kind != topology.get("kind"):
        kept = _KEYS_OF_ANY_KIND & KINDS[kind].model_fields.keys()
    else:
        return topology
    return {key: value for key, value in topology.items() if key in kept}


def _opened(value: Any) -> Any:
    """A copy that can be changed without touching the original."""
    if isinstance(value, Section):
        return as_keys(value)
    return list(value) if isinstance(value, tuple) else copy.copy(value)


def _assign(keys: dict[str, Any], dotted: str, value: Any) -> None:
    parts = dotted.split(".")
    table: Any = keys
    for depth, part in enumerate(parts):
        parent = ".".join(parts[:depth])
        place: str | int = part
        if isinstance(table, list):
            if not (part.isdecimal() and int(part) < len(table)):
                raise InputError(f"{dotted}: {parent} is a list of {len(table)}; name an entry by its number, from 0")
            place = int(part)
        elif not isinstance(table, dict):
            raise InputError(f"{dotted}: {parent} is a value, not a table; set {parent} itself")
        if depth == len(parts) - 1:
            table[place] = value
        else:
            if isinstance(table, dict) and table.get(part) is None:
                table[part] = [] if part in ("jobs", "flows", "background", "faults") and not depth else {}
            elif (parts[0], part) in _NAMED_TABLES and isinstance(table[place], str):
                table[place] = {"name": table[place]}
            elif (parent, part) == ("scheduler", "log") and isinstance(table[place], str):
                table[place] = {"path": table[place]}
            table[place] = _opened(table[place])
            table = table[place]
