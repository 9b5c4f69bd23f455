"""Reads the ports' short lists: what filled their queues, and whose pause trees they were in."""

import numpy as np

from fabric.engine.packet.tails import state as tails
from fabric.engine.packet.tails.slowest import Columns
from fabric.jit.records import NONE


def fillers(arrays: Columns) -> tuple[Columns, Columns]:
    """By flow and by owner, each one's share of the bytes that stood in a port's queue, weighted by their wait."""
    counts = arrays["counts"].reshape(-1, tails.COUNTS_PER_PORT)
    totals = counts["amount"][:, tails.OWNERS_AT :][:, : tails.OWNER_COUNTS].sum(axis=1)
    port, key, amount = _entries(counts, tails.FLOWS_AT, tails.FLOW_COUNTS)
    rank, dst = np.divmod(key, 1 << tails.HOST_BITS)
    flows = {"port": port, "rank": rank, "dst": dst, "share": np.minimum(amount / totals[port], 1)}
    port, key, amount = _entries(counts, tails.OWNERS_AT, tails.OWNER_COUNTS)
    return flows, {"port": port, "owner": key, "share": amount / totals[port]}


def pause_trees(arrays: Columns, end_ps: int) -> Columns:
    """How long each root held each port. Lanes are added up."""
    counts, stalls = arrays["counts"].reshape(-1, tails.COUNTS_PER_PORT), arrays["stalls"]
    lanes, last = arrays["settings"]["lanes"][0], np.flatnonzero(stalls["uncounted_ps"])
    lasting = np.flatnonzero(stalls["is_stalled"] & (stalls["since_ps"] < end_ps))
    sources = [
        _entries(counts, tails.ROOTS_AT, tails.ROOT_COUNTS),
        (last // lanes, stalls["root"][last], stalls["uncounted_ps"][last]),
        (lasting // lanes, _lasting_roots(arrays, lasting // lanes), end_ps - stalls["since_ps"][lasting]),
    ]
    ports, roots, times_ps = map(np.concatenate, zip(*sources, strict=True))
    pairs, which = np.unique(roots * len(counts) + ports, return_inverse=True)
    paused_ps = np.bincount(which, times_ps).astype(np.int64)
    return {"root": pairs // len(counts), "port": pairs % len(counts), "paused_ps": paused_ps}


def _entries(counts: np.ndarray, first: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ports, keys and the amounts that are surely theirs."""
    lists = counts[:, first : first + size]
    port, place = np.nonzero(lists["amount"])
    entries = lists[port, place]
    return port, entries["key"], entries["amount"] - entries["inherited"]


def _lasting_roots(arrays: Columns, stalled: np.ndarray) -> np.ndarray:
    """No signal has ended these stalls, so follow each to the port that most of its packets wait for."""
    ports, onward = arrays["ports"], _onward_ports(arrays) if len(stalled) else {}
    is_stalled, roots = set(stalled.tolist()), []
    for port in stalled.tolist():
        path: list[int] = []
        while port in is_stalled and port in onward and not ports["stormed"][port] and port not in path:
            path.append(port)
            port = onward[port]
        if port in path:  # a deadlock goes by the first port of its cycle
            port = min(path[path.index(port) :])
        elif port not in is_stalled:  # between two stalls of its own, perhaps
            port = _recent_root(arrays, port)
        roots.append(port)
    return np.array(roots, np.int64)


def _onward_ports(arrays: Columns) -> dict[int, int]:
    """By port: the next that most of its queued packets wait for."""
    peers, queued, slots = arrays["ports"]["peer"].astype(np.int64), arrays["queued"], arrays["lanes"]["first_queued"]
    waited_for, seen = np.arange(len(slots)) // arrays["settings"]["lanes"][0], []
    while len(slots):
        slots, waited_for = slots[slots != NONE], waited_for[slots != NONE]
        came_by = queued["subject"][slots]
        seen.append((peers[came_by] * len(peers) + waited_for)[came_by != NONE])
        slots = queued["next"][slots]
    pairs, packets = np.unique(np.concatenate(seen), return_counts=True)
    return dict(divmod(pair, len(peers)) for pair in pairs[np.argsort(packets, kind="stable")].tolist())


def _recent_root(arrays: Columns, port: int) -> int:
    lanes = int(arrays["settings"]["lanes"][0])
    for at in range(port * lanes, (port + 1) * lanes):
        head, stall = arrays["lanes"]["first_queued"][at], arrays["stalls"][at]
        if head != NONE and arrays["queued"]["due_ps"][head] < stall["ended_ps"]:
            return int(stall["root"])
    return port
