"""Checkpoints and data loading with no scheduler, against arithmetic."""

import pytest

import fabric

STORAGE = {"kind": "spine-leaf", "leaves": 1, "hosts_per_leaf": 4, "spines": 4, "storage": {"targets": 1}}
LINK_BYTES_PER_S = 100e9 / 8 * 4096 / 4178
ENGINES = pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])


def run(engine, iterations=100, **keys):
    job = {"ranks": 2, "compute": "1ms", "size": 0, "iterations": iterations, **keys}
    scenario = {"topology": STORAGE, "policy": "pfc", "engine": engine, "jobs": [job]}
    return fabric.run(scenario | ({"hybrid": {"sample_hops": 50_000}} if engine == "hybrid" else {})).summary


@ENGINES
def test_training_waits_for_a_checkpoint(engine):
    plain, saving = run(engine), run(engine, checkpoint={"every": "30ms", "size": "20MB"})
    assert saving["makespan_s"] - plain["makespan_s"] == pytest.approx(3 * 2 * 20e6 / LINK_BYTES_PER_S, rel=0.02)
    assert saving["messages"]["delivered_bytes"] == 3 * 2 * 20e6
    assert (saving["jobs"][0]["ranks"], saving["jobs"][0]["checkpoints"]) == (2, 3)


@ENGINES
def test_one_in_the_background_costs_nothing_until_the_next_is_due(engine):
    plain_s = run(engine)["makespan_s"]
    light = run(engine, checkpoint={"every": "30ms", "size": "20MB", "background": True})
    assert light["makespan_s"] == pytest.approx(plain_s, rel=0.01)
    heavy = run(engine, checkpoint={"every": "30ms", "size": "300MB", "background": True})
    assert heavy["makespan_s"] == pytest.approx(0.3 * plain_s + 3 * 2 * 300e6 / LINK_BYTES_PER_S, rel=0.02)


@ENGINES
def test_data_slows_a_job_only_if_the_storage_cannot_feed_it(engine):
    plain_s = run(engine)["makespan_s"]
    assert run(engine, data_rate="1GB/s")["makespan_s"] == pytest.approx(plain_s, rel=0.01)
    starved_s = run(engine, data_rate="12GB/s")["makespan_s"]
    assert starved_s == pytest.approx(plain_s * 2 * 12e9 / LINK_BYTES_PER_S, rel=0.02)


def test_a_checkpoint_that_never_falls_due_is_noted():
    summary = run("flow", 5, checkpoint={"every": "30ms", "size": "20MB"})
    assert any("ends before its first checkpoint" in note for note in summary["assumptions"])
