"""A fabric from a topology file of the ns-3 RDMA model, or of SimAI."""

from pathlib import Path

import numpy as np

from fabric.inputs.errors import located
from fabric.inputs.ns3.topology import NAME_PREFIX, read_wiring
from fabric.topology.fabric import HOST_TIER, Fabric, Medium, Ports, check_size, join
from fabric.topology.graphs import any_graph


def read_ns3_topology(path: Path) -> Fabric:
    names, tiers, ports = read_ns3_nodes(path)
    hosts = tiers.pop(HOST_TIER)
    with located(path):
        return any_graph(hosts, names, ports, tiers if tiers["nvswitch"] else None)


def read_ns3_nodes(path: Path) -> tuple[list[str], dict[str, int], Ports]:
    """Names, tiers and ports. Hosts come first, in the file's order, and keep its numbers in their names: node7."""
    wiring = read_wiring(path)
    nodes, switches, nvswitches = len(wiring.is_switch), int(wiring.is_switch.sum()), int(wiring.is_nvswitch.sum())
    with located(path):
        check_size(nodes - switches, len(wiring.ends))
    file_numbers = np.lexsort((~wiring.is_nvswitch, wiring.is_switch))
    ends = np.argsort(file_numbers)[wiring.ends]
    medium = np.where(wiring.is_nvswitch[wiring.ends].any(axis=1), Medium.NVLINK, Medium.NETWORK)
    ports = join(nodes, ends, wiring.rate_bps, wiring.delay_ps, wiring.loss_rate, medium=medium)
    tiers = {HOST_TIER: nodes - switches, "nvswitch": nvswitches, "switch": switches - nvswitches}
    return [f"{NAME_PREFIX}{number}" for number in file_numbers], tiers, ports
