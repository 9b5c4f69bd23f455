"""The keys of a server, and the servers that go by name."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from fabric.scenario.collectives import Cost
from fabric.scenario.errors import BadKey
from fabric.scenario.section import Section, rate_bps
from fabric.scenario.values import Choice, Delay, Flag, Rate, Size, number, one_of, whole

_A100 = {"gpus": 8, "storage_nics": 2, "nic_rate": "200Gbps", "pcie_rate": "31GB/s"}
_H100 = _A100 | {"nic_rate": "400Gbps", "pcie_rate": "63GB/s"}
_NVL72 = {"gpus": 72, "rails": 4, "storage_nics": 18, "gpu": "b200", "nvlink_rate": "900GB/s", "peak_teraflops": 2450}
SERVERS: dict[str, dict[str, Any]] = {
    "dgx-a100": _A100 | {"gpu": "a100", "nvlink_rate": "300GB/s"},
    "dgx-h100": _H100 | {"gpu": "h100", "nvlink_rate": "450GB/s"},
    "dgx-h200": _H100 | {"gpu": "h100", "nvlink_rate": "450GB/s", "memory": "141GiB", "memory_rate": "4.8TB/s"},
    "dgx-b200": _H100 | {"gpu": "b200", "nvlink_rate": "900GB/s"},
    "gb200-nvl72": _NVL72 | {"nic_rate": "400Gbps", "memory": "186GiB"},
    "gb300-nvl72": _NVL72 | {"nic_rate": "800Gbps", "memory": "279GiB"},
}
_DEFAULTS = {"storage_nics": 1, "nvswitch": True, "link_delay": "100ns"}

# What NCCL costs on each generation. docs/internals/model.md says where each figure comes from.
_NCCL = {"launch_time": "5us", "step_time": "1.3us", "proxy_latency": "3.7us", "nvls_efficiency": 0.8}
GPUS: dict[str, dict[str, Any]] = {
    "v100": _NCCL | {"nvlink_rate": "150GB/s", "nvlink_efficiency": 0.8, "copy_rate": "13GB/s"},
    "a100": _NCCL | {"nvlink_rate": "300GB/s", "nvlink_efficiency": 0.8, "copy_rate": "13GB/s"},
    "h100": _NCCL | {"nvlink_rate": "450GB/s", "nvlink_efficiency": 0.82, "copy_rate": "32GB/s", "step_time": "0.9us"},
    "b200": _NCCL | {"nvlink_rate": "900GB/s", "nvlink_efficiency": 0.8, "copy_rate": "64GB/s", "step_time": "0.9us"},
}
_FASTEST_A100_NIC_BPS = 200e9

_Efficiency = Annotated[float, number(0.01, 1)]
_Few = Annotated[int, whole(1, 1024)]


class Server(Section):
    """GPUs, each a host, and their NICs. What is left out comes from the server that `name` names."""

    _short_key = "name"

    name: Annotated[str, one_of(SERVERS, "server")] | None = None
    """A known server, whose keys replace the defaults below."""
    gpus: _Few | None = None
    """So many consecutive hosts make a server."""
    nics: _Few | None = None
    """A multiple of `gpus`; or fewer, which consecutive GPUs share as evenly as they can. Default: one for each GPU."""
    rails: _Few | None = None
    """On a `"rail"` fabric: the leaves that its GPUs go to in turn. Default: one for each GPU, or shared NIC."""
    storage_nics: _Few | None = None
    """On a separate storage network, if there is one. Default: 1."""
    nic_rate: Rate | None = None
    """The whole fabric's rate, unless `topology.link_rate` is given. Default: `"100Gbps"`."""
    pcie_rate: Rate | None = None
    """Of a GPU's or a NIC's slot. Default: no limit."""
    nvlink_rate: Rate | None = None
    """All of one GPU's links, one way. Without it, the GPUs reach each other at `pcie_rate`."""
    nvswitch: Flag | None = None
    """If false, every two GPUs have a link, with an equal share of that rate. Default: true."""
    link_delay: Delay | None = None
    """Of NVLink and PCIe. Default: `"100ns"`."""

    gpu: Choice[Literal["v100", "a100", "h100", "b200"]] | None = None
    """The generation, which sets a model's rate of compute, and NCCL's costs below. An H200 or H800 is an `"h100"`.
    Default: the named server's; otherwise none, and NCCL's costs go by the rate of NVLink, or of the NIC."""
    peak_teraflops: Annotated[float, number(1e-3, 1e6)] | None = None
    """Of one GPU, on dense matrices of 16-bit values. Default: the `gpu`'s."""
    memory: Size | None = None
    """Of one GPU. Default: the `gpu`'s."""
    memory_rate: Rate | None = None
    """Of that memory. Default: the `gpu`'s."""
    launch_time: Cost | None = None
    """Of a collective. Default: the `gpu`'s."""
    step_time: Cost | None = None
    """For a channel to pass on a piece. Default: the `gpu`'s."""
    proxy_latency: Cost | None = None
    """Before a piece reaches the NIC. Default: the `gpu`'s."""
    copy_rate: Rate | None = None
    """Of one channel. Default: the `gpu`'s."""
    nvlink_efficiency: _Efficiency | None = None
    """The share of NVLink that data gets. Default: the `gpu`'s."""
    nvls_efficiency: _Efficiency | None = None
    """The share of that which NVLS gets. Default: the `gpu`'s."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys = self.in_force
        if "gpus" not in keys:
            raise BadKey("gpus", 'is missing; add it, or start from a known server, as in name = "dgx-h100"')
        gpus = keys["gpus"]
        if gpus > 1 and "nvlink_rate" not in keys and "pcie_rate" not in keys:
            fix = "give the rate at which a GPU can send to the others of its server, or pcie_rate if it has no NVLink"
            raise BadKey("nvlink_rate", f"is missing; {fix}")
        for key in ("nics", "storage_nics"):
            if keys[key] > gpus and keys[key] % gpus:
                raise BadKey(key, f"{gpus} GPUs cannot split {keys[key]} evenly; give at most {gpus}, or a multiple")
        if (senders := min(gpus, keys["nics"])) % keys.get("rails", 1):
            raise BadKey("rails", f"{senders} GPUs or NICs do not fill {keys['rails']} evenly; give a factor")
        for key in ("peak_teraflops", "memory", "memory_rate"):
            if key in keys and "gpu" not in keys:
                raise BadKey("gpu", f'is missing, and {key} needs it; give the nearest generation, as in gpu = "h100"')
        return self

    @property
    def in_force(self) -> dict[str, Any]:
        """The keys given, over those of the named server, over the defaults. A GPU has one NIC unless told."""
        named, given = SERVERS.get(self.name or "", {}), self.model_dump(exclude_none=True)
        keys = _DEFAULTS | named | given
        return keys | {"nics": given.get("nics", keys.get("gpus"))}


def likely_gpu(nvlink_bps: float, nic_bps: float) -> str:
    """For NCCL's costs, where none is named."""
    if nvlink_bps:
        return min(GPUS, key=lambda gpu: abs(math.log(rate_bps(GPUS[gpu]["nvlink_rate"]) / nvlink_bps)))
    return "a100" if nic_bps <= _FASTEST_A100_NIC_BPS else "h100"
