"""The policy API: what the hooks of a policy or a routing file are given. See docs/reference/policy-api.md."""

from typing import TYPE_CHECKING, Any

from fabric.policy.api import (
    Ack,
    Candidate,
    Connection,
    Hop,
    Loss,
    Message,
    Packet,
    Port,
    Receiver,
    Switch,
    Timer,
    Transit,
)

if TYPE_CHECKING:
    from fabric.policy.notebook import cell_policy

__all__ = [
    "Ack",
    "Candidate",
    "Connection",
    "Hop",
    "Loss",
    "Message",
    "Packet",
    "Port",
    "Receiver",
    "Switch",
    "Timer",
    "Transit",
    "cell_policy",
]


def __getattr__(name: str) -> Any:
    if name != "cell_policy":
        raise AttributeError(f"module 'fabric.policy' has no attribute {name!r}")
    from fabric.policy.notebook import cell_policy  # only now, as it imports all that loads a policy

    return cell_policy
