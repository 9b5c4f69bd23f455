"""Finds the connections that will never be used again, so that memory follows the flows in progress."""

import numpy as np

from fabric.engine.packet.layout import Arrays
from fabric.engine.state import FINISHED, NEVER
from fabric.native.records import NONE


def spent_connections(arrays: Arrays, is_in_flight: np.ndarray) -> np.ndarray:
    """Those of finished flows that no packet, alarm, port or series still names. `is_in_flight` is by contents."""
    senders = arrays["senders"]
    ranks = arrays["ranks"][senders["rank"]]
    is_spent = senders["is_open"] & (ranks["job"] < 0) & (arrays["op_states"]["phase"][ranks["first_op"]] == FINISHED)
    is_spent &= ~senders["is_ready"] & (senders["column"] == NONE)
    is_spent &= (arrays["alarms"]["due_ps"][len(arrays["ops"]) :].reshape(-1, 2) == NEVER).all(axis=1)
    is_spent[arrays["contents"]["connection"][is_in_flight]] = False
    return np.flatnonzero(is_spent)
