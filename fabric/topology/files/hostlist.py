"""Slurm's lists of names, such as n[001-016,020],login1 and rack[1-2]n[0-3]."""

import math
import re
from itertools import product

from fabric.inputs.errors import InputError
from fabric.topology.fabric import MAX_HOSTS

MAX_NAME_CHARACTERS = 255
_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])++")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")


def expand(hostlist: str) -> list[str]:
    """The names in order, each once. A range is padded with zeros as its first number is."""
    if _ITEM.sub("", hostlist).replace(",", "").strip():
        raise InputError(f"the brackets of {hostlist[:60]!r} do not match; write it like n[01-16,20]")
    names: list[str] = []
    for item in _ITEM.findall(hostlist):
        pieces = re.split(r"\[(.*?)\]", item)
        ranges = [[_range(text) for text in inside.split(",")] for inside in pieces[1::2]]
        widths = (max(max(width, len(str(numbers[-1]))) for numbers, width in each) for each in ranges)
        if sum(map(len, pieces[::2])) + sum(widths) > MAX_NAME_CHARACTERS:
            raise InputError(
                f"{item[:60]!r} is over the limit of {MAX_NAME_CHARACTERS} characters; part names by commas"
            )
        if len(names) + math.prod(sum(len(numbers) for numbers, _ in each) for each in ranges) > MAX_HOSTS:
            raise InputError(f"{item[:60]!r} is over the limit of {MAX_HOSTS:,} names; check its ranges")
        choices = [[piece] for piece in pieces]
        choices[1::2] = [[f"{n:0{width}}" for numbers, width in each for n in numbers] for each in ranges]
        names += map("".join, product(*choices))
    return list(dict.fromkeys(names))


def _range(text: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(text)
    if match is None or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"[{text[:60]}] is not a number or a rising range; write it like n[01-16,20]")
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])
