"""Who shares links with whom at the moment, and what fair sharing would cost each.

That is no model of the fabric. It only sorts instances by their neighbours: the samples say how fast each sort goes.
"""

from fabric.engine.timeline.kernels.paces import NEAR, rate_per_ps
from fabric.engine.timeline.kernels.rows import schedule
from fabric.engine.timeline.state import (
    FULL_LOAD,
    REPLAYED,
    REVIEW,
    SIMULATED,
    Instance,
    Load,
    Pattern,
    Timeline,
    Usage,
)
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

_SETTLING = 0.7  # of the way to its first member's finish, a replay's contention is known well enough to pick a sample
_CROWDED_LOAD = 3 * FULL_LOAD // 4  # from here on a link has queues and marks, though fair sharing slows nobody


@kernel
def link_loads(sim: Timeline, pattern: Pattern) -> None:
    """Its first instance opens."""
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        load = sim.loads[at]
        link = sim.links[load.port]
        if link.first_load != NONE:
            sim.loads[link.first_load].previous = at
        load.previous, load.next, link.first_load = NONE, link.first_load, at


@kernel
def unlink_loads(sim: Timeline, pattern: Pattern) -> None:
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        load = sim.loads[at]
        if load.previous == NONE:
            sim.links[load.port].first_load = load.next
        else:
            sim.loads[load.previous].next = load.next
        if load.next != NONE:
            sim.loads[load.next].previous = load.previous


@kernel
def change_load(sim: Timeline, pattern: Pattern, active: int, simulated: int) -> None:
    """So many more of its instances are active, and simulated."""
    pattern.active += active
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        load = sim.loads[at]
        sim.links[load.port].offered += active * load.share
        for place in range(load.port * sim.progress.levels, _place_of(sim, pattern, load) + 1):
            _add(sim.usages[place], load, pattern.duty, active)
            _add(sim.simulated_usages[place], load, pattern.duty, simulated)
    _find_contention(sim, pattern)
    changed = list_neighbours(sim, pattern, active < 0)
    while changed != NONE:
        _find_contention(sim, sim.patterns[changed])
        changed = int(sim.patterns[changed].next_changed)


@inline
def _place_of(sim: Timeline, pattern: Pattern, load: Load) -> int:
    return load.port * sim.progress.levels + pattern.level


@inline
def _add(usage: Usage, load: Load, duty: float, instances: int) -> None:
    usage.load += instances * int(load.share * duty)
    usage.connections += instances * int(load.connections * duty * FULL_LOAD)


@kernel
def list_neighbours(sim: Timeline, pattern: Pattern, has_left: bool) -> int:
    """The other active patterns with which it crowds a link, or did. Returns the first; `next_changed` leads on."""
    sim.progress.stamp += 1
    pattern.stamp, first = sim.progress.stamp, NONE
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        link = sim.links[sim.loads[at].port]
        other = int(link.first_load) if link.offered + has_left * sim.loads[at].share > _CROWDED_LOAD else NONE
        while other != NONE:
            neighbour = sim.patterns[sim.loads[other].pattern]
            if neighbour.active and neighbour.stamp != pattern.stamp:
                neighbour.stamp, neighbour.next_changed, first = pattern.stamp, first, int(sim.loads[other].pattern)
            other = int(sim.loads[other].next)
    return first


@kernel
def _find_contention(sim: Timeline, pattern: Pattern) -> None:
    most, most_seen, most_unseen = 1.0, 1.0, 0
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads * (pattern.active > 0)):
        load = sim.loads[at]
        if load.connections:
            place = _place_of(sim, pattern, load)
            usage, seen = sim.usages[place], sim.simulated_usages[place]
            most = max(most, _slowdown(usage, load, pattern.duty))
            most_seen = max(most_seen, _slowdown(seen, load, pattern.duty))
            most_unseen = max(most_unseen, (usage.load - seen.load) * (usage.load > _CROWDED_LOAD))
    contention, seen_contention = 1 - 1 / most, 1 - 1 / most_seen
    unseen_load = most_unseen / FULL_LOAD * (contention - seen_contention <= NEAR)
    is_same = contention == pattern.contention and seen_contention == pattern.seen_contention
    if is_same and unseen_load == pattern.unseen_load:
        return
    index = int(pattern.first_instance)
    while index != NONE:
        catch_up(sim, sim.instances[index])
        index = int(sim.instances[index].next_of_pattern)
    is_sooner, pattern.unseen_load = contention < pattern.contention, unseen_load
    pattern.contention, pattern.seen_contention, index = contention, seen_contention, int(pattern.first_instance)
    while index != NONE and is_sooner:
        if sim.instances[index].state == REPLAYED:
            expect_finish(sim, index)
        index = int(sim.instances[index].next_of_pattern)


@inline
def _slowdown(usage: Usage, load: Load, duty: float) -> float:
    """It gets its connections' share of the link, or all that the others leave if that is more.

    Its own load counts in full even if latency bounds it, since others' queues then delay it.
    """
    others = max(usage.connections - int(load.connections * duty * FULL_LOAD), 0) / FULL_LOAD
    left = FULL_LOAD - max(usage.load - int(load.share * duty), 0)
    return load.share / max(FULL_LOAD * load.connections / (load.connections + others), left)


@kernel
def catch_up(sim: Timeline, instance: Instance) -> None:
    """To the present, at the contention that has held since it was last brought up to date."""
    pattern, elapsed_ps = sim.patterns[instance.pattern], sim.handover.now_ps - instance.updated_ps
    if not instance.is_active or elapsed_ps <= 0:
        return
    instance.updated_ps = sim.handover.now_ps
    instance.contended_ps += elapsed_ps * pattern.contention
    if instance.state == SIMULATED:
        sample = sim.samples[instance.sample]
        sample.contended_ps += elapsed_ps * pattern.contention
        sample.seen_ps += elapsed_ps * pattern.seen_contention
        sample.unseen_ps += elapsed_ps * pattern.unseen_load
    elif instance.state == REPLAYED:
        instance.progress += elapsed_ps * replay_rate(sim, instance)


@inline
def replay_rate(sim: Timeline, instance: Instance) -> float:
    pattern = sim.patterns[instance.pattern]
    return rate_per_ps(sim.paces[pattern.pace], sim.samples[instance.sample], pattern.contention)


@inline
def until_next_finish_ps(sim: Timeline, instance: Instance) -> int:
    """Of a replay that is up to date: until it settles, or its next member finishes. Below zero if that is overdue."""
    sample = sim.samples[instance.sample]
    lead_ps = sample.end_ps - sim.finishes[sample.finishes_at + instance.next_finish].time_ps
    goal = 1 - lead_ps / sample.time_ps
    goal = goal if instance.is_settled else instance.progress_before + _SETTLING * (goal - instance.progress_before)
    return round((goal - instance.progress) / replay_rate(sim, instance))


@kernel
def expect_finish(sim: Timeline, index: int) -> None:
    """A review that comes too early just sets another."""
    instance = sim.instances[index]
    due_ps = sim.handover.now_ps + max(until_next_finish_ps(sim, instance), 0)
    if due_ps < instance.review_ps:
        instance.review_ps = due_ps
        schedule(sim, due_ps, REVIEW, index)
