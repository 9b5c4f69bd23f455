"""Events to come. One that has become needless stays, and is ignored when it is due."""

from fabric.engine.core.alarms import next_alarm_ps
from fabric.engine.core.heap import push
from fabric.engine.flow.state import ADAPTATION, ALARM, DRAINED, KIND_BITS, Flows
from fabric.jit.kernel import inline
from fabric.jit.records import NEVER


@inline
def schedule(sim: Flows, due_ps: int, kind: int, subject: int) -> None:
    push(sim.event_queue, due_ps, subject << KIND_BITS | kind)


@inline
def expect_drained(sim: Flows, link: int, due_ps: int) -> None:
    """One event for each bottleneck, rather than each flow, since its flows all change their rates together."""
    wire = sim.wires[link]
    if due_ps < (wire.drained_ps if wire.drained_ps else NEVER):
        wire.drained_ps = due_ps
        schedule(sim, due_ps, DRAINED, link)


@inline
def expect_adaptation(sim: Flows, connection: int, due_ps: int) -> None:
    if due_ps < sim.streams[connection].adapts_ps:
        sim.streams[connection].adapts_ps = due_ps
        schedule(sim, due_ps, ADAPTATION, connection)


@inline
def expect_alarm(sim: Flows, host: int) -> None:
    if next_alarm_ps(sim, host) < sim.nodes[host].alarm_ps:
        sim.nodes[host].alarm_ps = next_alarm_ps(sim, host)
        schedule(sim, sim.nodes[host].alarm_ps, ALARM, host)
