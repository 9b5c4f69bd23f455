"""Every page opens with the algorithm, routing, buffer and GPU."""

import pytest

import fabric
from tests.commands import printed
from tests.support import flow, star

SERVERS = {"topology": {"kind": "rail", "servers": 2}, "jobs": [{"size": "64kB", "nccl": {"algorithm": "nvls"}}]}
PLAIN = {"topology": star(2, link_rate="800Gbps"), "flows": [flow(0, 1, 1)], "network": {"flow_control": "none"}}
OPENING = 300  # characters


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (SERVERS | {"network": {"buffer": "9MB"}}, "Algorithm auto (NCCL); routing ecmp; buffer 9 MB; GPU H100"),
        (
            SERVERS | {"network": {"technology": "infiniband"}, "engine": "flow"},
            "routing adaptive; no buffer simulated",
        ),
        (SERVERS | {"scheduler": {}, "jobs": [{"size": 1, "algorithm": "tree"}]}, "Algorithm tree; routing ecmp"),
        (PLAIN, "No collectives; routing ecmp; buffer 160 MB (Spectrum-4); no GPU named"),
        ({"topology": {"kind": "tofu", "shape": [1, 1, 1]}, "jobs": [{"size": 1}]}, "Algorithm auto (Fujitsu MPI)"),
    ],
)
def test_a_run_opens_with_its_settings(scenario, words):
    assert words in printed("run", scenario)[:OPENING]
    assert words in fabric.run(scenario)._repr_html_()


def test_a_comparison_opens_with_each_alternative():
    variants = {"hashed": {}, "sprayed": {"network.routing": "spray", "topology.link_rate": "100Gbps"}}
    page = printed("compare", PLAIN | {"variants": variants})
    assert "routing ecmp or spray; buffer 32 MB to 160 MB (Spectrum-4, Trident 3)" in page[:OPENING]
