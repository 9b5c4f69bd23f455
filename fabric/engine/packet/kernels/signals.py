"""What opens and shuts a port's lanes: credits, pauses, pause storms and the watchdog."""

from fabric.engine.packet.kernels.agenda import SIGNAL
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.links import wake_port
from fabric.engine.packet.kernels.mail import post
from fabric.engine.packet.kernels.series import end_pause
from fabric.engine.packet.kernels.tails.ports import note_signal
from fabric.engine.packet.state.codes import CREDITS, FROM_PEER, PAUSE_LOG, WATCH
from fabric.engine.packet.state.packets import Mail
from fabric.engine.packet.state.sim import Sim
from fabric.engine.slots import take
from fabric.native.kernel import inline, rare


@inline
def on_signal(sim: Sim, index: int, signal: Mail, now: int) -> None:
    port = sim.ports[index]
    if port.flow_control != CREDITS:
        if signal.tie == FROM_PEER:
            sim.tallies[index].signalled ^= 1 << signal.lane
        _settle_pauses(sim, index, now)
    elif signal.tie == FROM_PEER:
        lane = lane_of(sim, index, signal.lane)
        lane.credit_bytes += signal.wire_bytes
        port.blocked &= ~((lane.credit_bytes >= sim.settings.full_packet_bytes) << signal.lane) | port.stormed
    else:
        port.blocked = port.stormed
        for number in range(sim.settings.lanes):
            port.blocked |= (lane_of(sim, index, number).credit_bytes < sim.settings.full_packet_bytes) << number
    if sim.settings.explains:
        note_signal(sim, index, signal, now)
    wake_port(sim, index, port, now)


@rare
def _settle_pauses(sim: Sim, index: int, now: int) -> None:
    port, tally, settings = sim.ports[index], sim.tallies[index], sim.settings
    changed = tally.paused ^ (tally.signalled | port.stormed)
    tally.paused ^= changed
    is_watched = settings.watchdog_detect_ps and port.node >= settings.first_watched_node
    for lane in range(settings.lanes):
        if settings.logs_pauses and changed & (1 << lane):
            event = sim.pause_log[take(sim, PAUSE_LOG)]
            event.time_ps, event.port, event.is_pause, event.is_used = now, index, tally.paused >> lane & 1 == 1, True
        if is_watched:
            _watch(sim, index, lane, changed & (1 << lane) != 0, now)
    was_blocked = port.blocked != 0
    port.blocked, port.discarding = tally.paused & ~tally.tripped, tally.paused & tally.tripped
    if port.blocked and not was_blocked:
        tally.paused_since_ps = now
    elif was_blocked and not port.blocked:
        end_pause(sim, index, now)


@rare
def _watch(sim: Sim, index: int, lane: int, has_changed: bool, now: int) -> None:
    """A lane that stays paused turns lossy, and turns lossless again once it has stayed unpaused."""
    tally, watch, bit = sim.tallies[index], sim.watches[index * sim.settings.lanes + lane], 1 << lane
    if has_changed:
        watch.changed_ps = now
    if tally.paused & bit == tally.tripped & bit:
        return
    wait_ps = sim.settings.watchdog_detect_ps if tally.paused & bit else sim.settings.watchdog_restore_ps
    due_ps = watch.changed_ps + wait_ps
    if due_ps <= now:
        tally.tripped ^= bit
        tally.watchdog_trips += tally.tripped >> lane & 1
    elif not now < watch.reminder_ps <= due_ps:
        watch.reminder_ps = due_ps
        post(sim, sim.worker.partition, due_ps, SIGNAL, WATCH, index)
