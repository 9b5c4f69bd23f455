"""What every policy in policies/ must do. A new file there is tested without being named."""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

import fabric
from fabric.tools.check.competence import REQUIREMENTS, TESTBEDS
from tests.commands import listed
from tests.support import ROOT, SPINE_LEAF, assert_same_results, flow, incast, run, star, torus, write

pytestmark = pytest.mark.slow

every_policy = pytest.mark.parametrize("policy", listed()["policies"])

JUMBO = {"mtu": 60_000}  # so that gigabytes are few packets
TWO_SPINES = {"kind": "spine-leaf", "leaves": 2, "spines": 2, "hosts_per_leaf": 2}
SLOW_MIDDLE = {
    "kind": "graph",
    "hosts": ["a", "b"],
    "links": [{"ends": ["a", "s"]}, {"ends": ["s", "t"], "rate": "10Gbps"}, {"ends": ["t", "b"]}],
    "link_rate": "400Gbps",
}
PAIRS = [flow(src, dst, "100kB") for src, dst in itertools.permutations(range(4), 2)]
CONTENDED = {"topology": SPINE_LEAF, "flows": [flow(src, 12 + src % 2, "1MB") for src in range(12)], "seed": 7}


def job(ranks, size, collective="allreduce"):
    return {"jobs": [{"ranks": ranks, "size": size, "collective": collective}]}


# The topology, the other keys, and the least time that the payload or the hops can take.
CASES = {
    **{
        f"ring at {gbps} Gb/s": (star(8, link_rate=f"{gbps}Gbps"), job(8, "16MB"), 0.224 / gbps)
        for gbps in (25, 100, 400, 1600)
    },
    "reduce-scatter": (star(16), job(16, "16MB", "reducescatter"), 1.2e-3),
    "flow past 31 bits": (star(2), {"flows": [flow(0, 1, 2**31 + 1)], "network": JUMBO}, 171.79e-3),
    "flow past 32 bits": (star(2), {"flows": [flow(0, 1, 2**32 + 1)], "network": JUMBO}, 343.59e-3),
    "collective past 32 bits": (star(2), job(2, 12_935_233_536, "reducescatter") | {"network": JUMBO}, 517.4e-3),
    **{f"allreduce of {size} B": (star(8), job(8, size), 14 * 2e-6) for size in (4, 65_536)},
    **{f"{n} ranks": (star(n), job(n, 1_000_003), 2 * (n - 1) / n * 80e-6) for n in (2, 3, 7, 24)},
    "wide incast": (star(129), {"flows": incast(128, "100kB"), "network": {"buffer": "8MB"}}, 1.024e-3),
    "incast": (star(9), {"flows": incast(8, "10MB")}, 6.4e-3),
    "torus all-to-all": (torus(4, 4), job(16, "3.2MB", "alltoall"), 15 * 16e-6 / 4),
    "ring of four": (torus(4, 1, 1), {"flows": PAIRS}, 12e-6),
    "axes of two": (torus(2, 2, 1), {"flows": PAIRS}, 12e-6),
    "no delay": (star(9, link_delay="0us"), {"flows": incast(8, "1MB")}, 0.64e-3),
    "jobs on the same hosts": (star(2), {"jobs": [{"hosts": [0, 1], "size": "10MB"}] * 2}, 1.6e-3),
    "slow link": (SLOW_MIDDLE, {"flows": [flow("a", "b", "5MB")]}, 4e-3),
}


def assert_finished(result, floor_s):
    """The bound is wide: it tells a policy that crawls from one that is merely cautious."""
    summary = result.summary
    assert (summary["status"], summary["waiting"]) == ("completed", [])
    assert summary["messages"]["completed"] == summary["messages"]["count"] > 0
    assert summary["messages"]["delivered_bytes"] == summary["messages"]["bytes"]
    assert floor_s < summary["makespan_s"] < 5 * floor_s


@every_policy
@pytest.mark.parametrize("case", CASES)
def test_it_finishes(policy, case):
    topology, keys, floor_s = CASES[case]
    result = run(topology, policy, **keys)
    assert_finished(result, floor_s)
    assert result.summary["network"]["drops"] == result.summary["network"]["trims"]


@every_policy
def test_it_finishes_groups_and_concurrent_collectives(tmp_path, policy):
    rows = "".join(f"0-7,allreduce,1000000,,{stream}\n" for stream in range(1, 101))
    text = "rank,op,size,group,stream\n4-7,allreduce,1024,4-7,0\nall,allgather,1024,,0\n" + rows
    result = run(star(8), policy, jobs=[{"trace": write(tmp_path, "t.csv", text)}])
    assert_finished(result, 14e-3)
    assert result.summary["collectives"]["completed"] == 102
    assert result.messages["arrived_s"].max() < result.collectives["end_s"].max()


@every_policy
def test_it_recovers_from_loss(policy):
    result = run(star(2), policy, flows=[flow(0, 1, "10MB")], network={"loss_rate": 0.001, "timeout": "100us"})
    assert_finished(result, 0.8e-3)
    assert result.summary["network"]["retransmits"] > 0


@every_policy
def test_a_lost_last_packet_costs_it_one_timeout(policy):
    faults = [{"link": ["switch0", "host1"], "at": "1us", "until": "3us"}]
    summary = run(star(2), policy, flows=[flow(0, 1, 4096)], faults=faults, network={"timeout": "100us"}).summary
    assert summary["network"]["timeouts"] == 1
    assert 100e-6 < summary["messages"]["latency_s"]["max"] < 110e-6


@every_policy
def test_it_goes_round_a_cut_link_and_stops_when_cut_off(policy):
    keys = {"flows": [flow(0, 2, "25MB")], "network": {"timeout": "200us"}}
    cuts = [{"at": "1ms", "link": ["leaf0", spine]} for spine in ("spine0", "spine1")]
    results = [run(TWO_SPINES, policy, faults=[cut], **keys) for cut in cuts]
    for result in results:
        assert_finished(result, 2e-3)
    assert sum(result.summary["network"]["drops"] for result in results) > 0
    summary = run(TWO_SPINES, policy, faults=cuts, **keys).summary
    assert summary["status"] == "stuck"
    assert "no path for the connection of flow 0" in summary["waiting"][0]


@every_policy
def test_every_packet_is_accounted_for_without_flow_control(policy):
    flows, network = [{"src": src, "dst": 2} for src in range(2)], {"flow_control": "none", "buffer": "100kB"}
    counts = run(star(3), policy, flows=flows, network=network, duration="1ms").summary["network"]
    assert 0 < counts["max_queue_bytes"] <= 100_000
    fates = ("delivered_packets", "drops", "discarded_packets", "in_flight_packets")
    assert counts["sent_packets"] == sum(counts[fate] for fate in fates)


@every_policy
@pytest.mark.parametrize("gbps", [10, 100, 800])
@pytest.mark.parametrize(
    ("topology", "dst"), [(star(2), 1), (SPINE_LEAF, 15), (torus(4, 4), 10)], ids=["star", "tree", "torus"]
)
def test_it_reaches_line_rate_alone(policy, gbps, topology, dst):
    """Headers take 2 to 3% of the line, and HPCC leaves 5% free by design."""
    summary = run(topology | {"link_rate": f"{gbps}Gbps"}, policy, flows=[flow(0, dst, gbps * 125_000)]).summary
    assert 1e-3 < summary["messages"]["latency_s"]["max"] < 1e-3 / 0.9
    assert [summary["network"][key] for key in ("marks", "pauses", "drops", "retransmits")] == [0, 0, 0, 0]


# Each test meets every fabric, at a rate that is hard or, where it is long, cheap. FULL_GRID=1 runs every rate.
QUICK_GBPS = {"lone_share": [100], "apart_share": [25], "near_far_share": [25], "incast_floors": [800]}
GRID = [
    (test, gbps)
    for test in REQUIREMENTS
    for gbps in ([25, 100, 400, 800] if os.getenv("FULL_GRID") else QUICK_GBPS[test])
]


@every_policy
@pytest.mark.parametrize("testbed", TESTBEDS)
@pytest.mark.parametrize(("test", "gbps"), GRID)
def test_it_is_competent(policy, testbed, test, gbps):
    requirement, settings = REQUIREMENTS[test], {"topology.link_rate": f"{gbps}Gbps"}
    value = requirement.measure(TESTBEDS[testbed], functools.partial(fabric.run, policy=policy, settings=settings))
    assert requirement.is_met(value), f"{requirement.label}, but it got {value}"


@functools.cache
def contended(policy):
    return fabric.run(CONTENDED | {"policy": policy})


@every_policy
@pytest.mark.parametrize("threads", [1, 2])
def test_it_repeats(policy, threads):
    assert_same_results(contended(policy), fabric.run(CONTENDED | {"policy": policy}, threads=threads))


def test_they_repeat_in_a_new_process(tmp_path):
    program = """if True:
        import fabric, json, sys
        for policy in sys.argv[3:]:
            fabric.run(json.loads(sys.argv[1]) | {"policy": policy}, out=f"{sys.argv[2]}/{policy}")
    """
    expected = {policy: contended(policy) for policy in listed()["policies"]}
    subprocess.run([sys.executable, "-c", program, json.dumps(CONTENDED), tmp_path, *reversed(expected)], check=True)
    for policy, result in expected.items():
        assert_same_results(result, fabric.load(tmp_path / policy))


@every_policy
def test_a_copy_loaded_by_path_is_the_same_policy(tmp_path, policy):
    copy = shutil.copy(ROOT / f"policies/{policy}.py", tmp_path)
    assert_same_results(contended(policy), fabric.run(CONTENDED | {"policy": copy}))
