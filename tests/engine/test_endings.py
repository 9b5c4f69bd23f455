"""Runs that end early, by plan or because they cannot go on."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import fabric
from fabric.engine.protocol import EngineOptions
from fabric.plan.prepare import prepare
from fabric.study import signals
from fabric.study.execute import Observer, execute
from tests.support import flow, ps, run, run_tuned, star, torus, write

PACKET_PS = 4178 * 80


@pytest.mark.parametrize("network", [{"flow_control": "credit"}, {"pfc": {"xoff": "10kB"}}])
def test_a_ring_with_one_lane_deadlocks_and_names_the_cycle(network):
    flows = [flow(src, (src + 3) % 8, "5MB") for src in range(8)]
    summary = run(torus(8), flows=flows, network=network | {"virtual_channels": 1}, duration="1s").summary
    assert summary["status"] == "deadlock"
    assert "can deadlock" in summary["assumptions"][-1]
    assert all(f"host{src}->host{(src + 1) % 8}" in summary["waiting"][0] for src in range(8))
    assert summary["messages"]["completed"] < summary["messages"]["count"] == 8
    assert run(torus(8), flows=flows, network=network).summary["status"] == "completed"


def test_ranks_that_wait_for_each_other_are_named(tmp_path):
    trace = write(tmp_path, "t.csv", "rank,op,size,peer\n0,recv,8,1\n0,send,8,1\n1,recv,8,0\n1,send,8,0\n")
    summary = run(star(2), jobs=[{"name": "pair", "trace": trace}]).summary
    assert summary["status"] == "stuck"
    assert summary["waiting"][0] == (
        "The recv (line 2) on rank 0 of job pair waits for the send (line 5) on rank 1 of job pair, "
        "which has not started."
    )
    assert summary["jobs"][0]["turnaround_s"] is None


def test_a_connection_that_never_gets_through_gives_up():
    summary = run(star(2), flows=[flow(0, 1, 1)], network={"loss_rate": 0.9999, "timeout": "1ms"}).summary
    assert (summary["status"], summary["network"]["timeouts"]) == ("stuck", 16)
    assert ps(summary["makespan_s"]) == (63 + 10 * 64) * 10**9
    assert "flow 0 from host0 to host1 gave up" in summary["waiting"][0]


@pytest.mark.parametrize("timer", ["", "conn.start_timer(0, 1e-6)"])
def test_a_window_that_never_opens_is_named(tmp_path, timer):
    source = f"def on_start(conn):\n    conn.window_bytes = 0\n    {timer}\n"
    scenario = {"topology": star(2), "flows": [flow(0, 1, 1)], "policy": write(tmp_path, "shut.py", source)}
    summary = run_tuned(scenario, patience_events=10_000, slice_events=1000).summary
    assert summary["status"] == "stuck"
    assert "closed the window" in summary["waiting"][0]


@pytest.mark.parametrize("network", [{"flow_control": "credit"}, {"pfc": {"xoff": "10kB"}}])
@pytest.mark.parametrize(("hops", "status"), [(3, "deadlock"), (1, "completed")])
def test_a_duration_hides_no_deadlock_and_invents_none(network, hops, status):
    ring = [{"src": 2 * at, "dst": 2 * ((at + hops) % 8)} for at in range(8)]
    crowd = [{"src": src, "dst": 5} for src in (1, 3, 7, 9)]  # on the other ring, which keeps moving
    for duration in ("300us", "333us"):
        result = run(torus(8, 2), flows=ring + crowd, network=network | {"virtual_channels": 1}, duration=duration)
        assert result.summary["status"] == status


def test_a_duration_hides_no_job_that_waits_for_itself(tmp_path):
    trace = write(tmp_path, "t.csv", "rank,op,size,peer\n0,recv,8,1\n0,send,8,1\n1,recv,8,0\n1,send,8,0\n")
    jobs = [{"ranks": 2, "size": 8, "compute": "1s"}, {"trace": trace}]
    summary = run(star(4), jobs=jobs, flows=[{"src": 0, "dst": 1}], duration="1ms").summary
    assert summary["status"] == "stuck"
    assert ["of job job1 waits" in line for line in summary["waiting"]] == [True, True]


def test_a_slow_sender_with_a_quick_timer_is_not_stuck(tmp_path):
    source = "def on_start(conn):\n    conn.rate_bps = 1e6\n    conn.start_timer(0, 1e-6)\n"
    scenario = {"topology": star(2), "flows": [flow(0, 1, 8192)], "policy": write(tmp_path, "slow.py", source)}
    assert run_tuned(scenario, patience_events=5000, slice_events=1000).summary["status"] == "completed"


def test_a_second_ctrl_c_leaves_an_endless_hook(tmp_path):
    source = "def on_start(conn):\n    print(1.0)\n    while conn.random() < 2:\n        pass\n"
    command = [sys.executable, "-u", "-m", "fabric", "run", "incast", "--policy", write(tmp_path, "loop.py", source)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if line == "1.0\n")
            for _ in range(30):
                process.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(1)
            assert process.returncode == 130
        finally:
            process.kill()


def test_endless_resending_is_named():
    # At this loss, the first packet seldom gets through, and now and then a later one does and draws a NAK.
    scenario = {"topology": star(2), "policy": "none", "flows": [flow(0, 1, "1GB")], "network": {"loss_rate": 0.9}}
    summary = run_tuned(scenario, patience_events=1000, slice_events=1000).summary
    assert summary["status"] == "stuck"
    assert "flow 0 from host0 to host1 is lost each time" in summary["waiting"][0]


def test_a_duration_ends_the_run_as_planned():
    summary = run(star(2), flows=[flow(0, 1, "1GB"), flow(1, 0, 1, start="1s")], duration="100us").summary
    assert (summary["status"], summary["makespan_s"]) == ("completed", 100e-6)
    arrived = (100_000_000 - 2_000_000) // PACKET_PS - 1
    assert [summary["messages"][key] for key in ("count", "completed", "delivered_bytes")] == [1, 0, arrived * 4096]


def test_an_unbounded_flow_ends_with_the_first_packet_from_its_stop():
    messages = run(star(2), flows=[{"src": 0, "dst": 1, "stop": "1ms"}]).summary["messages"]
    assert messages["bytes"] == messages["delivered_bytes"] == (10**9 // PACKET_PS + 2) * 4096
    assert messages["slowdown"]["max"] == 1


def test_the_warmup_is_left_out_of_the_statistics():
    job = {"ranks": 2, "size": 8, "compute": "1ms", "iterations": 5}
    summary = run(star(2), jobs=[job], warmup="2.5ms").summary
    assert (summary["messages"]["count"], summary["messages"]["latency_s"]["count"]) == (20, 12)
    assert (summary["collectives"]["completed"], summary["collectives"]["time_s"]["count"]) == (5, 3)
    assert summary["jobs"][0]["iteration_s"]["count"] == 2


def test_ctrl_c_leaves_a_partial_result():
    class Impatient(Observer):
        def on_progress(self, share, now_s):
            if share > 0.3 and not signals.is_interrupted():
                os.kill(os.getpid(), signal.SIGINT)

    flows = [flow(0, 1, "1kB"), flow(0, 1, "100MB")]
    model = prepare(fabric.load({"topology": star(2), "policy": "pfc", "flows": flows}))
    summary = execute(model, EngineOptions(slice_events=1000), Impatient()).summary
    assert (summary["status"], summary["messages"]["completed"]) == ("interrupted", 1)
    assert 30e6 < summary["messages"]["delivered_bytes"] < 35e6
