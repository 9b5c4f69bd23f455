"""The links that a job uses, and the most that two jobs could cost each other there.

That is no model of the fabric. It only says who must be measured together, and how soon.
"""

from typing import NamedTuple

import numpy as np

from fabric.results.record import RunRecord
from fabric.topology.fabric import Fabric, Medium

_ACK_SHARE = 0.1  # a port that carries less than this of what comes the other way is taken to carry only ACKs
_SAFETY = 2  # for what a policy loses beyond its fair share
_SAME_PERIOD = 0.01


class Footprint(NamedTuple):
    """Of a job alone."""

    ports: np.ndarray  # that carry its data, but for its own NVLink
    utilizations: np.ndarray  # by those
    waiting: float | None  # the share of its time in which it waits for the fabric; None if it only loads data there


def footprint_of(record: RunRecord, fabric: Fabric, waiting: float | None) -> Footprint:
    """A run with reducers has further links, so ports are matched by link and direction."""
    ports, theirs = fabric.ports, record.fabric.ports
    channels, their_channels = (2 * each.link + (np.arange(len(each)) > each.peer) for each in (ports, theirs))
    busy_ps, sent_bytes = (
        np.bincount(their_channels, record.outcome.ports[name])[channels] for name in ("busy_ps", "sent_bytes")
    )
    hosts = record.program.ranks["host"]
    is_private = (ports.medium == Medium.NVLINK) & (np.isin(ports.node, hosts) | np.isin(ports.peer_node, hosts))
    used = np.flatnonzero((sent_bytes > _ACK_SHARE * sent_bytes[ports.peer]) & ~is_private)
    return Footprint(used, busy_ps[used] / max(record.makespan_ps, 1), waiting)


def are_in_step(one_s: float, other_s: float) -> bool:
    """Whether jobs of those periods may meet in every iteration, or in none."""
    return abs(one_s / other_s - 1) < _SAME_PERIOD


class Sharing(NamedTuple):
    """Of one job with another."""

    ports: np.ndarray
    harm: float  # the most that the other could cost it, as a share of its time
    is_in_step: bool


def sharing_of(own: Footprint, other: Footprint, is_in_step: bool) -> Sharing:
    ports, mine, theirs = np.intersect1d(own.ports, other.ports, assume_unique=True, return_indices=True)
    using, taken = np.maximum(own.utilizations[mine], own.waiting or 0), other.utilizations[theirs]
    meeting = np.minimum(using, taken) if is_in_step else using * taken
    return Sharing(ports, _SAFETY * float(meeting.max(initial=0)), is_in_step)
