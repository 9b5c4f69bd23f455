"""Which of a folder's files could be part of a trace, going by their names."""

import os
import re
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.inputs.files import on_disk

# Hidden files, backups and unfinished copies; and notes and scripts, which may quote a trace.
_STRAY = re.compile(
    r"^([.#]|~\$|readme|thumbs\.db)|(~|\.(bak|orig|old|swp|tmp|part|crdownload|md|rst|py|ipynb|sh|toml))$",
    re.IGNORECASE,
)
_RANK_FILE = re.compile(r"(\d\.et|\.trace\.json)(\.gz)?$", re.IGNORECASE)


def files_at(path: Path) -> list[Path]:
    """The file itself, or those in the folder. A broken link counts, as it may be a rank's."""
    if not os.path.isdir(on_disk(path)):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        return [path]
    return [each for each in _entries(path) if os.path.isfile(each) or not os.path.exists(each)]  # noqa: PTH110, PTH113


def folders_in(folder: Path) -> list[Path]:
    return list(filter(os.path.isdir, _entries(folder)))


def is_named_as_a_rank(file: Path) -> bool:
    """As the profiler and Chakra's converter name their files."""
    return bool(_RANK_FILE.search(file.name))


def pattern_of(file: Path) -> str:
    """What the names of a job's files have in common."""
    return re.sub(r"\d+", "0", file.name.lower().removesuffix(".gz"))


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in on_disk(folder).iterdir() if not _STRAY.search(each.name))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror or error}") from None
