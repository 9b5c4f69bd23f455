"""Exposed communication is what a perfect network would save."""

import numpy as np
import pytest

from tests.support import run, star, write

PERFECT = {"link_rate": "100Tbps", "link_delay": "1ns"}
PIPELINE = {"layers": 8, "hidden": 256, "sequence": 64, "pipeline_parallel": 4, "micro_batches": 4, "teraflops": 0.01}
UNEVEN = {"ranks": 4, "compute": "1ms", "size": "400kB", "iterations": 6}
JOBS = {
    "bubble": {"ranks": 4, "model": PIPELINE, "iterations": 2},
    "straggler": UNEVEN | {"stragglers": [2], "arrival": "1ms"},
    "jitter": UNEVEN | {"jitter": 0.3},
    "jitter in a broadcast": UNEVEN | {"jitter": 0.3, "collective": "broadcast"},
    "jitter in a switch's sum": UNEVEN | {"jitter": 0.3, "algorithm": "in-network"},
    "jitter under NCCL": UNEVEN | {"jitter": 0.3, "algorithm": "auto"},
}


def job_of(topology, job, **keys):
    return run(topology, jobs=[job], **keys).summary["jobs"][0]


@pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])
@pytest.mark.parametrize("name", JOBS)
def test_it_is_the_time_beyond_that_on_a_perfect_network(name, engine):
    job = JOBS[name]
    result = run(star(4), jobs=[job], engine=engine)
    # The textbook algorithms cost the hosts nothing.
    perfect = job_of(star(4, **PERFECT), job | {"algorithm": "ring"}, engine="flow")
    real = result.summary["jobs"][0]
    assert perfect["exposed_comm_s"] < 1e-3 * perfect["turnaround_s"]
    assert real["exposed_comm_s"] == pytest.approx(real["turnaround_s"] - perfect["turnaround_s"], rel=0.01)
    each_s = result.iterations["exposed_comm_s"]
    assert each_s.min() >= 0 and each_s.sum() == pytest.approx(real["exposed_comm_s"])


def test_a_run_that_is_cut_counts_its_finished_iterations():
    job = job_of(star(4), JOBS["straggler"] | {"iterations": 100}, duration="8ms")
    assert job["iteration_s"]["count"] == 3
    assert job["exposed_comm_s"] == pytest.approx(3 * (job["iteration_s"]["mean"] - 2e-3))


def test_replayed_collectives_wait_for_the_slowest_rank_too(monkeypatch):
    monkeypatch.setattr("fabric.plan.short_cuts.FEWEST_FOR_SHORT_CUTS", 0)
    keys = UNEVEN | {"compute": "1us", "size": "40MB", "iterations": 30, "stragglers": 1}
    result = run(star(4), jobs=[keys], engine="flow")
    assert "replayed the rest" in " ".join(result.summary["assumptions"])
    job = result.summary["jobs"][0]
    assert job["turnaround_s"] - job["exposed_comm_s"] == pytest.approx(30 * 2e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_random_trace_against_its_longest_path(seed, tmp_path):
    random, clocks_us, rows = np.random.default_rng(seed), np.zeros(4, int), ["rank,op,size,duration,peer"]
    for _ in range(30):
        (one, other), time_us = random.permutation(4)[:2], random.integers(1, 200)
        rows += [f"{one},compute,,{time_us}us,", f"{one},send,50kB,,{other}", f"{other},recv,50kB,,{one}"]
        clocks_us[one] += time_us
        clocks_us[other] = max(clocks_us[other], clocks_us[one])
        if random.random() < 0.1:
            rows.append("0-3,allreduce,100kB,,")
            clocks_us[:] = clocks_us.max()
    job = job_of(star(4), {"trace": write(tmp_path, "t.csv", "\n".join(rows))})
    assert job["turnaround_s"] - job["exposed_comm_s"] == pytest.approx(clocks_us.max() * 1e-6)


def test_a_scheduled_job_waits_for_its_straggler_without_computing_or_communicating():
    job = job_of(star(4, **PERFECT), UNEVEN | {"stragglers": [2], "iterations": 1000}, scheduler={})
    assert job["exposed_comm_s"] < 1e-3 * job["run_s"]
    assert job["gpu_utilization"] == pytest.approx((3 * 1 + 2) / (4 * 2), rel=0.01)
