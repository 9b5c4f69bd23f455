"""An N-dimensional torus or mesh of hosts that forward, routed in dimension order with a dateline on each ring."""

import math
from dataclasses import replace

import numpy as np

from fabric.jit.records import NONE, new_table
from fabric.scenario.section import rate_bps, time_ps
from fabric.scenario.topologies import TOFU_UNIT, Tofu, Torus
from fabric.topology.fabric import HOST_TIER, Fabric, check_fabric_fits, join
from fabric.topology.routes import Axis, Method, Routes, Turn

SHORTEST_RING = 3  # an axis of 2 has a single link
_SHORTEST_RING_WITH_TRANSIT = 4
_X, _Y, _Z, _A, _B, _C = range(6)


def tofu(spec: Tofu) -> Fabric:
    wrap = spec.wrap if isinstance(spec.wrap, list) else [spec.wrap] * len(spec.shape)
    links = {"link_rate": spec.link_rate, "link_delay": spec.link_delay}
    grid = Torus(shape=[*spec.shape, *TOFU_UNIT], wrap=[*wrap, False, True, False], **links)
    fabric = torus(grid, [_X, _Y, _Z, _A, _C, _B])
    # A packet crosses a, b and c before X, Y and Z and again after them, so the second crossing has its own lane.
    fabric.routes.turns["second_leg_lane"] = fabric.routes.turns["axis"] >= _A
    routes = replace(fabric.routes, method=Method.TOFU, lanes=2)
    return replace(fabric, routes=routes, interfaces=spec.interfaces, longest_path=fabric.longest_path + len(TOFU_UNIT))


def torus(spec: Torus, axis_order: list[int] | None = None) -> Fabric:
    hosts = math.prod(spec.shape)
    axes = new_table(Axis, len(spec.shape))
    axes["size"] = spec.shape
    axes["wraps"] = np.logical_and(
        spec.kind == "torus" if spec.wrap is None else spec.wrap, axes["size"] >= SHORTEST_RING
    )
    lengths = zip(spec.shape, axes["wraps"].tolist(), strict=True)
    check_fabric_fits(hosts, sum(hosts // size * (size - 1 + wraps) for size, wraps in lengths))
    coordinates = np.stack(np.unravel_index(np.arange(hosts), spec.shape), axis=1)
    order = axis_order or list(range(len(axes)))
    bits = np.array([(spec.shape[axis] - 1).bit_length() for axis in order])
    axes["shift"][order], axes["mask"][order] = np.cumsum(bits) - bits, (1 << bits) - 1
    grid = np.arange(hosts).reshape(spec.shape)
    upwards = np.stack([np.roll(grid, -1, axis).ravel() for axis in range(len(axes))], axis=1)

    # Each link leads upwards along an axis from its first end.
    at_top = coordinates == axes["size"] - 1
    node, link_axis = np.nonzero(~at_top | axes["wraps"])
    ports = join(
        hosts, np.stack([node, upwards[node, link_axis]], axis=1), rate_bps(spec.link_rate), time_ps(spec.link_delay)
    )
    axis, downwards = link_axis[ports.link], ports.node != node[ports.link]
    axis_ports = np.full((hosts, len(axes), 2), NONE, np.int32)
    axis_ports[ports.node, axis, downwards.astype(int)] = np.arange(len(ports))

    is_dateline = (at_top[node, link_axis] & (axes["size"][link_axis] >= _SHORTEST_RING_WITH_TRANSIT))[ports.link]
    turns = new_table(Turn, len(ports))
    turns["axis"], turns["may_step"], turns["steps"], turns["first_lane"] = axis, 1, is_dateline, is_dateline
    routes = Routes(
        Method.TORUS,
        turns,
        lanes=1 + bool(is_dateline.any()),
        axes=axes,
        coordinates=coordinates.astype(np.int32).ravel(),
        axis_ports=axis_ports.ravel(),
        packed_coordinates=(coordinates << axes["shift"]).sum(axis=1),
        bit_axes=np.repeat(order, bits).astype(np.int32),
    )
    longest_path = int(np.where(axes["wraps"], axes["size"] // 2, axes["size"] - 1).sum())
    return Fabric({HOST_TIER: hosts}, ports, routes, longest_path, hosts_forward=True)
