"""The model's flow and topology files."""

import numpy as np
import pytest

from fabric import InputError
from fabric.scenario.ns3.config import model_time_ns
from fabric.scenario.ns3.flow_file import describe_ns3_flows, is_ns3_flows, read_ns3_flows
from fabric.scenario.ns3.topology_file import ns3_format
from fabric.topology.fabric import Medium
from fabric.topology.files.ns3 import read_ns3_topology
from tests.scenario.ns3.files import STAR
from tests.support import write


@pytest.mark.parametrize(
    ("row", "layout", "size_bytes"),
    [
        ("2 1 3 100 5000 2.0", "hpcc", 5000),
        ("2 1 3 100 5e3 2", "hpcc", 5000),
        ("2 1 3 5000 2.0", "conweave", 5000),
        ("2 1 3 5000 2.0 9.5", "ns3-rdma", 5_000_000),
        ("2 1 3 70000 2 9", "ns3-rdma", 70_000_000),
    ],
)
def test_the_numbers_tell_the_layout(tmp_path, row, layout, size_bytes):
    path = tmp_path / "flow.txt"
    path.write_bytes(f"1\r\n\r\n{row}\r\n{row}\r\nsrc dst priority and so on".encode("utf-16"))
    found = describe_ns3_flows(path)
    assert (found["kind"], found["layout"], found["flows"], found["bytes"]) == ("flows", layout, 1, size_bytes)
    assert is_ns3_flows(f"1\n{row}") and not ns3_format(f"1\n{row}") and not is_ns3_flows(STAR)


@pytest.mark.parametrize("remark", ["", "  # typed"])
def test_flows_read_alike_in_bulk_and_line_by_line(tmp_path, remark):
    rng = np.random.default_rng(1)
    sizes, starts_ns = rng.integers(10, 10**12, 50).tolist(), rng.integers(10**9, size=50).tolist()
    rows = [f"{at} 99\t3 100 {sizes[at]} 2.{starts_ns[at]:09}{remark}" for at in range(50)]
    write(tmp_path, "flow.txt", "\n".join(["Flows", "48", *rows]))
    flows = read_ns3_flows(tmp_path / "flow.txt")
    assert (flows.layout, flows.surplus, flows.lines.tolist()) == ("hpcc", 2, list(range(3, 51)))
    assert (flows.columns["src"].tolist(), flows.columns["bytes"].tolist()) == (list(range(48)), sizes[:48])
    assert np.rint(flows.columns["start_s"] * 1e9).tolist() == [2 * 10**9 + each for each in starts_ns[:48]]


def test_numbers_that_fit_two_layouts_need_a_config(tmp_path):
    write(tmp_path, "flow.txt", "1\n2 1 3 100 1 2\n")
    with pytest.raises(InputError, match=r"line 2: could be HPCC's layout .* or ns3-rdma's"):
        describe_ns3_flows(tmp_path / "flow.txt")
    sizes = [read_ns3_flows(tmp_path / "flow.txt", hint).sizes_bytes(1000)[0] for hint in ("hpcc", "ns3-rdma")]
    assert sizes == [1, 100_000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected the number of flows"),
        ("2\n2 1 3 100 5000 2.0", "declares 2 flows but has 1"),
        ("2\n2 1 3 100 5000 2.0\n2 1 3 5000 2.0", "line 3: expected flow 2 of 2: 6 columns"),
        ("1\n2 1 3 100 5000 2,500", "line 2: '2,500' could be 2500 or 2.5"),
        ("1\n2 1 3 100 200.000 2", "line 2: '200.000' could be 200 or 200000"),
        ("1\n2 1 9 100 5000 2", "line 2: priority is 9"),
        ("1\n2 1 3 100 5000 nan", "line 2: start_s is nan"),
        ("1\n2 1 3 100 50.5 2", "line 2: bytes is 50.5"),
        ("1\n2 2 3 100 5000 2", "line 2: node 2 sends to itself"),
    ],
)
def test_a_bad_flow_file_is_refused_at_its_line(tmp_path, text, message):
    write(tmp_path, "flow.txt", text)
    with pytest.raises(InputError, match=f"flow.txt: {message}"):
        describe_ns3_flows(tmp_path / "flow.txt")


def test_times_are_cut_as_the_model_cuts_them():
    """The values are the start times in the model's results for lone_3sw."""
    assert [model_time_ns(time_s) for time_s in (2.0, 2.001, 2.003)] == [2_000_000_000, 2_000_999_999, 2_003_000_000]


def test_simai_lists_its_nvswitches_first(tmp_path):
    links = "".join(f"{gpu} 3 2400Gbps 0.000025ms 0\n{gpu} 2 100Gbps 0.0005ms 0\n" for gpu in (0, 1))
    write(tmp_path, "topology", f"4 2 1 1 4 A100\n3 2\n{links}")
    fabric = read_ns3_topology(tmp_path / "topology")
    assert fabric.tiers == {"host": 2, "nvswitch": 1, "switch": 1}
    assert list(fabric.names) == ["node0", "node1", "node3", "node2"]
    assert np.array_equal(fabric.ports.medium == Medium.NVLINK, fabric.ports.rate_bps == 2400e9)


def test_the_public_samples(shared):
    samples = shared / "samples"
    assert describe_ns3_flows(samples / "ns3/hpcc-flow.txt")["bytes"] == 400_000_000
    assert describe_ns3_flows(samples / "ns3/dcqcn-flow.txt")["packets"] == 20_000_000
    fabric = read_ns3_topology(samples / "simai-topology/Spectrum-X_128g_8gps_400Gbps_A100")
    assert fabric.tiers == {"host": 128, "nvswitch": 16, "switch": 72}
    assert (fabric.ports.medium == Medium.NVLINK).sum() == 2 * 128
