"""When does HPL reach the 78 to 90% of peak that is reported for AI factories?"""

from typing import Any

import fabric
from validation.markdown import paragraphs, table

SERVERS = (8, 16)
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "The defaults": ({}, {}),
    "Rows are swapped during the update": ({}, {"overlap_swaps": True}),
    "Two NICs a server, in place of 8": ({"server": {"name": "dgx-h100", "nics": 2}}, {}),
    "NICs of 100 Gb/s": ({"link_rate": "100Gbps"}, {}),
    "Rails at 4:1": ({"oversubscription": 4, "switch_ports": 16}, {}),
    "A matrix of a quarter of the bytes": ({"server": {"name": "dgx-h100", "memory": "20GiB"}}, {}),
    "Pivots of 100 us": ({}, {"pivot_time": "100us"}),
    "The update runs at 75% of peak": ({}, {"efficiency": 0.75}),
}
_TEXT = """
AI factories report 78 to 90% of their peak on HPL. These are [its runs](../../docs/internals/model.md#hpl)
on DGX H100 with InfiniBand
rails, on the flow engine. The update's own 90% is an assumption, and bounds every figure. So this shows what the
network can take away, and is no prediction.
"""


def efficiency(servers: int, topology: dict[str, Any], keys: dict[str, Any]) -> float:
    scenario = {
        "topology": {"kind": "rail", "servers": servers} | topology,
        "network": {"technology": "infiniband"},
        "jobs": [{"hpl": keys}],
        "engine": "flow",
        "hybrid": {"sample_hops": 10**7},
        "output": {"max_rows": 0, "explain_step": False},
    }
    return float(fabric.run(scenario).summary["jobs"][0]["mfu"])


def section() -> str:
    rows = [[name, *(f"{efficiency(servers, *keys):.1%}" for servers in SERVERS)] for name, keys in CASES.items()]
    return (
        "\n\n".join(
            ["## HPL", paragraphs(_TEXT), table(["Condition", *(f"{8 * each} GPUs" for each in SERVERS)], rows)]
        )
        + "\n"
    )
