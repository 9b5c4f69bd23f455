"""What opens and shuts a port's lanes: credits, pauses, pause storms and the watchdog."""

from fabric.engine.core.slots import take
from fabric.engine.core.state import PacketEvent, Port
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.event_queue import SIGNAL
from fabric.engine.packet.kernels.links import schedule_departure
from fabric.engine.packet.kernels.port_hooks import on_port_reminder
from fabric.engine.packet.kernels.series import end_pause
from fabric.engine.packet.kernels.tails.ports import note_signal
from fabric.engine.packet.kernels.window_queues import schedule
from fabric.engine.packet.state import FROM_PEER, PAUSE_LOG, PORT_TIMER, WATCH, Sim
from fabric.jit.kernel import inline, rare
from fabric.plan.wires import CREDITS


@inline
def on_signal(sim: Sim, index: int, signal: PacketEvent, now: int) -> None:
    port = sim.ports[index]
    if signal.tie == PORT_TIMER:
        on_port_reminder(sim, index, now)
        return
    if port.flow_control != CREDITS:
        if signal.tie == FROM_PEER:
            sim.counters[index].signalled ^= 1 << signal.lane
        _settle_pauses(sim, index, now)
    elif signal.tie == FROM_PEER:
        _add_credit(sim, port, signal)
    else:
        port.blocked = port.stormed
        for number in range(sim.settings.lanes):
            port.blocked |= (lane_of(sim, index, number).credit_bytes < sim.settings.full_packet_bytes) << number
    if sim.settings.explains:
        note_signal(sim, index, signal, now)
    schedule_departure(sim, index, port, now)


@inline
def take_credit_early(sim: Sim, signal: PacketEvent) -> bool:
    """At the start of its window, unless its port could be short of it before it is due. Returns whether it did."""
    port, settings = sim.ports[signal.subject], sim.settings
    if not settings.takes_credits_early or port.flow_control != CREDITS or signal.tie != FROM_PEER:
        return False
    spare_bytes = lane_of(sim, signal.subject, signal.lane).credit_bytes - 2 * settings.full_packet_bytes
    is_unneeded = max(spare_bytes, 0) * port.ps_per_byte >= signal.due_ps - max(port.free_ps, sim.clock.start_ps - 1)
    if not is_unneeded or signal.due_ps >= sim.clock.end_ps:
        return False
    _add_credit(sim, port, signal)
    schedule_departure(sim, signal.subject, port, signal.due_ps)
    return True


@inline
def _add_credit(sim: Sim, port: Port, signal: PacketEvent) -> None:
    lane = lane_of(sim, signal.subject, signal.lane)
    lane.credit_bytes += signal.wire_bytes
    port.blocked &= ~((lane.credit_bytes >= sim.settings.full_packet_bytes) << signal.lane) | port.stormed


@rare
def _settle_pauses(sim: Sim, index: int, now: int) -> None:
    port, counters, settings = sim.ports[index], sim.counters[index], sim.settings
    changed = counters.paused ^ (counters.signalled | port.stormed)
    counters.paused ^= changed
    is_watched = settings.watchdog_detect_ps and port.node >= settings.first_forwarding_node
    for lane in range(settings.lanes):
        if settings.logs_pauses and changed & (1 << lane):
            event = sim.pause_log[take(sim, PAUSE_LOG)]
            event.time_ps, event.port, event.is_pause, event.is_used = (
                now,
                index,
                counters.paused >> lane & 1 == 1,
                True,
            )
        if is_watched:
            _watch(sim, index, lane, changed & (1 << lane) != 0, now)
    was_blocked = port.blocked != 0
    port.blocked, port.discarding = counters.paused & ~counters.tripped, counters.paused & counters.tripped
    if port.blocked and not was_blocked:
        counters.paused_since_ps = now
    elif was_blocked and not port.blocked:
        end_pause(sim, index, now)


@rare
def _watch(sim: Sim, index: int, lane: int, has_changed: bool, now: int) -> None:
    """A lane that stays paused turns lossy, and turns lossless again once it has stayed unpaused."""
    counters, watch, bit = sim.counters[index], sim.watchdogs[index * sim.settings.lanes + lane], 1 << lane
    if has_changed:
        watch.changed_ps = now
    if counters.paused & bit == counters.tripped & bit:
        return
    wait_ps = sim.settings.watchdog_detect_ps if counters.paused & bit else sim.settings.watchdog_restore_ps
    due_ps = watch.changed_ps + wait_ps
    if due_ps <= now:
        counters.tripped ^= bit
        counters.watchdog_trips += counters.tripped >> lane & 1
    elif not now < watch.reminder_ps <= due_ps:
        watch.reminder_ps = due_ps
        schedule(sim, sim.worker.partition, sim.ports[index].node, due_ps, SIGNAL, WATCH, index)
