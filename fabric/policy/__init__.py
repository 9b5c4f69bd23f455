"""The policy API: what a congestion policy's hooks are given. docs/policies.md is the manual."""

from fabric.policy.api import Ack, Connection, Hop, Loss, Packet, Port, Receiver, Timer

__all__ = ["Ack", "Connection", "Hop", "Loss", "Packet", "Port", "Receiver", "Timer"]
