"""The hybrid engine's fluid, held to arithmetic and to the packet engine."""

import json
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

import fabric
from fabric.cli.main import app
from fabric.engine.protocol import EngineOptions
from fabric.plan.prepare import prepare
from fabric.results.result import TABLES
from fabric.study import signals
from fabric.study.execute import Observer, execute
from tests.support import POLICIES, SPINE_LEAF, assert_same_results, flow, incast, run, run_tuned, star, torus, write

WIRE_S_PER_BYTE = 8 / 100e9 * 4178 / 4096
SERVERS = {"kind": "spine-leaf", "leaves": 2, "spines": 2, "hosts_per_leaf": 8, "server": "dgx-a100"}
COUNTING_POLICY = """
    class Params:
        slow_after_bytes: int = 10**12
        fail_after_bytes: int = 10**12
        pace_after_bytes: int = 10**12
        alternates: bool

    class State:
        acked_bytes: int
        last_s: float = -1.0

    class HostState:
        last_s: float

    def on_start(conn):
        if conn.params.alternates:
            conn.start_timer(0, 1e-6)

    def on_timer(conn, timer):
        conn.stop_timer(timer.number)
        conn.start_timer(1 - timer.number, 1e-6)

    def on_send(conn, packet):
        if conn.state.acked_bytes > conn.params.pace_after_bytes:
            conn.rate_bps = 50e9 if conn.rate_bps != 50e9 else 25e9

    def on_ack(conn, ack):
        state = conn.state
        if conn.host_now_s < conn.host.last_s:
            raise ValueError("the host's time ran back")
        conn.host.last_s = conn.host_now_s
        if conn.now_s <= state.last_s or ack.rtt_s < conn.base_rtt_s / 2:
            raise ValueError("time ran back")
        if state.acked_bytes > conn.params.fail_after_bytes:
            raise ValueError("too many bytes")
        state.acked_bytes, state.last_s = state.acked_bytes + ack.acked_bytes, conn.now_s
        if state.acked_bytes > conn.params.slow_after_bytes:
            conn.rate_bps = 25e9
    """


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    return write(tmp_path_factory.mktemp("policy"), "counting.py", COUNTING_POLICY)


def hybrid(topology, policy="pfc", **keys):
    return fabric.run({"topology": topology, "policy": policy, "engine": "hybrid", **keys})


def both(topology, policy="pfc", **keys):
    scenario = {"topology": topology, "policy": policy, **keys}
    return fabric.run(scenario, engine="hybrid"), fabric.run(scenario)


def skipped(result):
    return result.summary["hybrid"]["skipped_share"]


def jobs(size="24MB", **keys):
    job = {"ranks": 8, "placement": "random", "size": size, "iterations": 2}
    return [job | {"compute": compute} | keys for compute in ("1ms", "3ms")]


def assert_all_arrived(result):
    messages, network = result.summary["messages"], result.summary["network"]
    assert result.summary["status"] == "completed"
    assert (messages["completed"], messages["delivered_bytes"]) == (messages["count"], messages["bytes"])
    lost = network["drops"] + network["discarded_packets"] + network["in_flight_packets"]
    assert network["sent_packets"] == network["delivered_packets"] + lost


def test_a_lone_flow_takes_its_time_at_line_rate():
    result = hybrid(star(2), flows=[flow(0, 1, 4096 * 10**6)])
    assert skipped(result) > 0.8
    assert result.summary["makespan_s"] == pytest.approx(4096e6 * WIRE_S_PER_BYTE, abs=10e-6)
    assert result.summary["network"]["data_packet_hops"] == pytest.approx(2 * 10**6, abs=20)


def test_acks_take_their_share_of_the_way_back():
    result = hybrid(star(2), flows=[flow(0, 1, "2GB"), flow(1, 0, "2GB")])
    ack_bytes = prepare(result.scenario).plan.wires.ack_bytes
    assert result.summary["makespan_s"] == pytest.approx(2e9 * WIRE_S_PER_BYTE * (1 + ack_bytes / 4178), rel=2e-4)


@pytest.mark.parametrize("flow_control", ["pfc", "credit"])
def test_inputs_share_a_full_port_evenly_and_keep_it_busy(flow_control):
    flows = [flow(src, 3, size) for src, size in enumerate(["1GB", "2GB", "3GB"])]
    result = hybrid(star(4), "none", flows=flows, network={"flow_control": flow_control, "buffer": "4MB"})
    ends_s = result.messages.sort("flow")["acknowledged_s"].to_list()
    assert skipped(result) > 0.8
    assert ends_s == pytest.approx([size * WIRE_S_PER_BYTE for size in (3e9, 5e9, 6e9)], rel=3e-3)


def test_pauses_hold_up_a_flow_that_only_shares_a_link_with_an_incast():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 1, "hosts_per_leaf": 5}
    flows = [flow(src, 5, "300MB") for src in (0, 6, 7, 8)] + [flow(1, 9, "200MB")]
    ours, theirs = (result.messages.sort("flow")["fct_s"].to_list() for result in both(topology, flows=flows))
    assert ours[-1] > 3 * 200e6 * WIRE_S_PER_BYTE
    assert ours == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize("policy", POLICIES)
def test_an_incast_is_within_a_hundredth_of_packets(policy):
    ours, theirs = both(star(9), policy, flows=[flow(src, 8, f"{200 + 40 * src}MB") for src in range(8)])
    assert skipped(ours) > 0.75
    assert_all_arrived(ours)
    for key in ("mean", "max"):
        assert ours.summary["messages"]["fct_s"][key] == pytest.approx(theirs.summary["messages"]["fct_s"][key], 0.01)
    assert ours.summary["network"]["marks"] == pytest.approx(theirs.summary["network"]["marks"], rel=0.1)


def test_nccl_crosses_nvlink_and_the_network_as_packets_do():
    ours, theirs = both(SERVERS, jobs=[{"ranks": 16, "size": "64MB", "algorithm": "auto", "iterations": 2}])
    assert skipped(ours) > 0.75
    assert_all_arrived(ours)
    assert ours.summary["makespan_s"] == pytest.approx(theirs.summary["makespan_s"], rel=0.01)
    assert any("On NVLink" in sentence for sentence in ours.summary["assumptions"])


NVLINK_BYTES_PER_S = 450e9 * 4096 / 4178
H100 = {"kind": "rail", "servers": 2, "server": "dgx-h100"}
ROCE = {"technology": "roce", "routing": "ecmp"}


@pytest.mark.parametrize(("flow_keys", "keys"), [({"stop": "5ms"}, {}), ({}, {"duration": "5ms"})])
def test_a_flow_on_nvlink_ends_at_its_stop_or_the_duration(flow_keys, keys):
    result = hybrid(H100, flows=[{"src": 0, "dst": 1} | flow_keys], network=ROCE, **keys)
    assert skipped(result) > 0.5
    assert result.summary["makespan_s"] == pytest.approx(5e-3, rel=1e-3)
    assert result.summary["messages"]["delivered_bytes"] == pytest.approx(5e-3 * NVLINK_BYTES_PER_S, rel=1e-3)


def test_a_fault_slows_a_transfer_on_nvlink_that_has_begun():
    faults = [{"at": "3ms", "host": 1, "rate": "100Gbps"}]
    result = hybrid(H100, flows=[flow(0, 1, "2GB")], faults=faults, network=ROCE)
    assert skipped(result) > 0.5
    left_bytes = 2e9 - 3e-3 * NVLINK_BYTES_PER_S
    assert result.summary["makespan_s"] == pytest.approx(3e-3 + left_bytes * WIRE_S_PER_BYTE, rel=2e-3)


def test_short_messages_share_nvlink_with_a_long_one():
    job = {"hosts": [0, 1], "size": "2MB", "algorithm": "ring", "compute": "50us", "iterations": 20, "arrival": "2ms"}
    ours, theirs = both(H100, flows=[flow(0, 1, "2GB")], jobs=[job], network=ROCE)
    assert skipped(ours) > 0.25  # before the job arrives
    assert ours.collectives["time_s"].max() == pytest.approx(theirs.collectives["time_s"].max(), rel=0.1)
    assert ours.collectives["time_s"].mean() == pytest.approx(theirs.collectives["time_s"].mean(), rel=0.02)


def test_packets_stay_while_acks_could_fill_a_slow_link():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 2, "hosts_per_leaf": 1}
    faults = [{"link": ["leaf0", "spine0"], "rate": "1Gbps"}]
    keys = {"flows": [flow(0, 1, "600MB")], "faults": faults}
    routes = (run(topology, seed=seed, **keys | {"flows": [flow(0, 1, 4096)]}).ports for seed in range(50))
    # The data takes spine1, and its ACK the slow link.
    seed = next(n for n, ports in enumerate(routes) if 0 < ports.filter(node="spine0")["sent_bytes"].sum() < 4096)
    ours, theirs = both(topology, seed=seed, **keys)
    assert ours.summary["makespan_s"] == theirs.summary["makespan_s"] > 600e6 / 4096 * 86 * 8 / 1e9


@pytest.mark.parametrize("seed", range(6))
def test_every_byte_arrives_once_through_faults_and_changes_of_engine(seed):
    random = np.random.default_rng(seed)
    fault = {"at": f"{random.integers(12, 20)}ms", "link": ["leaf0", "spine0"]} | [{}, {"rate": "25Gbps"}][seed % 2]
    result = hybrid(
        SPINE_LEAF,
        POLICIES[seed % 3],
        seed=seed,
        jobs=jobs(int(random.integers(40, 80) * 10**6), collective=str(random.choice(["allreduce", "alltoall"]))),
        network={"queue_pairs": int(random.integers(1, 4))},
        faults=[fault],
    )
    assert skipped(result) > 0.25
    assert_all_arrived(result)
    assert result.port_series["sent_bytes"].sum() == result.ports["sent_bytes"].sum()
    assert result.summary["network"]["max_link_utilization"] <= 1


def test_a_slowed_link_slows_the_fluid():
    fault = {"at": "100ms", "link": ["host0", "switch0"], "rate": "25Gbps"}
    result = hybrid(star(2), flows=[flow(0, 1, "4GB")], faults=[fault])
    assert skipped(result) > 0.7
    assert result.summary["makespan_s"] == pytest.approx(0.1 + 4 * (4e9 * WIRE_S_PER_BYTE - 0.1), rel=1e-3)


def test_flows_end_at_their_stop_and_the_run_at_its_duration():
    flows = [{"src": 0, "dst": 1, "stop": "100ms"}, {"src": 2, "dst": 3}]
    result = hybrid(star(4), flows=flows, duration="200ms")
    assert skipped(result) > 0.7
    assert result.summary["makespan_s"] == 0.2
    sizes = result.messages.sort("flow")["size_bytes"].to_list()
    assert sizes == pytest.approx([0.1 / WIRE_S_PER_BYTE, 0.2 / WIRE_S_PER_BYTE], rel=1e-3)
    goodputs_bps = result.rate_series.filter(flow=1)["goodput_bps"].to_numpy()[1:-1]
    assert goodputs_bps == pytest.approx(8 / WIRE_S_PER_BYTE, rel=0.02)


def test_no_tuning_changes_a_result():
    scenario = {"topology": SPINE_LEAF, "engine": "hybrid", "jobs": jobs(), "network": {"queue_pairs": 2}}
    plain = run_tuned(scenario)
    assert skipped(plain) > 0.5
    assert_same_results(plain, run_tuned(scenario, threads=2, slice_events=7000, pool_slots=64))


@pytest.mark.parametrize(
    ("topology", "keys", "reason"),
    [
        (SPINE_LEAF, {"background": [{"load": 0.5, "size": "200kB", "stop": "5ms"}]}, "did not settle"),
        (SPINE_LEAF, {"jobs": jobs("64kB", iterations=300)}, "did not settle"),
        (star(101), {"flows": incast(100, "5MB")}, "did not settle"),
        (SPINE_LEAF, {"jobs": jobs("8MB"), "network": {"flow_control": "credit"}}, "less than a step"),
        (torus(4, 4), {"jobs": jobs("8MB")}, "hosts that forward"),
        (SPINE_LEAF, {"jobs": jobs("8MB"), "network": {"routing": "flowlet"}}, "flowlet routing"),
    ],
)
def test_where_it_skips_nothing_it_is_the_packet_engine(topology, keys, reason):
    ours, theirs = both(topology, "dcqcn", **keys)
    assert ours.summary["network"]["data_packet_hops"] > 200_000
    assert skipped(ours) == 0
    assert any(reason in sentence for sentence in ours.summary["assumptions"])
    for name in TABLES:
        assert getattr(ours, name).equals(getattr(theirs, name)), name


def test_packets_take_over_when_short_flows_begin():
    background = [{"load": 0.1, "size": "20kB", "start": "100ms", "stop": "200ms", "hosts": [2, 3]}]
    result = hybrid(star(4), flows=[flow(0, 1, "2GB")], background=background)
    assert_all_arrived(result)
    assert 0.15 < skipped(result) < 0.6


def test_a_users_policy_sees_every_ack_in_order(counting):
    policy = {"name": counting, "counting": {"slow_after": "1GB"}}
    fault = {"at": "200ms", "link": ["host2", "switch0"]}  # which only makes the engines change places
    result = hybrid(star(3), policy, flows=[flow(0, 1, "2GB")], faults=[fault])
    assert skipped(result) > 0.4
    assert result.summary["makespan_s"] == pytest.approx((1e9 + 4e9) * WIRE_S_PER_BYTE, rel=2e-4)


def test_a_hosts_clock_never_runs_back(counting):
    flows = [flow(0, 1, "400MB"), flow(0, 2, "400MB"), flow(0, 1, "100MB", start="40.003ms")]
    result = hybrid(star(4), counting, flows=flows, faults=[{"at": "50ms", "link": ["host3", "switch0"]}])
    assert skipped(result) > 0.1


@pytest.mark.parametrize("engine", ["packet", "hybrid"])
def test_timers_that_restart_each_other_through_an_hour_are_stopped(counting, engine):
    job = {"ranks": 2, "size": "500MB", "compute": "1h", "iterations": 2}
    with pytest.raises(fabric.InputError, match="on_timer ran 10,000,000 times to catch up"):
        run(star(2), {"name": counting, "counting": {"alternates": True}}, engine=engine, jobs=[job])


def test_a_policy_that_paces_each_packet_gets_packets(counting):
    result = hybrid(star(2), {"name": counting, "counting": {"pace_after": "1GB"}}, flows=[flow(0, 1, "2GB")])
    assert 0.1 < skipped(result) < 0.5
    assert "packet by packet" in result.summary["assumptions"][-1]
    assert result.summary["makespan_s"] == pytest.approx((1e9 + 3e9) * WIRE_S_PER_BYTE, rel=1e-3)


def test_a_hook_that_fails_in_the_fluid_is_reported(counting):
    with pytest.raises(fabric.InputError, match=r"(?s)on_ack.*too many bytes"):
        hybrid(star(2), {"name": counting, "counting": {"fail_after": "1GB"}}, flows=[flow(0, 1, "2GB")])


def test_an_interrupted_run_accounts_for_what_it_carried():
    class Impatient(Observer):
        def on_progress(self, share, now_s):
            if share > 0.3 and not signals.is_interrupted():
                signal.raise_signal(signal.SIGINT)

    model = prepare(fabric.load({"topology": star(2), "engine": "hybrid", "flows": [flow(0, 1, "5GB")]}))
    summary = execute(model, EngineOptions(slice_events=1000), Impatient()).summary
    assert summary["status"] == "interrupted"
    assert summary["messages"]["delivered_bytes"] * WIRE_S_PER_BYTE == pytest.approx(summary["makespan_s"], rel=1e-3)


def test_an_interrupted_check_keeps_the_run():
    class Impatient(Observer):
        def announce(self, notice):
            if notice.startswith("Checking"):
                signal.raise_signal(signal.SIGINT)

    scenario = {"topology": star(2), "engine": "hybrid", "hybrid": {"check": True}, "flows": [flow(0, 1, "1GB")]}
    summary = execute(prepare(fabric.load(scenario)), EngineOptions(), Impatient()).summary
    assert (summary["status"], summary["hybrid"]["check"], summary["messages"]["completed"]) == ("interrupted", None, 1)


def test_the_check_of_a_short_run_is_its_whole_error():
    ours, theirs = (result.summary for result in both(SPINE_LEAF, "dcqcn", jobs=jobs(), hybrid={"check": True}))
    check = ours["hybrid"]["check"]
    fcts_s = [summary["messages"]["fct_s"]["mean"] for summary in (ours, theirs)]
    assert check["share"] == 1
    assert check["mean_fct_error"] == pytest.approx(fcts_s[0] / fcts_s[1] - 1, abs=1e-9) != 0
    assert check["goodput_error"] == pytest.approx(theirs["makespan_s"] / ours["makespan_s"] - 1, abs=1e-9)


def test_the_command_checks_a_slice_of_a_long_run(tmp_path, monkeypatch):
    monkeypatch.setattr("fabric.engine.fluid.engine.hops_to_check", lambda hops: hops / 10)
    text = 'topology = {kind = "star", hosts = 2}\nflows = [{src = 0, dst = 1, size = "10GB"}]\n'
    command = ["run", write(tmp_path, "s.toml", text), "--check", "--json"]
    check = json.loads(CliRunner().invoke(app, command).stdout)["hybrid"]["check"]
    assert 0.1 < check["share"] < 0.2
    assert check["slice_s"] == pytest.approx(check["share"] * 10e9 * WIRE_S_PER_BYTE, rel=1e-3)
    assert abs(check["goodput_error"]) < 1e-3
    assert CliRunner().invoke(app, [*command, "--engine", "packet"]).exit_code == 2


def test_the_step_can_be_set():
    result = hybrid(star(3), flows=incast(2, "500MB"), hybrid={"step": "40us"})
    assert "steps of 32 us" in result.summary["assumptions"][-1]
    with pytest.raises(fabric.InputError, match=r"hybrid\.step: .* at least 1ns"):
        hybrid(star(3), flows=incast(2, "1MB"), hybrid={"step": "0us"})


def test_a_lone_host_has_nothing_to_skip():
    job = {"ranks": 1, "size": 1, "compute": "1ms"}
    summary = fabric.run({"topology": {"kind": "torus", "shape": [1]}, "jobs": [job]}, engine="hybrid").summary
    assert summary["makespan_s"] == pytest.approx(1e-3)
