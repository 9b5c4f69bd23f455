"""The presets against their machines' figures. Rates are one way."""

import numpy as np
import pytest

import fabric
from fabric.topology.fabric import Medium
from tests.commands import listed
from tests.docs.pages import example
from tests.support import flow, write
from tests.topology.support import bisection_gbps, build, cables, max_flow_gbps, named, ports_in_use


def test_nec():
    nec = build(preset="nec")
    assert (nec.compute_hosts, nec.storage_hosts) == (928, 32)
    assert nec.tiers == {"host": 960, "nvswitch": 116, "nic": 464, "leaf": 29 + 2, "spine": 16}
    assert cables(nec) == {
        "host nvswitch": 928,
        "host nic": 928,
        "nic leaf": 464,
        "storage leaf": 32,
        "leaf spine": 496,
    }
    assert (ports_in_use(nec, "leaf"), ports_in_use(nec, "spine")) == ({32}, {31})
    assert set(nec.ports.rate_bps[nec.ports.medium == Medium.NVLINK]) == {8 * 300e9}
    assert bisection_gbps(nec) == 232 * 200
    gpus, storage, payload = range(928), range(928, 960), 4096 / 4178
    assert max_flow_gbps(nec, storage, gpus) / 8 * payload == pytest.approx(400, rel=1e-3)
    assert max_flow_gbps(nec, gpus, storage) / 8 * payload == pytest.approx(320, rel=1e-3)


def test_fugaku():
    fugaku = build(preset="fugaku")
    ports, nodes = fugaku.ports, 158_976
    assert (fugaku.hosts, fugaku.nodes, fugaku.interfaces) == (nodes, nodes, 6)
    on_a_face_of_y = 2 * nodes // 23
    assert np.bincount(np.diff(ports.first)).tolist() == [0] * 9 + [on_a_face_of_y, nodes - on_a_face_of_y]
    assert len(ports) // 2 == 5 * nodes - nodes // 23
    assert set(ports.rate_bps) == {8 * 6.8e9}
    places = np.unravel_index(np.arange(nodes), (24, 23, 24, 2, 3, 2))
    halves = [place < size // 2 for place, size in zip(places[:3], (24, 23, 24), strict=True)]
    assert [(half[ports.node] & ~half[ports.peer_node]).sum() for half in halves] == [13_248, 6_912, 13_248]


@pytest.mark.parametrize(("shape", "links"), [([24, 1, 2], 2 * 24), ([12, 1, 2], 24)])
def test_a_part_of_fugaku_wraps_only_where_it_spans_the_machine(shape, links):
    assert bisection_gbps(build(preset="fugaku", shape=shape)) == pytest.approx(links * 54.4)


def test_juwels_booster():
    booster = build(preset="juwels-booster")
    assert booster.tiers == {"host": 3744, "leaf": 200, "spine": 200}
    assert cables(booster) == {"host host": 936 * 6, "host leaf": 3744, "leaf spine": 20 * 200, "spine spine": 1900}
    assert (max(ports_in_use(booster, "leaf")), ports_in_use(booster, "spine")) == (40, {39})
    assert set(booster.ports.rate_bps[booster.ports.medium == Medium.NVLINK]) == {8 * 100e9}
    cell = 192
    assert 2 * max_flow_gbps(booster, range(10 * cell), range(10 * cell, 3744)) == 400_000  # as quoted, both ways
    assert max_flow_gbps(booster, range(cell // 2), range(cell // 2, cell)) == cell // 2 * 200


def test_two_cells_of_the_booster_keep_their_detours():
    assert bisection_gbps(build(preset="juwels-booster", nodes=96)) == 19 * 2000
    assert bisection_gbps(build(preset="juwels-booster", nodes=96, cells=2)) == 2000


def test_juwels():
    juwels = build(preset="juwels")
    links = cables(juwels)
    assert juwels.hosts == 3744 + 2550
    assert (links["host leaf"], links["spine spine"]) == (3744, 1900)
    assert (links["host cluster-leaf"], links["cluster-leaf cluster-spine"]) == (2550, 107 * 12)
    assert links["spine cluster-core"] == 200
    assert ports_in_use(juwels, "spine") == {40}
    assert {max(ports_in_use(juwels, f"cluster-{tier}")) <= 36 for tier in ("leaf", "spine", "core")} == {True}
    assert max_flow_gbps(juwels, range(3744), range(3744, juwels.hosts)) == 40_000
    half = 53 * 24
    assert max_flow_gbps(juwels, range(3744, 3744 + half), range(3744 + half, juwels.hosts)) == half * 100 / 2


def test_dgx_half_pod():
    pod = build(preset="dgx-half-pod")
    links = cables(pod)
    assert (pod.compute_hosts, pod.tiers["leaf"], pod.tiers["spine"]) == (128, 8, 2)
    assert (links["host leaf"], links["leaf spine"], links["host nvswitch"]) == (128, 128, 128)
    assert (ports_in_use(pod, "leaf"), ports_in_use(pod, "spine")) == ({32}, {64})
    assert max_flow_gbps(pod, range(64), range(64, 128), [Medium.NETWORK]) == 64 * 400
    assert (
        max_flow_gbps(pod, range(0, 128, 8), range(1, 128, 8), [Medium.NETWORK]) == 16 * 400
    )  # from one rail to another
    assert set(named(pod, Medium.STORAGE)).isdisjoint(named(pod, Medium.NETWORK))
    assert max_flow_gbps(pod, range(128, 136), range(128), (Medium.STORAGE, Medium.PCIE)) == 8 * 200


@pytest.mark.parametrize(
    ("nodes", "switches"),
    [(32, (8, 4, 0)), (64, (16, 8, 0)), (256, (64, 32, 0)), (None, (256, 256, 128))],
)
def test_ai_factory(nodes, switches):
    factory, gpus = build(preset="ai-factory", nodes=nodes), 8 * (nodes or 1024)
    links = cables(factory)
    assert (factory.hosts, *(factory.tiers.get(tier, 0) for tier in ("leaf", "spine", "core"))) == (gpus, *switches)
    assert (links["host leaf"], links["leaf spine"], links["spine core"]) == (gpus, gpus, gpus * (gpus > 2048))
    assert np.diff(factory.ports.first).max() == 64
    assert bisection_gbps(factory) == gpus // 2 * 400


@pytest.mark.parametrize("name", listed()["presets"])
@pytest.mark.parametrize("technology", [None, "roce", "infiniband"])
def test_an_allreduce_runs(name, technology):
    scenario = {
        "topology": {"preset": name, "nodes": 12},
        "jobs": [{"ranks": 12, "size": "1.2MB", "algorithm": "ring"}],
    }
    summary = fabric.run(scenario, settings={"network.technology": technology}).summary
    assert summary["status"] == "completed"
    assert summary["messages"]["delivered_bytes"] == 2 * 11 * 1_200_000
    assert any(note.startswith(f"Preset {name}: ") for note in summary["assumptions"])


@pytest.mark.parametrize(
    ("topology", "hosts"),
    [
        ({"preset": "nec", "nodes": 8}, 64),
        ({"preset": "fugaku", "nodes": 96, "wrap": True}, 96),
        ({"preset": "fugaku", "shape": [5, 1, 1], "wrap": True}, 60),
        ({"preset": "juwels-booster", "nodes": 15, "servers_per_cell": 5, "leaves_per_cell": 2}, 60),
        ({"preset": "juwels", "nodes": 44}, 80),
        ({"preset": "dgx-half-pod", "nodes": 8}, 64),
        ({"preset": "ai-factory", "nodes": 16, "switch_ports": 16, "server": {"gpus": 4}}, 64),
    ],
)
def test_an_all_to_all_loses_nothing(topology, hosts):
    job = {"collective": "alltoall", "size": hosts * 16_384}
    summary = fabric.run({"topology": topology, "jobs": [job]}).summary
    assert (summary["status"], summary["network"]["hosts"], summary["network"]["drops"]) == ("completed", hosts, 0)
    assert summary["messages"]["delivered_bytes"] == hosts * (hosts - 1) * 16_384


@pytest.mark.parametrize(("is_read", "published_bytes_per_s"), [(True, 400e9), (False, 320e9)])
def test_necs_storage_reads_and_writes_at_its_published_rates(is_read, published_bytes_per_s):
    pairs = [(f"storage{index % 32}", 2 * index) for index in range(128)]
    flows = [flow(*(pair if is_read else pair[::-1]), "4MB") for pair in pairs]
    scenario = {"topology": {"preset": "nec", "nodes": 32}, "network": {"routing": "spray"}, "flows": flows}
    summary = fabric.run(scenario, policy="pfc").summary
    assert summary["network"]["drops"] == 0
    assert 0.97 < 128 * 4e6 / summary["makespan_s"] / published_bytes_per_s < 1


@pytest.mark.parametrize("name", ["booster-detours", "fugaku-ring"])
def test_detours_and_folding_pay(name):
    better, worse = fabric.compare(name).summary["runs"]
    assert 1.5 * better["makespan_s"] < worse["makespan_s"]


def test_the_manuals_example_runs_again_from_its_results(tmp_path):
    path = write(tmp_path, "s.toml", example("server.nics"))
    first = fabric.run(path, settings={"topology.nodes": 2, "jobs.0.ranks": 16}, out=tmp_path / "out").summary
    assert first["network"]["hosts"] == 16
    assert fabric.run(tmp_path / "out/scenario.toml").summary["makespan_s"] == first["makespan_s"]
