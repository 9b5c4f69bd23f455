"""Where a step goes, on planted cases: each part against a run from which its cause was really removed."""

import pytest

import fabric
from tests.support import flow, run, star, torus

LEAVES = {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 4, "spines": 1}
ACROSS = {"hosts": [0, 4, 1, 5, 2, 6, 3, 7], "compute": "1ms", "size": "8MB", "iterations": 4}
SERVERS = {"kind": "spine-leaf", "server": "dgx-h100", "servers": 2, "hosts_per_leaf": 8}
MODEL = {"layers": 4, "hidden": 1024, "sequence": 512, "tensor_parallel": 8, "teraflops": 20, "overlap": []}


def job_of(topology, *jobs, **keys):
    job = run(topology, jobs=list(jobs), **keys).summary["jobs"][0]
    assert min(job["step"].values()) >= 0 and sum(job["step"].values()) == pytest.approx(job["iteration_s"]["mean"])
    return job["step"] | {"time_s": job["iteration_s"]["mean"]}


@pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])
def test_congestion_is_what_more_bandwidth_between_switches_saves(engine):
    narrow, wide = (job_of(LEAVES | {"oversubscription": ratio}, ACROSS, engine=engine) for ratio in (4, 1))
    assert narrow["congestion_s"] == pytest.approx(narrow["time_s"] - wide["time_s"], rel=0.02)
    assert narrow["congestion_s"] > 2 * narrow["fabric_s"] and wide["congestion_s"] < 0.02 * wide["fabric_s"]
    assert (narrow["compute_s"], narrow["waiting_s"], narrow["scale_up_s"]) == pytest.approx((1e-3, 0, 0))
    assert narrow["fabric_s"] == pytest.approx(2 * 7 / 8 * 8e6 * 8 / 100e9, rel=0.12)  # headers and latency add a tenth


@pytest.mark.parametrize("policy", ["pfc", "dcqcn"])
@pytest.mark.parametrize(
    "cause",
    [
        {"jobs": [{"hosts": [0, 2], "size": "200MB"}]},
        {"flows": [flow(2, 1, "200MB"), flow(3, 1, "200MB")]},
        {"faults": [{"host": 1, "rate": "25Gbps"}]},
    ],
)
def test_congestion_is_what_removing_a_neighbour_or_a_fault_saves(cause, policy):
    job, keys = ACROSS | {"hosts": [0, 1]}, {key: cause[key] for key in cause.keys() - {"jobs"}}
    alone, beside = job_of(star(4), job), job_of(star(4), job, *cause.get("jobs", []), policy=policy, **keys)
    assert beside["congestion_s"] == pytest.approx(beside["time_s"] - alone["time_s"], rel=0.03)
    assert beside["congestion_s"] > 0.3e-3


def test_congestion_that_compute_hides_costs_nothing():
    model = {"parameters": [10**6] * 40, "flops": [10**9] * 40, "bucket": "1MB", "teraflops": 1}
    job = {"hosts": ACROSS["hosts"], "model": model}
    narrow, wide = (job_of(LEAVES | {"oversubscription": ratio}, job, engine="flow") for ratio in (4, 1))
    assert narrow["congestion_s"] == pytest.approx(narrow["time_s"] - wide["time_s"], rel=0.02)
    assert narrow["congestion_s"] == pytest.approx(3 * 1.75 * 2e6 * 8 / 100e9, rel=0.1)  # one bucket's, of 40


def test_two_jobs_on_a_torus_are_each_held_to_their_time_alone():
    one, other = ({"hosts": hosts, "size": "8MB", "iterations": 3} for hosts in ([0, 2], [1, 3]))
    alone, beside = job_of(torus(8), one), job_of(torus(8), one, other)
    assert beside["congestion_s"] == pytest.approx(beside["time_s"] - alone["time_s"], rel=0.05)


def test_scale_up_is_what_a_perfect_fabric_leaves():
    job = {"model": MODEL}
    real, one_server = (
        job_of(SERVERS | {"link_rate": "25Gbps"}, job | {"ranks": ranks}, engine="flow") for ranks in (16, 8)
    )
    assert one_server["scale_up_s"] > 0 and one_server["fabric_s"] == 0
    assert real["scale_up_s"] == pytest.approx(one_server["scale_up_s"], rel=0.01)
    assert real["fabric_s"] == pytest.approx(
        4 * 4 * 12 * 1024**2 / 8 * 8 / 25e9, rel=0.1
    )  # the gradients, once each way


def test_bubbles_and_stragglers_are_waiting():
    model = {"layers": 4, "hidden": 64, "sequence": 32, "pipeline_parallel": 4, "micro_batches": 6, "teraflops": 0.001}
    step = job_of(star(4), {"model": model})
    assert step["waiting_s"] == pytest.approx(step["compute_s"] * 3 / 6)
    for stragglers in ([1], 1):
        step = job_of(star(4), {"compute": "1ms", "size": "1MB", "iterations": 50, "stragglers": stragglers})
        assert (step["compute_s"], step["waiting_s"]) == pytest.approx((1.25e-3, 0.75e-3))
        assert step["congestion_s"] < 0.03 * step["fabric_s"]


def test_checkpoints_count_as_often_as_they_come():
    topology = LEAVES | {"spines": None, "storage": {"targets": 2}}
    job = {
        "ranks": 2,
        "compute": "1ms",
        "size": "1kB",
        "iterations": 23,
        "checkpoint": {"every": "5ms", "size": "10MB"},
    }
    step = job_of(topology, job, engine="flow")
    assert step["fabric_s"] == pytest.approx(4 / 23 * 10e6 * 8 / 100e9, rel=0.08)


def test_a_job_has_no_step_without_an_iteration_or_if_none_is_wanted():
    jobs = [{"hosts": [0, 1], "size": "1MB", "iterations": 10**6}, {"hosts": [2, 3], "size": "1TB"}]
    first, second = run(star(4), jobs=jobs, duration="1ms").summary["jobs"]
    assert first["step"]["fabric_s"] > 0 and second["step"] is None
    unasked = run(star(4), jobs=jobs, duration="1ms", output={"explain_step": False})
    assert unasked.summary["jobs"][0]["step"] is None
    with pytest.raises(fabric.InputError, match="no job has a step"):
        fabric.plot_step(unasked)


def test_the_figure_has_a_bar_of_the_parts_for_each_setup():
    runs = fabric.sweep(
        {"topology": LEAVES, "jobs": [ACROSS], "engine": "flow"}, vary={"topology.oversubscription": [1, 4]}
    )
    ax = fabric.plot_step(runs).axes[0]
    widths_s = [sum(bars[row].get_width() for bars in ax.containers) for row in range(2)]
    assert widths_s == pytest.approx([each.summary["jobs"][0]["iteration_s"]["mean"] for each in runs.runs])
