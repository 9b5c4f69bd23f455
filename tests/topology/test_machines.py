"""Servers, rails, DragonFly+, storage and sites, as wired and as run."""

import itertools
import random

import networkx as nx
import numpy as np
import pytest

import fabric
from fabric.topology.fabric import Medium
from tests.support import flow, run
from tests.topology.support import bisection_gbps, build, cables, max_flow_gbps, named, ports_in_use

TWO_LEAVES = {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 8}
CELLS = {"kind": "dragonfly-plus", "servers": 20, "servers_per_cell": 4, "leaves_per_cell": 2, "spines_per_cell": 4}


def rail(servers, **keys):
    return {"kind": "rail", "servers": servers, **keys}


def rates_gbps(built, one, other):
    return [link["gbps"] for link in named(built)[one][other].values()]


@pytest.mark.parametrize(
    ("keys", "nic_gbps", "nvlink_gbps"),
    [
        ({"server": "dgx-a100"}, 200, 2400),
        ({"server": "dgx-h100"}, 400, 3600),
        ({"server": "dgx-h100", "link_rate": "100Gbps"}, 100, 3600),
        ({"server": {"name": "dgx-h100", "nvlink_rate": "1Tbps"}}, 400, 1000),
        ({"server": {"gpus": 4, "nvlink_rate": "1Tbps"}}, 100, 1000),
    ],
)
def test_a_server_brings_its_rates(keys, nic_gbps, nvlink_gbps):
    for built in (build(TWO_LEAVES | keys), build(rail(2, **keys))):
        assert rates_gbps(built, "host0", "leaf0") == [nic_gbps]
        assert set(rates_gbps(built, "leaf0", "spine0")) == {nic_gbps}
        assert rates_gbps(built, "host0", "nvswitch0") == [nvlink_gbps]


def test_pcie_holds_a_faster_nic_back_and_says_so():
    built = build(rail(2, server="dgx-a100", link_rate="400Gbps"))
    assert rates_gbps(built, "host0", "leaf0") == [248]
    assert "PCIe holds each NIC of 400 Gb/s to 248 Gb/s." in built.notes


@pytest.mark.parametrize("nics", [1, 2, 8, 16])
@pytest.mark.parametrize("topology", [TWO_LEAVES, rail(2)])
def test_a_server_sends_at_the_rate_of_its_nics(topology, nics):
    topology = topology | {"server": {"name": "dgx-h100", "nics": nics, "nic_rate": "100Gbps"}}
    assert bisection_gbps(build(topology)) == nics * 100
    result = run(topology, flows=[flow(gpu, 8 + gpu, "100kB") for gpu in range(8)] * 8)
    sent = result.ports.filter(
        result.ports["peer"].str.starts_with("leaf") & result.ports["node"].str.contains("host|nic")
    )
    assert (sent["sent_bytes"] > 200_000).sum() == nics


@pytest.mark.parametrize(("has_switch", "pair_bytes_per_s"), [(True, 300e9), (False, 100e9)])
def test_gpus_of_a_server_talk_over_nvlink(has_switch, pair_bytes_per_s):
    server = {"gpus": 4, "nvlink_rate": "300GB/s", "nvswitch": has_switch}
    summary = run(TWO_LEAVES | {"server": server}, "dcqcn", flows=[flow(0, 3, "30MB")]).summary
    assert 30e6 / summary["makespan_s"] == pytest.approx(pair_bytes_per_s, rel=0.03)


def test_the_same_rail_is_one_switch_away_within_a_unit():
    graph = named(build(rail(40)), Medium.NETWORK)
    links = nx.single_source_shortest_path_length(graph, "host3")
    assert [host for host in range(320) if links[f"host{host}"] == 2] == list(range(11, 256, 8))
    assert {links[f"host{host}"] for host in range(320)} == {0, 2, 4}


@pytest.mark.parametrize("ratio", [0.5, 1, 1.5, "3:1", 7, 100])
@pytest.mark.parametrize("topology", [TWO_LEAVES | {"server": "dgx-h100"}, rail(16, switch_ports=16)])
def test_any_oversubscription(topology, ratio):
    graph = named(build(topology | {"oversubscription": ratio}))
    up_gbps = sum(gbps for _, peer, gbps in graph.edges("leaf0", data="gbps") if peer.startswith("spine"))
    assert up_gbps == pytest.approx(8 * 400 / (3 if ratio == "3:1" else ratio))


@pytest.mark.parametrize("seed", range(25))
def test_rails_of_any_size_are_non_blocking_and_fit_their_switches(seed):
    draw = random.Random(seed)
    switch_ports, gpus = draw.choice([8, 10, 12]), draw.choice([1, 2, 4])
    servers = draw.randint(2, switch_ports**2 // 2 * (switch_ports // 2 // gpus))
    built = build(rail(servers, switch_ports=switch_ports, server={"name": "dgx-h100", "gpus": gpus}))
    assert np.diff(built.ports.first).max() <= switch_ports
    assert ("core" in built.tiers) == (built.tiers["leaf"] > switch_ports)
    half = built.hosts // 2
    for hosts in (range(built.hosts), draw.sample(range(built.hosts), built.hosts)):
        assert max_flow_gbps(built, hosts[:half], hosts[half:]) == half * 400


@pytest.mark.parametrize("between", [1, 2, 4, 6])
def test_every_two_cells_share_their_links(between):
    built = build(CELLS | {"links_between_cells": between})
    graph = named(built)
    for one, other in itertools.permutations(range(5), 2):
        spines = [[f"spine{4 * cell + index}" for index in range(4)] for cell in (one, other)]
        assert sum(graph.number_of_edges(*pair) for pair in itertools.product(*spines)) == between
    assert max(ports_in_use(built, "spine")) - min(ports_in_use(built, "spine")) <= 2


@pytest.mark.parametrize("network", ["shared", "separate"])
@pytest.mark.parametrize("topology", [TWO_LEAVES, rail(2), rail(40)])
def test_storage_is_read_and_written_at_its_rates(topology, network):
    storage = {"targets": 2, "network": network, "read_rate": "80Gbps", "write_rate": "20Gbps"}
    for ends, gbps in ((("storage1", 1), 40), ((1, "storage1"), 10)):
        result = run(topology | {"storage": storage}, flows=[flow(*ends, "4096kB")])
        assert result.summary["makespan_s"] == pytest.approx(4178e3 * 8 / (gbps * 1e9), rel=0.02)
        busy = result.ports.filter(result.ports["sent_bytes"] > 0)["node"]
        assert busy.str.starts_with("leaf").any() == (network == "shared")
    assert result.summary["network"]["hosts"] == build(topology).hosts


@pytest.mark.parametrize("engine", ["packet", "flow", "hybrid"])
@pytest.mark.parametrize("ends", [(0, "storage1"), ("storage1", 0)])
def test_a_storage_ethernet_beside_infiniband_has_its_own_headers_and_hashes(ends, engine):
    topology = rail(40, storage={"targets": 2, "network": "separate", "link_rate": "100Gbps"})
    flows = [flow(*ends, 4096 * 10_000)]
    result = run(topology, "none", flows=flows, network={"technology": "infiniband"}, engine=engine)
    assert result.summary["makespan_s"] == pytest.approx(4178 * 10_000 * 8 / 100e9, rel=0.005)
    carried = result.ports.filter(result.ports["sent_bytes"] > 4096 * 100 * 10)
    assert carried["node"].str.starts_with("storage-spine").sum() == 1
    assert carried["sent_bytes"].to_list() == pytest.approx([4178 * 10_000] * len(carried), rel=1e-4)


def test_storage_runs_no_ranks():
    topology = TWO_LEAVES | {"storage": {"targets": 4}}
    ports = run(topology, jobs=[{"ranks": 15, "size": "1kB", "placement": "spread"}]).ports
    assert ports.filter(ports["node"].str.starts_with("storage"))["sent_bytes"].sum() == 0
    for job, message in (({"ranks": 17}, "the fabric's 16 hosts"), ({"hosts": [0, 17]}, "storage1 is storage")):
        with pytest.raises(fabric.InputError, match=message):
            run(topology, jobs=[job | {"size": 1}])


@pytest.mark.parametrize(
    "site", [TWO_LEAVES, rail(2), rail(20, switch_ports=8, server={"name": "dgx-h100", "gpus": 2})]
)
def test_sites_are_joined_by_their_long_links(site):
    topology = site | {"sites": {"count": 3, "links": 2, "link_rate": "100Gbps", "link_delay": "500us"}}
    built, hosts = build(topology), build(site).hosts
    assert (built.hosts, cables(built)["border border"]) == (3 * hosts, 3 * 2)
    assert max_flow_gbps(built, range(hosts), range(hosts, 3 * hosts)) == 2 * 2 * 100
    latencies_s = run(topology, flows=[flow(0, hosts - 1, 0), flow(0, 2 * hosts, 0)]).messages.sort("dst")["latency_s"]
    assert latencies_s[0] < 10e-6 < 500e-6 < latencies_s[1] < 510e-6


def test_an_incast_over_a_long_link_loses_nothing():
    topology = TWO_LEAVES | {"sites": {"links": 4, "link_delay": "200us"}}
    network = run(topology, flows=[flow(src, 16, "12MB") for src in range(8)]).summary["network"]
    assert network["pauses"] > network["drops"] == network["retransmits"] == 0


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        (rail(2, server="dgx-h10"), r"topology\.server\.name: .*did you mean 'dgx-h100'"),
        (rail(2, server={"nics": 2}), r"topology\.server\.gpus: is missing"),
        (rail(2, server={"gpus": 2}), r"topology\.server\.nvlink_rate: is missing"),
        (rail(2, server={"name": "dgx-h100", "nics": 12}), r"topology\.server\.nics: 8 GPUs cannot split 12"),
        (rail(2, oversubscription="2:0"), r"topology\.oversubscription: '2:0' will not do; .* a ratio"),
        (rail(8193), r"three tiers of 64-port switches cannot join 2,056 leaves"),
        (rail(10**7), r"over the limit"),
        (rail(2, storage={"targets": 2, "read_rate": "1Tbps"}), r"storage\.read_rate .* at least 3 targets"),
        (
            rail(2, storage={"targets": 1, "network": "separate"}, sites={"link_delay": "1ms"}),
            r"topology\.storage\.network: a separate network does not reach other sites",
        ),
        (TWO_LEAVES | {"servers": 2}, r"topology\.server: is missing"),
        (TWO_LEAVES | {"servers": 3, "server": "dgx-h100"}, r"topology\.leaves: 3 servers fill 3 leaves"),
        (TWO_LEAVES | {"hosts_per_leaf": 6, "server": "dgx-h100"}, r"12 hosts do not make whole servers of 8"),
        (TWO_LEAVES | {"hosts_per_leaf": 4, "server": {"name": "dgx-h100", "nics": 1}}, r"give a multiple of 8"),
        (CELLS | {"cells": 4}, r"topology\.cells: 4 cells do not hold 20 servers; give at least 5"),
        (CELLS | {"cells": 10**6}, r"over the limit"),
    ],
)
def test_bad_keys(topology, message):
    with pytest.raises(fabric.InputError, match=message):
        build(topology)
