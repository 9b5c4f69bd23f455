"""The policy API: what a congestion policy's hooks are given. docs/policies.md is the manual."""

from typing import TYPE_CHECKING, Any

from fabric.policy.api import Ack, Connection, Hop, Loss, Packet, Port, Receiver, Timer

if TYPE_CHECKING:
    from fabric.policy.notebook import cell_policy

__all__ = ["Ack", "Connection", "Hop", "Loss", "Packet", "Port", "Receiver", "Timer", "cell_policy"]


def __getattr__(name: str) -> Any:
    if name != "cell_policy":
        raise AttributeError(f"module 'fabric.policy' has no attribute {name!r}")
    from fabric.policy.notebook import cell_policy  # only now, as it imports all that loads a policy

    return cell_policy
