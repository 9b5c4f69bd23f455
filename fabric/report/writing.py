"""Files that are made from a result, after it was written."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.results.folders import MANIFEST, own_names


def write_whole(path: Path, text: str) -> None:
    draft = path.parent / f".draft-{os.getpid()}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}; choose another place") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def adopt(folder: Path, names: Iterable[str]) -> None:
    """Lists them as part of the folder's output, so that they go with it and never describe a later run."""
    if (folder / MANIFEST).is_file():
        write_whole(folder / MANIFEST, "\n".join(sorted({*own_names(folder), *names})))
