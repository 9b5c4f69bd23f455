"""Atomic writing. Whatever fabricsim saves is first a hidden draft, and gets its name only when it is whole on disk."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fabric.inputs.errors import InputError

PathLike = str | os.PathLike[str]

_DRAFT = ".fabricsim-draft-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_OFFERED = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)  # by some file systems, for a folder
_SYNCS_AT_ONCE = 16  # they then share the journal's commits


def output_path(given: PathLike) -> Path:
    """As a shell would read it, with ~ for the home folder."""
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "\0" in os.fspath(given):
        raise InputError(f"{given!r} is not a path; name the place to write to")
    return Path(os.path.expanduser(given))  # noqa: PTH111 (unlike Path.expanduser, it never raises)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Failures inside become an `InputError` about the path."""
    try:
        yield
    except OSError as error:
        fix = "make room there, or choose another place" if error.errno in _NO_ROOM else "choose another place"
        raise InputError(f"{path}: cannot be written: {error.strerror or error}; {fix}") from None


def replace_file(path: Path, data: bytes) -> None:
    """A link is itself replaced, and not what it leads to."""
    with _file_draft(path) as draft:
        draft.write_bytes(data)
        _sync(draft)


def link_file(source: Path, target: Path) -> None:
    """It is a copy where the disk has no hard links."""
    with suppress(OSError):
        return target.hardlink_to(source)
    with _file_draft(target) as draft:
        try:
            draft.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, draft)
            _sync(draft)


@contextmanager
def folder_draft(parent: Path) -> Iterator[Path]:
    """An empty folder, which is removed afterwards unless it was renamed. Those who draft in one parent take turns."""
    parent.mkdir(parents=True, exist_ok=True)
    with _locked(parent):
        for left_by_a_kill in list(parent.glob(f"{_DRAFT}*")):
            discard(left_by_a_kill)
        draft = _draft_in(parent)
        try:
            draft.mkdir()
            yield draft
        finally:
            discard(draft)


def discard(path: Path) -> None:
    """It loses its name first, so nobody sees it half gone. What cannot be removed now is left for the next draft."""
    with suppress(OSError):
        doomed = path.rename(_draft_in(path.parent))
        if is_real_folder(doomed):
            shutil.rmtree(doomed)
        else:
            doomed.unlink()


def sync(paths: Iterable[Path]) -> None:
    """Wait until these files and folders would outlast a power cut."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
        list(threads.map(_sync, paths))


def is_real_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def is_real_file(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


def _draft_in(folder: Path) -> Path:
    return folder / f"{_DRAFT}{os.urandom(8).hex()}"


@contextmanager
def _file_draft(path: Path) -> Iterator[Path]:
    draft = _draft_in(path.parent)
    try:
        yield draft
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _sync(path: Path) -> None:
    try:
        with _opened(path) as descriptor:
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _NOT_OFFERED:
            raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Where there are no locks, one writer may discard another's draft, whose save then fails."""
    with ExitStack() as held:
        with suppress(OSError):
            fcntl.flock(held.enter_context(_opened(folder)), fcntl.LOCK_EX)
        yield


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
