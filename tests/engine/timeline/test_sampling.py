"""The timeline, held to arithmetic and to whole packet runs."""

import random
from pathlib import Path

import numpy as np
import pytest

import fabric
from fabric.engine.timeline import budget
from fabric.workload.trace import Kind, Operation, Trace
from tests.support import SPINE_LEAF, assert_same_results, flow, run_tuned, star, torus, write

SERVERS = {"kind": "rail", "servers": 2, "server": "dgx-h100"}
MODEL = {"layers": 4, "hidden": 1024, "sequence": 512, "tensor_parallel": 8, "pipeline_parallel": 2, "micro_batches": 4}
WIRE_S_PER_BYTE = 8 / 100e9 * 4178 / 4096


def rings(iterations=150, **keys):
    job = {"ranks": 8, "placement": "random", "iterations": iterations} | keys
    jobs = [job | {"size": "1MB", "compute": "400us"}, job | {"size": "1500kB", "compute": "710us"}]
    return {"topology": SPINE_LEAF, "jobs": jobs, "engine": "hybrid", "hybrid": {"sample_hops": 1_500_000}}


def both(scenario):
    return fabric.run(scenario, engine="hybrid"), fabric.run(scenario | {"hybrid": {}}, engine="packet")


def measured_hops(result):
    return result.summary["network"]["data_packet_hops"] * (1 - result.summary["hybrid"]["skipped_share"])


def test_a_long_steady_job_takes_its_time_by_arithmetic_and_is_sampled_by_default():
    job = {"ranks": 4, "size": 4096 * 4000, "compute": "1ms", "iterations": 40_000}
    summary = fabric.run({"topology": star(4), "policy": "pfc", "jobs": [job]}).summary
    # Each of 6 steps sends a quarter, and ACKs take 2% of each link. A step also waits for two links and a packet.
    step_s = 4096 * 1000 * WIRE_S_PER_BYTE * (1 + 86 / 4178) + 2e-6 + 4096 * WIRE_S_PER_BYTE
    assert summary["engine"] == "hybrid"
    assert summary["makespan_s"] == pytest.approx(40_000 * (1e-3 + 6 * step_s), rel=0.003)
    assert summary["messages"]["count"] == summary["messages"]["latency_s"]["count"] == 40_000 * 4 * 6
    assert summary["messages"]["delivered_bytes"] == 40_000 * 4 * 6 * 4096 * 1000
    assert summary["network"]["data_packet_hops"] == 40_000 * 4 * 6 * 1000 * 2
    assert summary["collectives"]["completed"] == 40_000
    assert summary["hybrid"]["samples"] < 20


def test_auto_keeps_to_packets_where_they_are_few_or_every_one_is_asked_for():
    job = {"ranks": 4, "size": "1MB", "iterations": 50}
    summary = fabric.run({"topology": star(4), "jobs": [job]}).summary
    assert (summary["engine"], summary["messages"]["skipped"], "hybrid" in summary) == ("packet", 0, False)


def test_ten_times_the_iterations_take_no_more_samples():
    job = {"ranks": 16, "model": MODEL}
    few, many = (
        fabric.run({"topology": SERVERS, "jobs": [job | {"iterations": count}]}, engine="hybrid") for count in (20, 200)
    )
    assert many.summary["makespan_s"] == pytest.approx(10 * few.summary["makespan_s"], rel=0.002)
    assert measured_hops(many) < 1.5 * measured_hops(few)


@pytest.mark.slow
def test_a_model_on_servers_keeps_its_times_its_bytes_on_each_port_and_its_exposed_communication():
    ours, theirs = both({"topology": SERVERS, "jobs": [{"ranks": 16, "model": MODEL, "iterations": 8}]})
    assert ours.summary["hybrid"]["skipped_share"] > 0.7
    assert ours.iterations["end_s"].to_list() == pytest.approx(theirs.iterations["end_s"].to_list(), rel=0.003)
    assert ours.ports["sent_bytes"].to_list() == pytest.approx(theirs.ports["sent_bytes"].to_list(), rel=0.002)
    assert ours.jobs["exposed_comm_s"][0] == pytest.approx(theirs.jobs["exposed_comm_s"][0], rel=0.005)
    for group in ("messages", "fabric_messages"):
        assert ours.summary[group]["bytes"] == theirs.summary[group]["bytes"]
        assert ours.summary[group]["latency_s"] == pytest.approx(theirs.summary[group]["latency_s"], rel=0.1)


@pytest.mark.parametrize(
    ("topology", "keys"),
    [
        (star(8), {"size": "800MB"}),
        (star(8), {"size": "800MB", "collective": "alltoall"}),
        (star(48), {"ranks": 48, "size": "120MB", "collective": "broadcast"}),
        (star(8), {"size": "300MB", "algorithm": "halving-doubling"}),
        (star(16), {"ranks": 16, "size": "150MB", "algorithm": "tree"}),
        pytest.param(SERVERS, {"ranks": 16, "size": "5GB"}, marks=pytest.mark.slow),
        ({"preset": "fugaku", "nodes": 12}, {"size": "200MB"}),
    ],
)
def test_parts_of_one_long_collective_stand_for_all_of_it(topology, keys):
    scenario = {
        "topology": topology,
        "policy": "pfc",
        "jobs": [{"ranks": 8} | keys],
        "hybrid": {"sample_hops": 400_000},
    }
    ours, theirs = (result.summary for result in both(scenario))
    assert ours["hybrid"]["skipped_share"] > 0.4 and ours["hybrid"]["samples"]
    assert theirs["makespan_s"] == pytest.approx(ours["makespan_s"], rel=min(ours["hybrid"]["error"], 0.1))
    assert ours["messages"]["latency_s"]["p99"] == pytest.approx(theirs["messages"]["latency_s"]["p99"], rel=0.25)
    for key in ("count", "bytes", "delivered_bytes"):
        assert ours["messages"][key] == theirs["messages"][key]


@pytest.mark.parametrize("policy", ["pfc", "dcqcn"])
def test_counters_stand_for_all_the_traffic(policy):
    scenario = rings(200) | {"policy": policy, "network": {"ecn": {"kmin": "10kB", "kmax": "100kB"}}}
    ours, theirs = (result.summary for result in both(scenario))
    assert ours["hybrid"]["skipped_share"] > 0.5 and theirs["network"]["marks"] > 1000
    assert ours["network"]["marks"] == pytest.approx(theirs["network"]["marks"], rel=0.25)


@pytest.mark.slow
def test_a_noisy_pace_is_not_sampled_without_the_neighbours_that_just_fill_its_links(monkeypatch):
    """Eight rings load the uplinks fully, so fair sharing slows none, but sprayed packets queue and are marked."""
    monkeypatch.setattr(budget, "_LEAST_HOPS", 3.4e6)
    monkeypatch.setattr(budget, "_LEAST_NOISY_HOPS", 1e7)
    topology = {"kind": "spine-leaf", "server": "dgx-h100", "servers": 4, "hosts_per_leaf": 16, "oversubscription": 2}
    model = {"layers": 1, "hidden": 2048, "sequence": 64, "vocabulary": 4096, "tensor_parallel": 8, "zero": 3}
    jobs = [{"ranks": 32, "iterations": 20, "model": model | {"micro_batches": 1}}]
    ours, theirs = (result.summary for result in both({"topology": topology, "jobs": jobs, "policy": "nscc"}))
    assert ours["hybrid"]["skipped_share"] > 0.5 and theirs["network"]["marks"] > 100_000
    assert ours["network"]["marks"] == pytest.approx(theirs["network"]["marks"], rel=0.05)


def test_a_job_goes_faster_once_its_neighbour_has_ended():
    scenario = rings() | {"policy": "pfc", "topology": SPINE_LEAF | {"spines": 1}}
    scenario["jobs"] = [
        job | {"compute": "0s", "iterations": n} for job, n in zip(scenario["jobs"], (100, 400), strict=True)
    ]
    ours, theirs = (result.iterations.filter(job="job1")["time_s"] for result in both(scenario))
    assert theirs[-100:].mean() < 0.9 * theirs[:50].mean()
    assert ours[-100:].mean() == pytest.approx(theirs[-100:].mean(), rel=0.01)


def test_a_flow_meets_the_job_that_it_would_have_met():
    job = {"ranks": 4, "size": "4MB", "iterations": 400}
    flows = [flow(0, 1, "20MB", start="100ms")]
    ours, theirs = both({"topology": star(4), "policy": "pfc", "jobs": [job], "flows": flows})
    fct_s = [result.messages.filter(flow=0)["fct_s"][0] for result in (ours, theirs)]
    assert ours.summary["hybrid"]["skipped_share"] > 0.8
    assert fct_s[0] == pytest.approx(fct_s[1], rel=0.03)
    assert fct_s[0] > 1.5 * 20e6 * WIRE_S_PER_BYTE


def test_a_job_that_a_fault_cuts_off_is_stuck():
    job = {"ranks": 4, "size": "4MB", "compute": "1ms", "iterations": 400}
    scenario = {"topology": star(4), "jobs": [job], "faults": [{"at": "200ms", "host": 2}]}
    ours, theirs = (result.summary for result in both(scenario))
    assert ours["status"] == theirs["status"] == "stuck"
    assert ours["jobs"][0]["iteration_s"]["count"] == theirs["jobs"][0]["iteration_s"]["count"]
    assert "unreachable" in ours["waiting"][0]


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_keep_their_times(seed, monkeypatch):
    """Compute is contracted, sends run ahead, and a root may have to finish before the others begin."""
    draw, ranks = random.Random(seed), {rank: [] for rank in range(4)}
    for _ in range(12):
        kind, src = draw.choice([Kind.ALLREDUCE, Kind.SEND, Kind.BROADCAST]), draw.randrange(4)
        for rank, own in ranks.items():
            for _ in range(draw.randrange(1, 8)):
                after = tuple(sorted(draw.sample(range(len(own)), min(len(own), 3))))
                own.append(Operation(Kind.COMPUTE, "", after, draw.randrange(10**9)))
            before = tuple(sorted({len(own) - 1, *[at for at, op in enumerate(own) if op.kind != Kind.COMPUTE][-1:]}))
            if kind is not Kind.SEND:
                own.append(Operation(kind, "", before, 0, 10**6))
            elif rank in (src, (src + 1) % 4):
                peer = src if rank != src else (src + 1) % 4
                own.append(Operation(kind if rank == src else Kind.RECV, "", before, 0, 10**6, "", peer))
    monkeypatch.setattr("fabric.workload.build.trace_of", lambda *_: Trace(Path("made"), "test", 4, ranks, {}))
    ours, theirs = both({"topology": star(4), "policy": "pfc", "jobs": [{"ranks": 4, "size": 1, "iterations": 100}]})
    assert ours.summary["hybrid"]["skipped_share"] > 0.3
    assert ours.summary["makespan_s"] == pytest.approx(theirs.summary["makespan_s"], rel=0.01)


def test_alike_groups_that_wait_for_each_other_do_not_wait_for_one_sample(monkeypatch):
    def allreduces(*groups):
        return [Operation(Kind.ALLREDUCE, "", (at - 1,)[:at], 0, 10**7, group) for at, group in enumerate(groups)]

    late = Operation(Kind.COMPUTE, "", (), 10**6)
    ranks = {0: allreduces("a"), 1: allreduces("b", "a"), 2: [late, Operation(Kind.ALLREDUCE, "", (0,), 0, 10**7, "b")]}
    trace = Trace(Path("made"), "test", 3, ranks, {"a": (0, 1), "b": (1, 2)})
    monkeypatch.setattr("fabric.workload.build.trace_of", lambda *_: trace)
    ours, theirs = both({"topology": SERVERS, "jobs": [{"ranks": 3, "size": 1, "iterations": 40}]})
    assert ours.summary["hybrid"]["skipped_share"] > 0.5
    assert ours.summary["makespan_s"] == pytest.approx(theirs.summary["makespan_s"], rel=0.01)


@pytest.mark.parametrize("at", ["1us", "2ms", "30ms"])
def test_an_outage_delays_a_long_collective_whenever_it_comes(at):
    faults = [{"at": at, "until": "1s", "host": 2}]
    scenario = {"topology": star(8), "policy": "pfc", "jobs": [{"ranks": 8, "size": "400MB"}], "faults": faults}
    ours, theirs = (result.summary for result in both(scenario | {"hybrid": {"sample_hops": 200_000}}))
    assert ours["hybrid"]["skipped_share"] > 0.25
    assert ours["makespan_s"] == pytest.approx(theirs["makespan_s"], rel=0.01)


def test_a_few_turns_of_a_scattered_ring_give_its_time():
    job = {"ranks": 16, "size": "200MB", "placement": "random"}
    ours, theirs = both({"topology": SPINE_LEAF, "jobs": [job], "hybrid": {"sample_hops": 400_000}})
    assert ours.summary["hybrid"]["skipped_share"] > 0.6
    assert ours.summary["makespan_s"] == pytest.approx(theirs.summary["makespan_s"], rel=0.03)


def test_a_part_too_short_to_fill_a_link_is_no_quicker_than_that_link():
    placement = str(Path(__file__).parents[3] / "plots" / "_any_servers.py")
    job = {"ranks": 256, "placement": placement, "compute": "200ms", "size": "2GB", "algorithm": "hierarchical"}
    scenario = {"topology": {"preset": "nec", "oversubscription": 2}, "jobs": [job | {"iterations": 100}]}
    summary = fabric.run(scenario | {"hybrid": {"sample_hops": 500_000}}).summary
    busy_s = summary["network"]["max_link_utilization"] * summary["makespan_s"]
    assert summary["makespan_s"] > 100 * 0.2 + 0.95 * busy_s  # the ranks that are early hide a little of it


@pytest.mark.parametrize("seed", range(1, 4))
def test_parts_of_writes_that_share_a_link_keep_to_its_rate(seed):
    job = {"size": "1kB", "compute": "1ms", "iterations": 2, "checkpoint": {"every": "1ms", "size": "20GB"}}
    topology = {"kind": "spine-leaf", "leaves": 8, "hosts_per_leaf": 8, "spines": 4, "storage": {"targets": 16}}
    scenario = {"topology": topology, "policy": "pfc", "jobs": [job], "hybrid": {"sample_hops": 200_000}}
    summary = fabric.run(scenario, seed=seed).summary
    assert summary["makespan_s"] > 64 * 20e9 * WIRE_S_PER_BYTE / 8  # eight links lead down to the storage
    assert 0.9 < summary["network"]["max_link_utilization"] <= 1


@pytest.mark.parametrize("engine", ["hybrid", "flow"])
def test_a_slice_may_end_anywhere(engine, monkeypatch):
    monkeypatch.setattr("fabric.plan.short_cuts.FEWEST_FOR_SHORT_CUTS", 0)
    scenario = rings(80) | {"engine": engine, "duration": "60ms"}
    scenario["hybrid"] = {"sample_hops": 300_000 if engine == "hybrid" else 20_000}
    scenario["faults"] = [{"at": "20ms", "until": "20.1ms", "host": 3, "rate": "50Gbps"}]
    usual = run_tuned(scenario)
    monkeypatch.setattr("fabric.engine.core.slices._SLICE_S", 1e-5)
    assert usual.summary["messages"]["skipped"]
    assert_same_results(usual, run_tuned(scenario, pool_slots=1))


def test_threads_slices_and_pools_change_no_result():
    scenario = rings(60) | {"faults": [{"at": "30ms", "link": ["leaf0", "spine0"]}], "flows": [flow(0, 9, "1MB")]}
    scenario["hybrid"] = {"sample_hops": 300_000}
    usual = run_tuned(scenario)
    assert usual.summary["hybrid"]["skipped_share"] > 0.3
    assert_same_results(usual, run_tuned(scenario, threads=2, slice_events=3000, pool_slots=1))


def test_a_users_own_policy_sets_the_pace(tmp_path):
    policy = write(tmp_path, "half.py", "def on_start(conn):\n    conn.rate_bps = 50e9\n")
    job = {"ranks": 2, "size": 4096 * 2000, "iterations": 500}
    summary = fabric.run({"topology": torus(2), "policy": policy, "jobs": [job]}, engine="hybrid").summary
    assert summary["hybrid"]["skipped_share"] > 0.9
    assert summary["makespan_s"] == pytest.approx(500 * 4096 * 2000 * 2 * WIRE_S_PER_BYTE, rel=0.01)


IDLE_WATCH = """
class State:
    last_s: float

def on_start(conn):
    conn.state.last_s = conn.now_s

def on_ack(conn, ack):
    if not 0 <= conn.now_s - conn.state.last_s < 1.5e-3:
        raise ValueError("it was idle for longer than the job computes")
    conn.state.last_s = conn.now_s
"""


def test_a_policy_does_not_take_a_replay_for_idleness(tmp_path):
    job = {"ranks": 4, "size": "4MB", "compute": "1ms", "iterations": 400}
    faults = [{"at": "300ms", "host": 5, "rate": "50Gbps"}]  # which asks for samples after a long replay
    scenario = {"topology": star(6), "policy": write(tmp_path, "watch.py", IDLE_WATCH), "jobs": [job], "faults": faults}
    summary = fabric.run(scenario, engine="hybrid").summary
    (_, first_end_s), (second_start_s, _) = summary["hybrid"]["measured_spans_s"]
    assert summary["status"] == "completed" and second_start_s - first_end_s > 0.2


def test_the_tail_the_plots_and_the_check_work_on_what_was_measured(tmp_path):
    result = fabric.run(rings(), settings={"output.explain_tail": True, "hybrid.check": True}, out=tmp_path / "run")
    hybrid = result.summary["hybrid"]
    for posted_s in result.tail_messages["posted_s"]:
        assert any(start_s <= posted_s <= end_s for start_s, end_s in hybrid["measured_spans_s"])
    assert result.tail_messages["iteration"].max() < 150
    assert abs(hybrid["check"]["goodput_error"]) < 0.02
    assert abs(hybrid["check"]["collective_time_error"]) < 0.1
    ax = fabric.plot_series(fabric.load(tmp_path / "run"), "queue").axes[0]
    assert len(ax.patches) == len(hybrid["measured_spans_s"])
    widest = max(ax.patches, key=lambda patch: patch.get_width())
    times_s, queues = ax.lines[0].get_data()
    drawn_s = times_s[~np.isnan(queues)]
    assert not (abs(drawn_s - widest.get_center()[0]) < widest.get_width() / 4).any()


def test_a_comparison_gives_no_verdict_on_less_than_its_samples_can_show():
    job = {"ranks": 8, "size": "200MB"}
    scenario = {"topology": star(8), "jobs": [job], "engine": "hybrid", "hybrid": {"sample_hops": 200_000}}
    variants = {"usual": {}, "longer": {"topology.link_delay": "1100ns"}, "slow": {"topology.link_rate": "25Gbps"}}
    summary = fabric.compare(scenario | {"variants": variants}, policies=["pfc"], seeds=5).summary
    verdicts = [each["verdict"] for each in summary["differences"] if each["measure"] == "makespan_s"]
    assert verdicts == ["within the noise", "higher"]
