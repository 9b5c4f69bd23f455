"""Racks, planes, rail-only fabrics and odd servers, held to the time that their links need."""

import pytest

import fabric
from tests.support import flow, run

RAIL = {"kind": "rail", "servers": 2}
WIRE = 4178 / 4096


def sent_bytes(result, node, peer):
    ports = result.ports
    return ports.filter(ports["node"].str.contains(f"^{node}$") & ports["peer"].str.contains(f"^{peer}"))[
        "sent_bytes"
    ].to_list()


def test_a_rack_is_one_nvlink_domain_on_four_rails():
    flows = [flow(0, 71, "9MB"), flow(1, 73, "1MB")]
    result = run(RAIL | {"server": "gb200-nvl72"}, flows=flows, engine="flow")
    assert result.messages.sort("src")["in_fabric"].to_list() == [False, True]
    assert result.messages.sort("src")["latency_s"][0] == pytest.approx(9e6 / 900e9, rel=0.06)
    hosts = result.ports.filter(result.ports["node"] == "leaf1")["peer"].to_list()
    assert [host for host in hosts if host.startswith("host")] == [f"host{gpu}" for gpu in range(1, 72, 4)]
    assert result.ports["node"].unique().str.starts_with("leaf").sum() == 8


def test_an_allreduce_between_racks_uses_many_nics():
    summary = run(RAIL | {"server": "gb200-nvl72"}, jobs=[{"size": "256MiB"}], engine="flow").summary
    assert 2 * 2**28 / 900e9 / 2 < summary["makespan_s"] < 2**28 / (4 * 50e9)


@pytest.mark.parametrize("engine", ["packet", "flow"])
@pytest.mark.parametrize("routing", ["ecmp", "spray", "adaptive"])
@pytest.mark.parametrize(
    "topology", [RAIL, {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 8, "link_rate": "400Gbps"}]
)
def test_a_message_is_spread_evenly_over_the_planes(topology, routing, engine):
    network = {"routing": routing, "recovery": "selective"}
    result = run(topology | {"planes": 4}, flows=[flow(0, 9, 4096 * 4000)], network=network, engine=engine)
    assert sent_bytes(result, "host0", "leaf") == pytest.approx([4178 * 1000] * 4, rel=0.01)
    assert sent_bytes(result, "host9", "leaf") == pytest.approx([86 * 1000] * 4, rel=0.01)
    assert result.summary["makespan_s"] == pytest.approx(4096 * 4000 * WIRE / 50e9, rel=0.05)


def test_planes_leave_nccl_as_quick_and_outlive_a_link():
    job = {"size": "64MiB", "nccl": {"algorithm": "ring"}}
    whole_s, split_s = (
        run(RAIL | {"planes": planes}, jobs=[job], engine="flow").summary["makespan_s"] for planes in (1, 2)
    )
    assert split_s == pytest.approx(whole_s, rel=0.1)
    cut = run(RAIL | {"planes": 2}, flows=[flow(0, 8, "25MB")], faults=[{"link": ["host8", "leaf0"]}])
    assert cut.summary["makespan_s"] == pytest.approx(1e-3 * WIRE, rel=0.02)


@pytest.mark.parametrize("algorithm", ["auto", "ring", "tree"])
@pytest.mark.parametrize("collective", ["allreduce", "alltoall"])
def test_a_job_keeps_to_the_rails_of_a_rail_only_fabric(collective, algorithm):
    job = {"size": "1MB", "collective": collective, "algorithm": algorithm, "ranks": 20, "placement": "random"}
    apart, joined = (run(RAIL | {"servers": 4, "rail_only": each}, jobs=[job]).summary for each in (True, False))
    in_two_tiers = run(RAIL | {"servers": 4, "switch_ports": 4, "rail_only": True}, jobs=[job]).summary
    assert apart["status"] == in_two_tiers["status"] == "completed"
    assert len({each["fabric_messages"]["bytes"] for each in (apart, joined, in_two_tiers)}) == 1


def test_a_rail_only_fabric_that_fits_its_leaves_has_no_spines():
    result = run(RAIL | {"rail_only": True}, flows=[flow(1, 9, "1MB"), flow(0, 1, "1MB")])
    assert result.summary["status"] == "completed" and not result.ports["node"].str.contains("spine").any()


def test_gpus_share_nics_as_evenly_as_they_can():
    flows = [flow(gpu, 8 + gpu, "10MB") for gpu in range(8)]
    result = run(RAIL | {"server": {"name": "dgx-h100", "nics": 6}}, flows=flows, engine="flow")
    assert sorted(result.messages["latency_s"] / (10e6 * WIRE / 50e9)) == pytest.approx([1] * 4 + [2] * 4, rel=0.03)
    assert (
        run(RAIL | {"server": {"name": "dgx-h100", "nics": 6}}, jobs=[{"size": "8MB"}]).summary["status"] == "completed"
    )


def test_gpus_with_no_nvlink_reduce_at_the_rate_of_pcie():
    server = {"gpus": 8, "gpu": "h100", "nics": 1, "pcie_rate": "25GB/s"}
    summary = run(RAIL | {"server": server}, jobs=[{"size": "256MB", "ranks": 8}], engine="flow").summary
    assert summary["makespan_s"] == pytest.approx(2 * 7 / 8 * 256e6 / (0.82 * 25e9), rel=0.1)
    assert "NVLS" not in " ".join(summary["assumptions"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rail_only": True}, r"flows\.0\.dst: no path leads from host0 to host9, as the fabric joins only rails"),
        ({"rail_only": True, "storage": {"targets": 1}}, "storage cannot share a fabric with rail_only"),
        ({"planes": 2, "sites": {"link_delay": "1ms"}}, "planes: does not reach other sites"),
        ({"planes": 2, "server": {"name": "dgx-h100", "nics": 4}}, "needs one NIC for each GPU"),
        ({"server": {"name": "dgx-h100", "rails": 3}}, "do not fill 3 evenly"),
        ({"server": {"name": "dgx-h100", "nics": 12}}, "cannot split 12 evenly"),
        ({"server": {"gpus": 1, "memory": "1GB"}}, "gpu: is missing"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(fabric.InputError, match=message):
        run(RAIL | keys, flows=[flow(0, 9, "1MB")])
