"""What this project relies on in numba's internals."""

import ctypes

import numpy as np
import pytest
from numba.core import config

from fabric.jit import cache
from fabric.jit.compiler import join_shares, lower_share
from fabric.jit.kernel import atomic_add, choose, inline, kernel, lowest_bit
from fabric.jit.records import Frame, Record, Table, bind, i32, i64, link, new_table


class Row(Record):
    value: i32
    next: link


class Rows(Frame):
    rows: Table[Row]


class Total(Rows):
    cells: Table[i64]


@inline
def value_at(frame: Rows, index: int) -> int:
    return choose(frame.rows[index].next < 0, frame.rows[index].value, 0)


@kernel
def add_up(frame: Total) -> int:
    for index in range(frame.cells[1]):
        atomic_add(frame.cells, 0, value_at(frame, index))
        frame.rows[index].value = lowest_bit(frame.rows[index].value)
    return 1


def compile_entry(entry, shares=2):
    return join_shares(entry, [lower_share(entry, share, shares) for share in range(shares)])


def call(key, arrays, build=lambda: compile_entry(add_up)):
    frame = bind(Total, arrays)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(cache.load_function(key, build, print))(frame.ctypes.data)


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("FABRICSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_loaded", {})
    rows = new_table(Row, 3)
    rows["value"] = [1, 8, 12]
    return {"rows": rows, "cells": np.array([0, 3])}


def test_kernels_change_tables_in_place(arrays):
    assert call("sum", arrays) == 1
    assert (arrays["cells"][0], arrays["rows"]["value"].tolist()) == (21, [0, 3, 2])


def test_kernels_count_no_references():
    assert b"NRT_" not in compile_entry(add_up).object_code


def test_code_comes_back_from_disk_unless_it_is_damaged(arrays):
    builds = []

    def build():
        builds.append(1)
        return compile_entry(add_up)

    for damage, expected in [(False, 1), (True, 1), (False, 2)]:
        cache._loaded.clear()
        arrays["cells"][1] = 0
        assert (call("sum", arrays, build), len(builds)) == (1, expected)
        if damage:
            (path,) = cache.cache_folder().iterdir()
            path.write_bytes(path.read_bytes()[:-1])


def test_a_cache_that_cannot_be_written_is_done_without(arrays, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    assert call("sum", arrays) == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_tables_obey_numbas_bounds_checks(arrays, monkeypatch):
    monkeypatch.setattr(config, "BOUNDSCHECK", 1)
    arrays["cells"][1] = 4
    assert call("checked", arrays) == 0
