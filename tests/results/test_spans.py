"""What each rank did when."""

import polars as pl
import pytest

import fabric
from tests.support import run, star

TRACE = "rank,op,size,duration,peer\n0,compute,,1ms\n0,send,1MB,,1\n1,recv,1MB,,0\n1,compute,,2ms\n0-1,allreduce,1MB\n"


@pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])
def test_a_ranks_operations_follow_each_other_and_fill_its_iterations(tmp_path, engine):
    (tmp_path / "job.csv").write_text(TRACE)
    jobs = [{"trace": tmp_path / "job.csv", "iterations": 1500 if engine == "hybrid" else 5}]
    result = run(star(2), jobs=jobs, engine=engine, hybrid={"sample_hops": 50_000} if engine == "hybrid" else {})
    assert engine != "hybrid" or result.summary["hybrid"]["samples"]
    for rank, operations in enumerate([["compute", "send", "allreduce"], ["recv", "compute", "allreduce"]]):
        own = result.spans.filter(rank=rank)
        assert own["operation"].to_list() == operations * jobs[0]["iterations"]
        assert own["start_s"].to_list() == [0, *own["end_s"][:-1]]
        assert own.filter(operation="compute")["time_s"].to_numpy() == pytest.approx((1 + rank) * 1e-3)
    assert result.spans["end_s"].max() == result.summary["makespan_s"]
    assert result.spans.filter(operation="recv")["end_s"][0] == pytest.approx(1e-3 + 8e6 * 1.02 / 100e9, rel=0.005)


def test_compute_has_its_jitter_and_ends_where_the_collective_begins():
    result = run(star(2), jobs=[{"ranks": 2, "size": "10kB", "compute": "1ms", "jitter": 0.2, "iterations": 9}])
    firsts = result.spans.filter(operation="compute").group_by("iteration").agg(pl.col("end_s").min()).sort("iteration")
    assert firsts["end_s"].to_list() == result.collectives["start_s"].to_list()


def test_a_large_job_keeps_evenly_spaced_ranks_and_its_first_iterations(tmp_path):
    job = {"ranks": 15, "size": "1kB", "compute": "1ms", "iterations": 50}
    run(star(15), jobs=[job], output={"max_rows": 80}).save(tmp_path / "out")
    spans = fabric.load(tmp_path / "out").spans
    assert spans["rank"].unique().sort().to_list() == list(range(0, 15, 2))
    assert spans["iteration"].unique().sort().to_list() == list(range(10))


def test_an_unfinished_collective_lasts_to_the_end_of_the_run():
    spans = run(star(4), jobs=[{"ranks": 4, "size": "100MB", "compute": "100us"}], duration="1ms").spans
    assert spans.filter(operation="allreduce").select("start_s", "end_s").rows() == [pytest.approx((1e-4, 1e-3))] * 4
