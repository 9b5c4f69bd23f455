"""The [output] table."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from fabric.scenario.section import Section, Time, refuse, time_ps


def _row_limit(value: Any) -> int | str:
    if value != "all" and (type(value) is not int or value < 0):
        raise ValueError(f'{value!r} will not do; give a number of rows, or "all"')
    return value


def _listed(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class Output(Section):
    max_rows: Annotated[int | Literal["all"], PlainValidator(_row_limit)] = 100_000
    series_interval: Time | None = None
    record: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    explain_tail: bool = False
    fct_file: str | None = None
    pfc_file: str | None = None
    fct_format: Literal["hpcc", "conweave"] | None = None
    file_numbers: bool = False

    @model_validator(mode="before")
    @classmethod
    def _keep_every_message(cls, keys: Any) -> Any:
        return {"max_rows": "all"} | keys if isinstance(keys, dict) and keys.get("fct_file") else keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("fct_file", "pfc_file"):
            name = getattr(self, key) or "none"
            if name.startswith(".") or not name.isprintable() or set(name) & set("/\\:") or len(name.encode()) > 200:
                raise refuse(key, f'{name!r} will not do; it goes in the output folder, so give a name like "fct.txt"')
            if name.lower() in ("summary.json", "scenario.toml", "report.html") or name.lower().endswith(".parquet"):
                raise refuse(key, f"{name!r} is kept for fabricsim's own output; give another name")
        if self.fct_file and self.fct_file.lower() == (self.pfc_file or "").lower():
            raise refuse("pfc_file", f"{self.pfc_file!r} is the fct_file too; give each its own name")
        if self.series_interval is not None and time_ps(self.series_interval) < 1000:
            raise refuse("series_interval", "must be at least 1 ns")
        return self
