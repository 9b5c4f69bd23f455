"""The bundled scenarios and scripts do what their comments say."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

import fabric
from tests.commands import listed
from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", sorted(set(listed()["scenarios"]) - {"demo"}))
def test_a_scenario_and_its_variants_deliver_everything(name):
    for run in fabric.compare(name).summary["runs"]:
        assert run["status"] == "completed"
        assert run["messages"]["delivered_bytes"] == run["messages"]["bytes"] > 0


def test_the_demos_policies_differ_on_both_fabrics():
    table = fabric.compare("demo", policies=["dcqcn", "timely", "pfc"]).table
    # In each of 3 steps, each of 32 ranks sends 15 messages in each of two all-to-alls, and 30 in three allreduces.
    assert set(table["completed_messages"]) == {3 * 32 * (2 * 15 + 3 * 30)}
    vectors_bytes, gradients_bytes = 4 * 2 * 32 * 192 * 256, 4 * (257 * 1024 + 2 * 1025 * 1024 + 1025)
    assert set(table["delivered_bytes"]) == {2 * 3 * 15 * 2 * (vectors_bytes + gradients_bytes)}
    for variant in ("spine-leaf", "torus"):
        rows = table.filter(variant=variant)
        assert rows["latency_p999_s"].max() > 1.1 * rows["latency_p999_s"].min()
        dcqcn, timely, pfc = rows["pauses"]
        assert 2 * max(dcqcn, timely) < pfc


def test_the_ring_is_just_above_its_floor():
    assert 8.96e-3 < fabric.run("ring-allreduce").summary["makespan_s"] < 1.06 * 8.96e-3


def test_the_incasts_victim_suffers_under_pfc_alone():
    slowdowns = [
        fabric.run("incast", policy=policy).summary["tags"][1]["slowdown"]["max"] for policy in ("dcqcn", "pfc")
    ]
    assert slowdowns[0] < 2 < slowdowns[1]


def printed_by(script, capsys):
    runpy.run_path(str(ROOT / "scenarios" / script))
    return capsys.readouterr().out


def test_typed_objects(capsys):
    alone_ms, beside_ms = (
        sum(map(float, re.findall(r"\d+\.\d+", line))) for line in printed_by("typed_objects.py", capsys).splitlines()
    )
    assert 5 * (1 + 2 * 3 / 4 * 16e6 * 8 / 100e6) < alone_ms < beside_ms


def test_networkx_graph(capsys):
    time_ms = float(re.search(r"takes (\S+) ms", printed_by("networkx_graph.py", capsys))[1])
    assert time_ms > 12 * 12 * (8e6 / 24) * 8 / 400e6  # half the hosts send to the other half over two links


def test_compare_policies(capsys):
    assert "out/policies.png" in printed_by("compare_policies.py", capsys)
    pyplot.close("all")
    assert Path("out/policies.png").read_bytes().startswith(b"\x89PNG")
