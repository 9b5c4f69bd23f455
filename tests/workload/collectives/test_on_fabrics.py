"""The algorithms in the packet engine: their times against arithmetic, and the links that they load."""

import numpy as np
import polars as pl
import pytest

import fabric
from fabric.plan.prepare import prepare
from fabric.workload.collectives.trees import binary_trees
from tests.commands import listed
from tests.docs.pages import example
from tests.support import SPINE_LEAF, assert_same_results, incast, run, run_tuned, star, torus, write

PAYLOAD_BPS = 100e9 * 4096 / 4178
RAILS = {"kind": "rail", "servers": 2, "server": "dgx-a100"}


def job(algorithm, ranks, size, **keys):
    return [{"algorithm": algorithm, "ranks": ranks, "size": size, **keys}]


def sent_by(result, node, peer=""):
    ports = result.ports.filter(pl.col("node").str.starts_with(node), pl.col("peer").str.starts_with(peer))
    return ports["sent_bytes"].to_numpy()


@pytest.mark.parametrize(
    ("algorithm", "topology", "buffers"),  # that the busiest link must carry
    [
        ("halving-doubling", star(8), 2 * 7 / 8),
        ("recursive-doubling", star(8), 3),
        ("tree", star(8), 2),
        ("in-network", star(8), 1),
        ("in-network", {"kind": "fat-tree", "k": 4}, 1),
        ("torus", torus(4, 4), 2 * 15 / 16 / 4),
        ("trinary", torus(3, 3, 3), 1 / 3),
    ],
)
def test_a_large_allreduce_takes_as_long_as_its_busiest_link(algorithm, topology, buffers):
    ranks = int(np.prod(topology.get("shape", topology.get("hosts", 16))))
    network = {"buffer": "2GB"}  # a tree's leaves send at once, and pauses would hold up the rest
    summary = run(topology, network=network, jobs=job(algorithm, ranks, "16MB")).summary
    assert 1 < summary["makespan_s"] / (buffers * 8 * 16e6 / PAYLOAD_BPS) < 1.12
    assert (summary["collectives"]["count"], summary["collectives"]["completed"]) == (1, 1)
    assert summary["network"]["hosts"] == ranks


def test_the_first_binary_tree_is_nccls():
    assert [binary_trees(range(12))[0][node] for node in range(1, 12)] == [2, 4, 2, 8, 6, 4, 6, 0, 10, 8, 10]


@pytest.mark.parametrize("algorithm", listed()["algorithms"])
def test_overlapping_groups_on_any_threads_and_pools(tmp_path, algorithm):
    sizes = [("0-15", 100_000), ("0 2 4 6 8 10 12 14", 70_000), ("0-15", 0), ("3 4 9", 5000)]
    rows = [f"{group},allreduce,{size},{group},{stream}" for stream, (group, size) in enumerate(sizes)]
    trace = write(tmp_path, "t.csv", "\n".join(["rank,op,size,group,stream", *rows]))
    scenario = {
        "topology": RAILS | {"server": "dgx-h100"},
        "network": {"queue_pairs": 2, "loss_rate": 0.002, "timeout": "50us"},
        "jobs": [{"trace": trace, "algorithm": algorithm, "iterations": 2}],
    }
    result = run_tuned(scenario)
    assert (result.summary["status"], result.collectives.height, result.iterations.height) == ("completed", 8, 2)
    assert_same_results(result, run_tuned(scenario, threads=2, pool_slots=64, slice_events=3000, partition_ports=1))


def test_m2_clear_to_send_bounds_an_incast():
    """Gangidi et al., SIGCOMM 2024: streams keep the senders paused, and a gather of the same volume never does."""
    topology = star(17, link_rate="400Gbps")
    streams = run(topology, flows=incast(16, "16MB")).summary
    gather = run(topology, jobs=job("auto", 17, 17 * 16_000_000, collective="gather")).summary
    assert streams["messages"]["bytes"] == gather["messages"]["bytes"]
    assert streams["network"]["pauses"] > gather["network"]["pauses"] == 0
    assert gather["network"]["max_queue_bytes"] <= 16 * 8 * 32 * 4178
    assert gather["makespan_s"] < 1.02 * streams["makespan_s"]


def test_nothing_is_sent_to_a_rank_that_has_not_joined(tmp_path):
    trace = write(tmp_path, "t.csv", "rank,op,size,duration\n0,allreduce,1MB,\n1,compute,,1ms\n1,allreduce,1MB,")
    first_s = {
        name: run(star(2), jobs=[{"trace": trace, "algorithm": name}]).messages["posted_s"].min()
        for name in ("ring", "auto")
    }
    assert first_s["ring"] == 0 and first_s["auto"] > 1e-3


@pytest.mark.parametrize("collective", ["allreduce", "alltoall"])
def test_pxn_keeps_to_the_rails_and_loads_every_nic_alike(collective):
    def with_pxn(pxn):
        return run(RAILS, jobs=job("auto", 16, "16MB", collective=collective, nccl={"algorithm": "ring", "pxn": pxn}))

    result = with_pxn(True)
    assert sent_by(result, "spine").sum() == 0
    assert (sent_by(with_pxn(False), "spine").sum() > 0) == (collective == "alltoall")
    assert np.allclose(sent_by(result, "host", "leaf"), sent_by(result, "host", "leaf").mean(), rtol=0.01)


def test_channels_share_out_a_gpus_nics():
    topology = RAILS | {"server": {"name": "dgx-a100", "nics": 16, "nic_rate": "100Gbps"}}
    sent = sent_by(run(topology, jobs=job("auto", 16, "32MB", nccl={"algorithm": "ring"})), "host", "leaf")
    assert len(sent) == 32 and np.allclose(sent, sent.mean(), rtol=0.03)


@pytest.mark.parametrize(("protocol", "wire_share"), [("ll", 2), ("ll128", 128 / 120), ("simple", 1)])
def test_a_protocols_flags_are_sent_too(protocol, wire_share):
    summary = run(star(4), jobs=job("auto", 4, "3MB", nccl={"algorithm": "ring", "protocol": protocol})).summary
    assert summary["messages"]["bytes"] == pytest.approx(6 * 3e6 * wire_share, rel=1e-4)


@pytest.mark.parametrize(
    ("topology", "ranks", "size", "picked"),
    [
        (RAILS, 16, 8, "tree with LL,"),
        (RAILS, 16, "1GB", "ring with Simple"),
        (RAILS | {"server": "dgx-h100"}, 16, "1GB", "NVLS"),
        (RAILS | {"servers": 16}, 128, "16MB", "tree with LL128"),
        ({"preset": "fugaku", "nodes": 48}, 48, "64KiB", "recursive doubling"),
        ({"preset": "fugaku", "nodes": 48}, 48, "128KiB", "trinary"),
    ],
)
def test_auto_says_what_it_picked(topology, ranks, size, picked):
    model = prepare(fabric.load({"topology": topology, "jobs": job("auto", ranks, size)}))
    assert any(picked in sentence for sentence in model.plan.program.assumptions)


def test_mpi_sums_only_on_the_way_up_a_tree():
    """Two ranks: the root sums the buffer once, and the other pays only for its messages."""
    mpi = {"reduce_rate": "1GB/s", "step_time": "0s", "message_time": "0s"}
    summary = run(torus(2), jobs=job("auto", 2, "16MB", mpi=mpi)).summary
    assert summary["makespan_s"] == pytest.approx(16e-3, rel=0.002)


def test_ranks_of_one_host_use_no_link():
    alone = run(star(2), jobs=job("ring", 4, "1MB", ranks_per_host=4)).summary
    assert (alone["collectives"]["completed"], alone["messages"]["count"]) == (1, 0)
    pairs = run(star(4), jobs=job("hierarchical", 8, "1MB", ranks_per_host=2))
    assert pairs.summary["messages"]["bytes"] == 2 * 3 * 1_000_000
    assert pairs.jobs["hosts"][0].to_list() == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("algorithm", ["ring", "auto"])
def test_tables_follow_the_ranks_and_not_the_messages(algorithm):
    def rows(ranks, size):
        keys = job(algorithm, ranks, size, nccl={"algorithm": "ring", "channels": 2})
        schedules = prepare(fabric.load({"topology": star(ranks), "jobs": keys})).plan.program.schedules
        return len(schedules.passes) + len(schedules.peers)

    assert rows(1024, "100MB") == rows(1024, "10GB") <= 4 * rows(256, "100MB")


def test_the_manuals_own_algorithm_beside_its_scenario(tmp_path):
    write(tmp_path, "both_ways.py", example("def allreduce"))
    text = '[topology]\nkind = "torus"\nshape = [8]\n[[jobs]]\nranks = 8\nsize = "16MB"\nalgorithm = "both_ways.py"'
    makespan_s = fabric.run(write(tmp_path, "s.toml", text)).summary["makespan_s"]
    assert 1 < makespan_s / (7 / 8 * 8 * 16e6 / PAYLOAD_BPS) < 1.06


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def allreduce(group):\n    group.ring([0, 1, 2, 9])", r"mine.py, line 2: .*no member 9; they are 0 to 3"),
        ("def allreduce(group):\n    group.ring([0, 1, 2])", "leaves out member 3"),
        ("def allreduce(group):\n    group.ring(range(4), (2, 2))", "no part 2 of 2"),
        ("def all_reduce(group): pass", "no function named after a collective"),
    ],
)
def test_faults_in_a_users_algorithm(tmp_path, source, message):
    with pytest.raises(fabric.InputError, match=f"jobs.0.algorithm: .*{message}"):
        run(star(4), jobs=job(write(tmp_path, "mine.py", source), 4, "1MB"))


def test_an_algorithm_that_waits_on_itself_is_stuck(tmp_path):
    source = "def allreduce(group):\n    group.pipeline([(0, 1), (1, 0)])"
    assert run(star(2), jobs=job(write(tmp_path, "mine.py", source), 2, "1MB")).summary["status"] == "stuck"


@pytest.mark.parametrize(
    ("topology", "keys", "message"),
    [
        (torus(4), {"algorithm": "in-network"}, "needs a switch at every host"),
        (SPINE_LEAF, {"algorithm": "tre"}, "did you mean 'tree'|did you mean tree"),
        (SPINE_LEAF, {"algorithm": "auto", "nccl": {"algorithm": "nvls", "protocol": "ll"}}, "only the protocol"),
        (SPINE_LEAF, {"hosts": [0, 0, 0, 1], "ranks_per_host": 2}, "host 0 is there 3 times"),
        (RAILS | {"server": {"name": "dgx-a100", "step_time": "2s"}}, {}, "step_time: .*from 0s to 1s"),
    ],
)
def test_refusals(topology, keys, message):
    with pytest.raises(fabric.InputError, match=message):
        run(topology, jobs=[{"ranks": 4, "size": 1, **keys}])


def test_pxn_borrows_no_nic_from_outside_the_group():
    scatter = {"hosts": [0, *range(8, 16)], "collective": "scatter", "size": "9MB", "algorithm": "auto"}
    result = run(RAILS, jobs=[scatter])
    assert result.ports.filter(pl.col("node").is_in([f"host{i}" for i in range(1, 8)]))["sent_bytes"].sum() == 0
    assert any("PXN is off" in note for note in result.summary["assumptions"])


@pytest.mark.parametrize("network", [{}, {"buffer": "8MB"}, {"flow_control": "credit", "buffer": "4MB"}])
def test_a_reducer_leaves_the_buffers_of_other_traffic_alone(network):
    def incast_beside(algorithm):
        late = {"hosts": [30, 31], "size": "1kB", "arrival": "50ms", "algorithm": algorithm}
        flows = [{"src": src, "dst": 8, "size": "3MB"} for src in range(8)]
        return run(star(32), flows=flows, jobs=[late], network=network).summary["network"]["max_queue_bytes"]

    assert incast_beside("in-network") == pytest.approx(incast_beside("ring"), rel=0.01)


CLOS = {"kind": "spine-leaf", "leaves": 4, "spines": 4, "hosts_per_leaf": 4}


def in_network_s(jobs, **keys):
    entries = [{"hosts": list(range(first, 16, 4)), "size": "2MB", "algorithm": "in-network"} for first in range(jobs)]
    summary = run(CLOS, jobs=entries, **keys).summary
    assert summary["status"] == "completed"
    return summary["makespan_s"]


def test_reductions_spread_over_the_spines_that_are_up():
    alone_s = in_network_s(1)
    assert in_network_s(4) == pytest.approx(alone_s, rel=0.05)
    assert in_network_s(3, faults=[{"switch": "spine0"}]) == pytest.approx(alone_s, rel=0.05)


def test_a_slow_switch_slows_its_cables_and_not_its_reducer():
    keys = {"jobs": [{"ranks": 16, "size": "2MB", "algorithm": "in-network"}]}
    slowed = run(star(16), faults=[{"switch": "switch0", "rate": "50Gbps"}], **keys).summary["makespan_s"]
    assert slowed == pytest.approx(2e6 * 8 / 50e9, rel=0.1)
    with pytest.raises(fabric.InputError, match="there is no host 16"):
        run(star(16), faults=[{"host": 16}], **keys)
