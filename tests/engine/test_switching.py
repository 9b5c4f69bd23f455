"""Cut-through, latencies, frames, traffic classes and ACK priority, against arithmetic."""

import pytest

import fabric
from tests.support import SPINE_LEAF, flow, goodput_bps, incast, ps, run, star

US, FULL, HEADER, ACK = 1_000_000, 4178 * 80, 82 * 80, 86 * 80  # picoseconds at 100 Gb/s
PAYLOAD_BPS = 100e9 * 4096 / 4178


def lone(topology, dst, size, **network):
    row = run(topology, flows=[flow(0, dst, size)], network=network).messages.row(0, named=True)
    assert row["slowdown"] == 1
    return ps(row["latency_s"]), ps(row["fct_s"])


def test_cut_through_costs_a_header_at_each_switch():
    arrival = 300 * FULL + 3 * HEADER + 4 * US
    assert lone(SPINE_LEAF, 15, 300 * 4096, switching="cut-through") == (arrival, arrival + ACK + 3 * HEADER + 4 * US)


def test_a_switch_with_a_faster_port_stores_and_forwards():
    # Uplinks of 200 Gb/s: the first leaf stores, and the spine and the last leaf cut through.
    arrival = FULL + 2 * HEADER // 2 + FULL + 4 * US
    assert lone(SPINE_LEAF | {"oversubscription": 1}, 15, 4096, switching="cut-through")[0] == arrival


@pytest.mark.parametrize("flow_control", ["pfc", "credit"])
def test_latencies_add_up_and_cost_no_bandwidth(flow_control):
    latencies = {"host_latency": "7us", "nic_latency": "5us", "switch_latency": "3us"}
    network = latencies | {"flow_control": flow_control, "tiers": {"spine": {"switch_latency": "20us"}}}
    one_way = (4 + 5 + 3 + 20 + 3) * US
    arrival = 7 * US + 1003 * FULL + one_way
    assert lone(SPINE_LEAF, 15, 1000 * 4096, **network) == (arrival, arrival + 4 * ACK + one_way)


def test_headroom_covers_the_switch_latency():
    network = {"switch_latency": "20us", "pfc": {"xoff": "10kB"}}
    counts = run(star(9), flows=incast(8, "2MB"), network=network).summary["network"]
    assert counts["pauses"] > counts["drops"] == 0


def test_infiniband_is_credits_and_small_headers_with_no_policy():
    scenario = {"topology": star(3), "network": {"technology": "infiniband"}, "flows": incast(2, 4096 * 500)}
    summary = fabric.run(scenario).summary
    assert (summary["policy"], summary["flow_control"], summary["network"]["pauses"]) == ("none", "credit", 0)
    assert ps(summary["messages"]["latency_s"]["max"]) == (1000 * (4096 + 26) + 26) * 80 + 2 * US
    assert fabric.run(scenario, policy="pfc").summary["flow_control"] == "pfc"


@pytest.mark.parametrize(("rate", "packet_ns", "ack_ns"), [("100G", 83, 4), ("400G", 20, 1), ("25G", 335, 19)])
def test_rounding_down_cuts_every_packet_time(rate, packet_ns, ack_ns):
    network = {"mtu": 1000, "frames": {"header": 48, "ack": 60}, "round_down_to": "1ns"}
    fct_ns = 101 * packet_ns + 2 * ack_ns + 4000
    assert lone(star(2, link_rate=rate), 1, 100_000, **network)[1] == 1000 * fct_ns


def test_a_packet_that_rounds_to_no_time_still_follows_the_one_before():
    network = {"mtu": 1000, "frames": {"header": 40}, "round_down_to": "1ns"}
    for seed in range(8):
        result = run(star(2, link_rate="400G"), flows=[flow(0, 1, 1001)], network=network, seed=seed)
        assert result.summary["network"]["discarded_packets"] == 0


def shares_bps(classes, flows, flow_control="pfc"):
    network = {"classes": classes, "flow_control": flow_control, "pfc": {"xoff": "100kB"}}
    return goodput_bps(run(star(5), "none", flows=flows, network=network, duration="4ms"), since_s=1e-3)


@pytest.mark.parametrize("flow_control", ["pfc", "credit"])
@pytest.mark.parametrize("sources", [(0, 1, 2), (0, 0, 0)])
def test_weights_share_a_switch_port_and_a_nic(flow_control, sources):
    flows = [{"src": src, "dst": 4, "traffic_class": name} for src, name in zip(sources, ["a", "b", None], strict=True)]
    shares = shares_bps({"a": {"weight": 5}, "b": {"weight": 2}}, flows, flow_control)
    assert shares == pytest.approx([PAYLOAD_BPS * weight / 8 for weight in (5, 2, 1)], rel=0.01)


def test_a_higher_priority_takes_what_it_wants_and_weights_share_the_rest():
    links = [{"ends": [f"h{i}", "s"], "rate": "100G" if i else "40G"} for i in range(4)]
    topology = {"kind": "graph", "hosts": [f"h{i}" for i in range(4)], "links": links}
    flows = [{"src": src, "dst": 3, "traffic_class": name} for src, name in enumerate(["top", "a", None])]
    network = {"classes": {"top": {"priority": 1, "weight": 0.1}, "a": {"weight": 2}}}
    result = run(topology, flows=flows, network=network, duration="4ms")
    assert goodput_bps(result, since_s=1e-3) == pytest.approx([PAYLOAD_BPS * x for x in (0.4, 0.4, 0.2)], rel=0.01)


def test_a_class_is_spared_the_pauses_and_marks_of_another():
    def victim_s(traffic_class):
        flows = [flow(1, 2, "2MB", start="1ms", traffic_class=traffic_class), *incast(8, "4MB")]
        network = {"classes": {"own": {}}, "ecn": {"kmin": "50kB"}, "pfc": {"xoff": "100kB"}}
        return run(star(9), flows=flows, network=network).messages.filter(flow=0)["latency_s"][0]

    # Beside its host's share of the incast, an eighth of the link; in one class, held to that share itself.
    assert victim_s("own") == pytest.approx(2e6 * 8 / (PAYLOAD_BPS * 7 / 8), rel=0.05)
    assert victim_s(None) > 5 * victim_s("own")
    flows = [flow(0, 8, "1MB", start="500us", traffic_class="own"), *incast(8, "4MB")]
    network = {"classes": {"own": {"priority": 1}}, "ecn": {"kmin": "50kB"}}
    rates = run(star(9), "dcqcn", flows=flows, network=network).rate_series
    assert rates.filter(flow=0)["rate_bps"].min() == 100e9 > rates.filter(flow=2)["rate_bps"].min()


def test_acks_that_queue_with_data_wait_for_it():
    def ack_s(priority):
        flows = [flow(2, 3, 1, start="500us"), *incast(2, "20MB")]
        network = {"ack_priority": priority, "pfc": {"xoff": "500kB"}}
        row = run(star(4), flows=flows, network=network).messages.filter(flow=0).row(0, named=True)
        return row["fct_s"] - row["latency_s"]

    assert ack_s("everywhere") < 2.5e-6
    assert ack_s("hosts") == ack_s("none") == pytest.approx(2 * 500e3 * 8 / 100e9, rel=0.06)


def test_a_paused_host_holds_its_acks_only_without_priority():
    def fct_s(priority):
        storm = {"switch": "switch0", "pause_storm": True, "at": "1.5us", "until": "100us"}
        result = run(star(2), flows=[flow(0, 1, 1)], network={"ack_priority": priority}, faults=[storm])
        return result.summary["makespan_s"]

    assert fct_s("hosts") < 5e-6
    assert ps(fct_s("none")) == 102 * US + 2 * ACK


@pytest.mark.parametrize(("window", "share"), [(4096 * 5, 5 * FULL / (2 * (FULL + ACK) + 4 * US)), ("bdp", 1)])
def test_a_window_allows_so_much_each_round_trip(window, share):
    result = run(star(2), flows=[{"src": 0, "dst": 1}], network={"window": window}, duration="2ms")
    assert goodput_bps(result) == pytest.approx([share * PAYLOAD_BPS], rel=0.005)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"flows": [flow(0, 1, 1, traffic_class="bluk")], "network": {"classes": {"bulk": {}}}}, "did you mean 'bulk'"),
        ({"network": {"trimming": True, "flow_control": "pfc"}}, r"network\.trimming: needs flow_control"),
        ({"network": {"flow_control": "none", "queue_limit": 100}}, r"queue_limit: cannot hold one packet"),
        ({"network": {"window": 0}}, r"network\.window: 0 will not do"),
        ({"network": {"pfc": {"headroom": 1, "headroom_delays": 3}}}, r"pfc\.headroom_delays: .* give just one"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, message):
    with pytest.raises(fabric.InputError, match=message):
        run(star(2), **{"flows": [flow(0, 1, 1)]} | keys)


def test_a_stored_scenario_says_that_a_new_technology_does_not_replace_its_settings(tmp_path):
    fabric.run({"topology": star(2), "flows": [flow(0, 1, 1)], "network": {"technology": "infiniband"}}, out=tmp_path)
    assert fabric.run(tmp_path / "scenario.toml").summary["assumptions"] == []
    changed = fabric.run(tmp_path / "scenario.toml", settings={"network.technology": "roce"}).summary
    assert "spells out infiniband's settings" in changed["assumptions"][0]
