"""Random changes to good scenarios, drawn from the schema: values that a key takes, and values that none does."""

import copy
import datetime
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import numpy as np

import fabric
from docs.generate_keys import tables, types_of, words_for
from fabric.scenario.topologies import KINDS
from fabric.scenario.values import Share, Takes
from tests.commands import listed

_JOB = {"ranks": 2, "size": "1kB"}
_TOPOLOGIES = [
    {"kind": "star", "hosts": 4},
    {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 2, "storage": {"targets": 1}},
    {"kind": "rail", "servers": 2, "server": "dgx-a100", "sites": {"link_delay": "1us"}},
    {"kind": "fat-tree", "k": 4},
    {"kind": "dragonfly-plus", "servers": 4, "servers_per_cell": 2, "leaves_per_cell": 1, "spines_per_cell": 1},
    {"kind": "torus", "shape": [2, 2]},
    {"kind": "tofu", "shape": [1, 1, 1]},
    {"kind": "graph", "hosts": ["a", "b"], "links": [{"ends": ["a", "s"]}, {"ends": ["s", "b"]}]},
    *({"preset": name, "nodes": 2} for name in listed()["presets"]),
]
_TRAFFIC = [
    {"jobs": [_JOB], "policy": "timely", "network": {"ecn": True, "watchdog": True}},
    {"jobs": [{"ranks": 2, "model": "dlrm"}], "duration": "1us"},
    {"flows": [{"src": 0, "dst": 1, "size": 1}], "faults": [{"host": 1, "until": "1us"}]},
    {"background": [{"load": 0.5, "size": "1kB", "stop": "5us"}], "policy": {"dcqcn": {"gain": 0.5}}},
    {"scheduler": {"arrivals": {"jobs": 2, "over": "1s", "ranks": [2], "duration": "1s"}, "traffic": [{"size": 1}]}},
    {"scheduler": {"log": "jobs.swf", "traffic": [{"model": "dlrm"}], "failures": {"host_mtbf": "1h"}}},
]
_USUAL = [
    *(
        0,
        1,
        2,
        3,
        4,
        8,
        64,
        0.5,
        10**7,
        10**13,
        2**63 - 1,
        True,
        False,
        "2",
        "2:1",
        "host1",
        "leaf0",
        "dcqcn",
        "mine.py",
    ),
    *("1B", "4kB", "10TB", "1kbps", "10Gbps", "100Tbps", "0s", "1ps", "1us", "1ms", "10s", "30d", "1e11s"),
    *([0], [0, 1], [True, False], 'é"\\\n\x7f', {}, {"seed": 2}),
]


def _nested(depth, wrap):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


_ENDLESS = {}
_ENDLESS["a"] = _ENDLESS
NEVER_NUMBERS = [math.nan, math.inf, -math.inf, "nan", "inf", "1e999", True, np.True_, -1, 2**64, 10**400, 10**5000]
_ODD = [
    *NEVER_NUMBERS,
    *(
        None,
        "",
        " ",
        ".",
        "a.b",
        "\0",
        "\ud800",
        "9" * 5000,
        "1,5",
        "1.000",
        "1:0",
        "\N{SUPERSCRIPT TWO}",
        "-0",
        b"1",
        1j,
    ),
    *([], [[]], [None], [{}], (1, 2), {1}, {1: 2}, {"": 1}, {"a": None}, {"a": {"b": math.inf}}, {"\ud800": {"a": 1}}),
    *(range(2), range(10**30), np.arange(2), np.eye(2), np.float32(0.5), np.int8(2), Decimal("NaN"), Path("a"), str),
    *(datetime.date(2020, 1, 1), object(), fabric.Star(hosts=2), fabric.Job(**_JOB), fabric.Server(name="dgx-h100")),
    *(_nested(3000, lambda inner: [inner]), _nested(3000, lambda inner: {"a": inner}), _ENDLESS),
]


def good_scenario(rng):
    return copy.deepcopy({"topology": rng.choice(_TOPOLOGIES), **rng.choice(_TRAFFIC)})


def change(keys, rng, odd_share=0.4):
    """A dotted key of this scenario, and a value for it."""
    path, hint, held = [], fabric.Scenario, keys
    while (inner := _step(hint, held, rng)) and (not path or rng.random() < 0.93):
        part, hint = inner
        path.append(str(part))
        held = held[part] if isinstance(held, list) else held.get(part) if isinstance(held, dict) else None
    dotted = ".".join(path)
    return dotted, rng.choice(_ODD) if rng.random() < odd_share else _value(hint, rng)


def _bare(hint):
    """Without None and marks; but a value that reads itself keeps its mark."""
    parts = [part for part in get_args(hint) if part is not type(None)]
    if get_origin(hint) is Annotated:
        return hint if isinstance(parts[1], Takes) else _bare(parts[0])
    return _bare(parts[0]) if len(parts) == 1 and type(None) in get_args(hint) else hint


def _step(hint, held, rng):
    hint = _bare(hint)
    if fabric.Star in get_args(hint):
        hint = KINDS.get(held.get("kind")) or rng.choice([fabric.Preset, fabric.SpineLeaf, fabric.Rail, fabric.Tofu])
    if get_origin(hint) is list:
        return (0, get_args(hint)[0]) if isinstance(held, list) and held else None
    if get_origin(hint) is dict:
        return rng.choice(["leaf", "54.4Gbps", "Name"]), get_args(hint)[1]
    if hint not in tables():
        return None
    types = _TYPES[hint]
    present = [key for key in types if isinstance(held, dict) and isinstance(held.get(key), dict | list)]
    key = rng.choice(present if present and rng.random() < 0.5 else list(types))
    return key, types[key]


def _value(hint, rng):
    bare = _bare(hint)
    if get_origin(bare) is Literal:
        return rng.choice(get_args(bare))
    if get_origin(bare) in (list, tuple):
        return [_value(get_args(bare)[0], rng) for _ in range(rng.randint(1, 3))]
    if get_origin(bare) is Annotated:
        words = words_for(bare)
        limits = [float(word.replace(",", "")) for word in re.findall(r"(?<= )[\d,.e+-]*\d(?= |$)", words)]
        usual = [*_USUAL, *limits, *re.findall(r'"(.*?)"', words)]
        return next((each for each in rng.sample(usual, len(usual)) if takes(get_args(bare)[1], each)), None)
    if bare in tables():
        required = [key for key, field in bare.model_fields.items() if field.is_required()]
        return {key: _value(_TYPES[bare][key], rng) for key in [*required, rng.choice(list(_TYPES[bare]))]}
    return rng.choice(_TOPOLOGIES)


def takes(mark, value):
    try:
        mark(value)
    except ValueError:
        return False
    return True


_TYPES = {section: types_of(section) for section in tables()}
_TYPES[next(section for section in _TYPES if section.__name__ == "Traffic")] |= _TYPES[fabric.Job]
_TYPES[fabric.Policy] |= {"dcqcn": dict[str, Share]}
