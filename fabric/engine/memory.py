"""Tables grow during a run, but only while they fit: the system would kill the process without a word."""

import numpy as np

from fabric.inputs.limits import check_count, check_memory
from fabric.native.records import grown

_MAX_ROWS = 2**31 - 1  # kernels keep a row's number in 32 bits
_WHAT = "packets, messages or connections under way"
_FIX = "use fewer ranks or flows, a smaller buffer, a network.window, or a policy that sends fewer control packets"


def grow(arrays: dict[str, np.ndarray], rows: dict[str, int]) -> None:
    """Lengthen the named tables to so many rows."""
    records = max((count for name, count in rows.items() if arrays[name].dtype.names), default=0)
    check_count(records, _MAX_ROWS, _WHAT, _FIX)
    check_memory(sum(count * arrays[name].itemsize for name, count in rows.items()), f"more {_WHAT}", _FIX)
    for name, count in rows.items():
        arrays[name] = grown(arrays[name], count)
