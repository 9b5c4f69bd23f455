"""Selective repeat, timeouts and trimming."""

import pytest

from tests.support import flow, incast, ps, run, star, write

US, FULL = 1_000_000, 4178 * 80
RECOVERIES = ["go-back-n", "selective"]


def lose(packets, recovery, size_packets, policy="pfc", **network):
    """The first link corrupts what starts on it in the place of these packets."""
    window = {"link": ["host0", "switch0"], "loss_rate": 1}
    faults = [window | {"at": f"{n * FULL}ps", "until": f"{n * FULL + 1}ps"} for n in packets]
    network = {"recovery": recovery, "timeout": "100us"} | network
    return run(star(2), policy, flows=[flow(0, 1, size_packets * 4096)], network=network, faults=faults).summary


@pytest.mark.parametrize("packets", [[5], [5, 6, 7], [5, 9, 50]])
def test_selective_repeat_sends_only_what_was_lost_and_loses_no_other_time(packets):
    summary = lose(packets, "selective", 100, window="none")
    assert summary["network"]["retransmits"] == summary["network"]["drops"] == len(packets)
    assert ps(summary["messages"]["latency_s"]["max"]) == (101 + len(packets)) * FULL + 2 * US


def test_go_back_n_sends_a_round_trip_again():
    # The packet after the gap, and the 14 that start before its NAK is back.
    assert lose([5], "go-back-n", 100)["network"]["retransmits"] == 1 + 15


def test_a_lost_repeat_needs_no_timeout_while_more_is_sent():
    network = lose([5, 21], "selective", 100, window="none")["network"]
    assert (network["retransmits"], network["timeouts"]) == (2, 0)


@pytest.mark.parametrize("recovery", RECOVERIES)
def test_a_lost_last_packet_costs_one_timeout(recovery):
    summary = lose([99], recovery, 100)
    last_ack = 100 * FULL + 2 * 86 * 80 + 4 * US
    assert (summary["network"]["timeouts"], summary["network"]["retransmits"]) == (1, 1)
    assert ps(summary["messages"]["latency_s"]["max"]) == last_ack + 100 * US + 2 * (FULL + US)


def test_a_lost_tail_costs_one_timeout_however_long():
    network = lose(range(90, 100), "selective", 100)["network"]
    assert (network["timeouts"], network["retransmits"]) == (1, 10)


def test_few_packets_in_flight_wait_only_for_the_tail_timeout():
    quick, slow = (lose([99], "selective", 100, **keys)["makespan_s"] for keys in ({"tail_timeout": "30us"}, {}))
    assert ps(slow - quick) == 70 * US


def test_under_random_loss_each_recovery_costs_what_its_formula_says():
    def efficiency(recovery):
        network = {"loss_rate": 0.002, "recovery": recovery, "timeout": "20us"}
        counts = run(star(2), flows=[flow(0, 1, "200MB")], network=network).summary["network"]
        return counts["delivered_packets"] / counts["sent_packets"]

    p = 1 - 0.998**2
    assert efficiency("selective") == pytest.approx(1 - p, abs=0.005)
    assert efficiency("go-back-n") == pytest.approx((1 - p) / (1 - p + 16 * p), abs=0.01)


@pytest.mark.parametrize("senders", [8, 100])
def test_trimming_repeats_each_lost_packet_once_without_a_timeout(senders):
    result = run(star(senders + 1), "none", flows=incast(senders, "200kB"), network={"trimming": True, "window": "bdp"})
    summary, counts = result.summary, result.summary["network"]
    assert summary["flow_control"] == "none"
    assert counts["trims"] == counts["drops"] == counts["retransmits"] > 0
    assert counts["timeouts"] == counts["discarded_packets"] == 0
    assert counts["trims"] * 82 < 2 * senders * 200_000  # headers leave data a third of the wire at least
    wire_bytes = senders * (200_000 + 49 * 82) + counts["trims"] * 82
    assert summary["makespan_s"] == pytest.approx(wire_bytes * 8 / 100e9 + 5e-6, rel=0.03)


@pytest.mark.parametrize("recovery", RECOVERIES)
def test_a_slow_sender_does_not_give_up_while_its_repeat_waits_for_its_pace(recovery):
    summary = lose([0], recovery, 1, {"name": "fixed", "fixed": {"rate": "1Mbps"}}, timeout="10us")
    assert (summary["status"], summary["network"]["timeouts"]) == ("completed", 1)
    assert ps(summary["makespan_s"]) == pytest.approx(4178 * 8 * US + 2 * (FULL + 86 * 80 + 2 * US), abs=1)


def test_a_queue_limit_holds():
    network = {"flow_control": "none", "queue_limit": "50kB", "recovery": "selective"}
    counts = run(star(9), "none", flows=incast(8, "500kB"), network=network).summary["network"]
    assert 50_000 - 4178 < counts["max_queue_bytes"] <= 50_000
    assert counts["drops"] > counts["trims"] == 0


def test_a_policy_hears_of_each_selective_loss(tmp_path):
    text = """
        def on_loss(conn, loss):
            conn.rate_bps /= 2
    """
    faults = [{"link": ["host0", "switch0"], "at": f"{n * FULL}ps", "until": f"{n * FULL + 1}ps"} for n in [5]]
    network = {"recovery": "selective", "reroute_delay": "1s"}
    result = run(star(2), write(tmp_path, "halves.py", text), flows=[flow(0, 1, "2MB")], network=network, faults=faults)
    assert result.rate_series["rate_bps"].min() == 50e9
