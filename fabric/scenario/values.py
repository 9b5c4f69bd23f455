"""What keys take. Each kind of value has its limits and its words, which serve both errors and the reference."""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import numpy as np
from pydantic import BaseModel
from pydantic_core import core_schema

from fabric.inputs.errors import suggest
from fabric.inputs.limits import MAX_LINK_DELAY_PS
from fabric.inputs.toml import TypedFloat
from fabric.inputs.units import PS_PER_S, readings_of, two_ways
from fabric.scenario.errors import BadKey, shown
from fabric.scenario.section import rate_bps, size_bytes, time_ps
from fabric.scenario.spelling import MAX_NESTING, name_among

MAX_COUNT = 10**7
_MAX_CHARACTERS = 4096
_MAX_INTEGER = 2**63 - 1  # TOML's
_MAX_QUANTITY_CHARACTERS = 100

_BROKEN = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes in a file's name
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_Names = TypeVar("_Names")


@dataclass(frozen=True)
class Takes:
    """Marks a key's type. `read` gives the value to keep; or None, or a ValueError with the cause, to refuse it."""

    words: str
    read: Callable[[Any], Any]

    def __call__(self, value: Any) -> Any:
        if type(value) not in (int, str) and isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if (kept := self.read(value)) is None:
            raise ValueError(f"{shown(value)} will not do; give {self.words}")
        return kept

    def __get_pydantic_core_schema__(self, _type: Any, _handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(self.__call__)


@dataclass(frozen=True)
class Entries:
    """Marks how many a list, or a table of names, may have."""

    least: int
    most: int

    def __get_pydantic_core_schema__(self, container: Any, handler: Any) -> core_schema.CoreSchema:
        schema = handler(container) | {"min_length": self.least, "max_length": self.most}
        schema |= {"fail_fast": True} if schema["type"] == "list" else {}
        return core_schema.no_info_before_validator_function(self._counted, schema)

    def _counted(self, entries: Any) -> Any:
        """Refuses too many at once, where pydantic would check each entry up to the limit."""
        if isinstance(entries, BaseModel):  # which would be taken for a list of its keys
            raise ValueError(f"{shown(entries)} will not do; give a list, in square brackets")
        if isinstance(entries, list | tuple | range) and entries[self.most : self.most + 1]:
            raise ValueError(f"{shown(entries)} will not do; list at most {self.most:,}")
        return entries


def _number_in(value: Any, is_whole: bool = False) -> Any:
    """The finite number that a value is or spells, or None."""
    if isinstance(value, str):
        readings, unit = readings_of(value) if len(value) <= _MAX_QUANTITY_CHARACTERS else ({}, "")
        if unit or not readings:
            return None
        if len(set(readings.values())) > 1 and (is_whole or "," in value):
            raise two_ways(value, readings)
        return Decimal(readings.get(".") or readings[","])
    if isinstance(value, bool):
        raise ValueError(f"{shown(value)} is not a number; give one")
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    return value if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else None


def unquoted(value: Any, is_whole: bool) -> Any:
    """The number or flag that a text spells, for keys that the schema does not know. Anything else is left as it is."""
    if not isinstance(value, str):
        return value
    if (number := _number_in(value, is_whole)) is None:
        return _FLAGS.get(value.strip().lower(), value)
    return int(number) if abs(number) <= _MAX_INTEGER and number == int(number) else float(number)


def whole(least: int, most: int) -> Takes:
    def read(value: Any) -> int | None:
        given = _number_in(value, is_whole=True)
        return int(given) if given is not None and least <= given <= most and given == int(given) else None

    return Takes(f"a whole number from {least:,} to {most:,}", read)


def number(least: float, most: float) -> Takes:
    def read(value: Any) -> float | None:
        given = _number_in(value)
        is_within = given is not None and abs(given) <= _MAX_INTEGER and least <= float(given) <= most
        return float(given) if is_within else None

    return Takes(f"a number from {least:,g} to {most:,g}", read)


def quantity(kind: str, parse: Callable[[Any], float], least: str | None, most: str | None) -> Takes:
    low, high = parse(least) if least else 0, parse(most) if most else math.inf

    def read(value: Any) -> str | int | None:
        if type(value) not in (str, int):
            if isinstance(value, list | tuple | set | Mapping):
                return None
            if kind == "time" and isinstance(value, float) and not isinstance(value, TypedFloat):
                value = f"{np.format_float_positional(value, trim='-')}s"
            value = value if isinstance(value, int | float) else str(value)
        if type(value) is str:
            return value if len(value) <= _MAX_QUANTITY_CHARACTERS and low <= parse(value) <= high else None
        if (type(value) is int and abs(value) > _MAX_INTEGER) or not low <= parse(value) <= high:
            return None
        return int(value) if parse is size_bytes else str(value)

    limits = f" from {least} to {most}" if least and most else f" of at least {least}" if least else ""
    return Takes(f"a {kind}{limits}", read)


def size(least: str | None = None, most: str | None = None) -> Takes:
    return quantity("size", size_bytes, least, most)


def time(least: str | None = None, most: str | None = None) -> Takes:
    return quantity("time", time_ps, least, most)


def one_of(names: Collection[str], what: str = "", or_file: bool = False) -> Takes:
    """One of `names`; `what` they are names of, if they are things rather than ways."""

    def read(value: Any) -> str | None:
        if not isinstance(value, str | os.PathLike) or (given := _text(value)) is None:
            return None
        if name := given if or_file and given.endswith(".py") else name_among(given, names):
            return name
        fault = f"there is no {what} {shown(given)}" if what else f"{shown(given)} is not offered"
        raise ValueError(f"{fault}; {suggest(given, names)}{' (or name a .py file)' * or_file}")

    *firsts, last = [*(f'"{name}"' for name in names), *["a .py file"] * or_file]
    return Takes(f"{', '.join(firsts)} or {last}" if firsts else last, read)


@dataclass(frozen=True)
class Chosen:
    """Marks a `Literal`, as `Choice` does."""

    def __get_pydantic_core_schema__(self, names: Any, handler: Any) -> core_schema.CoreSchema:
        return one_of(get_args(names)).__get_pydantic_core_schema__(names, handler)


def word_or(words: Collection[str], other: Takes) -> Takes:
    """Such as "all" or a number."""
    choices = ", ".join(f'"{word}"' for word in words)
    return Takes(f"{choices} or {other.words}", lambda value: name_among(value, words) or other.read(value))


def list_of(each: Takes, value: Any, most: int) -> list[Any] | None:
    """For a key that takes a list or something else."""
    is_list = isinstance(value, list | tuple | range) and not value[most:]
    return [each(item) for item in value] if is_list else None


def _text(value: Any) -> str | None:
    if isinstance(value, os.PathLike) or (type(value) is int and abs(value) <= _MAX_INTEGER):
        value = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    is_text = isinstance(value, str) and len(value) <= _MAX_CHARACTERS and not _BROKEN.search(value)
    return str(value) if is_text else None


def _writable(text: str) -> str:
    """A file's name may hold bytes that are no characters, and a scenario is named after its file."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _label(value: Any) -> str | None:
    return None if (text := _text(value)) is None else _writable(text)


def _path(value: Any) -> Path | None:
    return Path(text) if (text := _text(value)) and "\0" not in text else None


def _flag(value: Any) -> bool | None:
    text = str(value) if isinstance(value, bool) else _text(value)
    return None if text is None else _FLAGS.get(text.strip().lower())


def _host(value: Any) -> int | str | None:
    if type(value) is int:  # there may be millions
        return value if 0 <= value <= MAX_COUNT else None
    return _label(value) if isinstance(value, str) else INDEX.read(value)


def plain(value: Any, key: str = "", depth: int = 0) -> Any:
    """As TOML holds it: for the keys that only a policy, a preset's kind or a job knows."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True, exclude_none=True)
    if depth > MAX_NESTING:
        raise BadKey(key.partition(".")[0], f"is nested over {MAX_NESTING} deep; check its brackets")
    if isinstance(value, Mapping):
        items = ((_label(name) or shown(name), item) for name, item in value.items() if item is not None)
        return {name: plain(item, f"{key}.{name}" if key else name, depth + 1) for name, item in items}
    if isinstance(value, list | tuple | range) and not value[MAX_COUNT:]:
        return [plain(item, key, depth + 1) for item in value]
    if (isinstance(value, float) and math.isfinite(value)) or (isinstance(value, int) and abs(value) <= _MAX_INTEGER):
        return value
    if (text := _text(value)) is None:
        raise BadKey(key, f"{shown(value)} will not do; give a finite number, a short text, a list or a table")
    return text


COUNT, INDEX = whole(1, MAX_COUNT), whole(0, MAX_COUNT)
FLAG = Takes("true or false", _flag)
TEXT = Takes(f"a text of up to {_MAX_CHARACTERS:,} characters", _label)
PATH = Takes("a path", _path)

Choice = Annotated[_Names, Chosen()]
Count = Annotated[int, COUNT]
Share = Annotated[float, Takes("a share from 0 to 1", number(0, 1).read)]
Flag = Annotated[bool, FLAG]
Text = Annotated[str, TEXT]
File = Annotated[Path, PATH]
Host = Annotated[int | str, Takes("a host's name, or its number from 0", _host)]
Size = Annotated[str | int, size()]
Rate = Annotated[str, quantity("rate", rate_bps, None, None)]
Time = Annotated[str, time()]
Delay = Annotated[str, time("0s", f"{MAX_LINK_DELAY_PS // PS_PER_S}s")]  # of a link
