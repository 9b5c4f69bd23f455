"""TOML as people type and paste it."""

import re
from itertools import chain
from typing import Any
from unicodedata import normalize

import tomli  # the standard library's parser, but compiled, and so a few times faster

from fabric.inputs.errors import InputError
from fabric.inputs.text import MAX_NESTING, tidied
from fabric.inputs.units import quoted

_TOO_DEEP = f"nests over the limit of {MAX_NESTING} levels; look for brackets or dotted keys that were repeated"
# Looked for beforehand, since the parser takes quadratic time over one.
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING}}}""")
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019", '"""\'\'')
_FIXES = (  # by what the line looks like
    (r"=\s*[-+]?\d+(?:[, ]\d+)+\s*(?:#|$)", "write numbers with a decimal point and no thousands separator"),
    (r"=\s*(?:True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r'"[^"]*\\', "write a path with / between its parts, or in single quotes"),
    (r"^\s*[\w.-]+\s*:", "put = between a key and its value"),
    (r"^\s*[^\s=\[\]{}\"'][^=]*$", "a line is a [table] or key = value; put # before a title or a remark"),
)


class TypedFloat(float):
    """From a file or a command, where a time needs its unit. In Python a float is seconds, as in the results."""


def parse_toml(text: str) -> dict[str, Any]:
    """Callers name the file in errors."""
    if _LONG_KEY.search(text):
        raise InputError(_TOO_DEEP)
    try:
        return _checked(normalize("NFC", text))
    except tomli.TOMLDecodeError as error:
        fault = error
    # Only now, as valid TOML may hold any of these in its strings.
    for mended in dict.fromkeys([tidied(text), tidied(text).translate(_STRAIGHT_QUOTES)]):
        if mended != text and not _LONG_KEY.search(mended):
            try:
                return _checked(text := mended)
            except tomli.TOMLDecodeError as error:
                fault = error
    raise InputError(f"not valid TOML: {fault}{_advice(text, str(fault))}")


def _checked(text: str) -> dict[str, Any]:
    try:
        keys = tomli.loads(text, parse_float=TypedFloat)
        level: list[Any] = [keys]
        for _ in range(MAX_NESTING):
            values = list(chain.from_iterable([each.values() if type(each) is dict else each for each in level]))
            if max(map(int.bit_length, [value for value in values if type(value) is int]), default=0) > 64:
                raise OverflowError
            if not (level := [value for value in values if type(value) is dict or type(value) is list]):
                return keys
    except tomli.TOMLDecodeError:
        raise
    except (ValueError, OverflowError):
        raise InputError("not valid TOML: a whole number is over 64 bits; check it") from None
    except RecursionError:
        pass
    raise InputError(_TOO_DEEP)


def _advice(text: str, fault: str) -> str:
    if "twice" in fault or "overwrite" in fault:
        return "; give each key and [table] once, and head the entries of a list with double brackets, as in [[jobs]]"
    place = re.search(r"at line (\d+)", fault)
    line = (text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]).strip()[:200]
    fixes = (fix for form, fix in _FIXES if re.search(form, line))
    return f" in {quoted(line)}; " + next(fixes, 'text and quantities need quotes, as in size = "64MB"')
