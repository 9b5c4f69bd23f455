"""Packets' waits and queues' lengths, held to arithmetic."""

import pytest

import fabric
from fabric.engine.packet import layout
from tests.support import SPINE_LEAF, flow, run, star

PACKETS, PACKET_S, WIRE_BYTES = 300, 4178 * 8 / 100e9, 4178
PAIR = [flow(0, 2, PACKETS * 4096), flow(1, 2, PACKETS * 4096)]


def test_of_two_senders_the_nth_pair_of_packets_waits_for_n_others():
    delay = run(star(3), flows=PAIR, policy="pfc").summary["packet_delay_s"]
    assert delay["count"] == 2 * PACKETS
    expected = [PACKETS * PACKET_S * share for share in (0.5, 0.5, 0.99, 1)]
    assert [delay[key] for key in ("mean", "p50", "p99", "max")] == pytest.approx(expected, rel=0.001)


def test_a_packet_alone_never_waits_and_nvlink_does_not_count():
    summary = run(
        {"kind": "rail", "servers": 2, "server": "dgx-h100"}, flows=[flow(0, 8, 4096), flow(0, 1, "1MB")]
    ).summary
    assert (summary["packet_delay_s"]["count"], summary["packet_delay_s"]["max"]) == (1, 0)
    assert summary["queue_bytes"]["count"] == 0


def test_the_warmup_is_left_out():
    """The queue is at its longest when the senders end, and then drains evenly."""
    summary = run(star(3), flows=PAIR, policy="pfc", warmup=f"{round(PACKETS * PACKET_S / 2 * 1e12)}ps").summary
    assert summary["packet_delay_s"]["count"] == PACKETS
    assert summary["packet_delay_s"]["mean"] == pytest.approx(0.75 * PACKETS * PACKET_S, rel=0.001)
    area = (0.75 * 0.5 + 0.5) * PACKETS**2 * WIRE_BYTES * PACKET_S
    assert summary["queue_bytes"]["mean"] == pytest.approx(
        area / (summary["makespan_s"] - PACKETS * PACKET_S / 2), rel=0.01
    )


@pytest.mark.parametrize("duration", [None, "60us"])
@pytest.mark.parametrize("most_ports", [1024, 0])
def test_the_queue_is_a_triangle(monkeypatch, most_ports, duration):
    monkeypatch.setattr(layout, "_MOST_QUEUE_HISTOGRAMS", most_ports)
    result = run(star(3), flows=PAIR, policy="pfc", duration=duration)
    rows, span_s = result.queue_distribution, result.summary["makespan_s"]
    area_s2 = (span_s - 1e-6 - PACKET_S) ** 2 / 2 if duration else (PACKETS * PACKET_S) ** 2
    assert rows["peer"].unique().to_list() == ["host2" if most_ports else None]
    assert rows["share"].sum() == pytest.approx(1)
    mean_bytes = (rows["queue_bytes"] * rows["share"]).sum()
    assert mean_bytes == pytest.approx(area_s2 / PACKET_S * WIRE_BYTES / span_s, rel=0.01)
    assert result.summary["queue_bytes"]["mean"] == pytest.approx(mean_bytes)


ALLTOALL = {"ranks": 16, "collective": "alltoall", "size": "1MB", "compute": "200us", "iterations": 100}
RING = {"hosts": [0, 1, 2, 3], "size": "1MB", "compute": "20us", "iterations": 400}
SAMPLED = {
    "steady": {"topology": SPINE_LEAF, "jobs": [ALLTOALL]},
    "sampled in the warmup": {"topology": SPINE_LEAF, "jobs": [ALLTOALL], "warmup": "20ms"},
    "one burst": {"topology": star(6), "jobs": [RING], "flows": [flow(4, 0, "2MB"), flow(5, 0, "2MB")]},
}


@pytest.mark.parametrize("most_ports", [1024, 0])
@pytest.mark.parametrize("case", SAMPLED)
def test_samples_stand_for_all_the_packets_and_queues(monkeypatch, case, most_ports):
    monkeypatch.setattr(layout, "_MOST_QUEUE_HISTOGRAMS", most_ports)
    scenario = SAMPLED[case] | {"policy": "pfc"}
    ours = fabric.run(scenario | {"hybrid": {"sample_hops": 300_000}}, engine="hybrid").summary
    theirs = fabric.run(scenario, engine="packet").summary
    assert ours["hybrid"]["skipped_share"] > 0.7
    for name in ("packet_delay_s", "queue_bytes"):
        for key in ("count", "mean", "p99"):
            assert ours[name][key] == pytest.approx(theirs[name][key], rel=0.1)


def test_a_parts_packets_count_once():
    keys = {"topology": SPINE_LEAF, "jobs": [ALLTOALL | {"size": "40MB", "iterations": 3}], "policy": "pfc"}
    summary = fabric.run(keys | {"hybrid": {"sample_hops": 300_000}}, engine="hybrid").summary
    assert summary["packet_delay_s"]["count"] == pytest.approx(3 * 16 * 15 * 2.5e6 / 4096, rel=0.01)


def test_a_scheduler_has_neither():
    result = run(SPINE_LEAF, jobs=[ALLTOALL | {"iterations": 2}], scheduler={})
    assert not result.summary.keys() & {"packet_delay_s", "queue_bytes"}
    with pytest.raises(fabric.InputError, match="no scheduler"):
        fabric.plot_queues(result)


def test_the_flow_engine_has_neither():
    result = run(star(3), flows=PAIR, engine="flow")
    assert result.summary["packet_delay_s"] is result.summary["queue_bytes"] is None
    assert result.queue_distribution.is_empty()
