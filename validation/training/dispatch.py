"""DeepSeek-V3's dispatch and combine, against DeepEP's published rates."""

import fabric
from validation.findings import markdown, near

# By ranks: GB/s of dispatch and of combine. The last is Figure 7 of arXiv 2505.09343.
PER_SERVER = {8: (153, 158), 16: (43, 43), 32: (58, 57), 64: (51, 50), 128: (45.3, 41.6)}
_SETUP = """
One layer of `deepseek-v3` with 4,096 tokens a rank, on H800 with 400 Gb/s InfiniBand, against the first version of
deepseek-ai/DeepEP @dd758caf45. As there, a rate counts one copy of a token for each server, its own too; on 8 ranks,
one for each rank. Nothing was fitted. DeepEP's kernels for decoding, which send a few tokens straight to each expert,
are not modelled.
"""
_CAUSE = """
The model moves the tokens as fast as NVLink or the NIC allows. The kernel also exchanges counts, and sorts and copies
tokens. DeepEP's second version publishes more than we do on 16 ranks: 90 and 81 GB/s.
"""


def rates_gb_per_s(ranks: int) -> list[float]:
    model = {"name": "deepseek-v3", "layers": 1, "dense_layers": 0, "pipeline_parallel": 1, "expert_parallel": ranks}
    scenario = {
        "topology": {"kind": "rail", "servers": ranks // 8, "server": {"name": "dgx-h100", "nvlink_rate": "200GB/s"}},
        "network": {"technology": "infiniband"},
        "jobs": [{"model": model | {"micro_batches": 1, "overlap": [], "zero": 0, "gradient_bytes": 0.01}}],
        "engine": "flow",
        "output": {"explain_step": False},
    }
    exchanges = fabric.run(scenario).collectives.filter(collective="alltoall").sort("start_s")
    rates, together = [], len(exchanges) // 4
    for phase in (exchanges[:together], exchanges[together : 2 * together]):
        rates.append(min(phase["size_bytes"]) / max(phase["time_s"]) / 1e9)  # NVLink's copies are the more
    return rates


def section() -> str:
    findings = [
        near(f"{name}, {ranks} ranks", published, ours, "GB/s", 0.15, _CAUSE)
        for ranks, both in PER_SERVER.items()
        for name, published, ours in zip(("Dispatch", "Combine"), both, rates_gb_per_s(ranks), strict=True)
    ]
    return markdown("Expert dispatch", _SETUP, findings)
