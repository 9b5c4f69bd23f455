"""Compiles a kernel in a process of its own, which Ctrl-C can end at once. LLVM holds a thread for many seconds.

That process starts others, and each of them lowers a share of the kernels.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

from fabric.jit.linking import Compiled

_ROOT = Path(__file__).parents[2]
# This very copy of the package, even if another is installed.
_PROGRAM = """
import sys
sys.path.insert(0, sys.argv[1])
import fabric
del sys.path[0]
from fabric.jit.compile_process import serve
serve(*sys.argv[2:4], *map(int, sys.argv[4:]))
"""


def compile_apart(module: str, kernel: str, processes: int) -> Compiled:
    return Compiled.from_bytes(_serve_apart(module, kernel, 0, processes))


def _serve_apart(module: str, kernel: str, share: int, shares: int) -> bytes:
    arguments = [str(_ROOT), module, kernel, str(share), str(shares)]
    command = [sys.executable, "-P", *["-B"] * sys.dont_write_bytecode, "-c", _PROGRAM, *arguments]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(str(folder) for folder in sys.path if folder)}
    lifeline, held = os.pipe()
    try:
        # In a session of its own, it hears nothing from the terminal.
        child = subprocess.run(command, stdin=lifeline, capture_output=True, env=variables, start_new_session=True)
    finally:
        os.close(lifeline)
        os.close(held)
    if child.returncode == -signal.SIGKILL:
        raise MemoryError(f"the compiler of {module} was killed, most likely for want of memory")
    if child.returncode:
        raise RuntimeError(f"{module} did not compile:\n{child.stderr.decode(errors='replace')}")
    return child.stdout


def serve(module: str, kernel: str, share: int, shares: int) -> None:
    """The other process's part. Its standard output is the code alone, whatever numba prints."""
    from concurrent.futures import ThreadPoolExecutor  # here, since every run imports this module

    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()  # the compiler makes millions of objects, and frees few
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as out:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        others = range(0) if share else range(1, shares)
        lowered = ThreadPoolExecutor(shares).map(lambda other: _serve_apart(module, kernel, other, shares), others)
        from fabric.jit.compiler import join_shares, lower_share

        entry = getattr(import_module(module), kernel)
        own = lower_share(entry, share, shares)
        try:
            out.write(own if share else join_shares(entry, [own, *lowered]).to_bytes())
        except MemoryError:  # tell the parent as the system would
            signal.raise_signal(signal.SIGKILL)
    os._exit(0)  # taking the compiler's objects apart would cost seconds


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
