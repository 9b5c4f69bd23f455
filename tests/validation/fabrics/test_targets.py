"""Quick forms of validation/fabrics."""

import random

import networkx as nx
import pytest

from validation.fabrics import i1_recovery, m1_queue_pairs, tofu
from validation.fabrics.dependencies import Dependencies

pytestmark = pytest.mark.slow

DRAGONFLY = {"kind": "dragonfly-plus", "servers": 16, "servers_per_cell": 4, "leaves_per_cell": 2, "spines_per_cell": 2}
TOFU = {"kind": "tofu", "shape": [4, 1, 1]}


def test_tofu_meets_its_published_figures():
    assert [finding.name for finding in tofu.findings() if not finding.met] == []


def test_queue_pairs_speed_up_an_allreduce_by_40_percent():
    one, sixteen = (m1_queue_pairs.time_s(1, "16MB", queue_pairs=count) for count in (1, 16))
    assert one / sixteen > 1.4


def test_irn_beats_irn_with_pfc_which_beats_roce():
    irn, with_pfc, roce = (i1_recovery.measure(network, "none", 2)[0] for network in i1_recovery.SCHEMES.values())
    assert irn < with_pfc < roce


@pytest.mark.parametrize(
    ("preset", "nodes"),
    [
        ("nec", 116),
        ("fugaku", 288),
        ("juwels-booster", 64),
        ("juwels", 300),
        ("dgx-half-pod", 16),
        ("ai-factory", 64),
    ],
)
def test_a_presets_routes_have_no_cycle_of_channels(preset, nodes):
    found = Dependencies({"preset": preset, "nodes": nodes})
    assert found.channels > found.model.fabric.hosts
    assert not found.has_cycle()


@pytest.mark.parametrize(
    ("topology", "network"),
    [
        (TOFU, {"routing": "spray"}),
        ({"kind": "torus", "shape": [4, 5]}, {}),
        (DRAGONFLY, {"routing": "adaptive"}),
    ],
)
def test_these_routes_have_a_cycle_in_one_lane_and_none_in_their_own(topology, network):
    assert Dependencies(topology, **network, virtual_channels=1).has_cycle()
    assert not Dependencies(topology, **network).has_cycle()


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_gets_lanes_enough(seed):
    draw = random.Random(seed)
    graph = nx.connected_watts_strogatz_graph(draw.randint(6, 14), draw.choice([2, 4]), 0.3, seed=seed)
    graph.add_edges_from((f"h{switch}", switch) for switch in draw.sample(sorted(graph), 6))
    nx.set_node_attributes(graph, {node: isinstance(node, str) for node in graph}, "host")
    assert not Dependencies(graph, routing=draw.choice(["ecmp", "adaptive"])).has_cycle()
