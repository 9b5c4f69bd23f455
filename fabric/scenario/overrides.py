"""Dotted keys, as in --set and in variants."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomli

from fabric.inputs.errors import InputError
from fabric.inputs.toml import TypedFloat
from fabric.scenario.errors import shown
from fabric.scenario.graphs import is_graph, keys_of_graph
from fabric.scenario.section import Section
from fabric.scenario.spelling import name_among, parts_of, respelled
from fabric.scenario.topologies import KINDS, bundled_presets

_TEXT_KEYS = ("name", "tag", "trace", "path", "cdf", "data_parallel", "log", "reference", "match", "traffic_class")
_LISTS_OF_TABLES = {("jobs",), ("flows",), ("background",), ("faults",), ("scheduler", "traffic")}
# Tables for which a value alone will do, by the scenario's table that they are in; and the key that it stands for.
_SHORT_KEYS = {
    ("policy", "policy"): "name",
    ("topology", "server"): "name",
    ("jobs", "model"): "name",
    ("scheduler", "model"): "name",
    ("scheduler", "log"): "path",
    ("scheduler", "reference"): "path",
    ("network", "ecn"): "enabled",
}
_KEYS_OF_ANY_KIND = {"link_rate", "link_delay", "shape", "server", "servers", "oversubscription", "storage", "sites"}


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, the value being TOML if it reads as such, and plain text otherwise."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set {text}: write it as KEY=VALUE, as in jobs.0.size=64MB")
    parts = parts_of(key)
    key = ".".join(parts)
    try:
        (parsed,) = tomli.loads(f"value = {value}", parse_float=TypedFloat).values()
    except (ValueError, RecursionError):
        return key, value
    is_read = isinstance(parsed, str | dict) or (parts[-1] == "data_parallel" and isinstance(parsed, list))
    return key, value if parts[-1] in _TEXT_KEYS and not is_read else parsed


def as_keys(section: Section) -> dict[str, Any]:
    """The keys that were given, and those without which they cannot be read again."""
    keys = section.model_dump(exclude_unset=True, exclude_none=True, exclude={"variants", "schemes", "topology"})
    fields = vars(section)
    if "kind" in fields:
        return {"kind": fields["kind"]} | keys
    if "topology" in fields:  # a variant may hold typed objects, which replace where their keys would merge
        return keys | {
            "topology": as_keys(fields["topology"]),
            "variants": fields["variants"],
            "schemes": fields["schemes"],
        }
    return keys


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A table of overrides is merged, key by key; a typed object or a list replaces what was there."""
    if not isinstance(settings, Mapping):
        raise InputError(f'settings: {shown(settings)} will not do; give a dict, as in {{"network.mtu": 1024}}')
    for key, value in settings.items():
        dotted = ".".join(parts_of(prefix + (key if isinstance(key, str) else shown(key))))
        if isinstance(value, Mapping) and value:
            yield from flattened(value, f"{dotted}.")
        else:
            yield dotted, value


def overridden(keys: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    result = respelled(keys)
    changes = dict(flattened(settings))
    if "policy" in changes and not isinstance(changes["policy"], Section | Mapping):
        changes["policy.name"] = changes.pop("policy")  # so that the tables of parameters stay
    if any(key in changes for key in ("topology.kind", "topology.preset")):
        old = _opened(result.get("topology"), ["topology"])
        result["topology"] = _carried_over(old if isinstance(old, dict) else {}, changes)
    for key, value in changes.items():
        _assign(result, key, value)
    return result


def _carried_over(topology: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """What is left of a topology when the overrides name a kind or a preset."""
    preset, kind = changes.get("topology.preset"), name_among(changes.get("topology.kind"), KINDS)
    old_preset = name_among(topology.get("preset"), bundled_presets())
    if preset is not None and not (old_preset and name_among(preset, [old_preset])):
        kept = {"nodes"}
    elif kind and kind != name_among(topology.get("kind"), KINDS):
        kept = _KEYS_OF_ANY_KIND & KINDS[kind].model_fields.keys()
    else:
        return topology
    return {key: value for key, value in topology.items() if key in kept}


def _opened(value: Any, path: Sequence[str]) -> Any:
    """What stands at `path`, as a dict or a list that can be changed without touching the original, if it is one."""
    if value is None or (tuple(path) == ("network", "watchdog") and isinstance(value, bool)):
        return [] if tuple(path) in _LISTS_OF_TABLES else {}
    if isinstance(value, Section):
        return as_keys(value)
    if isinstance(value, Mapping):
        return respelled(value, path)
    if isinstance(value, list | tuple):
        return list(value)
    if is_graph(value):
        return keys_of_graph(value)
    return {key: value} if (key := _SHORT_KEYS.get((path[0], path[-1]))) else value


def _assign(keys: dict[str, Any], dotted: str, value: Any) -> None:
    parts = parts_of(dotted)
    table: Any = keys
    for depth, part in enumerate(parts):
        parent = ".".join(parts[:depth])
        place: Any = part
        if isinstance(table, list):
            if not (part.isdecimal() and len(part) < 20 and int(part) < len(table)):
                raise InputError(f"{dotted}: {parent} is a list of {len(table)}; name an entry by its number, from 0")
            place = int(part)
        elif not isinstance(table, dict):
            raise InputError(f"{dotted}: {parent} is a value, not a table; set {parent} itself")
        if depth == len(parts) - 1:
            table[place] = value
        else:
            table[place] = _opened(table[place] if isinstance(table, list) else table.get(part), parts[: depth + 1])
            table = table[place]
