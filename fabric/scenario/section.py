"""What every table of a scenario shares: it is frozen, knows its keys, and keeps quantities as they were written."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.units import parse_rate_bps, parse_size_bytes, parse_time_ps
from fabric.scenario.errors import BadKey, explain, first_error
from fabric.scenario.spelling import respelled

size_bytes = lru_cache(maxsize=1024, typed=True)(parse_size_bytes)
time_ps = lru_cache(maxsize=1024, typed=True)(parse_time_ps)
rate_bps = lru_cache(maxsize=1024, typed=True)(parse_rate_bps)

_Section = TypeVar("_Section", bound="Section")

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _RaisesInputError(ModelMetaclass):
    def __call__(cls, /, *values: Any, **keys: Any) -> Any:
        if values:
            raise InputError(f"{cls.__name__}: takes no value without its key; write each as key=value")
        try:
            return super().__call__(**keys)
        except ValidationError as error:
            raise InputError(f"{cls.__name__}: {explain(error)}") from None


class Section(BaseModel, metaclass=_RaisesInputError):
    """A table. The text under each key describes it in the manual; a closing "Default: ..." fills that column."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    _short_key: ClassVar[str] = ""  # a value alone, in place of the table, is this key's
    _parents: ClassVar[tuple[str, ...]] = ()  # where it stands, if users name some of its keys

    @model_validator(mode="before")
    @classmethod
    def _read(cls, keys: Any) -> Any:
        if type(keys) is not dict:
            if not isinstance(keys, Mapping):
                return {cls._short_key: keys} if cls._short_key else keys
            keys = dict(keys)
        known = cls.model_fields
        if keys.keys() <= known.keys():
            return cls._prepared(keys)
        keys = cls._prepared(respelled(keys, cls._parents))
        if cls.model_config["extra"] == "forbid":
            refuse_unknown(keys, known)
        return keys

    @classmethod
    def _prepared(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """What a table does with its keys before they are checked."""
        return keys

    def __setattr__(self, key: str, value: Any) -> None:
        if not key.startswith("_"):
            fix = "make a new one, or override the key with settings="
            raise InputError(f"{type(self).__name__}: {key}: cannot be changed; {fix}")
        super().__setattr__(key, value)


def checked(section: type[_Section], keys: Mapping[str, Any], *parents: str) -> _Section:
    """For keys that another table holds without a type, at `parents` within it."""
    try:
        return section.model_validate(keys)
    except ValidationError as error:
        raise first_error(error, *parents) from None


def refuse_unknown(keys: Iterable[str], known: Iterable[str], prefix: str = "") -> None:
    names = list(known)
    for key in keys:
        if key not in names:
            raise BadKey(prefix + key, f"unknown key; {suggest(key[:100], names)}")
