"""The inside of servers: GPUs, NVLink, and the NICs by which they reach a network."""

import numpy as np

from fabric.inputs.units import format_rate
from fabric.scenario.section import rate_bps, time_ps
from fabric.scenario.servers import Server
from fabric.scenario.topologies import DEFAULT_LINK_RATE
from fabric.topology.fabric import HOST_TIER, Medium
from fabric.topology.machines.wiring import Wiring


class Servers:
    """Adds the servers' GPUs and NVLink to the wiring. With no `server`, each is one host with one link."""

    def __init__(
        self, wiring: Wiring, server: Server | None, count: int, link_rate: str | None, planes: int = 1
    ) -> None:
        keys = (server or Server(gpus=1)).in_force
        self._wiring, self._delay_ps = wiring, time_ps(keys["link_delay"])
        self._pcie_bps = rate_bps(keys["pcie_rate"]) if "pcie_rate" in keys else None
        self.count, self.gpus, self.nics, self.storage_nics = count, keys["gpus"], keys["nics"], keys["storage_nics"]
        self.rails = keys.get("rails", min(self.gpus, self.nics))
        self.link_bps = rate_bps(link_rate or keys.get("nic_rate", DEFAULT_LINK_RATE)) / planes
        self._planes = planes
        meshed = 0 if keys["nvswitch"] else self.gpus * (self.gpus - 1) // 2
        wiring.expect(count * (max(self.nics, self.gpus) + meshed), hosts=count * self.gpus)
        self._hosts = wiring.add(HOST_TIER, count * self.gpus).reshape(count, self.gpus)
        if self.gpus > 1:
            self._add_nvlink(rate_bps(keys.get("nvlink_rate") or keys["pcie_rate"]), keys["nvswitch"])
            if "nvlink_rate" not in keys:
                wiring.notes.append("The servers have no NVLink, so PCIe takes its place and its name.")

    def _add_nvlink(self, gpu_bps: float, has_switch: bool) -> None:
        if has_switch:
            one, other, link_bps = self._hosts, self._wiring.add("nvswitch", self.count)[:, None], gpu_bps
        else:
            one, other = (self._hosts[:, gpus] for gpus in np.triu_indices(self.gpus, 1))
            link_bps = gpu_bps / (self.gpus - 1)
        self._wiring.link(one, other, link_bps, Medium.NVLINK, delay_ps=self._delay_ps)

    def plug_into(self, switches: np.ndarray, link_bps: float, medium: Medium = Medium.NETWORK) -> None:
        """`switches` has one for each NIC that the servers have on that network and plane, server by server."""
        ports = self._planes if medium is Medium.NETWORK else 1
        slot_bps = self._pcie_bps or ports * link_bps
        if ports * link_bps > slot_bps:
            self._wiring.notes.append(
                f"PCIe holds each NIC of {format_rate(ports * link_bps)} to {format_rate(slot_bps)}."
            )
            link_bps = slot_bps / ports
        hosts, switches = self._hosts.ravel(), switches.ravel()
        if len(switches) >= len(hosts):
            self._wiring.link(hosts[:, None], switches.reshape(len(hosts), -1), link_bps, medium)
            return
        nics = self._wiring.add("storage-nic" if medium is Medium.STORAGE else "nic", len(switches))
        nic_of = nics[np.arange(len(hosts)) * len(nics) // len(hosts)]
        self._wiring.link(hosts, nic_of, slot_bps, Medium.PCIE, delay_ps=self._delay_ps)
        self._wiring.link(nics, switches, link_bps, medium)
