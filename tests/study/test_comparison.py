import csv
import json

import polars as pl
import pytest

import fabric
from fabric.study.table import as_csv

STAR = {"topology": {"kind": "star", "hosts": 4}, "policy": "pfc"}
FLOWS = STAR | {"flows": [{"src": 0, "dst": 1, "size": 4096}]}


def lone_rank(compute, **keys):
    """With no peer to talk to, its times are its compute."""
    return {"ranks": 1, "size": 0, "compute": compute, **keys}


def test_job_columns_are_means_over_all_jobs_or_null():
    jobs = [lone_rank("1ms", iterations=2), lone_rank("3ms", iterations=2)]
    table = fabric.compare(STAR | {"jobs": jobs, "variants": {"cut": {"duration": "4ms"}}}).table
    assert table["iteration_s"].to_list() == pytest.approx([2e-3, 2e-3])
    assert table["turnaround_s"].to_list() == [pytest.approx(4e-3), None]
    assert table["latency_p99_s"].dtype == pl.Float64


def test_the_folder_holds_everything_and_can_be_written_again(tmp_path, unarranged):
    fabric.compare(FLOWS, seeds=3, out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    comparison = fabric.compare(FLOWS, policies=["none", "pfc"], out=tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text()) == comparison.summary
    assert pl.read_parquet(tmp_path / "table.parquet").equals(comparison.table)
    assert pl.read_csv(tmp_path / "table.csv")["makespan_s"].equals(comparison.table["makespan_s"])
    runs = sorted((tmp_path / "runs").glob("[!.]*"))
    assert [fabric.load(run).summary for run in runs] == comparison.summary["runs"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_varied_policy_table_has_a_column_beside_the_policys_name():
    table = fabric.sweep(
        FLOWS, {"policy": [{"name": "timely", "timely": {"low": low}} for low in ("9us", "8us")]}
    ).table
    assert table["policy"].to_list() == ["timely"] * 2
    assert [json.loads(text)["timely"]["low"] for text in table["policy.table"]] == ["9us", "8us"]


def test_no_heading_or_part_of_a_cell_becomes_a_formula():
    frame = pl.DataFrame({"=key": [" +1", "a;=1", "a\n@b", "a-b"], "n": [-1, 2, 3, 4]})
    assert as_csv(frame) == "'=key,n\n' +1,-1\na;'=1,2\n\"a\n'@b\",3\na-b,4\n"


def test_names_become_no_formula_path_or_mathtext(tmp_path, unarranged):
    names = ["=1+1", "@sum", "../../up", r"$\frac$", "long" * 100]
    comparison = fabric.compare(FLOWS | {"name": "/", "variants": {name: {} for name in names}}, out=tmp_path / "out")
    with (tmp_path / "out" / "table.csv").open(newline="") as file:
        assert [row["variant"] for row in csv.DictReader(file)] == ["'=1+1", "'@sum", *names[2:]]
    assert comparison.table["variant"].to_list() == names
    assert {path.parent.parent for path in tmp_path.rglob("scenario.toml")} == {
        tmp_path / "out" / name for name in ("runs", ".store")
    }
