import json
from pathlib import Path

import numpy as np
import pytest

import fabric
from fabric.study.batch import tasks

FLOW = {"src": 0, "dst": 1, "size": 4096}
STAR = {"topology": {"kind": "star", "hosts": 4}, "flows": [FLOW], "policy": "pfc"}
SLOW = {"topology.link_rate": "10Gbps"}


def latency_s(rate_bps):
    return 2 * ((4096 + 82) * 8 / rate_bps + 1e-6)


def columns(comparison, *names):
    return comparison.table.select(names).rows()


def test_every_combination_runs_in_order():
    scenarios = [STAR | {"name": "a", "seed": 5, "variants": {"slow": SLOW}}, STAR | {"name": "b"}]
    comparison = fabric.compare(scenarios, policies=["none", "pfc"], seeds=2)
    assert columns(comparison, "scenario", "variant", "policy", "seed") == [
        (name, variant, policy, seed + step)
        for name, variant, seed in [("a", None, 5), ("a", "slow", 5), ("b", None, 1)]
        for policy in ("none", "pfc")
        for step in (0, 1)
    ]
    expected_s = [latency_s(rate_bps) for rate_bps in (100e9, 10e9, 100e9) for _ in range(4)]
    assert comparison.table["latency_max_s"].to_list() == pytest.approx(expected_s)
    assert comparison.summary["runs"] == [run.summary for run in comparison.runs]
    assert comparison.summary["runs"][5]["settings"] == SLOW | {"policy.name": "none", "seed": 6}


def test_an_empty_variant_names_the_scenario_as_written():
    comparison = fabric.compare(STAR | {"variants": {"slow": SLOW, "fast": {}}})
    assert columns(comparison, "variant", "policy") == [("slow", "pfc"), ("fast", "pfc")]


def test_a_runs_settings_repeat_it():
    scenario = {
        "topology": {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 4},
        "jobs": [{"ranks": 4, "placement": "random", "collective": "alltoall", "size": "1MB"}],
        "variants": {"one": {"topology": {"spines": 1}}, "ring": {"topology.kind": "torus", "topology.shape": [8]}},
    }
    comparison = fabric.compare(scenario, seeds=2, settings={"topology.spines": 2, "network": {"mtu": 1024}})
    runs = comparison.summary["runs"]
    assert [run["settings"].get("topology.spines") for run in runs[::2]] == [2, 1, None]
    for run in runs:
        again = fabric.run(scenario, settings=run["settings"]).summary
        assert (again["messages"], again["network"]) == (run["messages"], run["network"])


def test_settings_of_any_type_become_json():
    comparison = fabric.compare(STAR, settings={"topology": fabric.Star(hosts=3), "flows.0.size": np.int64(10)})
    settings = json.loads(json.dumps(comparison.summary))["runs"][0]["settings"]
    assert (settings["topology"]["hosts"], settings["flows.0.size"]) == (3, 10)


def test_paths_in_a_variant_are_relative_to_its_file(tmp_path):
    for name, size in {"small": "1kB", "large": "2kB"}.items():
        (tmp_path / f"{name}.csv").write_text(f"rank,op,size\n0-1,allreduce,{size}\n")
    (tmp_path / "s.toml").write_text(
        'topology = {kind = "star", hosts = 2}\njobs = [{trace = "small.csv"}]\n'
        'variants.large."jobs.0.trace" = "large.csv"\n'
    )
    assert fabric.compare(tmp_path / "s.toml").table["delivered_bytes"].to_list() == [2 * 1000, 2 * 2000]


def test_namesakes_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pfc.py").write_text("")
    comparison = fabric.compare([STAR | {"name": "s"}] * 2, policies=["pfc", Path("pfc.py"), "pfc"])
    assert columns(comparison, "scenario", "policy") == [(s, p) for s in ("s", "s (2)") for p in ("pfc", "pfc.py")]


@pytest.mark.parametrize(
    ("scenarios", "options", "message"),
    [
        (STAR | {"variants": {"far": {"flows.0.dst": 4}}}, {}, "variant 'far': flows.0.dst: there is no host 4"),
        (STAR | {"variants": {"odd": {"network.mut": 1}}}, {}, "variant 'odd': network.mut: unknown key"),
        ([STAR, STAR | {"flows": [FLOW | {"src": 7}]}], {}, "scenario1: flows.0.src"),
        (STAR, {"policies": ["pfc", "timly"]}, "did you mean 'timely'"),
        (STAR, {"policies": ["pfc", "broken.py"]}, "broken.py"),
        (STAR, {"policies": [3]}, "give names or .py files"),
        (STAR, {"seeds": [1, 2]}, "give how many"),
        (STAR | {"seed": 2**63 - 1}, {"seeds": 2}, "seed"),
        (STAR, {"workers": 0}, "workers: 0 will not do"),
        (STAR, {"workers": 2, "scheduler": "tcp://127.0.0.1:0"}, "give just one"),
        ([], {}, "at least one scenario"),
    ],
)
def test_nothing_runs_until_everything_is_checked(tmp_path, monkeypatch, scenarios, options, message):
    monkeypatch.chdir(tmp_path)
    Path("broken.py").write_text("def on_start(conn):\n    conn.no_such_field = 1\n")
    monkeypatch.setattr(tasks, "run_loaded", lambda *_: pytest.fail("a run began"))
    with pytest.raises(fabric.InputError, match=message):
        fabric.compare(scenarios, **options)


def test_a_stuck_run_does_not_stop_the_rest():
    comparison = fabric.compare(STAR | {"variants": {"cut": {"network.loss_rate": 0.9999}, "whole": {}}})
    assert comparison.table["status"].to_list() == ["stuck", "completed"]
    assert comparison.summary["status"] == "stuck"


def test_ctrl_c_between_runs_keeps_those_that_finished(tmp_path, monkeypatch):
    run_loaded = tasks.run_loaded

    def until_seed_3(scenario, *rest):
        if scenario.seed == 3:
            raise KeyboardInterrupt
        return run_loaded(scenario, *rest)

    monkeypatch.setattr(tasks, "run_loaded", until_seed_3)
    with pytest.raises(KeyboardInterrupt):
        fabric.compare(STAR, seeds=4, out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["status"], summary["planned_runs"], len(summary["runs"])) == ("interrupted", 4, 2)


def test_each_technology_brings_its_own_policy():
    variants = {"infiniband": {"network.technology": "infiniband"}}
    runs = fabric.compare({"topology": STAR["topology"], "flows": [FLOW], "variants": variants}).summary["runs"]
    assert [(run["policy"], run["settings"]["policy.name"]) for run in runs] == [("dcqcn", "dcqcn"), ("none", "none")]
