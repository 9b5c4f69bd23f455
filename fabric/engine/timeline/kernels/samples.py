"""Has the engine simulate an instance, or a share of one, and learns from it."""

from fabric.engine.core.executor.state import OP_PARTS, RUNNING
from fabric.engine.timeline.kernels.clocks import leave_out_replays
from fabric.engine.timeline.kernels.contention import catch_up, change_load, list_neighbours
from fabric.engine.timeline.kernels.instances import is_in, op_of, release, vertex_of
from fabric.engine.timeline.kernels.paces import (
    FEWEST_SAMPLES,
    NEAR,
    add_sample,
    draw,
    is_within,
    rate_per_ps,
)
from fabric.engine.timeline.kernels.rows import append, schedule
from fabric.engine.timeline.kernels.tallies import tally_ports
from fabric.engine.timeline.state import (
    FINISHES,
    MEMBER_BITS,
    PENDING,
    PULL,
    REPLAYED,
    RETRY,
    SAMPLES,
    SIMULATED,
    TALLIES,
    Pace,
    Pattern,
    Sample,
    Timeline,
)
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

_LINGER = 2  # after a wanted sample, its neighbours stay simulated for so many times its length
_RETRY_PS = 100_000
_UNNOTICED = 0.002  # of a sample's time, that absent neighbours may cost before its members are held back
_MOST_UNSEEN_LOAD = 0.25  # as a mean over a sample's time


@kernel
def has_flows(sim: Timeline) -> bool:
    """Whether some of the scenario's flows are under way."""
    finished = -sim.progress.finished_ranks
    for thread in range(len(sim.statuses)):
        finished += sim.statuses[thread].finished_ranks
    return finished < sim.progress.next_flow


@kernel
def open_sample(sim: Timeline, index: int, share: float, is_wanted: bool) -> None:
    """Those of its members that have entered start at once, and the others when they do."""
    instance, number = sim.instances[index], append(sim, SAMPLES, 1)
    pattern, sample = sim.patterns[instance.pattern], sim.samples[number]
    pace, meets_flows = sim.paces[pattern.pace], has_flows(sim) and not pattern.is_sheltered
    catch_up(sim, instance)
    tally_ports(sim, pattern)
    leave_out_replays(sim, pattern)
    sample.replayed_ps = sim.handover.now_ps if sim.progress.replaying_in_fabric else sim.progress.replayed_in_fabric_ps
    sample.is_probe = share < 1 and pace.probe_share > 0 and not pace.probe_ps and 4 * pace.probe_share <= share
    sample.is_probe &= not meets_flows
    share = pace.probe_share if sample.is_probe else share
    sample.share, sample.opened_ps = max(int(share * OP_PARTS), 1) / OP_PARTS, sim.handover.now_ps
    sample.pattern, sample.instance, sample.iteration = instance.pattern, index, instance.iteration
    sample.exchange = instance.exchange
    sample.is_wanted, sample.is_warm = is_wanted, pattern.was_simulated or not pattern.has_policy
    sample.epoch, sample.finishes_at = NONE if meets_flows else sim.progress.epoch, NONE
    sample.tallies_at, sample.least_ps = NONE, 0
    if sample.share < 1 or not meets_flows:
        sample.finishes_at = append(sim, FINISHES, pattern.members)
    if not meets_flows:
        _open_tallies(sim, pattern, sample)
        sim.progress.spare_cost -= pace.cost * sample.share * (not is_within(pace, pace.noisy_allowance))
        pace.spent += sample.share
    instance.state, instance.sample, pattern.was_simulated, pace.open_samples = (
        SIMULATED,
        number,
        True,
        pace.open_samples + 1,
    )
    for member in range(pattern.members + pattern.reducers):
        if member >= pattern.members - pattern.is_send or is_in(sim, instance, member):
            start_member(sim, number, member)
    if instance.is_active:
        activate_sample(sim, sample)


@inline
def _open_tallies(sim: Timeline, pattern: Pattern, sample: Sample) -> None:
    width = len(sim.counters) + 1
    sample.tallies = pattern.loads * width
    sample.tallies_at = append(sim, TALLIES, sample.tallies)
    for at in range(sample.tallies):
        sim.tallies[sample.tallies_at + at].port = sim.loads[pattern.loads_at + at // width].port


@kernel
def start_member(sim: Timeline, number: int, member: int) -> None:
    """Hand its op to the engine. That may be a window late, which the op's launch makes up for as far as it can."""
    sample, handover = sim.samples[number], sim.handover
    instance, pattern = sim.instances[sample.instance], sim.patterns[sample.pattern]
    index, now = op_of(sim, instance, member), max(handover.now_ps, handover.earliest_ps)
    op, state = sim.ops[index], sim.op_states[index]
    if state.phase == RUNNING:  # a reducer or a receiver is still at the last iteration's
        schedule(sim, now + max((now - sample.opened_ps) // 8, _RETRY_PS), RETRY, number << MEMBER_BITS | member)
        return
    state.started_ps = now - sim.protocols[op.protocol].launch_ps
    if member < pattern.members:
        state.started_ps = max(state.started_ps, vertex_of(sim, instance, 0 if pattern.is_send else member).ready_ps)
        sample.start_ps = max(sample.start_ps, state.started_ps)
    state.phase, state.unopened = RUNNING, sim.roles[op.role].subchannels
    state.iteration = number  # so that its messages meet only this sample's, and can be told as its
    if not (pattern.is_send and member):  # whose receiver may be in another
        sim.rank_states[op.rank].iteration = instance.iteration
    state.skipped_parts = round((1 - sample.share) * OP_PARTS)
    state.free_ps, state.next, handover.last_started = now, handover.last_started, index
    window_end_ps = now - (now - handover.window_start_ps) % handover.window_ps + handover.window_ps
    handover.until_ps = min(handover.until_ps, window_end_ps)


@kernel
def activate_sample(sim: Timeline, sample: Sample) -> None:
    """All its members are in. One that is wanted has its neighbours simulated too."""
    pattern = sim.patterns[sample.pattern]
    sim.paces[pattern.pace].running += 1
    change_load(sim, pattern, 0, 1)
    if not sample.is_wanted:
        return
    mark_wanted(sim, pattern, 1, 0)
    neighbour = list_neighbours(sim, pattern, False)
    while neighbour != NONE:
        index = int(sim.patterns[neighbour].first_instance)
        while index != NONE:
            if sim.instances[index].state == REPLAYED:
                schedule(sim, sim.handover.now_ps, PULL, index)
            index = int(sim.instances[index].next_of_pattern)
        neighbour = int(sim.patterns[neighbour].next_changed)


@kernel
def mark_wanted(sim: Timeline, pattern: Pattern, change: int, until_ps: int) -> None:
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        link = sim.links[sim.loads[at].port]
        link.wanting, link.wanted_until_ps = link.wanting + change, max(link.wanted_until_ps, until_ps)


@kernel
def is_wanted_as_neighbour(sim: Timeline, pattern: Pattern) -> bool:
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        link = sim.links[sim.loads[at].port]
        if link.wanting or link.wanted_until_ps > sim.handover.now_ps:
            return True
    return False


@kernel
def finish_member(sim: Timeline, sample: Sample, member: int, time_ps: int) -> bool:
    """Returns whether it was the last. It leaves at once if it has run all of its op, beside all its neighbours."""
    instance = sim.instances[sample.instance]
    catch_up(sim, instance)
    if sample.finishes_at != NONE:
        finish = sim.finishes[sample.finishes_at + sample.finished]
        finish.member, finish.time_ps = member, time_ps
    sample.finished, sample.end_ps = sample.finished + 1, max(sample.end_ps, time_ps)
    is_exact = sample.contended_ps - sample.seen_ps <= _UNNOTICED * max(time_ps - sample.start_ps, 0)
    if sample.share == 1 and (is_exact or sample.finishes_at == NONE):
        chaos = sim.paces[sim.patterns[sample.pattern].pace].chaos
        release(sim, instance, member, time_ps, chaos * max(time_ps - sample.start_ps, 0))
    return sample.finished == sim.patterns[sample.pattern].members


@kernel
def close_sample(sim: Timeline, number: int) -> None:
    """Its instance has come as far as it would have beside all its neighbours."""
    sample, now = sim.samples[number], sim.handover.now_ps
    instance, pattern = sim.instances[sample.instance], sim.patterns[sample.pattern]
    pace, elapsed_ps = sim.paces[pattern.pace], max(now - max(sample.opened_ps, instance.ready_ps), 1)
    tally_ports(sim, pattern)
    time_ps = max(sample.end_ps - sample.start_ps, 1)
    sample.contention, sample.skew_ps = sample.seen_ps / elapsed_ps, instance.ready_ps - instance.first_ps
    is_reusable = pattern.is_sheltered or sample.epoch == sim.progress.epoch
    if sample.is_probe:
        sample.time_ps, pace.probe_ps, instance.probed_ps = (
            time_ps / sample.share,
            time_ps * is_reusable,
            time_ps * is_reusable,
        )
    else:
        if pace.probe_ps > time_ps * (1 if pattern.is_pipeline else 0.5) and 2 * sample.share > pace.share:
            pace.probe_ps = instance.probed_ps = 0  # a timeout or a burst held it up
        sample.time_ps = _whole_ps(pace, sample.share, time_ps)
        if sample.share < 1 and is_reusable and not pattern.spreads:  # a small part may be too short to fill a link
            sample.least_ps = pattern.bottleneck_ps - sample.skew_ps
            sample.time_ps = max(sample.time_ps, sample.least_ps)
        contention = sample.contended_ps / elapsed_ps
        # Once there are enough, one that missed its neighbours would only crowd out better ones.
        is_poor = pace.samples >= FEWEST_SAMPLES and contention - sample.contention > NEAR
        # Where they cost it only queues, nothing would tell it from a better one, so it is kept only for want of any.
        is_poor |= pace.samples > pattern.has_policy and sample.unseen_ps > _MOST_UNSEEN_LOAD * elapsed_ps
        if is_reusable and 2 * sample.share > pace.share and not is_poor and (sample.is_warm or not pace.samples):
            add_sample(sim, pace, number, pattern.has_policy)
            pattern.is_novel, pace.longest_ps = False, max(pace.longest_ps, sample.time_ps + sample.skew_ps)
        if is_poor:
            instance.sample = draw(sim, instance, contention)[0]
        instance.progress += (time_ps + instance.probed_ps) * rate_per_ps(
            pace, sim.samples[instance.sample], contention
        )
        instance.probed_ps = 0
    instance.state, instance.unaccounted = PENDING, max(instance.unaccounted - sample.share, 0)
    pattern.simulated, pace.running = pattern.simulated + sample.share, pace.running - 1
    pace.open_samples, sim.communicators[pattern.communicator].simulated_ps = pace.open_samples - 1, now
    if sample.is_wanted:
        mark_wanted(sim, pattern, -1, now + _LINGER * time_ps)
    change_load(sim, pattern, 0, -1)


@inline
def _whole_ps(pace: Pace, share: float, time_ps: int) -> float:
    """On the line through a part's time and the probe's."""
    if share < 4 * pace.probe_share or not 0 < pace.probe_ps < time_ps:
        return time_ps / share
    return time_ps + (time_ps - pace.probe_ps) * (1 - share) / (share - pace.probe_share)
