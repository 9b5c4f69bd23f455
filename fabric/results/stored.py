"""The files of a stored result. A folder may come from anywhere, so nothing in it is trusted or executed."""

import io
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tomli

from fabric.inputs.errors import InputError, located
from fabric.inputs.files import read_text
from fabric.results.disk import is_real_file, is_real_folder
from fabric.results.folders import SUMMARY_FILE, fresh_folder, link_output, own_names, whole_place
from fabric.scenario.scenario import Scenario

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 1
SCENARIO_FILE, EARLIER_FOLDER = "scenario.toml", "earlier"
CHECKSUMS_FILE = ".checksums"  # of the tables, since Parquet does not notice a changed number
_NOT_OURS = "is damaged, or is not a summary that fabricsim wrote"
_ATTEMPTS = 3

_Read = TypeVar("_Read")


@contextmanager
def saving(folder: Path, summary: Mapping[str, Any]) -> Iterator[Path]:
    """A draft with the summary in it. A partial result does not replace a finished one, but moves it aside."""
    with fresh_folder(folder) as draft:
        if summary["status"] == "interrupted" and (finished := _finished_output(folder)):
            link_output(finished, draft / EARLIER_FOLDER)
        (draft / SUMMARY_FILE).write_bytes(json_bytes(summary))
        yield draft


def _finished_output(folder: Path) -> Path | None:
    with suppress(InputError):
        if SUMMARY_FILE in own_names(folder) and summary_in(folder).get("status") != "interrupted":
            return folder
    earlier = folder / EARLIER_FOLDER
    return earlier if earlier.name in own_names(folder) and is_real_folder(earlier) and own_names(earlier) else None


def json_bytes(value: Mapping[str, Any]) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def table_files(tables: Mapping[str, "pl.DataFrame"]) -> dict[str, bytes]:
    """By file name, with their checksums."""
    files = {}
    for name, table in tables.items():
        table.write_parquet(data := io.BytesIO())
        files[f"{name}.parquet"] = data.getvalue()
    return files | {CHECKSUMS_FILE: json_bytes({name: zlib.crc32(data) for name, data in files.items()})}


def read_whole(folder: Path, read: Callable[[Path], _Read]) -> _Read:
    """Never a mixture of two outputs: if one is saved there meanwhile, `read` is called again."""

    def identity() -> object:
        with suppress(OSError):
            status = (place := whole_place(folder)).joinpath(SUMMARY_FILE).lstat()
            return place, status.st_ino, status.st_mtime_ns
        return None

    for _ in range(_ATTEMPTS):
        before = identity()
        try:
            found = read(whole_place(folder))
        except InputError:
            if identity() == before:
                raise
        else:
            if identity() == before:
                return found
    raise InputError(f"{folder}: is being written again and again; load it when that is over")


def path_in(folder: Path, name: str) -> Path:
    """It never leads out of the folder."""
    if os.path.islink(path := folder / name):  # noqa: PTH114 (it never raises)
        raise InputError(f"{path}: is a link, and a result keeps to its own folder; copy the folder with cp -rL")
    return path


def file_in(folder: Path, name: str) -> Path:
    if not os.path.isfile(path := path_in(folder, name)):  # noqa: PTH113
        raise InputError(f"{path}: is missing; copy the whole folder, or run it again")
    return path


def bytes_in(folder: Path, name: str) -> bytes:
    try:
        return file_in(folder, name).read_bytes()
    except OSError as error:
        raise InputError(f"{folder / name}: cannot be read: {error.strerror or error}") from None


def summary_in(folder: Path) -> dict[str, Any]:
    """Of any command."""
    path = file_in(folder, SUMMARY_FILE)
    summary = _json_in(path)
    version = summary.get("format_version", FORMAT_VERSION)
    if not summary or type(version) is not int or version < 1:
        raise InputError(f"{path}: {_NOT_OURS}; name the folder given to --out")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: format_version is {version}, and this fabricsim reads {FORMAT_VERSION}; upgrade it")
    return summary


def check_shape(summary: Mapping[str, Any], shape: type, place: object) -> None:
    import msgspec

    try:
        msgspec.convert(summary, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{place}: {_NOT_OURS} ({error}); copy it again, or run it again") from None


def scenario_in(folder: Path) -> Scenario:
    """As it was run. No file that it names is opened."""
    path = file_in(folder, SCENARIO_FILE)
    text = read_text(path)
    try:
        keys = tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is damaged ({error}); copy it again, or run it again") from None
    with located(path):
        scenario = Scenario(**keys)
    scenario._source = str(path)
    return scenario


def table_in(folder: Path, name: str) -> "pl.DataFrame":
    import polars as pl

    file = f"{name}.parquet"
    data = bytes_in(folder, file)
    checksums = _json_in(folder / CHECKSUMS_FILE) if is_real_file(folder / CHECKSUMS_FILE) else {}
    if checksums.get(file) not in (None, zlib.crc32(data)):
        raise InputError(
            f"{folder / file}: is not as it was saved; copy it again or, if you changed it, delete {CHECKSUMS_FILE}"
        )
    try:
        return pl.read_parquet(data)
    except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{folder / file}: is damaged; copy it again, or run it again") from None


def _json_in(path: Path) -> dict[str, Any]:
    """Empty unless the file is a JSON object."""
    text = read_text(path)
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
