"""What algorithms are written with, the built-in ones and users' alike."""

import operator
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

Part = tuple[int, int]  # which of how many even parts of the buffer
Place = int | tuple[int, Hashable]  # a member, or a member and the name of one of its strands
Half = Literal["reducescatter", "allgather"] | None
WHOLE = (0, 1)


@dataclass(slots=True, eq=False)
class Leg:
    """A `Pass` in the making."""

    member: int
    part: Part
    channel: int
    is_pipelined: bool
    chunks: int = 1
    first_chunk: int = 0
    turns: int = 1
    shift: int = 0
    laps_apart: int = 0
    fan: int = 1  # of an all-to-all: how many peers the one that is listed stands for
    targets: list["Leg"] = field(default_factory=list)
    sources: list["Leg"] = field(default_factory=list)
    number: int = 0

    def feed(self, other: "Leg") -> None:
        self.targets.append(other)
        other.sources.append(self)


class Rings(NamedTuple):
    """Rings of one length that have every member once between them."""

    lines: np.ndarray  # members, by ring and place
    parts: np.ndarray  # by ring
    all_parts: int
    half: Half
    channel: int


class Group:
    """The members of one collective, numbered from 0. Each call adds to what they do.

    A member does its part of the calls in order. But its channels run side by side, each on connections of its own,
    and so do the strands of a channel: write `(member, name)` in place of a member to give it a further strand.
    """

    def __init__(self, size: int, root: int, servers: Sequence[Sequence[int]]) -> None:
        self.size, self.root, self.servers = size, root, servers
        self._strands: dict[tuple[int | None, int, Hashable], list[Leg]] = {}  # None is every member
        self._reducers: list[int] = []
        self._rings: list[Rings] = []  # channel by channel; for vast groups, in place of any other call

    def ring(
        self,
        members: Sequence[Place],
        part: Part = WHOLE,
        half: Half = None,
        channel: int = 0,
    ) -> None:
        """An allreduce round the members, or half of one. Between halves, the i-th holds the part's i-th chunk."""
        if half not in (None, "reducescatter", "allgather"):
            raise ValueError(f'half is {half!r}; give "reducescatter", "allgather" or None')
        count = len(members)
        if count < 2:
            return
        legs = [self._add(member, part, channel, is_pipelined=True) for member in members]
        for place, leg in enumerate(legs):
            leg.chunks, leg.turns = count, (count - 1) * (1 if half else 2)
            leg.first_chunk = (place - (half == "reducescatter")) % count
            leg.feed(legs[(place + 1) % count])

    def pipeline(self, edges: Iterable[tuple[Place, Place]], part: Part = WHOLE, channel: int = 0) -> None:
        """The part flows along the edges in pieces. Each place passes a piece on once all its sources have sent it."""
        legs: dict[Place, Leg] = {}
        for source, target in edges:
            for place in (source, target):
                if place not in legs:
                    legs[place] = self._add(place, part, channel, is_pipelined=True)
            legs[source].feed(legs[target])

    def exchange(self, transfers: Iterable[tuple[Place, Place, Part]], channel: int = 0) -> None:
        """One step of (source, target, part): each member posts its sends whole, and then waits for its receives."""
        sends = [(self._add(source, part, channel, is_pipelined=False), target) for source, target, part in transfers]
        receives: dict[Place, Leg] = {}
        for send, target in sends:
            if target not in receives:
                receives[target] = self._add(target, send.part, channel, is_pipelined=False)
            send.feed(receives[target])

    def _all_to_all(self, channels: int = 0) -> None:
        """With every peer at once, or with one at a time on each channel. All members share these few legs."""
        for channel in range(channels or 1):
            send, receive = (Leg(0, WHOLE, channel, channels > 0, shift=1 + channel) for _ in range(2))
            send.feed(receive)
            for leg, name in ((send, None), (receive, "in" if channels else None)):
                leg.laps_apart, leg.fan = channels, 1 if channels else self.size - 1
                self._strands.setdefault((None, channel, name), []).append(leg)

    def _reducer(self, switch: int) -> int:
        """The member that does sums in that switch."""
        if switch not in self._reducers:
            self._reducers.append(switch)
        return self.size + self._reducers.index(switch)

    def _add(self, place: Place, part: Part, channel: int, is_pipelined: bool) -> Leg:
        member, name = place if isinstance(place, tuple) else (place, None)
        member, (index, count) = operator.index(member), map(operator.index, part)
        if not 0 <= member < self.size + len(self._reducers):
            raise ValueError(f"there is no member {member}; they are 0 to {self.size - 1}")
        if not 0 <= index < count:
            raise ValueError(f"there is no part {index} of {count}; they count from 0")
        leg = Leg(member, (index, count), operator.index(channel), is_pipelined)
        self._strands.setdefault((member, channel, name), []).append(leg)
        return leg
