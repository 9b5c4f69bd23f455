"""Jitter and stragglers."""

import numpy as np
import pytest

import fabric
from fabric.plan.prepare import prepare
from tests.support import SPINE_LEAF, assert_same_results, flow, run, run_tuned, star, write

JOB = {"ranks": 4, "compute": "1ms", "size": 1001, "iterations": 5}
MODEL = {"layers": 2, "hidden": 64, "sequence": 32, "tensor_parallel": 2, "pipeline_parallel": 2, "teraflops": 1}


@pytest.mark.parametrize(
    "job",
    [
        JOB,
        JOB | {"collective": "allgather"},
        JOB | {"algorithm": "auto"},
        JOB | {"algorithm": "in-network"},
        JOB | {"algorithm": "tree", "ranks_per_host": 2},
        {"model": MODEL, "ranks": 8, "iterations": 3, "arrival": "1ms"},
    ],
)
def test_a_straggler_that_is_no_slower_changes_nothing(job):
    others = {"flows": [flow(14, 15, "1kB")]}
    even, varied = (
        run(star(16), jobs=[JOB, job | keys, JOB], **others)
        for keys in ({}, {"stragglers": 1, "straggler_slowdown": 1})
    )
    for name in ("messages", "collectives", "iterations"):
        one, other = (getattr(result, name).sort("*") for result in (even, varied))
        assert one.equals(other), name
    for one, other in zip(even.summary["jobs"], varied.summary["jobs"], strict=True):
        assert one | {"step": pytest.approx(one["step"], abs=1e-7)} == other


def test_jitter_is_drawn_anew_for_each_rank_and_iteration():
    """Each rank's first message shows when its compute ended, and the last one's acknowledgement when it began."""
    job = {"ranks": 2, "compute": "100ms", "collective": "alltoall", "size": 2, "iterations": 1000, "jitter": 0.2}
    result = run(star(2), jobs=[job])
    ends_s = np.array([result.messages.filter(src=rank).sort("iteration")["posted_s"] for rank in (0, 1)])
    factors = (ends_s - result.iterations["start_s"].to_numpy()) / 0.1
    assert factors.mean() == pytest.approx(1, abs=3 * 0.2 / 2000**0.5)
    assert factors.std() == pytest.approx(0.2, rel=0.06)
    for one, other in (factors, (factors[0, 1:], factors[0, :-1])):
        assert abs(np.corrcoef(one, other)[0, 1]) < 3 / 1000**0.5
    assert result.iterations["time_s"].to_numpy() == pytest.approx(0.1 * factors.max(axis=0), abs=1e-5)


@pytest.mark.parametrize(("stragglers", "slowest"), [(1, {0, 1, 2, 3}), ([2], {2})])
def test_stragglers_are_drawn_or_named(stragglers, slowest):
    result = run(star(4), jobs=[JOB | {"iterations": 30, "stragglers": stragglers, "straggler_slowdown": 3}])
    assert result.iterations["time_s"].to_numpy() == pytest.approx(3e-3, rel=0.01)
    job = result.summary["jobs"][0]
    assert job["exposed_comm_s"] == pytest.approx(job["turnaround_s"] - 30 * 3e-3)
    firsts = result.messages.group_by("iteration", "src").min().sort("posted_s")
    assert set(firsts.group_by("iteration").last()["src"]) == slowest


def test_a_trace_jitters_by_the_seed_alone(tmp_path):
    trace = write(tmp_path, "t.csv", "rank,op,size,duration\n0-3,compute,,50us\n0-3,alltoall,400kB,\n0-3,compute,,9us")
    scenario = {"topology": SPINE_LEAF, "jobs": [{"trace": trace, "ranks": 8, "iterations": 4, "jitter": 0.3}]}
    first = fabric.run(scenario)
    assert_same_results(first, run_tuned(scenario, threads=2, slice_events=50))
    assert len({*first.iterations["time_s"], *fabric.run(scenario, seed=2).iterations["time_s"]}) == 8


def test_jitter_lays_out_one_iteration():
    jobs = [{"model": MODEL, "ranks": 8, "iterations": 1000} | keys for keys in ({}, {"jitter": 0.1})]
    even, uneven = (prepare(fabric.load({"topology": star(8), "jobs": [job]})).plan.program for job in jobs)
    assert len(even.ops) == len(uneven.ops)


def test_the_limit_on_time_counts_each_iteration_once():
    """A hundred hours in all, and not a hundred times that."""
    result = run(star(4), jobs=[JOB | {"compute": "1h", "iterations": 100, "stragglers": 1}])
    assert result.summary["makespan_s"] == pytest.approx(100 * 2 * 3600)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stragglers": 5}, "only the ranks 0 to 3"),
        ({"stragglers": [4]}, "only the ranks 0 to 3"),
        ({"stragglers": 0.1}, "give a number of ranks"),
        ({"straggler_slowdown": 2}, "stragglers: is missing"),
        ({"jitter": 5}, "jitter: 5 will not do"),
        ({"stragglers": [0], "straggler_slowdown": 1000, "compute": "1d"}, "past the limit of 30 days"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(fabric.InputError, match=message):
        run(star(4), jobs=[JOB | keys])
