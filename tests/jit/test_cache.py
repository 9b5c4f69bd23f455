"""The compile cache, as separate processes meet it. Each runs a copy of the package with one small kernel added."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pytest

import fabric
from fabric.jit import cache, sources

KERNEL = """
import os, time
from fabric.leaf import ANSWER
from fabric.jit.kernel import kernel
exec(os.environ.get("APART", ""))

@kernel
def answer(unused: int) -> int:
    return ANSWER
"""
# Unless APART is set, a stand-in for the compiler: the "code" is the answer, and linking gives it back.
PROGRAM = """
import ctypes, os, time
import fabric.leaf
from fabric.jit import cache
from fabric.jit.compile_process import compile_apart
from fabric.jit.linking import Compiled
from fabric.jit.sources import digest_of_module
exec(os.environ.get("BEFORE", ""))

def build():
    print("compiled", end=" ", flush=True)
    exec(os.environ.get("DURING", ""))
    return compile_apart("fabric.top", "answer", 2) if "APART" in os.environ else Compiled(str(fabric.leaf.ANSWER), b"")

cache._toolchain = str
if "APART" not in os.environ:
    cache.link = lambda compiled: (compiled.symbol, None)
try:
    loaded = cache.load_function(digest_of_module("fabric.top"), build, lambda notice: print(notice[:7], flush=True))
    print(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(loaded)(0) if "APART" in os.environ else loaded)
except KeyboardInterrupt:
    print("interrupted")
"""
EDIT = "open('fabric/leaf.py', 'w').write('ANSWER = 88')"


@pytest.fixture
def install(tmp_path):
    package = tmp_path / "install" / "fabric"
    shutil.copytree(Path(fabric.__file__).parent / "jit", package / "jit", ignore=lambda *_: ["__pycache__"])
    for name, source in {"__init__": "", "leaf": "ANSWER = 7", "top": KERNEL}.items():
        (package / f"{name}.py").write_text(source)
    return package.parent


def start(install, **variables):
    variables = os.environ | {"FABRICSIM_CACHE": str(install.parent / "cache")} | variables
    command = [sys.executable, "-B", "-c", PROGRAM]
    hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # even if the tests run as a background job
    return subprocess.Popen(command, cwd=install, env=variables, text=True, stdout=-1, stderr=-2, preexec_fn=hears)


def said(process):
    return process.communicate(timeout=120)[0].strip()


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def test_a_kernel_compiles_in_a_process_apart(install):
    (install / "numba.py").write_text("raise ImportError('a file in the working folder')")
    assert said(start(install, APART="print('chatter')", BEFORE="import sys; sys.path.remove('')")) == "compiled 7"


@pytest.mark.parametrize("share", [0, 1])
def test_any_compiler_that_is_killed_is_taken_to_lack_memory(install, share):
    killed = f"import sys; sys.argv[-2] == '{share}' and os.kill(os.getpid(), 9)"
    assert said(start(install, APART=killed)).splitlines()[-1].startswith("MemoryError: the compiler")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_compiler_ends_with_its_parent_and_another_takes_over(install, number):
    # The compiler holds a lock for as long as it lives.
    busy = "import fcntl; held = open('busy', 'w'); fcntl.flock(held, 2); print(file=held, flush=True); time.sleep(300)"
    first = start(install, APART=busy)
    wait_for(lambda: (install / "busy").exists() and (install / "busy").stat().st_size)
    second, third = start(install), start(install)
    assert second.stdout.readline() == third.stdout.readline() == "Waiting\n"
    second.send_signal(signal.SIGINT)
    assert said(second) == "interrupted"
    first.send_signal(number)
    assert said(first) == "compiled" + " interrupted" * (number == signal.SIGINT)
    assert said(third) == "compiled 7"
    with (install / "busy").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    assert len(list((install.parent / "cache").iterdir())) == 1


def test_ctrl_c_is_heard_though_a_callback_swallows_it(install):
    swallow = "import functools, signal; ctypes.CFUNCTYPE(None)(functools.partial(signal.raise_signal, 2))()"
    assert said(start(install, DURING=swallow)) == "compiled interrupted"
    assert not list(install.parent.glob("cache/*[!k]"))


def test_a_full_disk_leaves_no_draft_and_a_killed_writers_is_taken_over(install):
    folder = install.parent / "cache"
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert said(start(install, BEFORE=full)) == "compiled Warning\n7"
    assert not list(folder.iterdir())
    for _ in range(2):
        assert said(start(install, BEFORE="cache.Path.replace = lambda *_: os.kill(os.getpid(), 9)")) == "compiled"
    assert len(list(folder.glob("*.draft"))) == 1
    assert said(start(install)) == "compiled 7"
    assert [path.suffix for path in folder.iterdir()] == [""]


def test_processes_that_start_together_compile_once_and_write_nothing_in_the_install(install):
    before = sorted(install.rglob("*"))
    processes = [start(install, DURING="time.sleep(0.5)") for _ in range(3)]
    assert sorted(said(each).removeprefix("Waiting\n") for each in processes) == ["7", "7", "compiled 7"]
    assert sorted(install.rglob("*")) == before
    assert len(list((install.parent / "cache").iterdir())) == 1


def test_an_edit_of_the_same_size_and_time_is_noticed(install):
    leaf = install / "fabric" / "leaf.py"
    assert said(start(install)) == "compiled 7"
    before = leaf.stat()
    leaf.write_text("ANSWER = 8")
    os.utime(leaf, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert said(start(install)) == "compiled 8"


@pytest.mark.parametrize("when", ["BEFORE", "DURING"])
def test_an_upgrade_under_a_running_process_stores_nothing(install, when):
    assert said(start(install, **{when: EDIT})).endswith("has changed since fabricsim was imported; start Python again")
    assert not list(install.parent.glob("cache/*[!k]"))


def test_another_toolchain_has_another_key(monkeypatch):
    before = cache._toolchain.__wrapped__()
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99")
    assert cache._toolchain.__wrapped__() != before


def test_with_no_home_to_write_in_only_a_private_temporary_folder_will_do(tmp_path, monkeypatch):
    monkeypatch.delenv("FABRICSIM_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    spare = cache.cache_folder()
    assert spare.parent == tmp_path
    spare.chmod(0o777)
    assert cache.cache_folder() != spare


def test_the_key_covers_whatever_a_module_imports(tmp_path, monkeypatch):
    (tmp_path / "part").mkdir()
    texts = {
        "top": "from fabric.part import (\n    middle,\n)\n",
        "part/__init__": "",
        "part/middle": "from fabric.leaf import X\n",
        "leaf": "",
        "other": "",
    }
    monkeypatch.setattr(sources, "_PACKAGE", tmp_path)
    digests = []
    for edited in (None, "other", "leaf"):
        for name, source in texts.items():
            (tmp_path / f"{name}.py").write_text(source + "X = 2\n" * (name == edited))
        for name, fresh in {"_stamps": sources._stamp_all(), "_named": set(), "_digests": {}}.items():
            monkeypatch.setattr(sources, name, fresh)
        digests.append(sources.digest_of_module("fabric.top"))
    assert digests[0] == digests[1] != digests[2]


def test_of_the_readers_only_the_numbers_that_are_imported_count(monkeypatch):
    sources.digest_of_module("fabric.engine.packet.kernels.hooks")  # it imports the readers, which need the true limits
    digests = []
    for name, value in [("MAX_SIZE_BYTES", 1), ("MAX_SIZE_BYTES", 2), ("PS_PER_S", 3)]:
        monkeypatch.setattr(f"fabric.inputs.units.{name}", value)
        monkeypatch.setattr(sources, "_digests", {})
        digests.append(sources.digest_of_module("fabric.engine.packet.kernels.hooks"))
    assert digests[0] == digests[1] != digests[2]
