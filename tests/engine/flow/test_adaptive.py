"""Adaptive routing on uneven fabrics, held to arithmetic and to packets; and bundles, held to single links."""

import random

import numpy as np
import polars as pl
import pytest

from tests.support import SPINE_LEAF, assert_same_results, flow, run, run_tuned

ADAPTIVE = {"routing": "adaptive", "technology": "infiniband"}
CELLS = {"kind": "dragonfly-plus", "servers": 48, "servers_per_cell": 8, "leaves_per_cell": 2, "spines_per_cell": 2}
SIZE_BYTES = 4096 * 2500
LINE_S = 2500 * (4096 + 26) * 8 / 100e9


def makespan_s(topology, pairs, engine="flow", network=ADAPTIVE, **keys):
    flows = [flow(*pair, SIZE_BYTES) for pair in pairs]
    return run(topology, "none", engine=engine, flows=flows, network=network, **keys).summary["makespan_s"]


@pytest.mark.parametrize("leaf", ["leaf0", "leaf1"])
@pytest.mark.parametrize(("senders", "slow_gbps"), [(1, 10), (2, 1), (4, 10), (4, 50)])
def test_flows_get_the_sum_of_unequal_links(leaf, senders, slow_gbps):
    faults = [{"link": [leaf, "spine0"], "rate": f"{slow_gbps}Gbps"}]
    time_s = makespan_s(SPINE_LEAF | {"spines": 4}, [(src, 4 + src) for src in range(senders)], faults=faults)
    assert time_s == pytest.approx(LINE_S * max(100 * senders / (300 + slow_gbps), 1), rel=0.02)


def test_a_flow_leaves_a_link_to_one_that_has_no_other_way():
    faults = [{"link": ["leaf0", "spine0"]}]
    assert makespan_s(SPINE_LEAF, [(8, 0), (9, 4)], faults=faults) == pytest.approx(LINE_S, rel=0.02)


def test_flows_take_up_a_link_that_recovers():
    faults = [{"link": ["leaf0", "spine0"], "rate": "1Gbps", "until": "400us"}]
    expected_s = 400e-6 + (2 * LINE_S - 400e-6 * 1.01) / 2
    assert makespan_s(SPINE_LEAF, [(0, 4), (1, 5)], faults=faults) == pytest.approx(expected_s, rel=0.05)


@pytest.mark.parametrize("senders", [8, 48])
def test_flows_step_aside_through_other_cells_as_packets_do(senders):
    pairs = [(src, (src + 8) % 48) for src in range(senders)]
    assert makespan_s(CELLS, pairs) == pytest.approx(makespan_s(CELLS, pairs, "packet"), rel=0.05)
    assert makespan_s(CELLS, pairs, network=ADAPTIVE | {"detours": False}) == pytest.approx(4 * LINE_S, rel=0.02)


def uneven_scenario(seed, routing):
    draw = random.Random(seed)
    rail = {"kind": "rail", "servers": 12, "server": {"name": "dgx-a100", "gpus": 4, "nics": 4}, "switch_ports": 8}
    topology, link = draw.choice(
        [({"kind": "fat-tree", "k": 6}, ["edge0", "aggregation1"]), (CELLS, ["leaf0", "spine1"]), (rail, None)]
    )
    faults = [{"link": link, "at": "20us"} | draw.choice([{}, {"rate": "10G"}])] if link else []
    flows = [flow(*draw.sample(range(48), 2), draw.randint(1, 10**6)) for _ in range(60)]
    network = ADAPTIVE | {"routing": routing, "reroute_delay": "10us"}
    return {"topology": topology, "engine": "flow", "flows": flows, "faults": faults, "network": network}


@pytest.mark.parametrize("seed", range(8))
def test_bundles_change_no_even_split(seed, monkeypatch):
    bundled = run_tuned(uneven_scenario(seed, "spray"))
    monkeypatch.setattr("fabric.engine.core.bundles._first_alike", lambda colours: np.arange(len(colours)))
    single = run_tuned(uneven_scenario(seed, "spray"))
    assert bundled.messages["fct_s"].to_list() == pytest.approx(single.messages["fct_s"].to_list(), rel=1e-5)
    assert bundled.ports["sent_bytes"].to_list() == pytest.approx(single.ports["sent_bytes"].to_list(), abs=5)


@pytest.mark.parametrize("seed", range(4))
def test_slices_change_no_adaptation_and_switches_pass_on_all_that_they_get(seed):
    scenario = uneven_scenario(seed, "adaptive")
    result = run_tuned(scenario)
    assert_same_results(result, run_tuned(scenario, slice_events=7, pool_slots=1))
    sent, got = (dict(result.ports.group_by(end).agg(pl.col("sent_bytes").sum()).rows()) for end in ("node", "peer"))
    switches = [name for name in sent if not name.startswith("host")]
    assert [sent[name] for name in switches] == pytest.approx([got[name] for name in switches], abs=50)
