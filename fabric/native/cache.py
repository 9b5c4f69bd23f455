"""Machine code on disk, named by a hash of everything that shaped it, so that it is never stale."""

import fcntl
import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fabric.native.sources import check_unchanged, digest_of_module

_DIGEST_BYTES = 32
_loaded: dict[str, tuple[int, Any]] = {}  # by key: the address, and the loader that keeps the code alive


class Compiled(NamedTuple):
    symbol: str
    object_code: bytes
    live: Any = None  # set for code that works only as numba loaded it, which cannot be kept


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


def load_function(key: str, build: Callable[[], Compiled]) -> int:
    """The address of the function that `build` compiles. `key` must change whenever its source does."""
    if key not in _loaded:
        path = cache_folder() / hashlib.sha256(f"{key} {_toolchain()}".encode()).hexdigest()
        compiled = _read(path) or _build_once(path, build)
        _loaded[key] = _link(compiled) if compiled.live is None else (compiled.live.address, compiled.live)
    return _loaded[key][0]


def _build_once(path: Path, build: Callable[[], Compiled]) -> Compiled:
    """Of several processes that start together, one compiles and the others wait for its code."""
    with ExitStack() as held:
        with suppress(OSError):  # with nowhere to write, or no locks, each compiles its own
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            fcntl.flock(held.enter_context(path.with_suffix(".lock").open("ab")), fcntl.LOCK_EX)
        compiled = _read(path)
        if compiled is None:
            compiled = build()
            check_unchanged()
            if compiled.live is None:
                _write(path, compiled)
        with suppress(OSError):
            path.with_suffix(".lock").unlink()
        return compiled


@cache
def _toolchain() -> str:
    import llvmlite.binding as llvm
    import numba
    import numpy

    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_"))
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    versions = sys.version, numba.__version__, numpy.__version__
    return repr((versions, processor, settings, digest_of_module("fabric.native.compiler")))


def _read(path: Path) -> Compiled | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if hashlib.sha256(body).digest() != digest:
        return None
    symbol, _, object_code = body.partition(b"\0")
    return Compiled(symbol.decode(), object_code)


def _write(path: Path, compiled: Compiled) -> None:
    """Write whole or not at all, since other processes may be reading. With nowhere to write, do without."""
    body = compiled.symbol.encode() + b"\0" + compiled.object_code
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(body).digest() + body)
        Path(draft.name).replace(path)


def _link(compiled: Compiled) -> tuple[int, Any]:
    import llvmlite.binding as llvm
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    with global_compiler_lock:
        context = cpu_target.target_context  # makes numba's C helpers known to the linker
        rtsys.initialize(context)
        loader = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), llvm.Target.from_default_triple().create_target_machine()
        )
        loader.add_object_file(llvm.ObjectFileRef.from_data(compiled.object_code))
        loader.finalize_object()
        return loader.get_function_address(compiled.symbol), loader
