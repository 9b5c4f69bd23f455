"""The timeline's events, and the choice between simulating an instance and replaying it."""

from fabric.engine.core.executor.ranks import is_due
from fabric.engine.core.heap import first_key, pop, push, size_of
from fabric.engine.timeline.kernels.contention import catch_up, change_load
from fabric.engine.timeline.kernels.graph import end_iteration, leave, pass_on
from fabric.engine.timeline.kernels.instances import begin, end, find_instance, free_if_left, is_in, receive
from fabric.engine.timeline.kernels.paces import can_afford, draw, wants_sample
from fabric.engine.timeline.kernels.replays import review_replay, start_replay, stop_replay
from fabric.engine.timeline.kernels.rows import schedule, set_used
from fabric.engine.timeline.kernels.samples import (
    activate_sample,
    close_sample,
    finish_member,
    has_flows,
    is_wanted_as_neighbour,
    open_sample,
    start_member,
)
from fabric.engine.timeline.state import (
    AWAITING_PACE,
    BOUNDARY,
    FINISHED_OPS,
    FLOW,
    INSTANCES,
    JOIN,
    KIND_BITS,
    LEAVE,
    MEMBER,
    MEMBER_BITS,
    PENDING,
    PULL,
    READY,
    REPLAYED,
    RETRY,
    REVIEW,
    SIMULATED,
    Instance,
    Pattern,
    Timeline,
    Vertex,
)
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE

_SAFETY = 2  # times a pace's longest, for how long an instance could take
_LEAST_SHARE = 1e-4
_LEAST_PULLED = 0.2  # of a usual sample; less would be mostly latency


@kernel
def run_events(sim: Timeline) -> None:
    """First hears of the ops that the engine has finished. It can return after any event."""
    handover, progress, status = sim.handover, sim.progress, sim.statuses[0]
    for thread in range(len(sim.statuses)):
        while sim.statuses[thread].last_finished != NONE and not progress.is_short:
            op = int(sim.statuses[thread].last_finished)
            sim.statuses[thread].last_finished = sim.op_states[op].next
            set_used(sim, FINISHED_OPS, size_of(sim.finished_ops) + 2)
            push(sim.finished_ops, op, op << 32 | sim.op_states[op].iteration)
    handover.is_current = False
    while not (handover.is_current or progress.is_short or status.must_return):
        if size_of(sim.finished_ops):
            _on_finished(sim, pop(sim.finished_ops))
        elif first_key(sim.events) < handover.until_ps and progress.finished_ranks < progress.ranks:
            due_ps = first_key(sim.events)
            handover.now_ps = max(handover.now_ps, due_ps)
            _run_event(sim, pop(sim.events), due_ps)
        else:
            handover.is_current = True
    status.must_return |= progress.is_short
    if handover.is_current:
        handover.next_ps = first_key(sim.events) if progress.finished_ranks < progress.ranks else NEVER


@inline
def _run_event(sim: Timeline, event: int, due_ps: int) -> None:
    kind, subject = event & (1 << KIND_BITS) - 1, event >> KIND_BITS
    if kind == READY:
        _on_ready(sim, sim.vertices[subject])
    elif kind == LEAVE:
        leave(sim, sim.vertices[subject], due_ps)
    elif kind == REVIEW:
        _on_review(sim, subject, due_ps)
    elif kind == PULL:
        _on_pull(sim, subject)
    elif kind == RETRY:
        start_member(sim, subject >> MEMBER_BITS, subject & (1 << MEMBER_BITS) - 1)
    else:
        _on_flow(sim)


@inline
def _on_ready(sim: Timeline, vertex: Vertex) -> None:
    if vertex.kind == MEMBER and is_due(sim.ops[vertex.op], vertex.iteration):
        _enter(sim, vertex)
    elif vertex.kind == JOIN:
        pass_on(sim, vertex, vertex.ready_ps)
    elif vertex.kind == BOUNDARY:
        end_iteration(sim, vertex)
    else:
        leave(sim, vertex, vertex.ready_ps)


@kernel
def _enter(sim: Timeline, vertex: Vertex) -> None:
    """A send does not wait for its receiver. A collective goes at its pace once its last member is in."""
    op, vertex.is_in = sim.ops[vertex.op], True
    index = find_instance(sim, sim.exchange_at[op.members_at], vertex.iteration)
    instance = sim.instances[index]
    pattern = sim.patterns[instance.pattern]
    if pattern.is_send and op.member:
        receive(sim, instance, instance.error_ps)
        free_if_left(sim, index)
        return
    instance.entered, instance.ideal_ps = instance.entered + 1, max(instance.ideal_ps, vertex.ideal_ps)
    if vertex.ready_ps >= instance.ready_ps:
        instance.ready_ps, instance.error_ps = vertex.ready_ps, vertex.error_ps
    if instance.state == SIMULATED:
        start_member(sim, instance.sample, op.member)
    if instance.entered == 1:
        begin(sim, index, vertex.ready_ps)
        _on_first_member(sim, index)
    if instance.entered == pattern.members - pattern.is_send:
        instance.is_active, instance.updated_ps, instance.review_ps = True, instance.ready_ps, NEVER
        change_load(sim, pattern, 1, 0)
        if instance.state == SIMULATED:
            activate_sample(sim, sim.samples[instance.sample])
        else:
            _choose(sim, index, instance.ready_ps)


@inline
def _on_first_member(sim: Timeline, index: int) -> None:
    """A sample starts each member as it comes. Otherwise they wait for the last, but a root only for so long."""
    instance = sim.instances[index]
    pattern = sim.patterns[instance.pattern]
    pace = sim.paces[pattern.pace]
    # A root cannot leave a part, and a pool cannot wait for a sample whose members may be waiting for the pool.
    if not ((pattern.is_rooted and pace.share < 1) or (pace.is_pooled and not pace.samples)):
        _simulate_if_needed(sim, index)
    if pattern.is_rooted and instance.state == PENDING:
        instance.review_ps = sim.handover.now_ps + int(_SAFETY * max(pace.longest_ps, pattern.bottleneck_ps))
        schedule(sim, instance.review_ps, REVIEW, index)


@kernel
def _simulate_if_needed(sim: Timeline, index: int) -> bool:
    instance = sim.instances[index]
    pattern = sim.patterns[instance.pattern]
    pace, is_wanted = sim.paces[pattern.pace], wants_sample(sim, pattern)
    if (
        is_wanted
        or _meets_flows_or_fault(sim, pattern)
        or (can_afford(sim, pace) and is_wanted_as_neighbour(sim, pattern))
    ):
        open_sample(sim, index, min(pace.share, instance.unaccounted), is_wanted)
    return instance.state == SIMULATED


@inline
def _meets_flows_or_fault(sim: Timeline, pattern: Pattern) -> bool:
    """One that is too long to simulate whole is replayed until they come."""
    pace, progress = sim.paces[pattern.pace], sim.progress
    next_ps = min(progress.next_fault_ps, sim.flow_starts_ps[progress.next_flow])
    is_near = pace.share == 1 and sim.handover.now_ps + _SAFETY * pace.longest_ps >= next_ps
    return not pattern.is_sheltered and (is_near or has_flows(sim))


@kernel
def _choose(sim: Timeline, index: int, since_ps: int) -> None:
    """For an active instance that is neither simulated nor replayed."""
    instance = sim.instances[index]
    pattern = sim.patterns[instance.pattern]
    pace = sim.paces[pattern.pace]
    if instance.unaccounted == 1 and instance.state == PENDING:
        if _simulate_if_needed(sim, index):
            return
        pattern.was_simulated &= pace.samples == 0
    elif _needs_another_sample(sim, pattern) and instance.unaccounted > _LEAST_SHARE:
        open_sample(sim, index, min(pace.share, instance.unaccounted), not has_flows(sim))
        return
    if pace.samples:
        sample = draw(sim, instance, pattern.contention)[0]
        start_replay(sim, index, sample, since_ps, False)
    else:
        instance.state, instance.next_awaiting, pace.last_awaiting = AWAITING_PACE, pace.last_awaiting, index
        instance.awaiting_ps = since_ps


@inline
def _needs_another_sample(sim: Timeline, pattern: Pattern) -> bool:
    """At once. A cold pace can wait for the next instance, if there is one."""
    pace = sim.paces[pattern.pace]
    is_unknown = pace.samples < 1 + (pattern.begun == pattern.instances and pattern.has_policy)
    return (is_unknown and not (pace.is_pooled and pace.running)) or (has_flows(sim) and not pattern.is_sheltered)


@kernel
def _on_finished(sim: Timeline, entry: int) -> None:
    op, number = sim.ops[entry >> 32], entry & (1 << 32) - 1
    sample, time_ps = sim.samples[number], sim.op_states[entry >> 32].free_ps
    sim.handover.now_ps = max(sim.handover.now_ps, time_ps)
    if op.member >= op.members or not finish_member(sim, sample, op.member, time_ps):
        return
    index, pattern = int(sample.instance), sim.patterns[sample.pattern]
    instance, pace = sim.instances[index], sim.paces[pattern.pace]
    close_sample(sim, number)
    if _is_through(sim, instance):
        end(sim, index)
    elif instance.unaccounted <= _LEAST_SHARE:
        start_replay(sim, index, instance.sample, sample.end_ps, True)
    else:
        _choose(sim, index, sample.end_ps)
    while pace.last_awaiting != NONE:
        awaiting, pace.last_awaiting = int(pace.last_awaiting), sim.instances[pace.last_awaiting].next_awaiting
        sim.instances[awaiting].review_ps = sim.handover.now_ps
        schedule(sim, sim.handover.now_ps, REVIEW, awaiting)


@inline
def _is_through(sim: Timeline, instance: Instance) -> bool:
    if sim.patterns[instance.pattern].is_send:
        return instance.arrived_ps != NEVER and not is_in(sim, instance, 0)
    return instance.left == sim.patterns[instance.pattern].members


@kernel
def _on_review(sim: Timeline, index: int, due_ps: int) -> None:
    instance = sim.instances[index]
    if instance.review_ps != due_ps:
        return
    instance.review_ps = NEVER
    if instance.state == REPLAYED:
        review_replay(sim, index)
    elif instance.state == AWAITING_PACE:
        _choose(sim, index, instance.awaiting_ps)
    elif instance.state == PENDING:
        open_sample(sim, index, 1.0, False)


@kernel
def _on_pull(sim: Timeline, index: int) -> None:
    """Simulate the rest of a replay, as a neighbour wants a sample, or as flows or a fault have come."""
    instance = sim.instances[index]
    if instance.state != REPLAYED or instance.left or instance.arrived_ps != NEVER:
        return
    pattern = sim.patterns[instance.pattern]
    pace = sim.paces[pattern.pace]
    catch_up(sim, instance)
    replayed = instance.progress - instance.progress_before
    is_needed = _needs_another_sample(sim, pattern)
    if instance.unaccounted - replayed > _LEAST_PULLED * pace.share and (is_needed or can_afford(sim, pace)):
        stop_replay(sim, instance, replayed)
        open_sample(sim, index, min(pace.share, instance.unaccounted), is_needed and not has_flows(sim))


@inline
def _on_flow(sim: Timeline) -> None:
    """What meets a flow is simulated, and never replayed."""
    progress = sim.progress
    while sim.flow_starts_ps[progress.next_flow] <= sim.handover.now_ps:
        progress.next_flow += 1
    progress.epoch += 1
    expect_flow(sim)
    pull_all(sim)


@kernel
def expect_flow(sim: Timeline) -> None:
    if sim.flow_starts_ps[sim.progress.next_flow] != NEVER:
        schedule(sim, sim.flow_starts_ps[sim.progress.next_flow], FLOW, 0)


@kernel
def pull_all(sim: Timeline) -> None:
    for index in range(sim.fills[INSTANCES].used if sim.progress.replaying_in_fabric else 0):
        instance = sim.instances[index]
        if instance.state == REPLAYED and not sim.patterns[instance.pattern].is_sheltered:
            schedule(sim, sim.handover.now_ps, PULL, index)
