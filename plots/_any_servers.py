"""A placement that takes whole servers, and knows nothing of the network."""

from typing import Any

import numpy as np


def place(request: Any) -> np.ndarray:
    servers = request.levels[0][request.free]
    luck = request.random.random(servers.max() + 1)
    return request.free[np.argsort(luck[servers], kind="stable")][: request.count]
