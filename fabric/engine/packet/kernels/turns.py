"""A host's timers, which give turns to the receivers that ask for one: the lowest order first, then the earliest."""

from fabric.engine.core.alarms import set_alarm
from fabric.engine.packet.kernels.timers import alarm_of, whole_ps
from fabric.engine.packet.state import Sim
from fabric.jit.kernel import rare
from fabric.jit.records import NEVER, NONE
from fabric.jit.skew_heap import bring_forward, clear, without_root


@rare
def request_turn(sim: Sim, connection: int, now: int) -> None:
    """As its hook has just asked. One that waits already can only move forward."""
    turn, node, order = sim.turn_requests[connection], sim.turn_nodes[connection], min(sim.call.turn_order, NEVER - 1)
    if not turn.length_ps:
        turn.port = turn.arrival_port
        clear(node)
    turn.length_ps, timer = max(whole_ps(sim.call.turn_s), 1), sim.host_timers[turn.port]
    if order < node.due_ps:
        node.order = timer.requests = timer.requests + 1
        timer.first_waiting = bring_forward(sim.turn_nodes, timer.first_waiting, connection, order)
    _expect_turn(sim, turn.port, now)


@rare
def take_turn(sim: Sim, connection: int, now: int) -> bool:
    """At the receiver's alarm. Returns whether its turn has come."""
    turn = sim.turn_requests[connection]
    if not turn.length_ps:
        return False
    timer = sim.host_timers[turn.port]
    has_come = timer.first_waiting == connection and timer.free_ps <= now
    if has_come:
        timer.first_waiting = without_root(sim.turn_nodes, connection)
        timer.free_ps, turn.length_ps = now + turn.length_ps, 0
    _expect_turn(sim, turn.port, now)
    return has_come


@rare
def _expect_turn(sim: Sim, port: int, now: int) -> None:
    """The timer rings by the alarm of the receiver that is first."""
    timer = sim.host_timers[port]
    if timer.first_waiting != NONE:
        set_alarm(sim, sim.ports[port].node, alarm_of(sim, 2 * timer.first_waiting + 1), max(timer.free_ps, now))
