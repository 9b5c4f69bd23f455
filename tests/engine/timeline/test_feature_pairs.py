"""Sampled runs against whole packet runs, over every pair of features. The quick tests take a seeded few of them."""

import random
from itertools import combinations

import pytest

import fabric
from tests.support import SPINE_LEAF, flow, torus

MODEL = {"layers": 4, "hidden": 512, "sequence": 256, "tensor_parallel": 2, "pipeline_parallel": 2, "micro_batches": 3}
SERVERS = {"kind": "spine-leaf", "leaves": 2, "spines": 2, "hosts_per_leaf": 8, "server": "dgx-a100"}
CLASSES = {"urgent": {"priority": 1}, "bulk": {"priority": 0}}

# Each is a set of dotted keys. Two that set the same key do not make a pair, and nor do two that are refused together.
FEATURES = {
    "servers": {"topology": SERVERS},
    "torus": {"topology": torus(4, 4)},
    "link down": {"faults": [{"at": "30ms", "until": "60ms", "link": ["leaf0", "spine0"]}]},
    "slow host": {"faults": [{"at": "40ms", "host": 3, "rate": "40Gbps"}]},
    "stop": {"flows": [{"src": 0, "dst": 15, "start": "20ms", "stop": "26ms"}, flow(1, 2, "3MB", start="50ms")]},
    "duration": {"duration": "110ms"},
    "warmup": {"warmup": "45ms"},
    "classes": {"network.classes": CLASSES, "jobs.0.traffic_class": "urgent", "jobs.1.traffic_class": "bulk"},
    "adaptive": {"network.routing": "adaptive"},
    "spray": {"network.routing": "spray"},
    "loss": {"network.loss_rate": 1e-4, "network.recovery": "selective"},
    "credits": {"network.flow_control": "credit"},
    "queue pairs": {"network.queue_pairs": 2},
    "jitter": {"jobs.0.jitter": 0.2},
    "arrival": {"jobs.1.arrival": "50ms"},
    "all-to-all": {"jobs.0.collective": "alltoall"},
    "broadcast": {"jobs.0.collective": "broadcast"},
    "pipeline": {"jobs.1.model": MODEL, "jobs.1.iterations": 60},
    "timely": {"policy": "timely"},
    "hpcc": {"policy": "hpcc"},
}


def scenario_of(*names):
    job = {"ranks": 8, "placement": "random"}
    jobs = [job | {"size": "600kB", "compute": "400us", "iterations": 200}]
    jobs += [job | {"size": "900kB", "compute": "710us", "iterations": 150}]
    settings = {key: value for name in names for key, value in FEATURES[name].items()}
    if "jobs.1.model" in settings:
        jobs[1] = job
    return {"topology": SPINE_LEAF, "jobs": jobs}, dict(sorted(settings.items()))


def are_compatible(one, other):
    is_refused = "torus" in (one, other) and {one, other} & {"link down", "adaptive"}
    return not (FEATURES[one].keys() & FEATURES[other].keys() or is_refused)


PAIRS = [pair for pair in combinations(FEATURES, 2) if are_compatible(*pair)]
QUICK = random.Random(18).sample(PAIRS, 5)
SLOW = random.Random(19).sample([pair for pair in PAIRS if pair not in QUICK], 30)


def assert_alike(ours, theirs):
    assert ours["status"] == theirs["status"] == "completed"
    assert ours["hybrid"]["skipped_share"] > 0
    assert theirs["makespan_s"] == pytest.approx(ours["makespan_s"], rel=max(0.02, ours["hybrid"]["error"]))
    for one, other, error in zip(ours["jobs"], theirs["jobs"], ours["hybrid"]["job_errors"], strict=True):
        assert other["iteration_s"]["mean"] == pytest.approx(one["iteration_s"]["mean"], rel=max(0.02, error))
    # A flow that stops, and a run that does, may get further or less far.
    is_cut = any(job["end_s"] is None for job in theirs["jobs"]) or theirs["flows"]["count"]
    for group in ("messages", "fabric_messages"):
        for key in ("count", "bytes", "delivered_bytes"):
            assert ours[group][key] == pytest.approx(theirs[group][key], rel=0.05 if is_cut else 0, abs=0)
        assert ours[group]["latency_s"]["count"] == pytest.approx(theirs[group]["latency_s"]["count"], rel=0.05)
    assert ours["collectives"]["count"] == pytest.approx(theirs["collectives"]["count"], rel=0.05 if is_cut else 0)
    assert ours["network"]["data_packet_hops"] == pytest.approx(theirs["network"]["data_packet_hops"], rel=0.05)
    sent_bytes = [[tier["sent_bytes"] for tier in run["tiers"]] for run in (ours, theirs)]
    assert sent_bytes[0] == pytest.approx(sent_bytes[1], rel=0.05)


def run_both(*names):
    scenario, settings = scenario_of(*names)
    ours = fabric.run(scenario, settings=settings | {"hybrid.sample_hops": 800_000}, engine="hybrid")
    return ours.summary, fabric.run(scenario, settings=settings, engine="packet").summary


@pytest.mark.parametrize("pair", [*QUICK, *(pytest.param(pair, marks=pytest.mark.slow) for pair in SLOW)], ids=str)
def test_samples_stand_for_the_whole_run(pair):
    assert_alike(*run_both(*pair))
