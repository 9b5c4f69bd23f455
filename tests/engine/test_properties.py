"""What must hold for any fabric, traffic and policy."""

import copy
import random
from typing import get_args

import pytest

import fabric
from fabric.engine.packet.simulation import Simulation, Tuning
from fabric.engine.packet.state import CONNECTIONS, POOLS
from fabric.scenario.traffic import Collective
from fabric.study.prepare import prepare
from tests.support import POLICIES, assert_same_results, flow, ps, run_tuned, star, torus


def random_topology(draw):
    links = {
        "link_rate": draw.choice(["10G", "56G", "100G", "400G"]),
        "link_delay": draw.choice(["0s", "30ns", "1us", "4us"]),
    }
    switches = range(draw.randint(3, 7))
    ring = [[f"s{i}", f"s{(i + 1) % len(switches)}"] for i in switches] + [
        [f"h{i}", f"s{i % len(switches)}"] for i in range(12)
    ]
    mixed = [
        {"ends": ends, "delay": draw.choice(["0s", "200ns", "1us", "20us"]), "rate": draw.choice(["25G", "100G"])}
        for ends in ring
    ]
    return links | draw.choice(
        [
            star(12),
            {"kind": "spine-leaf", "leaves": 3, "hosts_per_leaf": 4, "oversubscription": draw.choice([1, 2, 3])},
            {"kind": "fat-tree", "k": 4},
            torus(*draw.choice([(12,), (4, 5), (2, 3, 4)]), wrap=draw.random() < 0.8),
            {"kind": "graph", "hosts": [f"h{i}" for i in range(12)], "links": mixed},
        ]
    )


def random_scenario(seed):
    draw = random.Random(seed)
    networks = [
        {},
        {"pfc": {"xoff": "20kB"}, "ecn": {"kmin": "5kB", "kmax": "30kB"}},
        {"flow_control": "credit"},
        {"flow_control": "none", "buffer": "200kB"},
        {"loss_rate": 0.002, "timeout": "300us"},
    ]
    pairs = [draw.sample(range(draw.choice([3, 12])), 2) for _ in range(draw.randint(1, 20))]
    return {
        "seed": seed,
        "topology": random_topology(draw),
        "network": draw.choice(networks) | {"mtu": draw.choice([1024, 4096]), "ack_every": draw.choice([1, 1, 4])},
        "policy": draw.choice(POLICIES),
        "flows": [flow(*pair, draw.randint(0, 600_000), start=f"{draw.choice([0, 0, 7, 300])}us") for pair in pairs],
        "jobs": [
            {"hosts": draw.sample(range(12), draw.randint(1, 8)), "collective": draw.choice(get_args(Collective))}
            | {
                "size": draw.randint(0, 800_000),
                "iterations": 2,
                "compute": f"{draw.choice([0, 5, 2000])}us",
                "arrival": "0us",
            }
            for _ in range(draw.randint(0, 3))
        ],
    }


@pytest.mark.parametrize("seed", range(60))
def test_nothing_is_lost_or_beats_physics(seed):
    scenario = random_scenario(seed)
    result = fabric.run(scenario)
    messages, network = result.summary["messages"], result.summary["network"]
    assert result.summary["status"] == "completed"
    assert (messages["completed"], messages["delivered_bytes"]) == (messages["count"], messages["bytes"])
    assert network["sent_packets"] == network["delivered_packets"] + network["drops"] + network["discarded_packets"]
    if scenario["network"].get("flow_control") != "none" and "loss_rate" not in scenario["network"]:
        assert network["drops"] == network["retransmits"] == 0
        assert result.port_series["sent_bytes"].sum() >= network["data_packet_hops"] * 82
    assert network["max_link_utilization"] <= 1
    assert result.messages["slowdown"].min() >= 1
    goodput_bytes = result.rate_series["goodput_bps"] * result.rate_series["interval_s"] / 8
    assert goodput_bytes.sum() == pytest.approx(messages["bytes"])


@pytest.mark.parametrize("seed", range(100, 140))
def test_threads_slices_pools_and_partitions_change_nothing(seed):
    scenario = random_scenario(seed) | ({"duration": "150us"} if seed % 4 == 0 else {})
    scenario["output"] = {"max_rows": 40} if seed % 3 == 0 else {}
    usual = run_tuned(scenario)
    assert_same_results(usual, run_tuned(scenario, threads=3, partition_ports=1, slice_events=3000))
    assert_same_results(usual, run_tuned(scenario, threads=1 + seed % 2, partition_ports=9, pool_slots=1))
    assert_same_results(usual, run_tuned(scenario, partition_ports=10**6))


@pytest.mark.parametrize("seed", range(200, 215))
def test_the_time_of_day_changes_nothing(seed):
    scenario = random_scenario(seed)
    later = copy.deepcopy(scenario)
    for entry in later["flows"] + later["jobs"]:
        key = "start" if "start" in entry else "arrival"
        entry[key] = f"{int(entry[key][:-2]) * 10**6 + 123_456_789_123}ps"
    first, second = fabric.run(scenario), fabric.run(later)
    assert first.messages["fct_s"].equals(second.messages["fct_s"])
    assert first.summary["network"] == second.summary["network"]
    assert ps(second.messages["posted_s"][0] - first.messages["posted_s"][0]) == 123_456_789_123


@pytest.mark.parametrize("seed", range(300, 320))
def test_buffers_credits_and_slots_all_come_back(seed):
    simulation = Simulation(prepare(fabric.load(random_scenario(seed))), Tuning(pool_slots=64), print)
    credits = simulation.arrays["lanes"]["credit_bytes"].copy()
    while not simulation.is_over:
        simulation.advance()
    arrays, pools = simulation.arrays, simulation._pools
    assert (arrays["lanes"]["credit_bytes"] == credits).all()
    for table, fields in {
        "lanes": ["shared_bytes", "headroom_bytes"],
        "nodes": ["used_bytes"],
        "ports": ["blocked", "queued_bytes"],
    }.items():
        assert not any(arrays[table][field].any() for field in fields)
    for pool in set(range(POOLS)) - {CONNECTIONS}:
        assert pools.stocks["top"][0, pool] - pools.stocks["bottom"][0, pool] == pools._sizes[pool]
