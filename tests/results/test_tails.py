"""Why the tail is long, on scenarios with a planted cause."""

import polars as pl
import pytest

import fabric
from fabric import InputError
from fabric.engine.packet.tails.slowest import COLLECTIVE_PARTS, MESSAGE_PARTS
from fabric.results.result import TABLES, TAIL_TABLES
from tests.engine.random_scenarios import random_scenario
from tests.support import flow, incast, ps, run, run_tuned, star, torus

PACKET_S = 4178 * 8 / 100e9
SIZE, PACKETS = 4096 * 500, 500
ALONE_S = (PACKETS + 1) * PACKET_S + 2e-6  # over two links of 1 us
ON = {"explain_tail": True}
TWO_LEAVES = {"kind": "spine-leaf", "leaves": 2, "spines": 2, "hosts_per_leaf": 2}


def explain(topology, policy="pfc", **keys):
    return run(topology, policy, output=ON, **keys)


def parts(row, names=MESSAGE_PARTS):
    return {name: row[f"{name}_s"] for name in names if row[f"{name}_s"]}


def slowest(result, **which):
    return (result.tail_messages.filter(**which) if which else result.tail_messages).row(0, named=True)


def name(port):
    return f"{port['node']}->{port['peer']}"


def said(result):
    return " ".join(result.summary["tail"]["findings"])


def test_a_lone_message_is_all_wire():
    result = explain(star(2), flows=[flow(0, 1, SIZE)], network={"host_latency": "3us"})
    assert parts(slowest(result)) == pytest.approx({"wire": ALONE_S + 3e-6})
    assert result.summary["tail"]["ports"] == [] and said(result).endswith("100% on the wire.")


def test_two_flows_of_one_host_wait_for_its_nic():
    result = explain(star(3), flows=[flow(0, 1, SIZE), flow(0, 2, SIZE)])
    assert parts(slowest(result)) == pytest.approx({"wire": ALONE_S, "nic": PACKETS * PACKET_S})


def test_a_slow_receiver_is_named():
    result = explain(star(2), flows=[flow(0, 1, 40960)], faults=[{"host": 1, "receive_rate": "10Gbps"}])
    assert parts(slowest(result)) == pytest.approx({"wire": 11 * PACKET_S + 2e-6, "nic": 81 * PACKET_S}, rel=0.03)
    assert name(slowest(result)) == "switch0->host1"


def test_a_small_window_is_told_from_the_policy():
    row = slowest(explain(star(2), flows=[flow(0, 1, SIZE)], network={"window": 4096}))
    assert parts(row) == pytest.approx({"wire": ALONE_S, "window": (PACKETS - 1) * (PACKET_S + 4e-6)}, rel=0.01)


def test_an_incast_queues_at_the_last_hop_and_its_flows_are_named():
    flows = [*incast(3, 4096 * 50, tag="many"), flow(4, 3, 4096 * 50, tag="one")]
    result = explain(star(5), flows=flows)
    assert parts(slowest(result)) == pytest.approx({"wire": 51 * PACKET_S + 2e-6, "queueing": 150 * PACKET_S})
    [port] = result.summary["tail"]["ports"]
    assert (name(port), port["ecmp_collision"]) == ("switch0->host3", False)
    assert {each["tag"]: each["share"] for each in port["owners"]} == pytest.approx({"many": 0.75, "one": 0.25}, 0.03)
    assert sorted(result.queue_shares["flow"]) == [0, 1, 2, 3]


def test_a_heavy_flow_is_found_among_more_than_a_port_can_list():
    flows = [flow(src, 100, 4096 * 4) for src in range(99)] + [flow(99, 100, 4096 * 400, start="20us")]
    result = explain(star(101), flows=flows)
    heaviest = result.summary["tail"]["ports"][0]["flows"][0]
    # Its 400 packets each wait for about 336. A short flow's last, which stands for all four, waits for about 346.
    assert heaviest["flow"] == 99 and heaviest["share"] == pytest.approx(400 * 336 / (400 * 336 + 396 * 346), 0.02)
    assert result.queue_shares["share"].sum() <= 1


def test_dcqcn_holds_an_incast_and_its_cnps_are_counted_at_both_nics():
    result = explain(star(9), "dcqcn", flows=incast(8, "10MB"))
    row, ports = slowest(result), result.ports
    assert row["policy_s"] > 0.75 * row["latency_s"] and name(row) == "switch0->host8"
    cnps = result.summary["network"]["cnps"]
    assert ports.filter(node="host8")["cnps_sent"].sum() == ports["cnps_received"].sum() == cnps > 0
    assert ports.filter(pl.col("cnps_received") > 0)["node"].to_list() == [f"host{src}" for src in range(8)]


@pytest.mark.parametrize("recovery", ["go-back-n", "selective"])
def test_a_lost_packet_costs_a_timeout(recovery):
    faults = [{"link": ["host0", "switch0"], "loss_rate": 0.9999, "until": "10us"}]
    result = explain(
        star(2), flows=[flow(0, 1, 4096)], faults=faults, network={"recovery": recovery, "timeout": "50us"}
    )
    row, wire_s = slowest(result), 2 * PACKET_S + 2e-6
    assert parts(row) == pytest.approx({"wire": wire_s, "retransmission": row["latency_s"] - wire_s})
    assert row["retransmission_s"] > 10e-6 and "1 at host0->switch0" in said(result)


@pytest.mark.parametrize("flow_control", ["pfc", "credit"])
def test_a_pause_tree_has_its_root_and_its_victim(flow_control):
    """The victim shares only the links between the leaves with one of the incast's flows."""
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 1, "hosts_per_leaf": 6, "oversubscription": 6}
    flows = [flow(src, 6, "8MB") for src in (0, 8, 9, 10, 11)] + [flow(1, 7, "2MB", start="500us", tag="victim")]
    network = {"flow_control": flow_control} | ({"pfc": {"xoff": "50kB"}} if flow_control == "pfc" else {})
    result = explain(topology, flows=flows, network=network)
    tree, row = result.summary["tail"]["pause_trees"][0], slowest(result, tag="victim")
    assert name(tree) == name(row) == "leaf1->host6" and row["pause_s"] > 0.6 * row["latency_s"]
    assert (tree["hosts"], tree["ports"], [each["flow"] for each in tree["victims"]]) == (6, 8, [5])
    assert "Paused without using that port: flow 5 from host 1 to 7" in said(result)
    if flow_control == "pfc":
        assert result.pause_trees["paused_s"].sum() == pytest.approx(result.ports["paused_s"].sum(), rel=0.05)


@pytest.mark.parametrize("until", ["2ms", None])
def test_a_pause_storm_is_the_root_even_if_it_never_ends(until):
    faults = [{"host": 2, "pause_storm": True, "at": "10us", "until": until}]
    result = explain(
        TWO_LEAVES, flows=[flow(0, 2, "5MB")], faults=faults, network={"pfc": {"xoff": "50kB"}}, duration="3ms"
    )
    [tree] = result.summary["tail"]["pause_trees"]
    assert (name(tree), tree["ports"], tree["is_paused_itself"]) == ("leaf1->host2", 4, True)
    if until:
        assert slowest(result)["pause_s"] == pytest.approx(2e-3, rel=0.03)


def test_a_deadlock_is_one_tree_with_its_root_in_the_cycle():
    flows = [flow(src, (src + 3) % 8, "5MB") for src in range(8)]
    result = explain(torus(8), flows=flows, network={"pfc": {"xoff": "10kB"}, "virtual_channels": 1}, duration="1s")
    tree = result.summary["tail"]["pause_trees"][0]
    assert result.summary["status"] == "deadlock" and result.summary["tail"]["messages"] is None
    assert (name(tree), tree["ports"], tree["is_paused_itself"]) == ("host0->host1", 8, True)
    assert "Left out: 8 messages" in said(result)


def test_an_ecmp_collision_is_reported_just_when_two_flows_share_a_spine():
    seen = set()
    for seed in range(6):
        result = explain(TWO_LEAVES, flows=[flow(0, 2, SIZE), flow(1, 3, SIZE)], seed=seed)
        uplinks = result.ports.filter(pl.col("peer").str.starts_with("spine"), node="leaf0")
        has_collided = uplinks["sent_bytes"].max() > 1.5 * SIZE
        assert ("ECMP collision" in said(result)) == has_collided
        seen.add(has_collided)
    assert seen == {True, False}


def test_too_few_uplinks_are_no_collision():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 1, "hosts_per_leaf": 2, "oversubscription": 2}
    [port] = explain(topology, flows=[flow(0, 2, SIZE), flow(1, 3, SIZE)]).summary["tail"]["ports"]
    assert (name(port), port["ecmp_collision"]) == ("leaf0->spine0", False)


def test_a_collective_waits_for_its_straggler():
    job = {"ranks": 4, "size": 4 * SIZE, "compute": "1ms", "iterations": 3, "stragglers": [2], "straggler_slowdown": 3}
    result = explain(star(4), jobs=[job])
    first = result.tail_collectives.filter(iteration=0).row(0, named=True)
    assert first["late_rank_s"] == pytest.approx(2e-3) and "waiting for a late rank" in said(result)
    assert first["wire_s"] == pytest.approx(6 * ALONE_S, rel=0.02)


def test_a_collective_names_the_flow_that_crosses_its_ring():
    result = explain(
        star(6), jobs=[{"name": "ring", "ranks": 4, "size": 4 * SIZE}], flows=[flow(5, 2, "40MB", tag="bulk")]
    )
    row = result.tail_collectives.row(0, named=True)
    assert name(row) == "switch0->host2" and row["queueing_s"] + row["pause_s"] > PACKETS * PACKET_S
    assert {each["job"] or each["tag"] for each in result.summary["tail"]["ports"][0]["owners"]} == {"ring", "bulk"}


def test_only_the_slowest_are_kept_and_jitter_keeps_its_iterations():
    job = {"ranks": 4, "size": "40kB", "compute": "10us", "iterations": 150, "jitter": 0.3}
    scenario = {"topology": star(4), "jobs": [job], "warmup": "50us", "output": ON}
    result = run_tuned(scenario, pool_slots=128)
    for kept, every, start, time in (
        (result.tail_messages, result.messages, "posted_s", "latency_s"),
        (result.tail_collectives, result.collectives, "start_s", "time_s"),
    ):
        assert kept[time].to_list() == every.filter(pl.col(start) >= 50e-6)[time].sort(descending=True)[:100].to_list()
        assert kept.join(every, ["iteration", start, time], "anti").is_empty()
    assert result.summary["tail"]["collectives"]["count"] == 2


@pytest.mark.parametrize("seed", range(24))
def test_parts_sum_to_the_whole_and_nothing_else_changes(seed):
    scenario = random_scenario(seed)
    plain, result = run_tuned(scenario), run_tuned(scenario | {"output": ON})
    assert plain.summary | {"cost": None, "tail": None} == result.summary | {"cost": None, "tail": None}
    assert all(getattr(plain, table).equals(getattr(result, table)) for table in TABLES)
    for table, whole, names in (
        (result.tail_messages, "latency_s", MESSAGE_PARTS),
        (result.tail_collectives, "time_s", COLLECTIVE_PARTS),
    ):
        for row in table.iter_rows(named=True):
            split = [ps(time_s) for time_s in parts(row, names).values()]
            assert sum(split) == ps(row[whole]) and min(split, default=0) >= 0, row
    threaded = run_tuned(scenario | {"output": ON}, threads=2, pool_slots=128, partition_ports=4)
    assert threaded.summary["tail"] == result.summary["tail"]
    assert all(getattr(threaded, table).equals(getattr(result, table)) for table in TAIL_TABLES)


def test_tiers_give_the_share_of_bytes_that_crosses_them():
    tiers = run(TWO_LEAVES, flows=[flow(0, 1, 3 * SIZE), flow(2, 0, SIZE)]).summary["tiers"]
    expected = {("host", "leaf"): 1, ("leaf", "host"): 1, ("leaf", "spine"): 0.25, ("spine", "leaf"): 0.25}
    assert {(each["from"], each["to"]): each["share"] for each in tiers} == pytest.approx(expected)


def test_the_tables_are_stored_only_when_asked_for(tmp_path):
    result = explain(star(3), flows=incast(2, SIZE))
    result.save(tmp_path / "out")
    loaded = fabric.load(tmp_path / "out")
    assert loaded.summary["tail"] == result.summary["tail"]
    assert all(getattr(loaded, table).equals(getattr(result, table)) for table in TAIL_TABLES)
    with pytest.raises(InputError, match="explain_tail = true"):
        _ = run(star(3), flows=incast(2, 1)).tail_messages


def test_the_flow_engine_refuses():
    with pytest.raises(InputError, match=r'output.explain_tail.*engine = "auto"'):
        explain(star(3), flows=incast(2, 1), engine="flow")
