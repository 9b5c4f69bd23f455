"""What a reader finds in a file: named nodes, the cables between them, its guesses, and the file's contradictions."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fabric.inputs.units import PS_PER_S, format_rate, format_time


class End(NamedTuple):
    node: str
    port: str | None = None

    def __str__(self) -> str:
        return self.node if self.port is None else f"{self.node} port {self.port}"


@dataclass(slots=True)
class Cable:
    line: int
    near: End
    far: End
    rate_bps: float | None = None
    delay_ps: int | None = None


@dataclass
class Listing:
    hosts: list[str] = field(default_factory=list)
    switches: list[str] = field(default_factory=list)
    cables: list[Cable] = field(default_factory=list)
    lines: dict[str, int] = field(default_factory=dict)  # where nodes are defined, if not just by their cables
    counts: dict[str, int] = field(default_factory=dict)  # for `inspect`
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why it cannot be run
    how_to_connect: str = "add a link between them, or remove a part"


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few of many names."""
    return ", ".join(name[:100] for name in names[:most]) + (
        f" and {len(names) - most:,} more" if len(names) > most else ""
    )


def in_natural_order(names: Iterable[str]) -> list[str]:
    """So that node2 comes before node10."""
    return sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name))


def each_once(listed: Iterable[Cable], problems: list[str]) -> list[Cable]:
    """Cables may be listed from one end or from both. They are matched by port, or else by direction."""
    cables: list[Cable] = []
    plugged: dict[End, Cable] = {}
    unanswered: dict[tuple[str, str], deque[Cable]] = defaultdict(deque)
    for cable in listed:
        known = plugged.get(cable.near) or plugged.get(cable.far)
        if known is None and (waiting := unanswered.get((cable.far.node, cable.near.node))):
            known = waiting.popleft() if _fits(waiting[0], _reversed(cable)) else None
        same = known and next((way for way in (cable, _reversed(cable)) if _fits(known, way)), None)
        if known and same:
            _merge(known, same, problems)
        else:
            cables.append(known := replace(cable))
            if cable.far.port is None:
                unanswered[cable.near.node, cable.far.node].append(known)
        for end in (known.near, known.far):
            if end.port is not None and (other := plugged.setdefault(end, known)) is not known:
                problems.append(_cabled_twice(other, cable))
    return cables


def _reversed(cable: Cable) -> Cable:
    return Cable(cable.line, cable.far, cable.near, cable.rate_bps, cable.delay_ps)


def _fits(one: Cable, other: Cable) -> bool:
    return all(
        this.node == that.node and (this.port == that.port or None in (this.port, that.port))
        for this, that in ((one.near, other.near), (one.far, other.far))
    )


def _merge(known: Cable, again: Cable, problems: list[str]) -> None:
    def disagree(here: str, there: str) -> None:
        link = f"the link between {known.near} and {known.far}"
        problems.append(f"line {again.line}: {link} has {here} here, but {there} on line {known.line}; correct one")

    if known.rate_bps is None:
        known.rate_bps = again.rate_bps
    elif again.rate_bps is not None and again.rate_bps != known.rate_bps:
        disagree(f"a rate of {format_rate(again.rate_bps)}", format_rate(known.rate_bps))
    if known.delay_ps is None:
        known.delay_ps = again.delay_ps
    elif again.delay_ps is not None and again.delay_ps != known.delay_ps:
        disagree(f"a delay of {format_time(again.delay_ps / PS_PER_S)}", format_time(known.delay_ps / PS_PER_S))
    known.near = again.near if known.near.port is None else known.near
    known.far = again.far if known.far.port is None else known.far


def _cabled_twice(known: Cable, cable: Cable) -> str:
    if cable.near.port is None or cable.near not in (known.near, known.far):
        cable = _reversed(cable)
    first_peer = known.far if known.near == cable.near else known.near
    return (
        f"line {cable.line}: {cable.near} is cabled to {cable.far} here, "
        f"but to {first_peer} on line {known.line}; correct one"
    )
