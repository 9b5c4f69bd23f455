"""The scenarios on which RL-CC is judged. Neither training nor the choice of its settings may use them."""

from typing import Any

_SPINE_LEAF = {"kind": "spine-leaf", "leaves": 4, "hosts_per_leaf": 8, "spines": 4}
_SPREAD = {"ranks": 32, "placement": "random"}


def _incast(senders: int, size: str, **links: str) -> dict[str, Any]:
    return {
        "topology": {"kind": "star", "hosts": senders + 1, **links},
        "flows": [{"src": src, "dst": senders, "size": size} for src in range(senders)],
    }


HELD_OUT: dict[str, Any] = {
    "Incast, 8 x 10 MB, 25 Gb/s": _incast(8, "10MB", link_rate="25Gbps"),
    "Incast, 8 x 20 MB, 400 Gb/s": _incast(8, "20MB", link_rate="400Gbps"),
    "Incast, 128 x 1 MB": _incast(128, "1MB"),
    "Incast, 4 x 20 MB, 25 us links": _incast(4, "20MB", link_delay="25us"),
    "Incast, 8 x 5 MB, 500 kB buffer, no PFC": _incast(8, "5MB")
    | {"network": {"flow_control": "none", "buffer": "500kB"}},
    "Incast and a victim (`incast`)": "incast",
    "Ring allreduce, 32 x 16 MB, 2:1 spine-leaf": {"topology": _SPINE_LEAF, "jobs": [_SPREAD | {"size": "16MB"}]},
    "All-to-all, 32 x 8 MB, 2:1 spine-leaf": {
        "topology": _SPINE_LEAF,
        "jobs": [_SPREAD | {"collective": "alltoall", "size": "8MB"}],
    },
    "A job among small flows (`background`)": "background",
    "1 MB flows at 40% load, 2:1 spine-leaf": {
        "topology": _SPINE_LEAF,
        "background": [{"load": 0.4, "size": "1MB", "stop": "3ms"}],
    },
    "All-to-all, 16 x 4 MB, 4 x 4 torus": {
        "topology": {"kind": "torus", "shape": [4, 4]},
        "jobs": [{"ranks": 16, "collective": "alltoall", "size": "4MB"}],
    },
}

# Endless flows into one port. Training has at most 16.
FIXED_POINT_FLOWS = 2, 4, 16, 64, 256
