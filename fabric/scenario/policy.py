"""The [policy] table."""

import os
from typing import Annotated, Any, Self

from pydantic import ConfigDict, PlainValidator, model_validator

from fabric.scenario.section import Section, refuse, without_numpy


def _name_or_file(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError(
            f"{value!r} will not do; give a policy's name or file, and its parameters in a table such as [policy.dcqcn]"
        )
    return os.fspath(value)


PolicyName = Annotated[str, PlainValidator(_name_or_file)]  # for traffic that does not run the scenario's own


class Policy(Section):
    """The policy's name or file, and a table of parameters for any policy, under that policy's name."""

    model_config = ConfigDict(extra="allow")

    name: Annotated[
        str, PlainValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else str(name))
    ] = ""  # the technology's own
    debug: bool = False
    cells: list[str] | None = None  # the text of each policy that came from a notebook

    @model_validator(mode="before")
    @classmethod
    def _read_numpy(cls, keys: Any) -> Any:
        return without_numpy(keys)

    @property
    def tables(self) -> dict[str, dict[str, Any]]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, table in self.tables.items():
            if not isinstance(table, dict):
                raise refuse(
                    key,
                    "unknown key; [policy] takes name and debug; parameters go in a table such as [policy.dcqcn]",
                )
        return self
