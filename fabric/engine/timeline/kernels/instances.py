"""Opens and closes instances, and lets their members in and out."""

from fabric.engine.timeline.kernels.contention import change_load, link_loads, unlink_loads
from fabric.engine.timeline.kernels.graph import leave
from fabric.engine.timeline.kernels.paces import restart_neighbours
from fabric.engine.timeline.kernels.rows import append, schedule
from fabric.engine.timeline.state import INSTANCES, LEAVE, OVER, PENDING, Instance, Timeline, Vertex
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE


@inline
def op_of(sim: Timeline, instance: Instance, member: int) -> int:
    return sim.members[sim.exchanges[instance.exchange].members_at + member]


@inline
def vertex_of(sim: Timeline, instance: Instance, member: int) -> Vertex:
    return sim.vertices[sim.vertex_of_op[op_of(sim, instance, member)]]


@inline
def is_in(sim: Timeline, instance: Instance, member: int) -> bool:
    vertex = vertex_of(sim, instance, member)
    return vertex.is_in and vertex.iteration == instance.iteration


@kernel
def find_instance(sim: Timeline, number: int, iteration: int) -> int:
    """Of that exchange. Several are open where a member runs ahead."""
    exchange, progress = sim.exchanges[number], sim.progress
    index = int(exchange.first_instance)
    if index != NONE and iteration <= sim.instances[exchange.last_instance].iteration:
        while sim.instances[index].iteration != iteration:
            index = int(sim.instances[index].next)
        return index
    index = append(sim, INSTANCES, 1) if progress.last_free_instance == NONE else int(progress.last_free_instance)
    instance = sim.instances[index]
    if index == progress.last_free_instance:
        progress.last_free_instance = instance.next
    instance.exchange, instance.pattern, instance.iteration = number, exchange.pattern, iteration
    instance.state, instance.next, instance.sample = PENDING, NONE, NONE
    instance.probed_ps = instance.entered = instance.left = instance.ready_ps = instance.ideal_ps = 0
    instance.progress, instance.unaccounted, instance.contended_ps = 0, 1, 0
    instance.arrived_ps = instance.review_ps = NEVER
    if exchange.first_instance == NONE:
        exchange.first_instance = index
    else:
        sim.instances[exchange.last_instance].next = index
    exchange.last_instance = index
    return index


@kernel
def begin(sim: Timeline, index: int, time_ps: int) -> None:
    """The first of its members that sends has entered."""
    instance = sim.instances[index]
    pattern = sim.patterns[instance.pattern]
    if pattern.first_instance == NONE:
        # One that latency bounds takes little from its neighbours.
        pattern.duty = min(2 * pattern.bottleneck_ps / max(sim.paces[pattern.pace].alone_ps, 1), 1)
        link_loads(sim, pattern)
    instance.first_ps, instance.next_of_pattern, pattern.first_instance = time_ps, pattern.first_instance, index
    pattern.begun += 1
    if not sim.jobs[pattern.job].has_begun:
        sim.jobs[pattern.job].has_begun = True
        restart_neighbours(sim, pattern.job)


@kernel
def release(sim: Timeline, instance: Instance, member: int, time_ps: int, error_ps: float) -> None:
    """That member is through, unless it has left already. `error_ps` is what the instance adds."""
    if sim.patterns[instance.pattern].is_send and member:
        if instance.arrived_ps == NEVER:
            instance.arrived_ps = time_ps
            receive(sim, instance, instance.error_ps + error_ps)
    elif is_in(sim, instance, member):
        vertex, instance.left = vertex_of(sim, instance, member), instance.left + 1
        vertex.ideal_ps, vertex.error_ps = max(vertex.ideal_ps, instance.ideal_ps), instance.error_ps + error_ps
        leave(sim, vertex, max(time_ps, vertex.ready_ps))


@kernel
def receive(sim: Timeline, instance: Instance, error_ps: float) -> None:
    """If a send has both arrived and been asked for."""
    if instance.arrived_ps != NEVER and is_in(sim, instance, 1):
        vertex, instance.left = vertex_of(sim, instance, 1), instance.left + 1
        own_ps = vertex.ready_ps + sim.patterns[instance.pattern].receive_ps
        vertex.ideal_ps = max(vertex.ideal_ps, instance.ideal_ps)
        vertex.error_ps = error_ps if instance.arrived_ps > own_ps else vertex.error_ps
        schedule(sim, max(instance.arrived_ps, own_ps), LEAVE, sim.vertex_of_op[vertex.op])


@kernel
def end(sim: Timeline, index: int) -> None:
    """Its traffic is through."""
    instance = sim.instances[index]
    pattern, instance.state, instance.is_active = sim.patterns[instance.pattern], OVER, False
    if pattern.first_instance == index:
        pattern.first_instance = instance.next_of_pattern
    else:
        before = sim.instances[pattern.first_instance]
        while before.next_of_pattern != index:
            before = sim.instances[before.next_of_pattern]
        before.next_of_pattern = instance.next_of_pattern
    change_load(sim, pattern, -1, 0)
    if pattern.first_instance == NONE:
        unlink_loads(sim, pattern)
    free_if_left(sim, index)


@kernel
def free_if_left(sim: Timeline, index: int) -> None:
    instance = sim.instances[index]
    if instance.state != OVER or instance.left < sim.patterns[instance.pattern].members:
        return
    exchange, before = sim.exchanges[instance.exchange], NONE
    if exchange.first_instance == index:
        exchange.first_instance = instance.next
    else:
        before = int(exchange.first_instance)
        while sim.instances[before].next != index:
            before = int(sim.instances[before].next)
        sim.instances[before].next = instance.next
    if exchange.last_instance == index:
        exchange.last_instance = before
    instance.next, sim.progress.last_free_instance = sim.progress.last_free_instance, index
