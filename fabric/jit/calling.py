"""Calls a kernel that is no engine's, and so has no hooks or threads."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

from fabric.jit.cache import load_function
from fabric.jit.compile_process import compile_apart
from fabric.jit.records import Arrays, Frame, bind
from fabric.jit.sources import digest_of_module

_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)


def call_kernel(entry: Callable[[Any], int], frame: type[Frame], arrays: Arrays) -> None:
    """It is its module's only entry, and returns zero only if it fails. Ctrl-C is heard once it has returned."""
    build = partial(compile_apart, entry.__module__, entry.__name__, 1)
    address, bound = load_function(digest_of_module(entry.__module__), build, lambda _: None), bind(frame, arrays)
    if not _Entry(address)(bound.ctypes.data):
        raise RuntimeError(f"{entry.__module__} failed; please report this")
