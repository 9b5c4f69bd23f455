"""The messages that leave their NVLink domain are counted apart, and shown first."""

import pytest

import fabric
from fabric.report.comparison import comparison_page
from fabric.report.run import run_page
from fabric.report.run_findings import findings_of
from fabric.tools.tune.measuring import Goal
from tests.report.test_terminal import words
from tests.support import flow, incast, run, star

SERVERS = {"kind": "rail", "servers": 2, "server": "dgx-a100"}
# The slowest message is one of those on NVLink.
MIXED = {"topology": SERVERS, "policy": "pfc", "flows": [flow(0, 1, "10MB"), flow(2, 3, 1000), flow(4, 12, "8kB")]}
RING = {"ranks": 16, "size": "160kB", "algorithm": "ring", "iterations": 5}


@pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])
def test_a_ring_over_two_servers_crosses_twice_in_sixteen(engine):
    summary = run(SERVERS, jobs=[RING], engine=engine).summary
    own, count = summary["fabric_messages"], 5 * 2 * 30
    assert own.keys() == summary["messages"].keys()
    assert (own["count"], own["completed"], own["latency_s"]["count"]) == (count, count, count)
    assert own["bytes"] == own["delivered_bytes"] == count * 10_000


def test_messages_that_a_short_cut_skips_are_counted_on_their_own_side(monkeypatch):
    monkeypatch.setattr("fabric.plan.short_cuts.FEWEST_FOR_SHORT_CUTS", 0)
    even = SERVERS | {"server": {"gpus": 8, "nics": 8, "nic_rate": "200G", "nvlink_rate": "200G", "nvswitch": False}}
    result = run(even, jobs=[RING | {"size": "160MB", "iterations": 10}], engine="flow")
    own = result.summary["fabric_messages"]
    assert "replayed the rest" in " ".join(result.summary["assumptions"])
    assert (own["count"], own["bytes"], own["delivered_bytes"]) == (600, 6 * 10**9, 6 * 10**9)


@pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])
def test_a_run_that_is_cut_has_delivered_what_the_nic_could_carry(engine):
    summary = run(SERVERS, flows=[flow(0, 1, "1GB"), flow(4, 12, "1GB")], duration="1ms", engine=engine).summary
    assert summary["fabric_messages"]["delivered_bytes"] == pytest.approx(200e9 / 8 * 1e-3 * 4096 / 4178, rel=0.01)


def test_without_nvlink_they_are_all_the_messages():
    summary = run(star(3), flows=incast(2, "1MB"), duration="100us").summary
    assert summary["fabric_messages"] == summary["messages"]
    assert "Fabric" not in words(run_page(summary))


def test_the_scheduler_has_them_too():
    summary = run(SERVERS, jobs=[RING], scheduler={}).summary
    assert summary["fabric_messages"]["count"] == pytest.approx(summary["messages"]["count"] / 8, rel=0.05)


def test_every_view_of_a_run_leads_with_them():
    result = fabric.run(MIXED, settings={"output.explain_tail": True})
    summary, (latency_s,) = result.summary, result.messages.filter("in_fabric")["latency_s"]
    assert summary["fabric_messages"]["latency_s"]["max"] == latency_s < summary["messages"]["latency_s"]["max"]
    for page in (words(run_page(summary)).lower(), result._repr_html_().lower()):
        assert page.index("fabric messages") < page.index("all messages")
    assert any("The one fabric message" in sentence for sentence in findings_of(summary))
    assert result.tail_messages["latency_s"].to_list() == [latency_s]
    assert summary["tail"]["findings"][0].startswith("The slowest fabric message took")
    assert Goal("p99").value_s(summary) == latency_s
    own, every = (fabric.plot_tail(result, nvlink=nvlink).axes[0].lines[0].get_xdata() for nvlink in (False, True))
    assert (list(own), len(every)) == ([latency_s], 3)


def test_a_run_inside_one_server_shows_what_it_has():
    result = run(SERVERS, flows=[flow(0, 1, "1MB")], output={"explain_tail": True})
    assert result.summary["fabric_messages"]["count"] == 0
    assert "NVLink messages" in words(run_page(result.summary))
    assert len(result.tail_messages) == len(fabric.plot_tail(result).axes[0].lines[0].get_xdata()) == 1


def test_a_comparison_judges_their_tail():
    """NVLink's messages are the slowest 1% whatever the fabric does."""
    flows = [flow(0, 1, "10MB")] * 2 + [flow(4, 12, 100, start=f"{20 * index}us") for index in range(100)]
    comparison = fabric.sweep(MIXED | {"flows": flows}, {"network.switch_latency": ["0us", "5us"]})
    table, shown = comparison.table, words(comparison_page(comparison.summary))
    assert table["fabric_latency_p99_s"].diff()[1] == pytest.approx(5e-6)
    assert table["latency_p99_s"].diff()[1] == 0
    assert "The p99 fabric latency with this seed was" in shown and "p99 latency" not in shown
