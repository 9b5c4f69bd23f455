"""How much of the traffic crosses each tier of the fabric."""

from typing import Any

import numpy as np

from fabric.topology.fabric import Fabric


def tier_crossings(fabric: Fabric, sent_bytes: np.ndarray) -> list[dict[str, Any]]:
    """From the bytes that each port sent. Shares are of what left hosts."""
    names, tier = list(fabric.tiers), np.repeat(np.arange(len(fabric.tiers)), list(fabric.tiers.values()))
    totals = np.zeros(len(names) ** 2, np.int64)
    np.add.at(totals, tier[fabric.ports.node] * len(names) + tier[fabric.ports.peer_node], sent_bytes.astype(np.int64))
    from_hosts_bytes = max(int(totals[: len(names)].sum()), 1)
    return [
        {"from": names[at // len(names)], "to": names[at % len(names)], "sent_bytes": total}
        | {"share": total / from_hosts_bytes}
        for at, total in enumerate(totals.tolist())
        if total
    ]
