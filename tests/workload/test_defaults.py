"""What a job leaves out comes from the machine that the scenario names."""

import pytest

import fabric
from tests.support import SPINE_LEAF, star, torus, write

RAIL = {"kind": "rail", "servers": 2}
TOFU = {"kind": "tofu", "shape": [1, 1, 1]}
SIMAI = "4 2 1 1 4 H800\n2 3\n0 2 2880Gbps 25ns 0\n1 2 2880Gbps 25ns 0\n0 3 400Gbps 1us 0\n1 3 400Gbps 1us 0\n"
LAYER = {"parameters": [1e6], "flops": [1e12]}  # three times that, with the backward pass


def started(topology, *jobs):
    return fabric.run({"topology": topology, "jobs": list(jobs), "engine": "flow", "duration": "1ns"}).summary


def ranks_of(topology, *jobs):
    return [job["ranks"] for job in started(topology, *jobs)["jobs"]]


def teraflops_of(topology, **model):
    job = {"ranks": 1, "model": LAYER | model}
    return 3 / fabric.run({"topology": topology, "jobs": [job], "engine": "flow"}).summary["makespan_s"]


@pytest.mark.parametrize(
    ("topology", "keys", "library"),
    [
        (RAIL, {}, "NCCL"),
        ({"preset": "nec", "nodes": 2}, {}, "NCCL"),
        ({"preset": "juwels", "servers": 2, "cluster": {"hosts": 4}}, {"hosts": [0, 4]}, "NCCL"),
        ({"preset": "juwels", "servers": 2, "cluster": {"hosts": 4}}, {"hosts": [8, 9]}, None),
        (TOFU, {}, "Fujitsu MPI"),
        (RAIL, {"algorithm": "ring"}, None),
        (SPINE_LEAF, {}, None),
        (torus(2, 2), {}, None),
        (SPINE_LEAF, {"nccl": {"protocol": "ll"}}, "NCCL"),
        (torus(2, 2), {"mpi": {"step_time": "1us"}}, "Fujitsu MPI"),
    ],
)
def test_a_job_runs_its_machines_library(topology, keys, library):
    algorithms = started(topology, {"size": "1MB", **keys})["in_force"]["algorithms"]
    assert algorithms == [{"algorithm": "auto" if library else "ring", "library": library}]


def test_a_result_gives_the_oversubscription_of_its_tightest_tier():
    """Two pods, each of two leaves with one host, and one link from each pod to the core."""
    links = [link for n in range(4) for link in ([f"h{n}", f"l{n}"], [f"l{n}", f"a{n // 2}"])]
    topology = {
        "kind": "graph",
        "hosts": [f"h{n}" for n in range(4)],
        "links": [{"ends": ends} for ends in [*links, ["a0", "core"], ["a1", "core"]]],
    }
    assert started(topology, {"size": "1MB"})["in_force"]["fabric"]["oversubscription"] == 2


def test_a_default_allreduce_on_servers_uses_every_nic():
    size = 2**25
    summary = fabric.run({"topology": RAIL, "jobs": [{"size": size}], "engine": "flow"}).summary
    assert size / summary["makespan_s"] > 2 * 50e9  # more than two NICs could carry


@pytest.mark.parametrize(
    ("topology", "peak"),
    [
        (RAIL, 989),
        (RAIL | {"server": "dgx-h200"}, 989),
        (RAIL | {"server": "dgx-a100", "link_rate": "800Gbps"}, 312),
        (RAIL | {"server": "dgx-b200"}, 2250),
        (RAIL | {"server": {"name": "dgx-h100", "nvlink_rate": "200GB/s"}}, 989),
        (RAIL | {"server": {"gpus": 8, "gpu": "v100", "nvlink_rate": "900GB/s"}}, 125),
        ({"preset": "nec", "nodes": 1}, 312),
        ({"preset": "juwels-booster", "nodes": 1}, 312),
        (TOFU, 12.3),
    ],
)
def test_compute_follows_the_named_processor(topology, peak):
    assert teraflops_of(topology) == pytest.approx(0.55 * peak)


def test_a_simai_topology_names_its_gpu(tmp_path):
    topology = {"kind": "file", "path": write(tmp_path, "topology", SIMAI)}
    assert teraflops_of(topology) == pytest.approx(0.55 * 989)
    assert started(topology, {"size": "1MB"})["in_force"]["algorithms"][0]["library"] == "NCCL"


def test_a_models_own_keys_set_its_rate():
    assert teraflops_of(RAIL, teraflops=100) == pytest.approx(100)
    assert teraflops_of(RAIL, efficiency=0.4, value_bytes=4) == pytest.approx(0.4 * 989 / 2)
    with pytest.raises(fabric.InputError, match="efficiency: the topology names no GPU"):
        teraflops_of(star(2), efficiency=0.4)
    with pytest.raises(fabric.InputError, match="efficiency: sets the rate of compute, as teraflops does"):
        teraflops_of(RAIL, efficiency=0.4, teraflops=1)


@pytest.mark.parametrize("rate", ["150GB/s", "900GB/s"])
def test_a_links_rate_never_changes_the_compute(rate):
    assert teraflops_of(RAIL | {"server": {"gpus": 8, "nvlink_rate": rate}}) == pytest.approx(150)


@pytest.mark.parametrize(
    ("jobs", "ranks"),
    [
        ([{}], [16]),
        ([{"ranks_per_host": 4}], [64]),
        ([{}, {"ranks": 4}, {"hosts": [0, 1]}, {"hosts": [1, 2]}], [9, 4, 2, 2]),
        ([{}, {}, {}], [5, 5, 5]),
    ],
)
def test_a_job_with_no_ranks_takes_the_spare_hosts(jobs, ranks):
    assert ranks_of(SPINE_LEAF, *({"size": 1} | job for job in jobs)) == ranks


def test_a_model_or_an_unsized_trace_takes_the_spare_hosts(tmp_path):
    table = write(tmp_path, "table.txt", "DATA\n1\nlayer -1 10 NONE 0 10 NONE 0 10 ALLREDUCE 1000 10\n")
    assert ranks_of(SPINE_LEAF, {"model": "resnet-50"}, {"trace": table}) == [8, 8]


def test_a_queued_job_with_no_ranks_takes_the_whole_fabric():
    result = fabric.run({"topology": star(4), "scheduler": {}, "jobs": [{"size": "10kB"}, {"size": "10kB"}]})
    assert [job["ranks"] for job in result.summary["jobs"]] == [4, 4]


def test_a_job_that_is_left_no_host_is_refused():
    with pytest.raises(fabric.InputError, match=r"jobs\.1\.ranks: is missing, and the other jobs leave it none"):
        started(SPINE_LEAF, {"size": 1, "ranks": 16}, {"size": 1})


def test_hosts_beside_the_servers_do_not_compute_as_gpus():
    topology = {"preset": "juwels", "servers": 2, "cluster": {"hosts": 4}}
    runs = (fabric.run({"topology": topology, "jobs": [{"hosts": [host], "model": LAYER}]}) for host in (0, 8))
    assert [3 / run.summary["makespan_s"] for run in runs] == pytest.approx([0.55 * 312, 150])
