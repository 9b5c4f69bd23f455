"""What a policy can ask of the fabric, several policies in one run, and the recording of their state."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from matplotlib.figure import Figure

import fabric
from tests.support import SPINE_LEAF, assert_same_results, flow, incast, ps, run, run_tuned, star

SKETCHES = Path(__file__).parent / "sketches"
WITNESS, FECN, TRIMS = (str(SKETCHES / f"{name}.py") for name in ("witness", "fecn", "trims"))
FRAME_BYTES = 4096 + 82 + 42  # with telemetry


def last(result, field, **place):
    return result.state_series.filter(field=field, **place)["value"][-1]


def recording(*names, **keys):
    return {"output": {"record": list(names), **keys}}


def test_each_switch_stamps_a_packet_as_it_starts_to_leave():
    faults = [{"at": "0s", "link": ["leaf1", "host4"], "rate": "50Gbps"}]
    keys = recording("hops", "times_s", "rates_bps", "sent_bytes")
    result = run(
        SPINE_LEAF, {"name": WITNESS, "witness": {"share": 0.25}}, flows=[flow(0, 4, 3 * 4096)], faults=faults, **keys
    )
    packet_ps = FRAME_BYTES * 80
    assert last(result, "hops") == 3
    for hop, rate_bps in enumerate([100e9, 100e9, 50e9]):
        assert ps(last(result, f"times_s[{hop}]")) == 2 * 4 * packet_ps + (hop + 1) * (packet_ps + 1_000_000)
        assert last(result, f"rates_bps[{hop}]") == rate_bps
    assert last(result, "sent_bytes") == 2 * FRAME_BYTES
    assert result.ports.filter(node="host4")["sent_bytes"][0] == 3 * (86 + 42)


def test_telemetry_shows_the_queue_behind_a_packet():
    result = run(star(3), WITNESS, flows=incast(2, 10 * 4096), **recording("peak_bytes"))
    # Twenty packets come in ten packet times, and the eleventh to leave has nine behind it, as has the tenth at most.
    assert result.state_series["value"].max() == 9 * FRAME_BYTES


def test_a_hosts_clock_is_shared_by_connections_that_open_at_different_times():
    result = run(star(3), WITNESS, flows=[flow(0, 2, 1), flow(1, 2, 1, start="1ms")], **recording("heard_s"))
    assert ps(last(result, "heard_s", host=2)) == 10**9 + 2 * (125 * 80 + 1_000_000)


def test_a_marking_rule_replaces_ecn_and_keeps_state_for_each_port():
    policy = {"name": FECN, "fecn": {"threshold": 5 * 4178, "marking_rate": 2}}
    result = run(star(3), policy, flows=incast(2, 50 * 4096), **recording("eligible"))
    # Packet n of 100 has n - 2 behind it while they come, and 100 - n after: five or more from the 7th to the 95th.
    assert last(result, "eligible", node=result.ports["node"][-1], peer="host2") == 89
    assert result.summary["network"]["marks"] == 89 // 3
    assert run(star(3), policy, flows=incast(2, 50 * 4096), network={"ecn": False}).summary["network"]["marks"] == 0


def test_a_marking_rule_can_tell_the_root_from_a_port_that_waits_for_credit():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 1, "hosts_per_leaf": 4}
    keys = {"flows": [flow(src, 7, "20MB") for src in (0, 4, 5, 6)], "network": {"technology": "infiniband"}}

    def marks(**params):
        ports = run(topology, {"name": FECN, "fecn": params}, duration="2ms", **keys).ports
        return ports.filter(node="leaf0")["marks"].sum(), ports.filter(peer="host7")["marks"].sum()

    (victim, root), (victim_if_all_mark, _) = marks(), marks(marks_victims=True)
    assert victim == 0 and root > 5000 and victim_if_all_mark > 1000


def test_a_need_for_trimming_brings_its_fabric_and_reports_each_trim():
    result = run(star(5), TRIMS, flows=incast(4, 100 * 4096), **recording("trims", "trimmed_bytes"))
    network, trims = result.scenario.network, result.summary["network"]["trims"]
    assert (network.trimming, network.recovery, result.summary["flow_control"]) == (True, "selective", "none")
    assert sum(last(result, "trims", flow=each) for each in range(4)) == trims > 100
    assert sum(last(result, "trimmed_bytes", flow=each) for each in range(4)) == 4096 * trims


@pytest.mark.parametrize("network", [{"flow_control": "pfc"}, {"trimming": False}, {"recovery": "go-back-n"}])
def test_the_scenario_overrules_a_need(network):
    result = run(SPINE_LEAF, TRIMS, flows=[flow(0, 4, "1MB"), flow(1, 8, "1MB")], network=network)
    assert not result.scenario.network.trimming and result.summary["status"] == "completed"
    assert any("trims asks for trimming, but" in note for note in result.summary["assumptions"])
    assert "recovery" in network or result.summary["network"]["retransmits"] == 0


def test_policies_that_share_no_link_do_as_they_would_alone():
    policies = ["dcqcn", WITNESS, FECN, "timely"]
    groups = [
        [flow(3 * at + src, 3 * at + 2, "3MB", policy=policy) for src in (0, 1)] for at, policy in enumerate(policies)
    ]
    network = {"flow_control": "none", "ecn": {"kmin": "100kB", "kmax": "400kB"}}
    together = run(star(12), "none", flows=[each for group in groups for each in group], network=network)
    assert together.summary["policy"] == "dcqcn+witness+fecn+timely"
    for at, group in enumerate(groups):
        # Flows are hashed by their number, so the others stay, and start too late to matter.
        flows = [
            each if other is group else group[0] | {"start": "1s", "size": 1} for other in groups for each in other
        ]
        alone = run(star(12), "none", flows=flows, network=network)
        own = pl.col("flow") // 2 == at
        assert together.messages.filter(own).sort("flow").equals(alone.messages.filter(own).sort("flow"))
        assert together.ports.filter(peer=f"host{3 * at + 2}")["marks"][0] == alone.ports["marks"].sum()


def mixed(**keys):
    return {
        "name": "mixed",
        "topology": SPINE_LEAF,
        "policy": {"name": "dcqcn", "witness": {"share": 0.5}},
        "network": {"classes": {"bulk": {"policy": WITNESS}}},
        "jobs": [
            {"hosts": [0, 4, 8], "size": "2MB"},
            {"hosts": [1, 5, 9], "size": "2MB", "traffic_class": "bulk"},
            {"hosts": [2, 6, 10], "size": "2MB", "traffic_class": "bulk", "policy": FECN},
        ],
        "background": [{"pattern": "incast", "senders": 3, "size": "1MB", "policy": WITNESS}],
        **keys,
    }


def test_traffic_runs_its_own_policy_or_its_classs_or_the_scenarios(tmp_path):
    result = fabric.run(mixed(**recording("rate_bps")), out=tmp_path / "out")
    assert [job["policy"] for job in result.summary["jobs"]] == ["dcqcn", "witness", "fecn"]
    note = "Several policies run: dcqcn for 1 job; witness for 1 job and 3 flows; fecn for 1 job."
    assert note in result.summary["assumptions"]
    halved = result.state_series.filter(policy="witness")
    assert set(halved["value"]) == {50e9} and set(halved["job"]) == {"job1", None}
    assert_same_results(result, fabric.load(tmp_path / "out"))
    assert_same_results(result, fabric.run(tmp_path / "out" / "scenario.toml"))


def test_threads_and_slices_change_no_sample():
    scenario = mixed(**recording("rate_bps", "alpha", "times_s", "heard_s", "chance", "ReceiverState.hops"))
    one = run_tuned(scenario)
    assert one.state_series["field"].n_unique() == 8
    assert_same_results(one, run_tuned(scenario, threads=3, slice_events=300, pool_slots=1, partition_ports=1))


def test_policy_files_are_found_beside_the_scenario_and_need_names_of_their_own(tmp_path):
    shutil.copy(FECN, tmp_path)
    text = '[topology]\nkind = "star"\nhosts = 2\n[[flows]]\nsrc = 0\ndst = 1\nsize = 1\npolicy = "fecn.py"\n'
    (tmp_path / "one.toml").write_text(text)
    assert fabric.run(tmp_path / "one.toml").summary["policy"] == "fecn"
    for settings, message in [
        ({"policy.name": FECN}, r"flows\.0\.policy: .* would share \[policy\.fecn\]"),
        ({"flows.0.policy": "dcqnc"}, r"flows\.0\.policy: no policy is called 'dcqnc'"),
        ({"flows.0.policy": 3}, r"flows\.0\.policy: 3 will not do"),
    ]:
        with pytest.raises(fabric.InputError, match=message):
            fabric.run(tmp_path / "one.toml", settings=settings)


def test_a_sample_is_the_last_value_of_its_interval_however_long_the_run():
    result = run(star(2), WITNESS, flows=[flow(0, 1, 4096 * 50_000)], **recording("acked_bytes", "is_acked"))
    rows, interval_ps = result.state_series.filter(field="acked_bytes"), ps(result.rate_series["interval_s"][0])
    packet_ps, round_trip_ps = FRAME_BYTES * 80, 2 * (FRAME_BYTES + 128) * 80 + 4_000_000
    by_interval = {(round_trip_ps + packet * packet_ps) // interval_ps: packet + 1 for packet in range(50_000)}
    assert rows["value"].to_list() == [4096 * packets for packets in by_interval.values()] and len(rows) <= 512
    assert set(result.state_series.filter(field="is_acked")["value"]) == {1}


def test_recording_says_what_it_leaves_out():
    job = {"ranks": 12, "collective": "alltoall", "size": "12kB"}
    notes = " ".join(run(star(12), WITNESS, jobs=[job], **recording("hops", "hopps")).summary["assumptions"])
    assert (
        "follows 96 of 132 connections" in notes and "'hopps', which no policy of this run has (did you mean" in notes
    )
    assert (
        run(star(12), WITNESS, jobs=[job], **recording("hops", max_rows="all")).state_series["connection"].max() == 131
    )


def test_a_field_is_plotted_by_name():
    result, ax = run(star(3), "dcqcn", flows=incast(2, "20MB"), **recording("alpha")), Figure().add_subplot()
    assert fabric.plot_state(result, "alpha", ax=ax) is ax.figure
    assert [line.get_label() for line in ax.lines] == ["flow 0, 0 to 2", "flow 1, 1 to 2"]
    assert list(ax.lines[1].get_ydata()) == result.state_series.filter(flow=1)["value"].to_list()
    with pytest.raises(fabric.InputError, match=r"'alfa' was not recorded \(did you mean 'alpha'"):
        fabric.plot_state(result, "alfa", ax=ax)
