"""What format version 1 wrote, which every later version must open. Never change the files in v1/ to pass."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import fabric
from tests.commands import fabricsim

V1 = Path(__file__).with_name("v1")
RUNS = {"run": V1 / "run", "cluster": V1 / "cluster", "sweep": next((V1 / "sweep/runs").glob("0-*"))}


def latency_s(rate_bps):
    """Of one full packet over two links of 1 us."""
    return pytest.approx(2 * ((4096 + 82) * 8 / rate_bps + 1e-6))


def keys_of(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(keys_of(item, f"{path}.{key}") for key, item in items))


@pytest.mark.parametrize(("name", "tables"), [("run", 13), ("cluster", 12), ("sweep", 9)])
def test_a_run_opens_whole_and_can_be_saved_again(name, tables, tmp_path):
    folder = RUNS[name]
    fabric.load(folder).save(tmp_path)
    files = list(folder.glob("*.parquet"))
    assert len(files) == tables
    for result in (fabric.load(folder), fabric.load(tmp_path)):
        assert result.summary.items() >= json.loads((folder / "summary.json").read_text()).items()
        for file in files:
            stored = pl.read_parquet(file.read_bytes())
            assert getattr(result, file.stem).select(stored.columns).equals(stored), file.name
    assert (tmp_path / "fct.txt").exists() == (name == "run")


def test_the_run_whose_inputs_are_gone():
    result = fabric.load(V1 / "run")
    summary, scenario = result.summary, result.scenario
    assert (summary["status"], summary["policy"], summary["network"]["hosts"]) == ("completed", "mine", 4)
    assert result.messages.filter(tag="alone")["latency_s"].to_list() == [latency_s(100e9)]
    # In an allreduce, each of two ranks sends as much as the buffer holds.
    assert summary["messages"]["delivered_bytes"] == 4096 + 2 * 2 * 8000
    assert result.collectives.select("job", "collective", "size_bytes").rows() == [("replay", "allreduce", 8000)] * 2
    named = scenario.topology.path, scenario.jobs[0].trace, scenario.policy.name
    assert list(map(str, named)) == ["/gone/net.txt", "/gone/trace.csv", "/gone/mine.py"]


def test_the_sweep():
    sweep = fabric.load(V1 / "sweep")
    assert sweep.summary.items() >= json.loads((V1 / "sweep/summary.json").read_text()).items()
    assert sweep.table.select("topology.link_rate", "policy", "status", "latency_max_s").rows() == [
        ("100Gbps", "pfc", "completed", latency_s(100e9)),
        ("100Gbps", "broken", "failed", None),
        ("10Gbps", "pfc", "completed", latency_s(10e9)),
        ("10Gbps", "broken", "failed", None),
    ]
    assert sweep.runs[2].messages["latency_s"].to_list() == [latency_s(10e9)]
    assert sweep.runs[2].scenario.topology.link_rate == "10Gbps"
    assert "on purpose" in sweep.runs[3].summary["error"]


def test_the_cluster():
    """Each job fills the machine for ten iterations of a second, and the second comes after four."""
    result = fabric.load(V1 / "cluster")
    assert result.summary["scheduler"]["completed"] == 2
    assert result.jobs["wait_s"].to_list() == pytest.approx([0, 6], abs=0.01)
    assert result.allocations["end_s"].to_list() == pytest.approx([10, 20], abs=0.01)


@pytest.mark.parametrize("name", RUNS)
def test_a_report_can_be_made(name, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)  # most of the time, and none of the reading
    folder = shutil.copytree(V1 / name, tmp_path / name)
    assert fabricsim("report", folder, *["--timeline"] * (name != "sweep")).status == 0
    assert {"run": "replay", "sweep": "10Gbps", "cluster": "second"}[name] in (folder / "report.html").read_text()


@pytest.mark.parametrize("name", ["cluster", "sweep"])
def test_a_stored_scenario_still_gives_every_key_and_column(name):
    stored, again = fabric.load(RUNS[name]), fabric.run(RUNS[name] / "scenario.toml")
    labels = ("scenario", "variant", "settings", "varied")
    assert keys_of(again.summary) >= keys_of({key: stored.summary[key] for key in stored.summary.keys() - labels})
    assert again.summary["makespan_s"] == pytest.approx(stored.summary["makespan_s"], rel=0.01)
    for file in RUNS[name].glob("*.parquet"):
        assert getattr(again, file.stem).schema.items() >= getattr(stored, file.stem).schema.items(), file.name


def test_the_scenario_runs_with_its_variant():
    runs = fabric.compare(V1 / "many-keys.toml").runs
    assert [run.summary["variant"] for run in runs] == [None, "half-the-spines"]
    for run in runs:
        summary = run.summary
        assert (summary["status"], summary["seed"], summary["network"]["hosts"]) == ("completed", 7, 16)
        assert summary["messages"]["completed"] == summary["messages"]["count"]
        assert [tag["tag"] for tag in summary["tags"]] == ["alone", "stream", "noise"]
        assert run.messages.filter(tag="alone")["latency_s"].to_list() == [latency_s(100e9)]
        # Twice, each of four ranks sends six quarters of the buffer.
        assert run.messages.filter(job="ring")["size_bytes"].sum() == 2 * 4 * 6 * 100_000
        assert run.jobs.filter(run.jobs["end_s"] > 0)["name"].to_list() == ["ring", "exchange", "model"]
