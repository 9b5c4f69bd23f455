"""About how long a cluster's samples will take."""

import numpy as np

from fabric.cluster.accounts import Account
from fabric.cluster.paces.sampler import FIRST_HOPS
from fabric.plan.forecast import forecast_of_hops

# Rough, and as the hops that take as long.
_HOPS_PER_OPERATION, _HOPS_PER_RANK = 40, 40_000


def forecast(accounts: list[Account], until_s: float, servers: np.ndarray) -> str | None:
    """Of the jobs alone. Who will share links is not known until they are placed."""
    server_hosts = np.bincount(servers).max()
    on_fabric = [
        account
        for account in accounts
        if (job := account.submission).arrival_s <= until_s
        and (job.host_count > server_hosts or job.job.data_rate or job.job.checkpoint)
    ]
    hops = sum(
        FIRST_HOPS + _HOPS_PER_OPERATION * account.operations + _HOPS_PER_RANK * account.submission.ranks
        for account in on_fabric
    )
    notice = forecast_of_hops(hops, f"The scheduler will measure up to {len(on_fabric):,} jobs on the fabric. That")
    return notice and f"{notice} It takes less if they get the same hosts, and several times more if they share links."
