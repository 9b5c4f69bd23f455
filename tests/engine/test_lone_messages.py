"""With nothing in its way, a message takes exactly what arithmetic gives."""

import pytest

from tests.support import POLICIES, SPINE_LEAF, flow, ps, run, star, torus

US = 1_000_000
FULL, ACK = (4096 + 82) * 80, 86 * 80  # picoseconds at 100 Gb/s


def times(result):
    row = result.messages.row(0, named=True)
    return ps(row["latency_s"]), ps(row["fct_s"])


@pytest.mark.parametrize("policy", [*POLICIES, "none"])
@pytest.mark.parametrize("flow_control", ["pfc", "credit", "none"])
@pytest.mark.parametrize(
    ("topology", "dst", "links"),
    [(star(2), 1, 2), (SPINE_LEAF, 15, 4), ({"kind": "fat-tree", "k": 4}, 15, 6), (torus(5, 5), 12, 4)],
)
def test_full_packets_pipeline(policy, flow_control, topology, dst, links):
    result = run(topology, policy, flows=[flow(0, dst, 300 * 4096)], network={"flow_control": flow_control})
    arrival = (300 + links - 1) * FULL + links * US
    assert times(result) == (arrival, arrival + links * (ACK + US))
    assert result.summary["messages"]["slowdown"]["max"] == 1
    assert result.summary["network"]["data_packet_hops"] == 300 * links


@pytest.mark.parametrize("size", [0, 1, 4095, 4096])
def test_one_packet(size):
    arrival = 2 * ((size + 82) * 80 + US)
    assert times(run(star(2), flows=[flow(0, 1, size)])) == (arrival, arrival + 2 * (ACK + US))


def test_a_tiny_last_packet_waits_for_the_one_before_and_so_does_its_ack():
    result = run(star(2), flows=[flow(0, 1, 4097)])
    first_arrival = 2 * (FULL + US)
    assert times(result) == (first_arrival + 83 * 80, first_arrival + 3 * ACK + 2 * US)
    assert result.summary["messages"]["slowdown"]["max"] == 1


def test_time_on_the_wire_rounds_up():
    # 1,082 bytes at 56 Gb/s take 154,571.43 ps.
    result = run(star(2, link_rate="56Gbps", link_delay="0s"), flows=[flow(0, 1, 1000)])
    assert times(result)[0] == 2 * 154_572


@pytest.mark.parametrize("delay_us", [0, 0.001, 0.1, 30, 5000])
@pytest.mark.parametrize("flow_control", ["pfc", "credit"])
@pytest.mark.parametrize("policy", ["dcqcn", "timely"])
def test_defaults_keep_any_link_full(delay_us, flow_control, policy):
    topology = star(2, link_delay=f"{delay_us}us")
    result = run(topology, policy, flows=[flow(0, 1, 40_000 * 4096)], network={"flow_control": flow_control})
    assert times(result)[0] == 40_001 * FULL + 2 * round(delay_us * US)


def test_the_uplinks_of_an_oversubscribed_leaf_set_the_pace():
    # Four hosts at 8:1 over two spines: uplinks of 25 Gb/s.
    result = run(SPINE_LEAF | {"oversubscription": 8}, flows=[flow(0, 15, 50 * 4096)])
    assert times(result)[0] == 2 * FULL + 51 * 4 * FULL + 4 * US


def test_a_late_start_changes_nothing_but_the_clock():
    early, late = (run(star(2), flows=[flow(0, 1, "1MB", start=start)]) for start in ("0s", "20d"))
    assert times(late) == times(early)
    assert late.summary["makespan_s"] == early.summary["makespan_s"]


def test_a_ring_allreduce_is_its_steps_end_to_end():
    # In each step a rank's ACKs are gone before its next send begins, bar the last, which goes first.
    job = {"ranks": 4, "size": 4 * 4096, "compute": "1h", "iterations": 3, "arrival": "1ms"}
    summary = run(star(4), "dcqcn", jobs=[job]).summary
    step = 2 * (FULL + US)
    collective = 6 * step + 5 * ACK + 2 * (ACK + US)
    assert ps(summary["collectives"]["time_s"]["max"]) == collective
    assert summary["jobs"][0]["turnaround_s"] == 3 * (3600 * 10**12 + collective) / 10**12
    assert ps(summary["jobs"][0]["exposed_comm_s"]) == 3 * collective
