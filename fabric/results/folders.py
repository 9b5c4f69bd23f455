"""Output folders: never half written, and never over anything but our own output."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fabric.inputs.errors import InputError

MANIFEST = ".fabricsim"  # the names that the last output left here, a line each
_LAST = "summary.json"  # while it is absent, nothing takes the folder for whole


def check_folder(folder: Path, scenario_files: Iterable[str] = (), input_files: Iterable[str] = ()) -> None:
    """Refuse now, rather than after a long run."""
    try:
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{folder}: cannot be written, as {nearest} is not a writable folder; choose another")
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}; choose another folder") from None
    replaced = [(folder / name).resolve() for name in own_names(folder)]
    for what, files in {"the scenario": scenario_files, "an input": input_files}.items():
        for file in filter(None, files):
            if any(Path(file).resolve().is_relative_to(path) for path in replaced):
                raise InputError(f"{folder}: writing there would replace {what}, {file}; choose another folder")
    strangers = sorted({path.name for path in folder.glob("[!.]*")} - own_names(folder))
    if strangers and not (folder / MANIFEST).exists():
        raise InputError(
            f"{folder}: holds {strangers[0]!r}, which is not fabricsim's output; choose a new or empty folder"
        )


@contextmanager
def fresh_folder(folder: Path) -> Iterator[Path]:
    """A draft to write into. When that is done, it takes the place of the folder's earlier output."""
    check_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
            yield Path(draft)
            _publish(Path(draft), folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror or error}; choose another folder") from None


def own_names(folder: Path) -> set[str]:
    """What the last output left here."""
    manifest = folder / MANIFEST
    listed = manifest.read_text(encoding="utf-8").splitlines() if manifest.is_file() else []
    return set(listed) & {path.name for path in folder.glob("*")}


def _publish(draft: Path, folder: Path) -> None:
    old, new = own_names(folder), sorted(path.name for path in draft.iterdir())
    for name in new:
        if name not in old and (folder / name).exists():
            raise InputError(f"{folder}: holds {name!r}, which is not fabricsim's output; choose a new or empty folder")
    (folder / MANIFEST).write_text("\n".join(sorted({*old, *new})), encoding="utf-8")
    for name in sorted(old, key=lambda name: name != _LAST):
        _remove(folder / name)
    for name in sorted(new, key=lambda name: name == _LAST):
        _move(draft / name, folder / name)
    (folder / MANIFEST).write_text("\n".join(new), encoding="utf-8")


def _remove(path: Path) -> None:
    """Of a folder, only what is ours: users may have put files beside it."""
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    for name in own_names(path):
        _remove(path / name)
    (path / MANIFEST).unlink(missing_ok=True)
    if not any(path.iterdir()):
        path.rmdir()


def _move(source: Path, target: Path) -> None:
    if target.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        source.replace(target)
