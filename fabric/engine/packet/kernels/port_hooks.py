"""Calls a policy at a switch's port: as its data comes, as that leaves, and by the port's timers."""

from fabric.engine.core.hashing import mix, top_bits
from fabric.engine.core.paths import new_packet
from fabric.engine.core.routing import TOFU, destination, next_port
from fabric.engine.core.state import CONTROL, MARKED, TO_SENDER, URGENT, PacketEvent, Port
from fabric.engine.packet.kernels.buffers import lane_of
from fabric.engine.packet.kernels.classes import queued_in_class
from fabric.engine.packet.kernels.event_queue import SIGNAL
from fabric.engine.packet.kernels.hooks import (
    ON_ENQUEUE,
    ON_FORWARD,
    ON_PORT_TIMER,
    control_fields,
    copy_record,
    fail_at,
    has_hook,
    record_address,
    show_packet,
)
from fabric.engine.packet.kernels.links import draw, send_urgent
from fabric.engine.packet.kernels.samples import sample_port
from fabric.engine.packet.kernels.timers import change_timers, take_periods
from fabric.engine.packet.kernels.window_queues import schedule
from fabric.engine.packet.state import PORT_TIMER, RAISED, PolicySlot, Sim
from fabric.inputs.units import PS_PER_S
from fabric.jit.kernel import call_function, inline, kernel, rare
from fabric.jit.records import NEVER, NONE
from fabric.plan.wires import CREDITS
from fabric.policy.call import PASS, TIMERS


@inline
def policy_of(sim: Sim, packet: PacketEvent) -> int:
    return sim.senders[sim.host_fields[packet.host_fields].connection].policy if len(sim.policies) > 1 else 0


@inline
def rate_bps(port: Port) -> float:
    return 8 * PS_PER_S / port.ps_per_byte


@inline
def switch_state_address(sim: Sim, policy: PolicySlot, node: int) -> int:
    row = node - sim.settings.first_forwarding_node
    return record_address(sim.switch_states, len(sim.fresh_switch_state), row, policy.switch_state_at)


@kernel
def show_transit(sim: Sim, policy: PolicySlot, packet: PacketEvent, lane: int) -> None:
    call, end = sim.call, sim.ends[2 * sim.host_fields[packet.host_fields].connection]
    show_packet(sim, policy, packet.host_fields, packet.flags)
    call.is_reply, call.wire_bytes, call.sojourn_s = packet.flags & TO_SENDER != 0, packet.wire_bytes, 0.0
    call.src, call.dst = (end.dst, end.src) if call.is_reply else (end.src, end.dst)
    call.flow, call.queue = top_bits(mix(end.key, -1 - call.is_reply), 62), sim.services[lane].number


@rare
def on_enqueue(sim: Sim, index: int, packet: PacketEvent, lane: int, now: int) -> int:
    """A packet has come to the port. Returns what to do with it."""
    if packet.flags & CONTROL or not sim.limits[sim.ports[index].limits].at_switch:
        return PASS
    number = policy_of(sim, packet)
    note_packet(sim, number, index, now)
    if not has_hook(sim.policies[number].hooks, ON_ENQUEUE):
        return PASS
    _run_on_packet(sim, number, ON_ENQUEUE, index, packet, lane, now)
    return sim.call.action


@inline
def on_forward(sim: Sim, number: int, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    _run_on_packet(sim, number, ON_FORWARD, index, packet, lane, now)


@kernel
def _run_on_packet(sim: Sim, number: int, hook: int, index: int, packet: PacketEvent, lane: int, now: int) -> None:
    call, port, policy = sim.call, sim.ports[index], sim.policies[number]
    show_transit(sim, policy, packet, lane)
    call.sojourn_s, call.queued_bytes = (now - packet.due_ps) / PS_PER_S, queued_in_class(sim, index, lane)
    credit_bytes = lane_of(sim, index, lane).credit_bytes - packet.wire_bytes
    call.has_credit = port.flow_control != CREDITS or credit_bytes >= sim.settings.full_packet_bytes
    call.faces_host = _faces_host(sim, port, packet)
    _run(sim, number, hook, index, 2 * sim.host_fields[packet.host_fields].connection, now)
    if call.marked and not packet.flags & MARKED:
        sim.counters[index].marks += 1
        packet.flags |= MARKED
    if call.sends_control:
        _send_to_source(sim, port.node, packet, now)


@kernel
def _run(sim: Sim, number: int, hook: int, index: int, end: int, now: int) -> None:
    call, port, policy = sim.call, sim.ports[index], sim.policies[number]
    node = sim.nodes[port.node]
    call.hook, call.params = hook, record_address(sim.params, len(sim.params), 0, policy.params_at)
    call.state = record_address(sim.port_states, len(sim.fresh_port_state), index, policy.port_state_at)
    call.switch = switch_state_address(sim, policy, port.node)
    call.control_header = record_address(sim.control_header, len(sim.fresh_header), 0, policy.header_at)
    copy_record(sim.fresh_header, sim.control_header, 0)
    call.id, call.switch_id, call.index = index, port.node, index - node.first_port
    call.now_s, call.line_rate_bps, call.sent_bytes = now / PS_PER_S, rate_bps(port), port.sent_bytes
    call.pool_bytes, call.free_pool_bytes = node.pool_bytes, node.pool_bytes - node.used_bytes
    call.sends_control, call.changed_timers, call.action = False, 0, PASS
    call.random_state = mix(draw(port), 2) if hook == ON_FORWARD else sim.random_states[port.node]
    if not call_function(policy.address, call):
        fail_at(sim, RAISED, number, end, port.node, now)
    if hook != ON_FORWARD:
        sim.random_states[port.node] = call.random_state
    if call.changed_timers and has_hook(policy.hooks, ON_PORT_TIMER):
        change_timers(sim, sim.port_timers, _owner(sim, number, index), now)
        _expect_timers(sim, number, index, now)
    sample_port(sim, index, now)


@inline
def _faces_host(sim: Sim, port: Port, packet: PacketEvent) -> bool:
    """A NIC that GPUs share is a node of its own, but no switch."""
    if port.peer_node < sim.settings.hosts:
        return destination(sim, packet.dst) == port.peer_node
    return not sim.limits[sim.ports[port.peer].limits].at_switch


@rare
def _send_to_source(sim: Sim, node: int, packet: PacketEvent, now: int) -> None:
    """By the routes from here, if there are any. A host that forwards sends nothing to itself."""
    fields = sim.host_fields[packet.host_fields]
    sender = sim.senders[fields.connection]
    if sender.src == node:
        return
    wire_bytes = sim.settings.notification_bytes - sender.spared_bytes
    path = 0 if sim.settings.routing == TOFU else packet.path
    control = new_packet(sim, wire_bytes, CONTROL | URGENT | TO_SENDER, sender.src, path, NONE)
    control.node = node
    port = next_port(sim, control)
    if port != NONE:
        control.host_fields = control_fields(sim, fields.connection, fields.entropy, False)
        sim.worker.notifications += 1
        sim.counters[port].cnps_sent += 1
        send_urgent(sim, port, control, now)


@inline
def _owner(sim: Sim, number: int, index: int) -> int:
    return index * len(sim.policies) + number


@inline
def note_packet(sim: Sim, number: int, index: int, now: int) -> None:
    """One of the policy's packets comes or leaves. Timers that are late run first."""
    if has_hook(sim.policies[number].hooks, ON_PORT_TIMER):
        sim.port_clocks[_owner(sim, number, index)].last_packet_ps = now
        _run_timers(sim, number, index, True, now)


@rare
def on_port_reminder(sim: Sim, index: int, now: int) -> None:
    for number in range(len(sim.policies)):
        _run_timers(sim, number, index, False, now)


@kernel
def _run_timers(sim: Sim, number: int, index: int, even_if_late: bool, now: int) -> None:
    owner, call = _owner(sim, number, index), sim.call
    for which in range(TIMERS):
        timer = sim.port_timers[owner * TIMERS + which]
        if timer.due_ps <= now and (even_if_late or _is_on_time(sim, owner, which)):
            take_periods(sim, timer, which, now)
            call.queued_bytes, call.has_credit, call.faces_host = sim.ports[index].queued_bytes, True, False
            _run(sim, number, ON_PORT_TIMER, index, NONE, now)
    _expect_timers(sim, number, index, now)


@inline
def _is_on_time(sim: Sim, owner: int, which: int) -> bool:
    """Only if its period has seen a packet, so that an idle port has no events, and a run can end."""
    timer = sim.port_timers[owner * TIMERS + which]
    return timer.due_ps != NEVER and timer.due_ps - timer.period_ps <= sim.port_clocks[owner].last_packet_ps


@kernel
def _expect_timers(sim: Sim, number: int, index: int, now: int) -> None:
    owner = _owner(sim, number, index)
    clock, due_ps = sim.port_clocks[owner], NEVER
    for which in range(TIMERS):
        if _is_on_time(sim, owner, which) and sim.port_timers[owner * TIMERS + which].due_ps > now:
            due_ps = min(due_ps, sim.port_timers[owner * TIMERS + which].due_ps)
    if due_ps != NEVER and not now < clock.reminder_ps <= due_ps:
        clock.reminder_ps = due_ps
        schedule(sim, sim.worker.partition, sim.ports[index].node, due_ps, SIGNAL, PORT_TIMER, index)
