"""Each short cut against the same run with every message simulated."""

from itertools import product

import pytest

from tests.support import SPINE_LEAF, assert_same_results, flow, run, run_tuned, star, torus

IN_FULL = {"output": {"max_rows": "all"}}
RAIL = {"kind": "rail", "servers": 4, "server": "dgx-a100"}
MODEL = {"name": "gpt3-175b", "layers": 4, "micro_batches": 3, "pipeline_parallel": 2, "hidden": 2048}


@pytest.fixture(autouse=True)
def _short_cuts_at_any_size(monkeypatch):
    monkeypatch.setattr("fabric.plan.short_cuts.FEWEST_FOR_SHORT_CUTS", 0)


def is_cut_short(result):
    return "simulates every one" in " ".join(result.summary["assumptions"])


def assert_as_in_full(topology, rel, **keys):
    short, full = (run(topology, "none", engine="flow", **keys, **more) for more in ({}, IN_FULL))
    assert is_cut_short(short) and not is_cut_short(full)
    for table, name in product(("messages", "fabric_messages"), ("mean", "p50", "p99")):
        ours, theirs = (result.summary[table]["fct_s"][name] for result in (short, full))
        assert ours == pytest.approx(theirs, rel=0.03)
    assert short.messages["fct_s"].mean() == pytest.approx(full.messages["fct_s"].mean(), rel=0.03)
    for name in ("count", "completed", "bytes", "delivered_bytes"):
        assert short.summary["messages"][name] == full.summary["messages"][name]
    assert short.summary["makespan_s"] == pytest.approx(full.summary["makespan_s"], rel=rel)
    for name in ("collectives", "iterations"):
        times_s = [sorted(getattr(result, name)["end_s"]) for result in (short, full)]
        assert times_s[0] == pytest.approx(times_s[1], rel=rel)
    assert short.ports["sent_bytes"].to_list() == pytest.approx(full.ports["sent_bytes"].to_list(), rel=2e-3)
    return short, full


@pytest.mark.parametrize("algorithm", ["ring", "auto"])
def test_tensor_groups_are_replayed_beside_other_traffic(algorithm):
    assert_as_in_full(RAIL, 1e-3, jobs=[{"ranks": 32, "model": MODEL, "algorithm": algorithm}])


@pytest.mark.parametrize(
    "job",
    [
        {"ranks": 32, "model": MODEL | {"layers": 8}},
        {"ranks": 16, "size": "20MB", "iterations": 12, "compute": "1ms"},
    ],
)
def test_sums_in_nvswitches_are_replayed(job):
    assert_as_in_full(RAIL | {"server": "dgx-h100"}, 2e-3, jobs=[job | {"nccl": {"algorithm": "nvls"}}])


def test_a_lone_job_replays_its_iterations():
    job = {"ranks": 8, "size": "8MB", "iterations": 9, "compute": "1ms", "algorithm": "halving-doubling"}
    short, _ = assert_as_in_full(star(8), 1e-3, jobs=[job], network={"queue_pairs": 2})
    assert (8 * short.port_series["sent_bytes"] / short.port_series["interval_s"]).max() < 100.1e9


@pytest.mark.parametrize("collective", ["allreduce", "reducescatter"])
@pytest.mark.parametrize("size", [5, 1_000_003, "64MB"])
def test_some_turns_of_a_long_ring_stand_for_the_rest(collective, size):
    job = {"ranks": 260, "size": size, "collective": collective}
    assert_as_in_full({"kind": "fat-tree", "k": 12}, 0.02, jobs=[job])


@pytest.mark.parametrize("routing", ["adaptive", "ecmp"])
def test_a_long_ring_goes_at_the_pace_of_its_busiest_link(routing):
    job = {"ranks": 150, "size": "80MB", "placement": "random"}
    topology = {"kind": "spine-leaf", "leaves": 25, "hosts_per_leaf": 6, "spines": 8}
    short, full = (
        run(topology, engine="flow", jobs=[job], network={"routing": routing}, **more) for more in ({}, IN_FULL)
    )
    assert is_cut_short(short)
    assert short.summary["makespan_s"] == pytest.approx(full.summary["makespan_s"], rel=0.02)
    assert short.ports["sent_bytes"].sum() == pytest.approx(full.ports["sent_bytes"].sum(), rel=2e-3)


@pytest.mark.parametrize("warmup", ["0s", "10ms"])
def test_skipped_messages_are_in_the_statistics_and_the_table(warmup):
    job = {"ranks": 8, "size": "8MB", "iterations": 9, "compute": "1ms", "algorithm": "halving-doubling"}
    short, full = assert_as_in_full(star(8), 1e-3, jobs=[job], warmup=warmup)
    counts = [result.summary["messages"]["fct_s"]["count"] for result in (short, full)]
    assert counts[0] == pytest.approx(counts[1], abs=8 * 6 * (warmup != "0s"))  # one collective may straddle it
    assert warmup != "0s" or len(short.messages) == len(full.messages) == 9 * 8 * 6


@pytest.mark.parametrize(
    ("topology", "keys"),
    [
        (SPINE_LEAF, {"jobs": [{"ranks": 16, "size": "1MB", "placement": "random"}]}),  # its connections share links
        (star(8), {"jobs": [{"ranks": 8, "size": "1MB", "iterations": 5}], "flows": [flow(0, 1, "5MB", start="1ms")]}),
        (RAIL, {"jobs": [{"hosts": [0, 1, 2], "size": "1MB", "iterations": 5}], "flows": [flow(0, 1, 9, start="1s")]}),
        (RAIL, {"jobs": [{"hosts": [0, 1, 2], "size": "1MB", "iterations": 5}] * 2}),
        (star(8), {"jobs": [{"ranks": 8, "size": "1MB", "iterations": 5, "compute": "1ms", "jitter": 0.3}]}),
        (torus(4, 4), {"jobs": [{"ranks": 16, "size": "1MB", "algorithm": "torus"}], "flows": [flow(0, 1, "1MB")]}),
        (torus(4, 4), {"jobs": [{"ranks": 12, "size": "1MB", "algorithm": "torus"}]}),
    ],
)
def test_what_seldom_repeats_is_simulated(topology, keys):
    short, full = (run(topology, engine="flow", **keys, **more) for more in ({}, IN_FULL))
    assert not is_cut_short(short)
    assert short.summary["makespan_s"] == full.summary["makespan_s"]


def test_collectives_that_overlap_keep_their_times(replay):
    chain = [{"kind": "ALLREDUCE", "input_bytes": 10**6, "after": (at - 1,)[:at]} for at in range(30)]
    short, full = (replay(star(4), [[*chain, chain[-1]]] * 4, **more) for more in ({}, IN_FULL))
    assert is_cut_short(short)
    assert short.summary["makespan_s"] == pytest.approx(full.summary["makespan_s"], rel=0.01)


@pytest.mark.parametrize(
    ("topology", "ranks"),
    [
        (torus(4, 3, 2), 24),
        (torus(5, 4, wrap=[False, True]), 20),
        ({"kind": "tofu", "shape": [3, 4, 2], "wrap": [True, False, True]}, 288),
    ],
)
def test_a_symmetric_torus_is_folded(topology, ranks):
    job = {"ranks": ranks, "size": 12 * 288 * 5 * 1000, "algorithm": "torus", "iterations": 2, "placement": "random"}
    assert_as_in_full(topology, 1e-4, jobs=[job])


def test_a_fold_counts_every_byte_of_an_uneven_buffer():
    assert_as_in_full(torus(4, 3), 1e-3, jobs=[{"ranks": 12, "size": 10_000_019, "algorithm": "torus"}])


def test_slices_and_pools_change_no_short_cut():
    scenario = {"topology": star(16), "engine": "flow", "jobs": [{"ranks": 16, "size": 1_000_003, "iterations": 12}]}
    assert_same_results(run_tuned(scenario), run_tuned(scenario, slice_events=5, pool_slots=1))
