"""What holds for every format."""

import gzip
import re

import pytest

import fabric
from fabric.topology.files import topology_format
from tests.topology.files.examples import EXAMPLES, LINKS, SLURM
from tests.topology.files.support import hosts, links, read, refusal, saved, says

WAYS_TO_SAVE = [
    str.encode,
    lambda text: gzip.compress(text.encode()),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.encode("utf-16"),
    lambda text: ("\n" + text.replace("\n", " \n\n").rstrip()).encode(),
]


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_format_gives_the_same_fabric_however_it_was_saved(tmp_path, name):
    for save in WAYS_TO_SAVE:
        found = read(tmp_path, save(EXAMPLES[name]), link_delay="250ns")
        assert (hosts(found), links(found)) == (["gpu1", "gpu2", "gpu10"], LINKS)
        assert set(found.ports.delay_ps) == {250_000}


def test_slurm_however_it_was_saved(tmp_path):
    assert all(hosts(read(tmp_path, save(SLURM))) == ["gpu1", "gpu2", "gpu10"] for save in WAYS_TO_SAVE)


def test_a_flow_between_named_hosts_takes_the_time_of_its_links(tmp_path):
    flows = [{"src": "gpu1", "dst": "gpu10", "size": 4096}]
    scenario = {"topology": saved(tmp_path, EXAMPLES["cabling"], link_delay="2us"), "flows": flows}
    summary = fabric.run(scenario, policy="pfc").summary
    assert summary["messages"]["latency_s"]["max"] == pytest.approx(3 * 2e-6 + 4178 * 8 * (2 / 200e9 + 1 / 400e9))
    assert says(summary["assumptions"], "topology.link_delay is used: 2 us")


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 25Gbps 1us 0\n", "ns3"),
        ("3 1 2\n3 2 7\n3 4 1\n", "edge-list"),
        ("0 0\n1000 50\n30000 100\n", None),
        ("src,dst,size\n0,1,100\n0,2,100\n", None),
        ("job,submit,gpus\na,5,4\nb,5,8\n", None),
        ("host1,switch2\nhost2,switch2\n", "edge-list"),
        ("node1,node2\na,c\nb,c\n", "cabling"),
        ("hello world\n", None),
    ],
)
def test_files_that_look_alike_are_told_apart(tmp_path, text, form):
    assert topology_format(saved(tmp_path, text).path) == form


def test_an_unknown_file_is_told_the_formats(tmp_path):
    assert re.search("no known kind.*GraphML.*ibnetdiscover", refusal(tmp_path, b"\x00\x01\xff" * 9))
    assert "is empty" in refusal(tmp_path, "\n")
