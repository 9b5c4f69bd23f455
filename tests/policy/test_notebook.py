"""Policies in notebook cells."""

import shutil
import tomllib

import pytest

import fabric
from tests.support import flow, notebook, star

CELL = """
    from fabric.policy import cell_policy

    def on_start(conn):
        conn.rate_bps = scaled(conn.line_rate_bps) / {parts}

    mine = cell_policy("mine")
    """
EARLIER = """
    import numpy as np
    from math import sqrt as root
    SHARES, LIMITS = np.array([[0.25, np.inf]], np.float32), (1, float("inf"))
    def scaled(rate):
        return min(rate * root(np.abs(SHARES[0, 0])), LIMITS[1])
    """
SCENARIO = {"topology": star(2), "flows": [flow(0, 1, 1)]}
DEBUG = {"policy.debug": True}  # which saves compiling each version


@pytest.fixture
def cell():
    run_cell = notebook()
    run_cell(EARLIER)
    return run_cell


def rate_bps(result):
    return result.rate_series["rate_bps"][0]


def test_each_version_of_a_cell_stays_as_it_was(cell):
    first = cell(CELL.format(parts=2))["mine"]
    edited = cell(CELL.format(parts=5))["mine"]
    cell("SHARES[0, 0] = 1")
    rerun = cell(CELL.format(parts=5))["mine"]
    assert rate_bps(fabric.run(SCENARIO, policy=first)) == 25e9
    runs = fabric.compare(SCENARIO, policies=[first, edited, rerun], settings=DEBUG).runs
    assert [rate_bps(run) for run in runs] == [25e9, 10e9, 20e9]


def test_a_hook_that_was_edited_out_is_gone(cell):
    cell(CELL.format(parts=2))
    mine = cell("def on_ack(conn, ack):\n    pass\nmine = cell_policy('mine')")["mine"]
    assert rate_bps(fabric.run(SCENARIO, policy=mine, settings=DEBUG)) == 100e9


def test_a_scenario_carries_the_text_to_another_machine(cell, tmp_path):
    mine = cell(CELL.format(parts=4))["mine"]
    given = {"topology": star(2), "flows": [flow(0, 1, 1, policy=mine)]}
    summary = fabric.run(given, settings=DEBUG, out=tmp_path / "out").summary
    assert any(f"mine is from a notebook, as {mine.parent.name}" in line for line in summary["assumptions"])
    stored = (tmp_path / "out" / "scenario.toml").read_text()
    assert "\n    conn.rate_bps = scaled(conn.line_rate_bps) / 4\n" in stored
    assert tomllib.loads(stored)["policy"]["cells"] == [mine.read_text()]
    scenario = fabric.load(given)
    shutil.rmtree(mine.parent)
    with pytest.raises(fabric.InputError, match="run the cell again"):
        fabric.run(given)
    assert fabric.run(scenario, settings=DEBUG).summary["policy"] == "mine"  # as a worker would
    (tmp_path / "moved.toml").write_text(stored.replace(str(mine.parent.parent), "/nowhere"))
    assert rate_bps(fabric.run(tmp_path / "moved.toml")) == 12.5e9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def on_start(conn):\n    conn.rate = SHARES\nm = make('m')", r"the cell of m, line 2: .*'rate_bps'"),
        ("NEEDS = []\nif NEEDS: get_ipython()\nm = make('m')", r"lines that start with %"),
        ("x = 1\nm = make('m')", r"there is no policy above it"),
        ("NEEDS = []\nm = make('dcqcn')", r"is a built-in policy"),
        ("NEEDS = []\nm = make('../m')", r"will not do as a policy's name"),
        ("NEEDS = []\nm = make('m')\nm = make('n')", r"a cell of its own"),
        ("def on_start(conn):\n    table.add(1)\nm = make('m')", r"table is from another cell, and cannot be copied"),
        ("W = np.random.rand()\ndef on_start(conn):\n    conn.rate_bps *= W\nm = make('m')", r"gives another W"),
    ],
)
def test_mistakes_are_named(cell, text, message):
    cell("from fabric.policy import cell_policy as make\ntable = set()")
    with pytest.raises(fabric.InputError, match=message):
        fabric.run(SCENARIO, policy=cell(text)["m"])
