"""The compile cache, as separate processes meet it. Each runs a copy of the package with one small kernel added."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import fabric
from fabric.native import cache, sources

KERNEL = """
from fabric.leaf import ANSWER
from fabric.native.kernel import kernel

@kernel
def answer(unused: int) -> int:
    return ANSWER
"""
PROGRAM = """
import ctypes, os, time
import fabric.leaf
from fabric.native.cache import load_function
from fabric.native.sources import digest_of_module
exec(os.environ.get("BEFORE", ""))

def build():
    print("compiled", end=" ")
    from fabric.native.compiler import compile_entry
    from fabric.top import answer
    exec(os.environ.get("DURING", ""))
    return compile_entry(answer)

print(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(load_function(digest_of_module("fabric.top"), build))(0))
"""
EDIT = "open('fabric/leaf.py', 'w').write('ANSWER = 88')"


@pytest.fixture
def install(tmp_path):
    package = tmp_path / "install" / "fabric"
    shutil.copytree(Path(fabric.__file__).parent / "native", package / "native", ignore=lambda *_: ["__pycache__"])
    for name, source in {"__init__": "", "leaf": "ANSWER = 7", "top": KERNEL}.items():
        (package / f"{name}.py").write_text(source)
    return package.parent


def start(install, **variables):
    variables = os.environ | {"FABRICSIM_CACHE": str(install.parent / "cache")} | variables
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.Popen(command, cwd=install, env=variables, text=True, stdout=-1, stderr=subprocess.STDOUT)


def said(process):
    return process.communicate(timeout=120)[0].strip()


def test_processes_that_start_together_compile_once_and_write_nothing_in_the_install(install):
    before = sorted(install.rglob("*"))
    processes = [start(install, DURING="time.sleep(1)") for _ in range(3)]
    assert sorted(map(said, processes)) == ["7", "7", "compiled 7"]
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
    monkeypatch.setattr("numba.__version__", "99")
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
