"""Refuses a fabric that is too large, before its arrays are made."""

from fabric.inputs.limits import check_memory
from fabric.inputs.memory import PORT_BYTES
from fabric.topology.fabric import check_size


def check_room(hosts: int, links: int) -> None:
    check_size(hosts, links)
    check_memory(2 * links * PORT_BYTES, f"{hosts:,} hosts and {links:,} links", "make it smaller")
