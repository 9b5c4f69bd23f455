"""How a fabric routes. The engine's `routing` kernels read these tables; a method leaves the others' empty."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from fabric.native.records import Record, flag, i32, i64, new_table, u8

MAX_LANES = 7  # Ethernet's eight priorities, less the one for ACKs
HOST_RECIPROCAL_BITS = 40  # exact for up to 2^20 hosts
UNREACHABLE = 2**16 - 1


class Method(IntEnum):
    TREE = 0  # up any link until the destination is below, then down
    TORUS = 1  # dimension order
    TABLE = 2  # any shortest path


class Branch(Record):
    """A node of a tree. Its first ports lead down to consecutive hosts, and the rest lead up."""

    first_host: i32
    hosts: i32
    down_ports: i32
    reciprocal: i64  # of the number of hosts under a port, to divide by multiplying


class Axis(Record):
    size: i32
    wraps: flag


class Turn(Record):
    """A port's part in the rule that moves a packet to the next lane, which breaks cycles of buffers.

    A packet keeps its lane along an axis and starts the next axis in lane 0. It moves up a lane when it comes in
    by a port with `may_step` and leaves by one with `steps`.
    """

    axis: u8
    may_step: u8
    steps: u8
    first_lane: u8  # of packets that start at this port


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

    # Hosts that hang off the same switches share a group, so that no table grows as hosts squared.
    host_groups: np.ndarray = _empty()
    distances: np.ndarray = _empty(np.uint16)  # by group and switch, in links to the group's nearest switch
    hop_sets: np.ndarray = _empty()  # by group and switch: where in `hop_ports` the next hops are
    hop_ports: np.ndarray = _empty()  # runs of a count, then that many ports
