"""What every table of a scenario shares: quantities, refusal of unknown keys, and errors in plain words."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.units import parse_rate_bps, parse_size_bytes, parse_time_ps

# A scenario keeps quantities as they were written, so that it can be written out again as it was.
size_bytes = lru_cache(maxsize=1024, typed=True)(parse_size_bytes)
time_ps = lru_cache(maxsize=1024, typed=True)(parse_time_ps)
rate_bps = lru_cache(maxsize=1024, typed=True)(parse_rate_bps)


def without_numpy(value: Any) -> Any:
    if type(value) in (int, str):
        return value
    if isinstance(value, dict):
        return {key: without_numpy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_numpy(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _quantity(parse: Callable[[Any], float], keep_number: bool = False) -> PlainValidator:
    def check(value: Any) -> str | int:
        value = without_numpy(value)
        number = parse(value if isinstance(value, str | int | float) else str(value))
        return int(number) if keep_number and not isinstance(value, str) else str(value)

    return PlainValidator(check)


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number; give one")
    return value


def _host(value: Any) -> int | str:
    value = without_numpy(value)
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError(f"{value!r} is not a host; give its number, from 0, or its name")
    return value


Size = Annotated[str | int, _quantity(size_bytes, keep_number=True)]
Time = Annotated[str, _quantity(time_ps)]
Rate = Annotated[str, _quantity(rate_bps)]
Whole = Annotated[int, BeforeValidator(_not_bool)]
Number = Annotated[float, BeforeValidator(_not_bool), Field(allow_inf_nan=False)]
Count = Annotated[Whole, Field(ge=1, le=10**7)]
Host = Annotated[int | str, PlainValidator(_host)]


def refuse(key: str, message: str) -> PydanticCustomError:
    """An error about one key of the table that is being checked."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _RaisesInputError(ModelMetaclass):
    def __call__(cls, /, *args: Any, **keys: Any) -> Any:
        try:
            return super().__call__(*args, **keys)
        except ValidationError as error:
            raise InputError(f"{cls.__name__}: {explain(error)}") from None


class Section(BaseModel, metaclass=_RaisesInputError):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and cls.model_config["extra"] == "forbid":
            known = cls.model_fields
            for key in keys:
                if key not in known:
                    raise refuse(str(key), f"unknown key; {suggest(key, known)}")
        return keys


class Named(Section):
    """A table for which its `name` alone will do."""

    @model_validator(mode="before")
    @classmethod
    def _read_name(cls, keys: Any) -> Any:
        return {"name": keys} if isinstance(keys, str) else keys


def explain(error: ValidationError) -> str:
    """The first fault, as "dotted.key: what is wrong; the fix"."""
    fault = error.errors()[0]
    path = list(fault["loc"])
    if path[:1] == ["topology"]:
        del path[1:2]  # pydantic puts the kind there
    if fault["type"] == "key":
        path.append(fault["ctx"]["key"])
    elif fault["type"].startswith("union_tag"):
        path.append("kind")
    key = ".".join(str(part) for part in path)
    return f"{key}: {_in_words(fault)}" if key else _in_words(fault)


def _in_words(fault: ErrorDetails) -> str:
    kind, context, given = fault["type"], fault.get("ctx", {}), fault["input"]
    if kind == "key":
        return fault["msg"]
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        return "is missing; add it"
    if kind == "union_tag_not_found":
        return 'is missing; add it, as in kind = "spine-leaf"'
    if kind in ("literal_error", "union_tag_invalid"):
        given = context.get("tag", given)
        choices = str(context.get("expected") or context["expected_tags"]).replace(" or ", ", ").replace("'", "")
        return f"{given!r} is not offered; {suggest(given, choices.split(', '))}"
    if kind in ("model_type", "dict_type", "model_attributes_type"):
        return f"must be a table of keys, not {_shown(given)}"
    if kind == "list_type" and isinstance(given, dict):
        return "must be a list of tables; write its heading with double brackets, as in [[jobs]]"
    return f"{_shown(given)} will not do; {fault['msg'].replace('Input should', 'it should', 1)}"


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
