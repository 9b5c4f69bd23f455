"""Arithmetic on a pass: who its peers are, and which bytes of the buffer each of its pieces holds."""

import math

from fabric.engine.core.executor.state import Subchannel, Work
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE
from fabric.workload.program import Op
from fabric.workload.schedule import Pass, Protocol


@inline
def lag_of(leg: Pass, protocol: Protocol, subchannel: Subchannel) -> int:
    """How many pieces a pass sends before it takes its first. A bundle passes on nothing that it takes."""
    if leg.bundled:
        return min(subchannel.run_pieces, protocol.slots // 2)
    return protocol.slices if leg.chunks > 1 else 0


@inline
def _slices(leg: Pass, protocol: Protocol) -> int:
    return protocol.slices if leg.chunks > 1 else 1


@kernel
def peer_of(work: Work, op: Op, subchannel: Subchannel, nth: int) -> tuple[int, int]:
    """The member, and its pass. Targets are counted first, then sources."""
    leg = work.passes[subchannel.at]
    if not leg.shift:
        return int(work.peers[leg.peers_at + nth].member), int(work.peers[leg.peers_at + nth].meets)
    shift = leg.shift + subchannel.lap * leg.laps_apart + nth
    return (op.member + (shift if leg.targets else -shift)) % op.members, int(work.peers[leg.peers_at].meets)


@kernel
def count_pieces(work: Work, op: Op, subchannel: Subchannel) -> int:
    """For each peer. It is the same at both ends."""
    leg, protocol = work.passes[subchannel.at], work.protocols[op.protocol]
    rounds = 1
    if leg.is_pipelined:
        chunk_bytes = -(-op.size_bytes // leg.all_units) * (leg.units // leg.chunks) * max(leg.bundled, 1)
        if leg.shift:
            chunk_bytes = _direct_share(work, op, subchannel, 0)[1]
        most_bytes = protocol.chunk_bytes if leg.chunks > 1 else protocol.piece_bytes
        rounds = min(max(-(-chunk_bytes // most_bytes), 1), protocol.most_pieces)
    return rounds * leg.turns * _slices(leg, protocol)


@inline
def keep_share(work: Work, op: Op, subchannel: Subchannel, share: float) -> None:
    """A share of a pass is the fewest of its first pieces that hold it, so that they stay about as large."""
    slices = _slices(work.passes[subchannel.at], work.protocols[op.protocol])
    subchannel.run_pieces = math.ceil(subchannel.pieces // slices * share) * slices
    subchannel.scale = share * subchannel.pieces / subchannel.run_pieces


@inline
def run_bytes(subchannel: Subchannel, size_bytes: int) -> int:
    return size_bytes if subchannel.scale == 1 else round(size_bytes * subchannel.scale)


@kernel
def cut_piece(work: Work, op: Op, subchannel: Subchannel, piece: int, nth: int) -> tuple[int, int]:
    """Its offset in the buffer, and its size. A bundle's offset is that of its first chunk."""
    start, size_bytes = cut_chunk(work, op, subchannel, piece, nth, 0)
    for later in range(1, work.passes[subchannel.at].bundled):
        size_bytes += cut_chunk(work, op, subchannel, piece, nth, later)[1]
    return start, size_bytes


@kernel
def cut_chunk(work: Work, op: Op, subchannel: Subchannel, piece: int, nth: int, in_bundle: int) -> tuple[int, int]:
    """The offset and size of what a piece has of one chunk."""
    leg = work.passes[subchannel.at]
    slices = _slices(leg, work.protocols[op.protocol])
    if leg.shift:
        start, size_bytes = _direct_share(work, op, subchannel, nth)
    else:
        units = leg.units // leg.chunks
        chunk = (leg.first_chunk + in_bundle * leg.stride - piece // slices % leg.turns) % leg.chunks
        start, size_bytes = _cut(op.size_bytes, leg.all_units, leg.first_unit + chunk * units, units)
    number = piece // (slices * leg.turns) * slices + piece % slices
    offset, size_bytes = _cut(size_bytes, subchannel.pieces // leg.turns, number, 1)
    if leg.stripes:
        start += offset
        offset, size_bytes = _cut(size_bytes, int(leg.stripes), nth if leg.scatters else int(leg.stripe), 1)
    return start + offset, size_bytes


@kernel
def _direct_share(work: Work, op: Op, subchannel: Subchannel, nth: int) -> tuple[int, int]:
    """What the sender has for the receiver. Uneven splits have no offset."""
    sender, receiver = op, peer_of(work, op, subchannel, nth)[0]
    if not work.passes[subchannel.at].targets:
        sender, receiver = work.ops[work.members[op.members_at + receiver]], int(op.member)
    if sender.splits_at != NONE:
        return 0, work.split_bytes[sender.splits_at + receiver]
    return _cut(sender.size_bytes, op.members, receiver, 1)


@kernel
def _cut(size_bytes: int, parts: int, first: int, count: int) -> tuple[int, int]:
    """The offset and size of a run of even parts, of which the first are a byte longer."""
    each, longer = size_bytes // parts, size_bytes % parts
    return first * each + min(first, longer), count * each + min(max(longer - first, 0), count)
