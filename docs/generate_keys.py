"""Writes docs/reference/keys.md from the scenario's schema and the built-in policies: python -m docs.generate_keys"""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from fabric.inputs.units import format_rate, format_time
from fabric.policy.definition import Policy, builtin_policies, load_policy
from fabric.scenario.scenario import Scenario
from fabric.scenario.section import Section
from fabric.scenario.topologies import Preset
from fabric.scenario.values import COUNT, TEXT, Chosen, Entries, Takes, one_of

PAGE = Path(__file__).parent / "reference" / "keys.md"
_INTRODUCTION = f"""# Scenario keys

Every key, by table; [Scenarios](../guide/scenarios.md) is the guide. A size, a rate or a time has
[a unit](formats.md#quantities), as in `"64MB"`, `"100Gbps"` or `"1us"`. A count is {COUNT.words}, and a text is
{TEXT.words.removeprefix("a text ")}. [The model](../internals/model.md#defaults) gives the defaults that are derived.

This page is written by `python -m docs.generate_keys`, from `fabric/scenario/` and `policies/`.
"""
_GUIDES = {
    "topology": "fabrics.md",
    "topology.file": "fabrics.md#your-own-cabling",
    "network": "fabrics.md#technologies",
    "policy": "policies.md",
    "jobs": "workloads.md",
    "jobs.model": "workloads.md#models",
    "jobs.nccl": "workloads.md#collectives",
    "jobs.mpi": "workloads.md#collectives",
    "background": "workloads.md#background-flows",
    "faults": "fabrics.md#faults",
    "scheduler": "cluster.md",
    "hybrid": "engines.md#the-hybrid-engine",
    "output": "results.md",
}
# A policy's field with one of these endings is set without it: what it then takes, and how that is written.
_UNITS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "_s": ("a time", lambda time_s: f'"{format_time(time_s).replace(" ", "")}"'),
    "_bps": ("a rate", lambda rate_bps: f'"{format_rate(rate_bps).replace(" ", "")}"' if rate_bps else "0"),
    "_bytes": ("a size", str),
}
_UNITLESS: dict[type, tuple[str, Callable[[Any], str]]] = {
    bool: ("true or false", json.dumps),
    int: ("a whole number", str),
    float: ("a number", "{:g}".format),
}


class Table(NamedTuple):
    section: type[Section]
    path: str  # where it first stands
    is_listed: bool

    @property
    def kinds(self) -> tuple[str, ...]:
        kind = self.section.model_fields.get("kind")
        return get_args(kind.annotation) if kind else ()

    @property
    def heading(self) -> str:
        if self.kinds:
            return "`preset`" if self.section is Preset else " and ".join(f'`kind = "{kind}"`' for kind in self.kinds)
        return "Top level" if not self.path else f"`[[{self.path}]]`" if self.is_listed else f"`[{self.path}]`"

    def link(self, text: str) -> str:
        return f"[{text}](#{re.sub(r'[^-a-z_ ]', '', self.heading.lower()).replace(' ', '-')})"


@cache
def tables() -> dict[type[Section], Table]:
    """In the page's order."""
    found: dict[type[Section], Table] = {}

    def visit(hint: Any, path: str, is_listed: bool) -> None:
        if not (inspect.isclass(hint) and get_origin(hint) is None and issubclass(hint, Section)):
            for part in get_args(hint):
                visit(part, f"{path}.NAME" if get_origin(hint) is dict else path, is_listed or get_origin(hint) is list)
        elif hint not in found:
            found[hint] = Table(hint, path, is_listed)
            # What a tier may set again is described under the network.
            for key, own in sorted(types_of(hint).items(), key=lambda item: "dict[" in str(item[1])):
                visit(own, f"{path}.{key}".lstrip("."), False)

    visit(Scenario, "", False)
    return found


def types_of(section: type[Section]) -> dict[str, Any]:
    """Its own keys first, and then those that it shares. A topology's kind is in its heading."""
    hints = get_type_hints(section, include_extras=True)
    keys = [key for base in section.__mro__ for key in inspect.get_annotations(base) if key in section.model_fields]
    return {key: hints[key] for key in keys if key != "kind"}


def meaning_of(section: type[Section], key: str) -> str:
    owner = next(base for base in section.__mro__ if key in inspect.get_annotations(base))
    if key not in _texts_in(owner):
        raise LookupError(f"{owner.__name__}.{key} has no description; write one under it, as a docstring")
    return _texts_in(owner)[key]


@cache
def _texts_in(section: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(section)).body
    texts = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                texts[key] = " ".join(text.split())
    return texts


def words_for(hint: Any) -> str:
    """What a key of this type takes. A type with no stated limits is an error."""
    bare, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    origin, parts = get_origin(bare), [part for part in get_args(bare) if part is not NoneType]
    match marks:
        case [Takes() as takes]:
            return {COUNT: "a count", TEXT: "a text"}.get(takes, takes.words)
        case [Chosen()]:
            return one_of(parts).words
        case [Entries(least=least, most=most)]:
            count = f"{most:,}" if least == most else f"{least} to {most:,}" if least else f"up to {most:,}"
            if origin is dict:
                return f"{count} by name, each {words_for(parts[1])}"
            return f"a list of {count}, each {words_for(parts[0])}"
    if origin in (Union, UnionType):
        return words_for(parts[0]) if len(parts) == 1 else "a [table](#topology)"
    if origin is tuple:
        return f"a list of {len(parts)}, each {words_for(parts[0])}"
    if origin is dict and get_args(parts[0])[1:] == (Chosen(),):
        return f"a table with any of {words_for(parts[0])}"
    if bare not in tables():
        raise LookupError(f"{hint} has no limits; use a type from fabric/scenario/values.py")
    return f"a {tables()[bare].link('table')}" + (f", or just its `{bare._short_key}`" if bare._short_key else "")


def _rows(section: type[Section]) -> Iterator[list[str]]:
    for key, hint in types_of(section).items():
        field = section.model_fields[key]
        meaning, _, default = meaning_of(section, key).partition(" Default: ")
        if field.is_required():
            default = "required"
        elif not default and field.default_factory is None and field.default is not None:
            default = f"`{json.dumps(field.default)}`"
        takes = re.sub(r'("[^"]*")', r"`\1`", words_for(hint))
        yield [f"`{key}`", takes, default.removesuffix("."), meaning.removesuffix(".")]


def _section(table: Table) -> Iterator[str]:
    if table.section is next(each.section for each in tables().values() if each.kinds):
        yield f"## `[topology]`\n\nIt has one `kind`, or a `preset`. {_guide('topology')}"
    yield f"{'###' if table.kinds or '.' in table.path else '##'} {table.heading}"
    summary = " ".join(str(table.section.__doc__).split())
    yield f"{summary} {_guide('.'.join([table.path, *table.kinds]))}".strip()
    yield _markdown(["Key", "Takes", "Default", "Meaning"], list(_rows(table.section)))


def _guide(path: str) -> str:
    return f"See [the guide](../guide/{_GUIDES[path]})." if path in _GUIDES else ""


def _policy(policy: Policy) -> Iterator[str]:
    """A parameter's note is the comment beside its declaration. Arrays, such as a network's weights, are left out."""
    params = policy.path.read_text(encoding="utf-8").partition("class Params:")[2].partition("\n\n\n")[0]
    notes = dict(re.findall(r"^    (\w+):.*?  # (.*)$", params, re.MULTILINE))
    defaults, rows = policy.records["Params"], []
    presets = {name: keys for name, keys in policy.presets.items() if keys}
    for field in defaults.dtype.names or ():
        if defaults.dtype[field].shape:
            continue
        default, unit = defaults[field][0].item(), next(filter(field.endswith, _UNITS), "")
        takes, written = _UNITS[unit] if unit else _UNITLESS[type(default)]
        changed = [f"`{written(keys[field])}`" if field in keys else "" for keys in presets.values()]
        rows.append([f"`{field.removesuffix(unit)}`", takes, f"`{written(default)}`", *changed, notes.get(field, "")])
    if rows:
        usual = "".join(f", `{name}`" for name in policy.presets if name not in presets)
        yield f"### `[policy.{policy.name}]`"
        yield f"{policy.description} See [{policy.path.name}](../../policies/{policy.path.name})."
        yield _markdown(["Key", "Takes", f"Default{usual}", *(f"`{name}`" for name in presets), "Note"], rows)


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |".replace("  ", " ") for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def page() -> str:
    # The kinds of topology come before the tables that they share.
    order = list(dict.fromkeys(table.path.partition(".")[0] for table in tables().values()))
    ordered = sorted(tables().values(), key=lambda table: (order.index(table.path.partition(".")[0]), not table.kinds))
    parts = [_INTRODUCTION.strip(), *(part for table in ordered for part in _section(table))]
    parts += [
        "## Built-in policies",
        "Each table also takes a `preset`: one of the names that head its columns. Its own keys then win. A blank "
        "under a preset is the default.",
    ]
    parts += [part for name in builtin_policies() for part in _policy(load_policy(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
