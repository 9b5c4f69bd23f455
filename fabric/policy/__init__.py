"""The policy API: what a congestion policy's hooks are given. docs/policies.md is the manual."""

from fabric.policy.api import Ack, Connection, Loss, Packet, Receiver, Timer

__all__ = ["Ack", "Connection", "Loss", "Packet", "Receiver", "Timer"]
