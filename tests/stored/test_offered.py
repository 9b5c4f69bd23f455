"""What a release offers keeps working in every later one. offered.txt lists it: add to that, and never remove."""

import inspect
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

import fabric
import fabric.policy
from fabric.cli.main import app
from fabric.jit.records import fields_of
from fabric.policy.definition import load_policy
from tests.commands import listed

LISTED = Path(__file__).with_name("offered.txt")


def arguments(function):
    """One that can be given by position keeps its place."""
    named = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return [each.name + f"@{place}" * (each.kind is not each.KEYWORD_ONLY) for place, each in enumerate(named)]


def members(name, value):
    if inspect.isfunction(value):
        yield name, arguments(value)
    elif issubclass(value, BaseModel):
        yield name, list(value.model_fields)
        for key, field in value.model_fields.items():
            for table in inner_tables(field.annotation):
                yield from members(f"{name}.{key}", table)
    else:
        own = {key: each for cls in value.__mro__ if "fabric" in cls.__module__ for key, each in vars(cls).items()}
        methods = {key: each for key, each in own.items() if inspect.isfunction(each) and key[0] != "_"}
        yield name, sorted(key for key in {*own, *fields_of(value), *inspect.get_annotations(value)} if key[0] != "_")
        yield from ((f"{name}.{key}", arguments(method)) for key, method in methods.items())


def flags(name, command):
    yield name, [flag for option in command.params for flag in option.opts if flag[0] == "-"]
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{name}/{word}", inner)


def inner_tables(annotation):
    """Those of a scenario that have no public class of their own."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel) and annotation.__name__ not in fabric.__all__:
        yield annotation
    for part in get_args(annotation):
        yield from inner_tables(part)


def offered():
    for module in (fabric, fabric.policy):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from flags("fabricsim", typer.main.get_command(app))
    yield from ((f"list/{kind}", names) for kind, names in listed().items())
    for name in listed()["policies"]:
        policy = load_policy(name)
        parameters = policy.records["Params"].dtype.names or ()
        yield f"policy/{name}", [*parameters, *(f"preset={preset}" for preset in policy.presets)]


def pairs(groups):
    return {(owner, name) for owner, names in groups for name in ("", *names)}


def test_what_was_offered_is_there_and_nothing_is_offered_by_accident():
    promised = pairs((owner, names) for owner, *names in map(str.split, LISTED.read_text().splitlines()))
    now = pairs(offered())
    assert sorted(promised - now) == [], "programs may use these: put them back"
    assert sorted(now - promised) == [], "list these, if they are worth keeping for ever"
