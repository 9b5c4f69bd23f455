"""How a fabric routes. The engine's `routing` kernels read these tables; a method leaves the others' empty."""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

import numpy as np

from fabric.jit.records import NONE, Record, flag, i32, i64, link, new_table, u8

MAX_LANES = 7  # Ethernet's eight priorities, less the one for ACKs
HOST_RECIPROCAL_BITS = 40  # exact for up to 2^20 hosts
UNREACHABLE = 2**16 - 1
TOFU_UNIT_NODES = 12


class Method(IntEnum):
    TREE = 0  # up any link until the destination is below, then down
    TORUS = 1  # dimension order
    TABLE = 2  # any shortest path
    TOFU = 3  # dimension order, by way of a node of the sender's choice in its own unit


class Branch(Record):
    """A node of a tree. Its first ports lead down to consecutive hosts, and the rest lead up."""

    first_host: i32
    hosts: i32
    down_ports: i32
    reciprocal: i64  # of the number of hosts under a port, to divide by multiplying


class Axis(Record):
    size: i32
    wraps: flag
    shift: u8  # where its coordinate lies in `Routes.packed_coordinates`
    mask: i32


class Turn(Record):
    """A port's part in the rule that moves a packet to the next lane, which breaks cycles of buffers.

    A packet keeps its lane along an axis and starts the next axis in lane 0. It moves up a lane when it comes in
    by a port with `may_step` and leaves by one with `steps`.
    """

    axis: u8
    may_step: u8
    steps: u8
    first_lane: u8  # of packets that start at this port
    second_leg_lane: u8  # the lowest lane for a packet that has passed its Tofu waypoint


class Pin(Record):
    """One hop of a pinned route."""

    dst: i32
    port: link


class Attachment(Record):
    """Where a host's port leads, looking through a shared NIC."""

    edge: i32  # a switch, an NVSwitch or another host
    down_port: i32  # of the edge, towards the host
    medium: u8
    is_down: flag


class Forwarder(Record):
    """A node other than a host, in a fabric that is routed by table."""

    column: link  # in the tables; none inside a server
    uplink: link  # of a shared NIC
    is_storage: flag


def _empty(dtype: type = np.int32) -> Any:
    return field(default_factory=lambda: new_table(dtype, 0) if issubclass(dtype, Record) else np.zeros(0, dtype))


@dataclass(frozen=True)
class Routes:
    method: Method
    turns: np.ndarray  # by port
    lanes: int = 1  # as many as keep the routes free of deadlock

    branches: np.ndarray = _empty(Branch)  # by node

    axes: np.ndarray = _empty(Axis)
    coordinates: np.ndarray = _empty()  # by node and axis
    axis_ports: np.ndarray = _empty()  # by node, axis and direction, upwards first
    packed_coordinates: np.ndarray = _empty(np.int64)  # by node; the axis that routes take first has the lowest bits
    bit_axes: np.ndarray = _empty()  # the axis of each of those bits

    # Hosts that hang off the same switches share a group, so that no table grows as hosts squared.
    attachments: np.ndarray = _empty(Attachment)  # by port, for the hosts' ports
    forwarders: np.ndarray = _empty(Forwarder)  # by node, from the first after the hosts
    host_groups: np.ndarray = _empty()  # by host: on the network, and on a separate storage network
    distances: np.ndarray = _empty(np.uint16)  # by group and switch, in links to the group's nearest switch
    hop_sets: np.ndarray = _empty()  # by group and switch: where in `hop_ports` the next hops are
    hop_ports: np.ndarray = _empty()  # runs of a count, then that many ports

    @property
    def columns(self) -> int:
        return int((self.forwarders["column"] != NONE).sum())

    @property
    def tables(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.type is np.ndarray}
