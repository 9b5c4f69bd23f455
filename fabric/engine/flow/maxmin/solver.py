"""Fills the links like water, but only where the answer may differ from the last.

All rates rise together, and a link that fills up fixes those of its flows. A link is *opened*, to be filled anew, when
it was touched, or when one of its flows turns out to have a new rate. Any other link fills at its old level, so it is
only *watched* if an open link has one of its flows, and otherwise never looked at.
"""

from fabric.engine.core.heap import first_key, pop, push, size_of
from fabric.engine.flow.maxmin.changes import first_crossing, set_bottleneck
from fabric.engine.flow.maxmin.state import Flow, Link, Sharing
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

_SAME = 1e-10  # rates that differ by this share differ only by rounding
_KEYS_PER_BPS, _LAST_KEY = 1024.0, 2.0**61


@kernel
def solve(sharing: Sharing, may_pause: bool) -> bool:
    """Returns False if it paused for Python. Call it again then, with no change in between."""
    progress = sharing.progress
    if not progress.is_solving:
        progress.round, progress.water_bps, progress.changed_flows, progress.steps = progress.round + 1, 0.0, 0, 0
    progress.is_solving = True
    while not (sharing.status.must_return and may_pause):
        if progress.steps < progress.new_flows:
            _begin_flow(sharing, sharing.new_flows[progress.steps])
        elif progress.steps < progress.new_flows + progress.touched_links:
            _begin_link(sharing, sharing.touched_links[progress.steps - progress.new_flows])
        elif size_of(sharing.levels):
            key = first_key(sharing.levels)
            _reach(sharing, pop(sharing.levels), key)
        else:
            progress.is_solving, progress.new_flows, progress.touched_links = False, 0, 0
            return True
        progress.steps += 1
    return False


@inline
def _begin_flow(sharing: Sharing, index: int) -> None:
    flow = sharing.flows[index]
    flow.is_new = False
    if flow.is_running and not _fix_if_alone(sharing, index):
        _open_links_of(sharing, flow)


@inline
def _begin_link(sharing: Sharing, index: int) -> None:
    sharing.links[index].is_touched = False
    if _may_matter(sharing, index):
        _open(sharing, index)


@inline
def _fix_if_alone(sharing: Sharing, index: int) -> bool:
    flow, rate_bps, bottleneck = sharing.flows[index], float("inf"), NONE
    for at in range(flow.first_crossing, flow.first_crossing + flow.crossings):
        crossing = sharing.crossings[at]
        link = sharing.links[crossing.link]
        if link.crossings > 1:
            return False
        if link.capacity_bps < rate_bps * crossing.share:
            rate_bps, bottleneck = link.capacity_bps / crossing.share, crossing.link
    flow.round, sharing.links[bottleneck].level_bps = sharing.progress.round, rate_bps
    _change(sharing, index, bottleneck)
    return True


@kernel
def _open_links_of(sharing: Sharing, flow: Flow) -> None:
    """Of those that it has to itself, only the tightest can matter."""
    tightest, least_bps = NONE, float("inf")
    for at in range(flow.first_crossing, flow.first_crossing + flow.crossings):
        crossing = sharing.crossings[at]
        link = sharing.links[crossing.link]
        if link.crossings > 1:
            if not _is_open(sharing, link):
                _open(sharing, crossing.link)
        elif link.capacity_bps < least_bps * crossing.share:
            tightest, least_bps = crossing.link, link.capacity_bps / crossing.share
    if tightest != NONE:
        _open(sharing, tightest)


@inline
def _may_matter(sharing: Sharing, index: int) -> bool:
    """A touched link does if it is overloaded, or no longer full though it limits flows."""
    link, load_bps, at = sharing.links[index], 0.0, first_crossing(sharing, index)
    if _is_open(sharing, link):
        return False
    while at != NONE:
        load_bps += sharing.crossings[at].share * sharing.flows[sharing.crossings[at].flow].rate_bps
        at = sharing.crossings[at].next
    return load_bps > link.capacity_bps * (1 + _SAME) or (
        link.limited > 0 and load_bps < link.capacity_bps * (1 - _SAME)
    )


@kernel
def _open(sharing: Sharing, index: int) -> None:
    link, progress = sharing.links[index], sharing.progress
    if _is_open(sharing, link):
        return
    link.round, link.is_open, link.is_passed = progress.round, True, False
    spare_bps, rising_share, rising, at = link.capacity_bps, 0.0, 0, first_crossing(sharing, index)
    while at != NONE:
        crossing = sharing.crossings[at]
        flow, at = sharing.flows[crossing.flow], crossing.next
        if _is_fixed(sharing, flow):
            spare_bps -= crossing.share * flow.rate_bps
            continue
        rising_share, rising = rising_share + crossing.share, rising + 1
        if flow.bottleneck != NONE and sharing.links[flow.bottleneck].round != progress.round:
            watched = sharing.links[flow.bottleneck]
            watched.round, watched.is_open = progress.round, False
            push(sharing.levels, _key_of(watched.level_bps), flow.bottleneck)
    link.spare_bps, link.rising_share, link.rising = spare_bps, rising_share, rising
    if rising:
        push(sharing.levels, _key_of(_next_level_bps(sharing, link)), index)


@inline
def _reach(sharing: Sharing, index: int, key: int) -> None:
    """The water has come to the level at which the link was due, which can only have risen since."""
    link, progress = sharing.links[index], sharing.progress
    if not link.is_open:
        progress.water_bps = max(progress.water_bps, link.level_bps)
        _fill(sharing, index)
    elif link.rising:
        level_bps, full_bps = _next_level_bps(sharing, link), _full_bps(sharing, link)
        if _key_of(level_bps) > key:
            push(sharing.levels, _key_of(level_bps), index)
            return
        progress.water_bps = max(progress.water_bps, level_bps)
        if full_bps > level_bps * (1 + _SAME):
            _release(sharing, index)
            push(sharing.levels, _key_of(full_bps), index)
            return
        if abs(full_bps - link.level_bps) > _SAME * full_bps:
            link.level_bps = full_bps
        _fill(sharing, index)


@kernel
def _release(sharing: Sharing, index: int) -> None:
    """The link is not full at its old level, so the flows that it held there rise on."""
    sharing.links[index].is_passed, at = True, first_crossing(sharing, index)
    while at != NONE:
        flow, at = sharing.flows[sharing.crossings[at].flow], sharing.crossings[at].next
        if flow.bottleneck == index and flow.round != sharing.progress.round:
            set_bottleneck(sharing, flow, NONE)
            _open_links_of(sharing, flow)


@kernel
def _fill(sharing: Sharing, index: int) -> None:
    """Fix the link's flows at its level; if it is only watched, those that it limits."""
    full, at = sharing.links[index], first_crossing(sharing, index)
    level_bps = full.level_bps
    while at != NONE:
        number, at = sharing.crossings[at].flow, sharing.crossings[at].next
        flow = sharing.flows[number]
        if _is_fixed(sharing, flow) or not (full.is_open or flow.bottleneck == index):
            continue
        is_slowed = flow.bottleneck != NONE and level_bps < flow.rate_bps * (1 - _SAME)
        for own in range(flow.first_crossing, flow.first_crossing + flow.crossings if is_slowed else 0):
            if sharing.links[sharing.crossings[own].link].limited:  # others may take what it gives up
                _open(sharing, sharing.crossings[own].link)
        for own in range(flow.first_crossing, flow.first_crossing + flow.crossings):
            crossing = sharing.crossings[own]
            link = sharing.links[crossing.link]  # harmless unless it is open, since opening counts afresh
            link.spare_bps -= crossing.share * level_bps
            link.rising_share -= crossing.share
            link.rising -= 1
        flow.round = sharing.progress.round
        if flow.bottleneck != index or flow.rate_bps != level_bps:
            _change(sharing, number, index)


@inline
def _change(sharing: Sharing, index: int, bottleneck: int) -> None:
    flow = sharing.flows[index]
    set_bottleneck(sharing, flow, bottleneck)
    flow.rate_bps = sharing.links[bottleneck].level_bps
    sharing.changed_flows[sharing.progress.changed_flows] = index
    sharing.progress.changed_flows += 1


@inline
def _is_open(sharing: Sharing, link: Link) -> bool:
    return link.round == sharing.progress.round and link.is_open


@inline
def _is_fixed(sharing: Sharing, flow: Flow) -> bool:
    """A flow that the water has passed without a word keeps its rate."""
    progress = sharing.progress
    return flow.round == progress.round or (
        flow.bottleneck != NONE and flow.rate_bps < progress.water_bps * (1 - 4 * _SAME) - 1 / _KEYS_PER_BPS
    )


@inline
def _full_bps(sharing: Sharing, link: Link) -> float:
    return max(link.spare_bps / link.rising_share, sharing.progress.water_bps)


@inline
def _next_level_bps(sharing: Sharing, link: Link) -> float:
    full_bps = _full_bps(sharing, link)
    return min(full_bps, link.level_bps) if link.limited and not link.is_passed else full_bps


@inline
def _key_of(level_bps: float) -> int:
    return int(min(level_bps * _KEYS_PER_BPS, _LAST_KEY))
