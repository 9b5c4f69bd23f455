"""Machine code on disk, named by a hash of everything that shaped it, so that it is never stale.

platformdirs would replace one line, and not the spare folder. filelock saves one line, leaves its lock files behind,
and is slow to import.
"""

import atexit
import fcntl
import hashlib
import os
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

from fabric.jit.linking import Compiled, link
from fabric.jit.sources import check_unchanged, digest_of_module

_DIGEST_BYTES = 32
_loaded: dict[str, tuple[int, Any]] = {}  # by key: the address, and the loader that keeps the code alive
_building: dict[str, threading.Thread] = {}


def cache_folder() -> Path:
    """Where the home folder is read only, as on some compute nodes, one of the user's own among temporary files."""
    if chosen := os.environ.get("FABRICSIM_CACHE"):
        return Path(chosen)
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "fabricsim"  # noqa: PTH111
    with suppress(OSError):
        if usual.is_absolute():
            usual.mkdir(parents=True, exist_ok=True, mode=0o700)
            if os.access(usual, os.W_OK):
                return usual
    with suppress(OSError):
        spare = Path(tempfile.gettempdir()) / f"fabricsim-{os.getuid()}"
        spare.mkdir(exist_ok=True, mode=0o700)
        status = spare.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return spare  # nobody else can have put code there
    return usual if usual.is_absolute() else Path(os.devnull)


def load_function(key: str, build: Callable[[], Compiled], announce: Callable[[str], None]) -> int:
    """The address of the function that `build` compiles. `key` must change whenever its source does."""
    if key not in _loaded:
        with _reraising_ctrl_c():
            if key in _building:
                _building.pop(key).join()
            path = _path_of(key)
            _loaded[key] = link(_read(path) or _build_once(path, build, announce))
    return _loaded[key][0]


def build_ahead(key: str, build: Callable[[], Compiled], announce: Callable[[str], None]) -> bool:
    """Start on code that `load_function` will be asked for, unless it is there already. Returns whether it did."""

    def try_to_build() -> None:
        with suppress(Exception):  # `load_function` tries again, and reports what went wrong
            _build_once(path, build, announce)

    if key in _loaded or key in _building or (path := _path_of(key)).exists():
        return False
    _building[key] = threading.Thread(target=try_to_build, daemon=True)
    _building[key].start()
    return True


def _path_of(key: str) -> Path:
    return cache_folder() / hashlib.sha256(f"{key} {_toolchain()}".encode()).hexdigest()


def _build_once(path: Path, build: Callable[[], Compiled], announce: Callable[[str], None]) -> Compiled:
    with _alone(path.with_suffix(".lock"), announce):
        if stored := _read(path):
            return stored
        with _reraising_ctrl_c():  # before anything is kept of a build that lost a callback
            compiled = build()
        check_unchanged()
        try:
            if compiled.live is None:
                _write(path, compiled)
        except OSError as error:
            announce(
                f"Warning: compiled code cannot be kept in {path.parent} ({error.strerror}), so each run compiles "
                "again; set FABRICSIM_CACHE to a folder that has room."
            )
        return compiled


@contextmanager
def _reraising_ctrl_c() -> Iterator[None]:
    """The callbacks and finalizers of numba and LLVM swallow exceptions. A Ctrl-C lost there is raised afterwards."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual, lost = sys.unraisablehook, list[object]()
    sys.unraisablehook = lambda report: lost.append(report) if report.exc_type is KeyboardInterrupt else usual(report)
    try:
        yield
    finally:
        sys.unraisablehook = usual
        if lost:
            raise KeyboardInterrupt from None


@contextmanager
def _alone(lock: Path, announce: Callable[[str], None]) -> Iterator[None]:
    """Of several processes that start together, one compiles and the others wait. One that dies lets go."""
    with ExitStack() as held:
        with suppress(OSError):  # with nowhere to write, or no locks, each compiles its own
            lock.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            file = held.enter_context(lock.open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                announce("Waiting for another process, which is compiling the same code.")
                fcntl.flock(file, fcntl.LOCK_EX)
            remove = held.callback(partial(_remove, lock))
            held.callback(atexit.unregister, atexit.register(remove))  # the process may end while a thread builds
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@cache
def _toolchain() -> str:
    import llvmlite.binding as llvm
    import numpy

    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_"))
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    versions = (
        sys.version,
        metadata.version("numba"),
        llvm.llvm_version_info,
        numpy.__version__,
    )
    return repr((versions, processor, settings, digest_of_module("fabric.jit.compiler")))


def _read(path: Path) -> Compiled | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return Compiled.from_bytes(body) if hashlib.sha256(body).digest() == digest else None


def _write(path: Path, compiled: Compiled) -> None:
    """Whole or not at all, since other processes may be reading. The next try takes over a killed one's draft."""
    body, draft = compiled.to_bytes(), path.with_suffix(".draft")
    try:
        draft.write_bytes(hashlib.sha256(body).digest() + body)
        with suppress(FileNotFoundError):  # where there are no locks, another process has put it in place
            draft.replace(path)
    finally:
        _remove(draft)
